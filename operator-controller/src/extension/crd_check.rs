//! Refuses CRD changes that could harm the objects stored under them.

use olm_api::extension::CrdEnforcement;
use olm_bundle::crd::{self, Change, StoredData};
use olm_bundle::{Object, summarize};
use olm_resolve::Plan;
use serde_json::Value;
use tokio::task::block_in_place;

use super::{Stop, Subject, dependencies};
use crate::cluster::{Cluster, kinds};
use crate::definition::Definition;
use crate::family::Revision;

const PAGE: usize = 100;
/// The search of one version's objects ends at this many findings.
const ENOUGH: usize = 20;
const MESSAGE_BYTES: usize = 4096;

/// Checks each CRD among `objects` against the one in the cluster.
pub async fn run(subject: &Subject<'_>, objects: &[Object], plan: &Plan) -> Result<(), Stop> {
    let (context, enforcement) = (subject.context, subject.extension.spec.crd_enforcement());
    let inherited = dependencies::handovers(subject, plan, objects);
    let mut refusals = Vec::new();
    for new in objects.iter().filter(|object| object.kind() == kinds::CRD.name) {
        let target = kinds::CRD.object("", new.name());
        let Some(seen) = context.live.get(&target) else { continue };
        let owner = seen.family().filter(|owner| owner != subject.name && !inherited.contains(&target));
        let owner = owner.filter(|owner| context.sets.group(owner).iter().any(|set| set.is_active()));
        let objections = objections(subject, new, enforcement).await?;
        if objections.is_empty() {
            continue;
        }
        // A revision would report the collision, but then take the CRD unchecked once its owner has gone.
        if let Some(owner) = owner {
            return Err(Stop::Retry(format!("{target} exists already, and belongs to extension {owner:?}")));
        }
        refusals.push(format!(
            "validating upgrade for CRD {:?}: {}",
            new.name(),
            summarize(objections, MESSAGE_BYTES / 3)
        ));
    }
    if refusals.is_empty() {
        return Ok(());
    }
    let way_out = match enforcement {
        CrdEnforcement::Strict => {
            "With enforcement StoredData, only changes that harm existing objects are refused"
        }
        _ => "Change or delete those objects, or accept the risk with enforcement None",
    };
    Err(Stop::Retry(format!(
        "{}. {way_out} (spec.install.preflight.crdUpgradeSafety)",
        summarize(refusals, MESSAGE_BYTES)
    )))
}

/// While the installed operator's webhook still answers, readies the CRDs that `objects` drop to do without it.
pub async fn prepare_dropped(subject: &Subject<'_>, objects: &[Object]) -> Result<(), Stop> {
    let (reader, writer) = (&subject.context.cluster, subject.actor()?);
    for seen in subject.context.live.of(&kinds::CRD).group(subject.name) {
        let target = kinds::CRD.object_of(&seen.metadata);
        let stays = objects.iter().any(|new| new.kind() == kinds::CRD.name && new.name() == target.name);
        // An operator that is broken must not keep its successor out. The teardown tries again, and reports.
        if !stays
            && let Some(crd) = reader.get::<Value>(&target).await?
            && let Err(error) = Definition::new(&crd).consolidate(reader, &writer).await
        {
            tracing::warn!(%target, %error, "cannot convert the objects of a CRD that is dropped");
        }
    }
    Ok(())
}

/// Why `new` may not replace the CRD in the cluster. What can't be found out counts against it.
pub async fn objections(
    subject: &Subject<'_>,
    new: &Object,
    enforcement: CrdEnforcement,
) -> Result<Vec<String>, Stop> {
    let cluster = &subject.context.cluster;
    if enforcement == CrdEnforcement::None {
        return Ok(Vec::new());
    }
    let Some(old) = cluster.get::<Value>(&kinds::CRD.object("", new.name())).await? else {
        return Ok(Vec::new());
    };
    let changes = block_in_place(|| crd::compare(&old, new));
    let is_final =
        |change: &&Change| enforcement == CrdEnforcement::Strict || matches!(change, Change::Scope { .. });
    let mut objections: Vec<_> = changes.iter().filter(is_final).map(Change::to_string).collect();
    if enforcement == CrdEnforcement::Strict || !objections.is_empty() {
        return Ok(objections);
    }
    let definition = Definition::new(&old);
    if changes.iter().any(|change| matches!(change, Change::StoredVersionRemoved { .. })) {
        objections.extend(obstacle_to_migration(cluster, definition, Definition::new(new)).await);
    }
    for check in StoredData::plan(&old, new, &changes) {
        objections.extend(search(cluster, definition, &check).await);
    }
    Ok(objections)
}

async fn obstacle_to_migration(
    cluster: &Cluster,
    old: Definition<'_>,
    new: Definition<'_>,
) -> Option<String> {
    let target = old.migration_target(&new);
    match old.has_instances(cluster).await {
        Err(error) => Some(format!("a stored version is removed, and its objects can't be found: {error}")),
        Ok(true) if old.converts_by_webhook() && !old.has(target) => Some(format!(
            "stored version {} is removed, and the running operator can't convert its objects to {target}",
            old.storage(),
        )),
        Ok(_) => None,
    }
}

async fn search(cluster: &Cluster, old: Definition<'_>, check: &StoredData<'_>) -> Vec<String> {
    let kind = old.kind(check.list_version());
    let mut pages = cluster.pages(&kind, "", PAGE);
    let mut found = Vec::new();
    while found.len() < ENOUGH {
        let objects = match pages.objects().await {
            Ok(Some(objects)) => objects,
            Ok(None) => break,
            Err(error) => {
                return vec![format!("can't tell whether stored objects suit the new schema: {error}")];
            }
        };
        let violations = |object: &Value| {
            let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
            let target = kind.object(text("namespace"), text("name"));
            check.check(object).into_iter().map(move |violation| format!("{target}: {violation}"))
        };
        block_in_place(|| found.extend(objects.iter().flat_map(violations)));
    }
    found
}
