//! The extension reconciler: decides what should run, and records that as a revision.

mod automatic;
mod bundles;
mod config;
mod crd_check;
mod dependencies;
mod direct;
mod fetch;
pub mod helm_release;
mod offer;
pub mod operator_condition;
mod ownership;
mod report;
mod revisions;
mod rights;
mod rollback;
pub mod roster;
mod status;
mod stop;
mod takeover;
mod uninstall;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::AvailableUpgrade;
use olm_resolve::{Plan, Resolution};
use stop::Stop;

use crate::cluster::{Cluster, Error, Target, kinds};
use crate::context::Context;
use crate::family::{self, Family};
use crate::queue::{Next, Reconciler};

/// A new extension that installs within this time gets a single status write.
const QUIET_TIME: Duration = Duration::from_secs(2);

pub struct Extensions(pub Arc<Context>);

/// What spares a pass over an unchanged extension from making requests.
#[derive(Default)]
pub struct Memory {
    config: config::Sources,
    offer: offer::Memory,
    operator_condition: operator_condition::Memory,
    rollback: rollback::Memory,
    first_seen: Option<Instant>,
}

/// The extension that a pass works on.
struct Subject<'a> {
    context: &'a Context,
    extension: Arc<ClusterExtension>,
    /// The name of its family.
    name: &'a str,
}

/// What was decided. Status reports it whether or not it can be carried out.
struct Decision {
    plan: Plan,
    /// Whether the plans of other extensions bear on it.
    is_joint: bool,
    config: config::Config,
    offer: Result<Option<AvailableUpgrade>, Stop>,
    recheck: Next,
}

impl Reconciler for Extensions {
    const NAME: &str = "clusterextension";
    type Memory = Memory;

    async fn reconcile(&self, name: &str, memory: &mut Memory) -> Next {
        let Some(extension) = self.0.extensions.group(name).pop() else { return Next::Forget };
        let subject = Subject { context: &self.0, extension, name };
        reconcile(&subject, memory).await.unwrap_or_else(|error| {
            if !error.is_conflict() {
                tracing::warn!(extension = name, %error, "reconciling failed");
            }
            Next::Retry(Duration::from_secs(10))
        })
    }
}

async fn reconcile(subject: &Subject<'_>, memory: &mut Memory) -> Result<Next, Error> {
    takeover::cut_owner_references(subject).await?;
    if subject.extension.metadata.deletion_timestamp.is_some() {
        return uninstall::run(subject).await;
    }
    ownership::establish(subject).await?;
    let decision = decide(subject, memory).await;
    let outcome = match &decision {
        Ok(decision) => carry_out(subject, decision).await,
        Err(stop) => Err(stop.clone()),
    };
    ownership::record_installed(subject).await?;
    let removal = automatic::leave_if_unneeded(subject).await?;

    let quiet = QUIET_TIME.saturating_sub(memory.first_seen.get_or_insert_with(Instant::now).elapsed());
    let status = status::summarise(subject, decision.as_ref().ok(), &outcome);
    if report::is_first_and_passing(subject, &status) && !quiet.is_zero() {
        return Ok(Next::After(quiet));
    }
    report::publish(subject, status).await?;
    let retry = outcome.err().map_or(Next::OnChange, |stop| stop.next());
    Ok(retry
        .or(decision.map_or(Next::OnChange, |d| d.recheck))
        .or(removal)
        .or(rollback::timer(subject, &memory.rollback)))
}

async fn decide(subject: &Subject<'_>, memory: &mut Memory) -> Result<Decision, Stop> {
    revisions::refuse_foreign(subject)?;
    rollback::judge(subject, &mut memory.rollback).await?;
    operator_condition::observe(subject, &mut memory.operator_condition).await?;
    let config = memory.config.read(subject).await?;
    takeover::adopt(subject, &config).await?;
    direct::identify(subject).await?;
    let Resolution { result, group, recheck_at, .. } = subject.resolve().await;
    let plan = result.map_err(|failure| roster::explain(subject, failure))?;
    let offer = offer::describe(subject, &plan, &config, &mut memory.offer).await;
    let is_joint = !group.is_empty() || !plan.dependencies.is_empty();
    Ok(Decision { plan, is_joint, config, offer, recheck: recheck_at.map_or(Next::OnChange, until) })
}

async fn carry_out(subject: &Subject<'_>, decision: &Decision) -> Result<(), Stop> {
    if subject.extension.spec.paused {
        return Err(Stop::Paused);
    }
    let Decision { plan, config, .. } = decision;
    dependencies::create_missing(subject, plan).await?;
    if revisions::is_current(subject, &plan.release, config).await? {
        dependencies::ask_late(subject, plan).await?;
    } else {
        dependencies::await_ready(plan)?;
        roll_out(subject, decision).await.map_err(|stop| stop.about(&plan.release))?;
    }
    decision.offer.as_ref().map_err(Stop::clone)?;
    plan.problem.clone().map_or(Ok(()), |problem| Err(Stop::Unresolved(problem)))
}

async fn roll_out(subject: &Subject<'_>, decision: &Decision) -> Result<(), Stop> {
    let Decision { plan, config, .. } = decision;
    let Some(mut draft) = bundles::draft(subject, &plan.release, config).await? else { return Ok(()) };
    rollback::keep_newer_crds(subject, &mut draft).await?;
    rights::check(subject, &draft).await?;
    crd_check::run(subject, &draft.objects, plan).await?;
    crd_check::prepare_dropped(subject, &draft.objects).await?;
    let _agreement = dependencies::confirm(subject, decision).await?;
    dependencies::ask_for_handovers(subject, plan, &draft.objects).await?;
    revisions::create(subject, draft).await
}

impl Subject<'_> {
    /// The family as it is now, with the writes of this pass.
    fn family(&self) -> Family {
        self.context.family(self.name)
    }

    /// The extension as it is now, unless its spec has moved on.
    fn latest(&self) -> Arc<ClusterExtension> {
        let identity = |extension: &ClusterExtension| (extension.uid(), extension.metadata.generation);
        let latest = self.context.extensions.group(self.name).pop();
        latest
            .filter(|latest| identity(latest) == identity(&self.extension))
            .unwrap_or_else(|| self.extension.clone())
    }

    fn target(&self) -> Target {
        kinds::EXTENSION.object("", &self.extension.name_any())
    }

    /// The API server, with the rights that the extension is installed with.
    fn actor(&self) -> Result<Cluster, Error> {
        self.context.acting_as(family::account_of(&self.extension).as_ref())
    }

    async fn resolve(&self) -> Resolution {
        let context = self.context;
        context.roster.update(context, self.name, &self.extension);
        let (members, catalogs) = (context.roster.members(), context.catalogs.all());
        let world = olm_resolve::World {
            members: &members,
            catalogs: &catalogs,
            cluster: &context.apis.current().facts(),
        };
        let start = Instant::now();
        let resolution = context.catalogd.resolve(&self.extension.name_any(), &world).await;
        context.resolutions.record(&resolution.result, start.elapsed());
        resolution
    }
}

fn until(time: jiff::Timestamp) -> Next {
    Next::After(time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}
