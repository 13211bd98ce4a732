//! Readies a chart's test, which a revision holds as a hook that it never applies.

use olm_api::Revision;
use olm_bundle::actions::job_of_test;
use olm_bundle::fields::{name, text};
use olm_bundle::hooks::{Timing, is_for_tests, is_run, rank, timing};
use olm_cluster::{Precondition, Writer};
use olm_plan::fate::{Facts, Ownership, Situation, fresh};
use olm_plan::{Family, Stop};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::context::Context;
use crate::revision::content;

/// Applies what the tests need, and gives the spec of one's Job. Those objects are the revision's, and go with it.
pub async fn prepare(
    test: &str,
    revision: &Revision,
    family: &Family,
    context: &Context,
    writer: &Writer,
) -> Result<Map<String, Value>, Stop> {
    let mut hooks: Vec<_> = {
        let (content, _share) = content::load(context, revision).await?;
        content.process(|| {
            content.phases.iter().flatten().filter_map(|it| it.decode().ok()).filter(is_for_tests).collect()
        })
    };
    hooks.sort_by(|a, b| rank(a).cmp(&rank(b)));
    let job = hooks.iter().find(|hook| is_run(hook) && name(hook) == test).map(job_of_test);
    let job =
        job.ok_or_else(|| Stop::Blocked(format!("revision {} has no test {test:?}", revision.name())))?;

    let apis = context.apis.current();
    hooks.retain(|hook| !is_run(hook) && timing(hook, revision.occasion()) == Timing::Never);
    for hook in hooks {
        let Some(target) = &apis.locate(&hook) else { continue };
        let live: Option<Value> = context.reader.get(target).await?;
        if live.as_ref().is_some_and(|live| !Ownership::of(live).belongs_to(family, revision)) {
            return Err(Stop::Blocked(format!("the test needs {target}, which exists already: delete it")));
        }
        let (protection, is_active, facts) =
            (revision.spec.collision_protection, &|_: &str| true, &Facts::default());
        let mut object =
            fresh(hook, &Situation { target, revision, family, protection, earlier: &[], is_active, facts });
        let version = live.as_ref().map(|live| text(&live["metadata"]["resourceVersion"]));
        let precondition = version.map_or(Precondition::Absent, Precondition::Unchanged);
        writer
            .apply::<IgnoredAny>(target, &mut object, precondition)
            .await
            .map_err(|error| error.without_values())?;
    }
    Ok(job)
}
