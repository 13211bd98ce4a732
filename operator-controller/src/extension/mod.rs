//! The extension reconciler: decides what should run, and records that as a revision.
//!
//! A pass is maintain → snapshot → plan → execute → summarise. Only maintain and execute change what runs.

mod automatic;
mod dependencies;
mod execute;
pub mod helm_release;
mod integrations;
mod maintain;
mod ownership;
mod reads;
mod report;
mod status;
mod takeover;
mod uninstall;

use std::sync::Arc;
use std::time::{Duration, Instant};

use olm_api::ClusterExtension;
use olm_cluster::{Error, Target};
use olm_plan::{Comparison, Family, Plan, Snapshot, Step, Stop};
use olm_resolve::FailureKind;

use self::integrations::{Binder, Troubles, Verified};
use self::reads::{CachedReads, Sources};
use crate::context::Context;
use crate::queue::{Next, Reconciler};

/// A new extension that installs within this time gets a single status write.
const QUIET_TIME: Duration = Duration::from_secs(2);

pub struct Extensions(pub Arc<Context>);

/// What spares a pass over an unchanged extension from making requests.
#[derive(Default)]
pub struct ExtensionState {
    sources: Sources,
    upkeep: maintain::Upkeep,
    verified: Verified,
    troubles: Troubles,
    compared: Option<Arc<Comparison>>,
    suspects: Vec<Target>,
    first_seen: Option<Instant>,
    /// Since when only a user's custom resources have kept this automatic extension.
    unneeded_since: Option<Instant>,
    /// During an uninstall: what will stay.
    kept: Option<Vec<String>>,
}

impl Reconciler for Extensions {
    const NAME: &str = "clusterextension";
    type State = ExtensionState;

    async fn reconcile(&self, name: &str, state: &mut ExtensionState) -> Next {
        let Some(extension) = self.0.extensions.group(name).pop() else { return Next::Forget };
        reconcile(&extension, &self.0, state).await.unwrap_or_else(|error| {
            if !error.is_conflict() {
                tracing::warn!(extension = name, %error, "reconciling failed");
            }
            Next::Retry(Duration::from_secs(10))
        })
    }
}

async fn reconcile(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    state: &mut ExtensionState,
) -> Result<Next, Error> {
    takeover::cut_owner_references(extension, context).await?;
    if extension.metadata.deletion_timestamp.is_some() {
        return uninstall::run(extension, context, &mut state.kept).await;
    }
    state.kept = None;
    ownership::establish(extension, context).await?;
    let (plan, outcome) = match converge(extension, context, state).await {
        Ok((plan, outcome)) => (Some(plan), outcome.and_then(|()| check_actions(extension, context))),
        Err(stop) => (None, Err(stop)),
    };
    ownership::record_installed(extension, context).await?;
    let departure = automatic::leave_if_unneeded(extension, context, &mut state.unneeded_since).await?;

    let family = context.family_of(extension);
    let mut status = status::summarise(&context.latest(extension), &family, plan.as_ref(), &outcome);
    status.kept = status::abridged(ownership::leftovers(&family, context));
    status.warnings.extend(departure.warning.filter(|warning| !status.warnings.contains(warning)));
    // Without a plan, the last warnings stand.
    status.warnings.retain(|warning| !warning.starts_with("integration \""));
    status.warnings.append(&mut state.troubles.warnings);
    let quiet = QUIET_TIME.saturating_sub(state.first_seen.get_or_insert_with(Instant::now).elapsed());
    if report::is_first_and_passing(extension, &status) && !quiet.is_zero() {
        return Ok(Next::After(quiet));
    }
    report::publish(extension, status, context).await?;
    let recheck = plan.and_then(|plan| plan.recheck_at).map_or(Next::OnChange, Next::at);
    let rebind =
        if state.troubles.must_retry { Next::Retry(Duration::from_secs(60)) } else { Next::OnChange };
    Ok(retry(&outcome).or(recheck).or(rebind).or(departure.next).or(state.upkeep.time_to_rollback(&family)))
}

/// The plan, and what came of carrying it out.
async fn converge(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    state: &mut ExtensionState,
) -> Result<(Plan, Result<(), Stop>), Stop> {
    state.sources.follow(extension, context);
    let reads = CachedReads::new(context, &state.sources);
    maintain::run(extension, context, &reads, &mut state.upkeep).await?;
    let (compared, suspects) = (state.compared.clone(), state.suspects.clone());
    let seen = Snapshot { compared, suspects, ..context.snapshot(extension) };
    let plan = olm_plan::plan(extension, &seen, &reads).await;
    drop(seen);

    // Copies are kept current even while no plan can be made.
    let draft = match plan.as_ref().map(|plan| &plan.step) {
        Ok(Ok(Step::Revise(draft))) if draft.findings.are_clear() => Some(&**draft),
        _ => None,
    };
    state.troubles =
        Binder { extension, context, reads: &reads, verified: &mut state.verified }.run(draft).await;
    let (hold, mut plan) = (state.troubles.hold.take().filter(|_| draft.is_some()), plan?);

    // The next pass need not list or pull these again.
    if let Ok(Step::Revise(draft)) = &plan.step {
        state.suspects = draft.findings.suspects();
    }
    state.compared = plan.offer.iter().flatten().map(|(_, comparison)| comparison.clone()).next();
    if let Some(release) = plan.identified.take() {
        context.roster.identified.lock().insert(Family::name_of(extension), release);
    }
    let step = std::mem::replace(&mut plan.step, Ok(Step::Waiting));
    let outcome = execute::run(hold.map_or(step, Err), &plan, extension, context, &reads).await;
    Ok((plan, outcome))
}

/// An action that can't run holds nothing else up, but is not left to be found when it is needed.
fn check_actions(extension: &Arc<ClusterExtension>, context: &Context) -> Result<(), Stop> {
    match olm_plan::actions::faults(&context.family_of(extension)).join("; ") {
        none if none.is_empty() => Ok(()),
        faults => Err(Stop::InvalidConfiguration(faults)),
    }
}

fn retry(outcome: &Result<(), Stop>) -> Next {
    match outcome.as_ref().map_err(Stop::cause) {
        Ok(()) | Err(Stop::InvalidConfiguration(_) | Stop::Blocked(_) | Stop::Awaited(_) | Stop::Paused) => {
            Next::OnChange
        }
        Err(Stop::Unresolved(failure)) if failure.kind == FailureKind::CatalogDown => {
            Next::Retry(Duration::from_secs(30))
        }
        Err(_) => Next::Retry(Duration::from_secs(120)),
    }
}
