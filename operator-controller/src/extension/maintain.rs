//! What is brought up to date before a plan is made, since the plan reads it or must not wait for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::runtime::events::EventType;
use olm_api::conditions::{self, ACTION_FAILED, ACTION_RUNNING, AVAILABLE, PROGRESSING, SOAKING};
use olm_api::revision::Amendment;
use olm_api::{ClusterExtension, Revision};
use olm_cluster::{Error, kinds};
use olm_plan::{Configuration, Family, Inputs, Reads, Stop, access};
use olm_resolve::{Release, request_digest};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::takeover;
use crate::context::Context;
use crate::queue::Next;

/// After a pause or a change of leader, an overdue upgrade gets this long to show that it has become ready.
const GRACE: Duration = Duration::from_secs(30);

/// What one pass leaves for the next.
#[derive(Default)]
pub struct Upkeep {
    /// Since when this process has followed the extension without a pause.
    following_since: Option<Instant>,
    /// The digest of its OperatorCondition when that was last read.
    operator_condition: Option<u64>,
    /// The generation whose `spec.access` the cluster is known to be within.
    access_enforced: Option<i64>,
}

pub async fn run(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    reads: &impl Reads,
    upkeep: &mut Upkeep,
) -> Result<(), Stop> {
    if upkeep.access_enforced != extension.metadata.generation {
        revoke_access(extension, context).await?;
        upkeep.access_enforced = extension.metadata.generation;
    }
    upkeep.following_since =
        (!extension.spec.paused).then(|| upkeep.following_since.unwrap_or_else(Instant::now));
    pardon_failures(extension, context).await?;
    if let Some((overdue, Duration::ZERO)) = upkeep.pending_rollback(&context.family_of(extension)) {
        give_up(&overdue, extension, context).await?;
    }
    observe_operator(extension, context, &mut upkeep.operator_condition).await?;
    salt_digests(extension, context, reads).await?;
    takeover::adopt(extension, context, reads).await
}

impl Upkeep {
    pub fn time_to_rollback(&self, family: &Family) -> Next {
        let left = self.pending_rollback(family).map(|(_, left)| left.max(Duration::from_millis(100)));
        left.map_or(Next::OnChange, Next::After)
    }

    /// The upgrade under way, and how long it has left, if it is to be rolled back.
    fn pending_rollback(&self, family: &Family) -> Option<(Revision, Duration)> {
        let spec = &family.extension.as_ref()?.spec;
        let upgrade = spec.upgrade.as_ref().filter(|_| !spec.paused)?;
        let timeout = upgrade.rollback_after()?;
        let (installed, rolling) = (family.history.installed()?, family.history.rolling()?);
        // A creation time is rounded down to the second.
        let left = (timeout + Duration::from_secs(1)).saturating_sub(rolling.age());
        let left = left.max(GRACE.min(timeout).saturating_sub(self.following_since?.elapsed()));
        let left = match rolling.condition(SOAKING).filter(|_| upgrade.soak.is_some()) {
            Some(soak) if soak.status == "True" => return None,
            Some(_) => Duration::ZERO,
            None => left,
        };
        // An action has a timeout of its own.
        let left = match rolling.condition(AVAILABLE).map(|available| available.reason.as_str()) {
            Some(ACTION_RUNNING) => return None,
            Some(ACTION_FAILED) => Duration::ZERO,
            _ => left,
        };
        (installed.bundle_name() != rolling.bundle_name() && rolling.outcome().is_none())
            .then(|| (rolling.clone(), left))
    }
}

/// Ends the grants that the spec no longer has, whatever the revisions are doing, and even during a pause. It takes
/// the controller's own rights, so that an account that has lost its own can't keep a grant alive.
async fn revoke_access(extension: &ClusterExtension, context: &Context) -> Result<(), Error> {
    for kind in [&kinds::ROLE_BINDING, &kinds::CLUSTER_ROLE_BINDING, &kinds::CLUSTER_ROLE] {
        let cache = context.managed.of(kind);
        cache.listed().await;
        for target in cache
            .group(&Family::name_of(extension))
            .iter()
            .map(|it| kind.object_of(&it.metadata))
            .collect::<Vec<_>>()
        {
            if access::concerns(&target, extension)
                && let Some(object) = context.reader.get::<Value>(&target).await?
                && let Some(revocation) = access::revocation(&object, extension)
            {
                context.writer.patch::<IgnoredAny>(&target, &revocation).await?;
            }
        }
    }
    Ok(())
}

/// A version that failed is tried again once the request that it failed under has changed.
async fn pardon_failures(extension: &Arc<ClusterExtension>, context: &Context) -> Result<(), Error> {
    let (request, family) = (request_digest(&extension.spec), context.family_of(extension));
    for revision in family.history.iter() {
        if revision.failed_request().is_some_and(|failed| failed != request) {
            context.amend(revision, Amendment::Pardoned).await?;
        }
    }
    Ok(())
}

/// Giving up only records the failure. Resolution then passes that version over, and the installed one returns as
/// a new revision, like any other change.
async fn give_up(revision: &Revision, extension: &ClusterExtension, context: &Context) -> Result<(), Error> {
    let last_word = [SOAKING, AVAILABLE, PROGRESSING].into_iter().find_map(|type_| revision.condition(type_));
    let (how, cause) = match last_word {
        Some(it) if it.type_ == SOAKING => ("stay ready through its soak", it.message.as_str()),
        // The ways out of a hold, which follow, no longer apply.
        Some(it) if it.reason == ACTION_FAILED => {
            ("pass its actions", it.message.lines().next().unwrap_or_default())
        }
        Some(it) => ("roll out in time", it.message.as_str()),
        None => ("roll out in time", "its objects did not become ready"),
    };
    let (version, cause) = (revision.version().unwrap_or_default(), conditions::shorten(cause, 1024));
    let message = &format!("version {version} did not {how}, and was rolled back: {cause}");
    context.amend(revision, Amendment::Failed { request: &request_digest(&extension.spec), message }).await?;
    context.announce(extension, EventType::Warning, "RolledBack", message).await;
    Ok(())
}

/// Tells the roster whether the installed operator refuses upgrades.
async fn observe_operator(
    extension: &ClusterExtension,
    context: &Context,
    known: &mut Option<u64>,
) -> Result<(), Error> {
    let (family, mut oldest) = (Family::name_of(extension), None);
    if let Some(kind) = olm_plan::operator_conditions(&context.apis.current()) {
        let cache = context.managed.of(kind);
        cache.listed().await;
        let found = cache.group(&family).into_iter().min_by_key(|it| it.ownership().revision);
        oldest = found.map(|it| (kind.object_of(&it.metadata), it.digest));
    }
    let digest = oldest.as_ref().map(|(_, digest)| *digest);
    if *known == digest {
        return Ok(());
    }
    let object = match oldest {
        Some((target, _)) => context.reader.get::<Value>(&target).await?,
        None => None,
    };
    let mut refusals = context.roster.refusals.lock();
    match object.as_ref().and_then(olm_plan::upgrade_refusal) {
        Some(message) => refusals.insert(family, message),
        None => refusals.remove(&family),
    };
    *known = digest;
    Ok(())
}

/// Migrates stored revisions whose digest over a Secret's values has no salt.
async fn salt_digests(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    reads: &impl Reads,
) -> Result<(), Stop> {
    let (spec, settings) = (&extension.spec, &*context.settings);
    for revision in
        context.family_of(extension).history.iter().filter(|it| Inputs::lacks_salt(it)).collect::<Vec<_>>()
    {
        let Some(release) = &Release::from_annotations(revision.annotations()) else { continue };
        let configuration = &Configuration::read(spec, reads).await?;
        if let Some(digest) = (Inputs { release, spec, configuration, settings }).with_salt(revision) {
            context.amend(revision, Amendment::Inputs(&digest)).await?;
        }
    }
    Ok(())
}
