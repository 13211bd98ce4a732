//! Whether a CRD may replace the one in the cluster, given the objects that are stored under it.

use std::sync::Arc;

use itertools::Itertools;
use olm_api::extension::CrdEnforcement;
use olm_bundle::crd::{self, Change, StoredData};
use olm_bundle::fields::name;
use olm_bundle::summarize;
use olm_cluster::{Definition, Error, Kind, List, Objects, Target, compute};
use serde::Serialize;
use serde_json::Value;

/// The search of one version's objects ends at this many findings.
const ENOUGH: usize = 10;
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
    /// The stored object that it is about, at the version in which that was read.
    #[serde(skip)]
    pub object: Option<Target>,
}

/// What there is to say about replacing `live` with `new`. What can't be found out counts against it, unless that
/// is for lack of a permission, which is an error. While any of the `suspects`, which an earlier check found, is still
/// in the way, no other object is read.
pub async fn check(
    live: &Value,
    new: &Value,
    enforcement: CrdEnforcement,
    suspects: &[Target],
    objects: &impl Objects,
) -> Result<Vec<CrdFinding>, Error> {
    let finding = |message, blocks| CrdFinding { crd: name(new).to_owned(), message, blocks, object: None };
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
    let harm = |(message, object): Harm| CrdFinding { object, ..finding(message, true) };
    match harms(live, new, &changes, suspects, objects).await {
        Err(error) if error.is_forbidden() => return Err(error),
        Err(error) => findings
            .push(finding(format!("can't tell whether stored objects suit the new schema: {error}"), true)),
        Ok(found) => findings.extend(found.into_iter().map(harm)),
    }
    Ok(findings)
}

/// The objects that findings are about, as the suspects for the next [`check`].
pub fn suspects<'a>(findings: impl IntoIterator<Item = &'a CrdFinding>) -> Vec<Target> {
    findings.into_iter().filter_map(|finding| finding.object.clone()).dedup().collect()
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

/// A message, and the object that it is about.
type Harm = (String, Option<Target>);

async fn harms(
    live: &Value,
    new: &Value,
    changes: &[Change],
    suspects: &[Target],
    objects: &impl Objects,
) -> Result<Vec<Harm>, Error> {
    let (old, mut found) = (Definition::new(live), Vec::new());
    let (stored, target) = (old.storage(), old.migration_target(&Definition::new(new)));
    if changes.iter().any(|change| matches!(change, Change::StoredVersionRemoved { .. }))
        && old.has_instances(objects).await?
        && old.converts_by_webhook()
        && !old.has(target)
    {
        let why = format!(
            "stored version {stored} is removed, and the running operator can't convert its objects to {target}"
        );
        return Ok(vec![(why, None)]);
    }
    let checks = if old.was_never_served() { Vec::new() } else { StoredData::plan(live, new, changes) };
    let checks: Vec<_> = checks.iter().map(|check| (check, old.kind(check.list_version()))).collect();
    for (check, kind) in &checks {
        for suspect in suspects.iter().filter(|it| it.kind == *kind).unique().collect_vec() {
            found.extend(objects.object(suspect).await?.iter().flat_map(|it| violations(check, kind, it)));
        }
    }
    for (check, kind) in &checks {
        let (mut pages, is_known) = (List::of(kind).pages(objects), !found.is_empty());
        while !is_known
            && found.len() < ENOUGH
            && let Some(page) = pages.next().await?
        {
            compute(|| found.extend(page.iter().flat_map(|it| violations(check, kind, it)).take(ENOUGH)));
        }
    }
    found.truncate(ENOUGH);
    Ok(found)
}

fn violations(check: &StoredData, kind: &Arc<Kind>, object: &Value) -> Vec<Harm> {
    let target = kind.locate(object);
    check
        .check(object)
        .iter()
        .map(|violation| (format!("{target}: {violation}"), Some(target.clone())))
        .collect()
}
