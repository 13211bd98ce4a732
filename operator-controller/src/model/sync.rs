//! Checks that a cluster can take a release, writes it, and tells how the cluster does with it.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use olm_api::keys;
use olm_bundle::fields::{items, text};
use olm_cluster::{Error, Id, Precondition, Target, kinds};
use olm_model::Health;
use serde_json::{Value, json};

use super::delivery::{Order, Terms};
use super::member::{MANAGER, Observed, Seen, explain};
use super::wanted::{Object, Wanted, lacking};

/// An object that someone keeps changing back is repaired this often.
const REPAIR_INTERVAL: Duration = Duration::from_secs(60);
const CHECKS_AT_ONCE: usize = 4;

/// Why a pass over a cluster ended early. It is repeated.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{}", explain(.0))]
    Request(#[from] Error),
    /// Someone must change the cluster or the model.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Postponed(String),
}

impl Fault {
    pub fn health(self) -> Health {
        let message = self.to_string();
        match self {
            Self::Request(error) => match error.code() {
                None | Some(401) => Health::Unreachable(message),
                Some(400 | 403 | 422) => Health::Stalled(message),
                Some(_) => Health::Progressing(message),
            },
            Self::Refused(_) => Health::Stalled(message),
            Self::Postponed(_) => Health::Progressing(message),
        }
    }
}

/// What one pass leaves for the next. Losing it costs a read of each object.
#[derive(Default)]
pub struct Progress {
    met: HashMap<Id, Met>,
    /// The release whose catalogs have loaded. A later failure to poll one takes nothing from what runs.
    loaded: Option<i64>,
    was_ready: bool,
}

/// An object that was as wanted, when it had this UID and generation.
struct Met {
    digest: String,
    identity: (String, Option<i64>),
    repaired_at: Option<Instant>,
}

impl Met {
    fn holds_for(&self, observed: &Observed) -> bool {
        self.identity.0 == observed.uid && self.identity.1 == observed.generation && !observed.is_deleting
    }
}

/// Finds out, by reads and dry runs alone, whether all of a release could be written.
pub async fn check(wanted: &Wanted, terms: &Terms, seen: &Seen) -> Result<(), Fault> {
    let checks: Vec<_> = wanted.all().filter(|it| !it.yields).map(|it| check_one(it, terms, seen)).collect();
    stream::iter(checks).buffered(CHECKS_AT_ONCE).try_collect().await
}

async fn check_one(object: &Object, terms: &Terms, seen: &Seen) -> Result<(), Fault> {
    let (target, writer) = (&object.target, seen.writer.dry_run());
    let live = seen.reader.get::<Value>(target).await?;
    // A Secret's namespace may not exist yet.
    if !needs_write(object, live.as_ref(), terms)? || target.kind.is(&kinds::SECRET) {
        return Ok(());
    }
    let mut manifest = object.manifest();
    let Err(refusal) = writer.apply::<Value>(target, &mut manifest, Precondition::None).await else {
        return Ok(());
    };
    // An apply refuses a field that the CRD lacks, with no code of its own. A create drops it, which shows which.
    if refusal.code().is_some() {
        manifest["metadata"] = json!({"generateName": "check-"});
        let stored = writer.create::<Value>(target, &manifest).await;
        let dropped =
            stored.map(|stored| lacking(&stored["spec"], &manifest["spec"], "spec")).unwrap_or_default();
        if !dropped.is_empty() {
            let fields = dropped.join(", ");
            return Err(Fault::Refused(format!(
                "its olm-rs is older, and would drop {fields} from {target}: upgrade it"
            )));
        }
    }
    Err(refusal.into())
}

/// Fails if the object is someone else's.
fn needs_write(object: &Object, live: Option<&Value>, terms: &Terms) -> Result<bool, Fault> {
    let Some(live) = live else { return Ok(true) };
    let (target, labels) = (&object.target, &live["metadata"]["labels"]);
    if target.kind.is(&kinds::NAMESPACE) || object.is_met_by(live) {
        return Ok(false);
    }
    match labels[keys::MODEL].as_str() {
        Some(model) if model == terms.model => Ok(true),
        // Models that use one catalog share its login.
        Some(_) if object.yields => Ok(true),
        None if object.yields => Ok(false),
        Some(model) if terms.rivals.contains(model) => {
            Err(Fault::Refused(format!("{target} belongs to model {model}")))
        }
        // Nobody chose a dependency, so it is anyone's to declare.
        None if labels[keys::AUTOMATIC] == "true" => Ok(true),
        _ if terms.adopts => Ok(true),
        _ => Err(Fault::Refused(format!(
            "{target} exists, and is not this model's: set spec.adopt to take it over"
        ))),
    }
}

/// Takes the cluster as far towards a release as it can go now.
pub async fn write(
    wanted: &Wanted,
    order: &Order,
    seen: &Seen,
    progress: &mut Progress,
) -> Result<Health, Fault> {
    let names: HashSet<_> = wanted.all().map(|it| it.target.id()).collect();
    progress.met.retain(|id, _| names.contains(id));
    // Namespaces and Secrets are not watched, so they are looked at again when something stops being Ready.
    if std::mem::take(&mut progress.was_ready)
        && !matches!(worst(&wanted.extensions, seen, progress), Health::Ready(_))
    {
        for object in wanted.foundations.iter().filter(|it| seen.all(&it.target.kind).is_none()) {
            progress.met.remove(&object.target.id());
        }
    }
    for object in &wanted.foundations {
        ensure(object, order, seen, progress).await?;
    }
    // An extension that asked for a version before its catalog had it would count as failed.
    if progress.loaded != Some(wanted.release) {
        match worst(&wanted.foundations, seen, progress) {
            Health::Ready(_) => progress.loaded = Some(wanted.release),
            loading => return Ok(loading),
        }
    }
    for object in &wanted.extensions {
        ensure(object, order, seen, progress).await?;
    }
    for kind in [&kinds::EXTENSION, &kinds::CATALOG] {
        let own =
            seen.all(kind).into_iter().flatten().filter(|(_, it)| it.release_of(&order.terms.uid).is_some());
        let dropped: Vec<_> = own
            .map(|(name, it)| (kind.object("", name), it))
            .filter(|(it, _)| !names.contains(&it.id()))
            .collect();
        for (target, observed) in dropped.iter().filter(|(_, it)| !it.is_deleting && order.may_write) {
            seen.writer.delete_by_uid(target, &observed.uid).await?;
        }
        if let Some((target, observed)) = dropped.iter().min_by_key(|(it, _)| &it.name) {
            let cause = match &observed.health {
                Health::Progressing(cause) | Health::Stalled(cause) if observed.is_deleting => {
                    format!(": {cause}")
                }
                _ => String::new(),
            };
            return Ok(Health::Progressing(format!("{target} has yet to go{cause}")));
        }
    }
    let health = worst(&wanted.extensions, seen, progress);
    progress.was_ready = matches!(health, Health::Ready(_));
    Ok(health)
}

async fn ensure(object: &Object, order: &Order, seen: &Seen, progress: &mut Progress) -> Result<(), Fault> {
    let target = &object.target;
    let met = progress.met.get(&target.id()).filter(|met| met.digest == object.digest);
    let is_unchanged = |met: &Met| match seen.all(&target.kind) {
        Some(all) => all.get(&target.name).is_some_and(|observed| met.holds_for(observed)),
        None => true,
    };
    if met.is_some_and(is_unchanged) {
        return Ok(());
    }
    let (mut live, mut repaired_at) =
        (seen.reader.get::<Value>(target).await?, met.and_then(|it| it.repaired_at));
    if live.as_ref().is_some_and(|live| !live["metadata"]["deletionTimestamp"].is_null()) {
        return Err(Fault::Postponed(format!("{target} is being deleted, and will be made anew")));
    }
    if needs_write(object, live.as_ref(), &order.terms)? {
        if !order.may_write {
            return Err(Fault::Postponed(format!("{target} is not as its release has it")));
        } else if repaired_at.is_some_and(|time| time.elapsed() < REPAIR_INTERVAL) {
            return Err(Fault::Postponed(format!("someone on the cluster keeps changing {target}")));
        }
        repaired_at = met.map(|_| Instant::now());
        if let Some(foreign) = live
            .as_ref()
            .filter(|it| it["spec"].is_object() && it["metadata"]["labels"][keys::MODEL].is_null())
        {
            live = Some(seen.writer.patch(target, &claim_spec(foreign)).await?);
        }
        live = Some(put(object, live.as_ref(), seen).await?);
    }
    let metadata = &live.unwrap_or_default()["metadata"];
    let identity = (text(&metadata["uid"]).to_owned(), metadata["generation"].as_i64());
    progress.met.insert(target.id(), Met { digest: object.digest.clone(), identity, repaired_at });
    Ok(())
}

/// The patch that makes all of an adopted object's spec the hub's, so that its apply removes what the model lacks. The
/// old selector would otherwise stay beside the new one, and the two together would select no catalog.
fn claim_spec(live: &Value) -> Value {
    let (mut entries, mut claimed) = (items(&live["metadata"]["managedFields"]).to_vec(), json!({}));
    for fields in entries.iter_mut().filter_map(|entry| entry["fieldsV1"].as_object_mut()) {
        fields.remove("f:spec").inspect(|spec| json_patch::merge(&mut claimed, spec));
    }
    entries.retain(|entry| entry["manager"] != MANAGER && entry["fieldsV1"] != json!({}));
    entries.push(json!({
        "manager": MANAGER,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": claimed},
    }));
    json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries}})
}

/// The write lands on the very object that was looked at, or fails.
async fn put(object: &Object, live: Option<&Value>, seen: &Seen) -> Result<Value, Error> {
    let (target, mut manifest) = (&object.target, object.manifest());
    if target.kind.is(&kinds::NAMESPACE) {
        return seen.writer.create(target, &manifest).await;
    }
    let precondition = live
        .map_or(Precondition::Absent, |it| Precondition::Unchanged(text(&it["metadata"]["resourceVersion"])));
    let applied = seen.writer.apply(target, &mut manifest, precondition).await;
    applied.map_err(|error| if target.kind.is(&kinds::SECRET) { error.without_values() } else { error })
}

/// Of those that are watched, and of all that they depend on: the first that is stalled, or else not Ready.
fn worst(objects: &[Object], seen: &Seen, progress: &Progress) -> Health {
    let watched = objects.iter().rev().filter(|it| seen.all(&it.target.kind).is_some());
    let mut left: Vec<Target> = watched.map(|it| it.target.clone()).collect();
    let (mut visited, mut since, mut waiting) = (HashSet::new(), Timestamp::UNIX_EPOCH, None);
    while let Some(target) = left.pop() {
        if !visited.insert(target.id()) {
            continue;
        }
        let is_current =
            |observed: &&Observed| progress.met.get(&target.id()).is_none_or(|it| it.holds_for(observed));
        let observed = seen.get(&target.kind, &target.name).filter(is_current);
        left.extend(
            observed.iter().flat_map(|it| &it.dependencies).map(|name| kinds::EXTENSION.object("", name)),
        );
        match observed.map(|it| &it.health) {
            Some(Health::Ready(time)) => since = since.max(*time),
            Some(Health::Stalled(cause)) => return Health::Stalled(format!("{target}: {cause}")),
            Some(Health::Progressing(cause)) => drop(waiting.get_or_insert(format!("{target}: {cause}"))),
            _ => drop(waiting.get_or_insert(format!("{target}: the cluster's olm-rs has yet to act on it"))),
        }
    }
    waiting.map_or(Health::Ready(since), Health::Progressing)
}
