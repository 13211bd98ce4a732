//! Whether a CRD may replace the one in the cluster, given the objects that are stored under it.

use olm_api::extension::CrdEnforcement;
use olm_bundle::crd::{self, Change, StoredData};
use olm_bundle::fields::name;
use olm_bundle::summarize;
use olm_cluster::{Definition, Error, List, Objects, compute};
use serde::Serialize;
use serde_json::Value;

/// The search of one version's objects ends at this many findings.
const ENOUGH: usize = 20;
const MESSAGE_BYTES: usize = 4096;

/// Something about a change to a CRD.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CrdFinding {
    /// The CRD.
    pub crd: String,
    /// What changes, or what that would do to an object.
    pub message: String,
    /// Whether the change is refused for it.
    pub blocks: bool,
}

/// What there is to say about replacing `live` with `new`. What can't be found out counts against it, unless that
/// is for lack of a permission, which is an error.
pub async fn check(
    live: &Value,
    new: &Value,
    enforcement: CrdEnforcement,
    objects: &impl Objects,
) -> Result<Vec<CrdFinding>, Error> {
    let finding = |message, blocks| CrdFinding { crd: name(new).to_owned(), message, blocks };
    let changes = compute(|| crd::compare(live, new));
    let is_final = |change: &Change| match enforcement {
        CrdEnforcement::None => false,
        CrdEnforcement::Strict => true,
        CrdEnforcement::StoredData => matches!(change, Change::Scope { .. }),
    };
    let mut findings: Vec<_> = changes.iter().map(|it| finding(it.to_string(), is_final(it))).collect();
    if enforcement != CrdEnforcement::StoredData || changes.iter().any(is_final) {
        return Ok(findings);
    }
    let (definition, mut harms) = (Definition::new(live), Vec::new());
    if changes.iter().any(|change| matches!(change, Change::StoredVersionRemoved { .. })) {
        harms.push(obstacle_to_migration(definition, Definition::new(new), objects).await);
    }
    for check in StoredData::plan(live, new, &changes).iter().filter(|_| !definition.was_never_served()) {
        harms.push(search(definition, check, objects).await);
    }
    for harm in harms {
        let messages = match harm {
            Err(error) if error.is_forbidden() => return Err(error),
            Err(error) => vec![format!("can't tell whether stored objects suit the new schema: {error}")],
            Ok(messages) => messages,
        };
        findings.extend(messages.into_iter().map(|message| finding(message, true)));
    }
    Ok(findings)
}

/// The message for status, if any of the findings blocks.
pub fn refusal(findings: &[CrdFinding], enforcement: CrdEnforcement) -> Option<String> {
    let blocking: Vec<_> = findings.iter().filter(|finding| finding.blocks).collect();
    let by_crd = blocking.chunk_by(|a, b| a.crd == b.crd).map(|findings| {
        let messages = summarize(findings.iter().map(|it| &it.message), MESSAGE_BYTES / 3);
        format!("validating upgrade for CRD {:?}: {messages}", findings[0].crd)
    });
    let way_out = match enforcement {
        CrdEnforcement::Strict => {
            "With enforcement StoredData, only changes that harm existing objects are refused"
        }
        _ => "Change or delete those objects, or accept the risk with enforcement None",
    };
    (!blocking.is_empty()).then(|| {
        format!("{}. {way_out} (spec.install.preflight.crdUpgradeSafety)", summarize(by_crd, MESSAGE_BYTES))
    })
}

async fn obstacle_to_migration(
    old: Definition<'_>,
    new: Definition<'_>,
    objects: &impl Objects,
) -> Result<Vec<String>, Error> {
    let (stored, target) = (old.storage(), old.migration_target(&new));
    let is_stuck = old.has_instances(objects).await? && old.converts_by_webhook() && !old.has(target);
    Ok(Vec::from_iter(is_stuck.then(|| {
        format!("stored version {stored} is removed, and the running operator can't convert its objects to {target}")
    })))
}

async fn search(
    old: Definition<'_>,
    check: &StoredData<'_>,
    objects: &impl Objects,
) -> Result<Vec<String>, Error> {
    let kind = old.kind(check.list_version());
    let (mut pages, mut found) = (List::of(&kind).pages(objects), Vec::new());
    while found.len() < ENOUGH
        && let Some(page) = pages.next().await?
    {
        let violations = |object: &Value| {
            let target = kind.locate(object);
            check.check(object).into_iter().map(move |violation| format!("{target}: {violation}"))
        };
        compute(|| found.extend(page.iter().flat_map(violations)));
    }
    Ok(found)
}
