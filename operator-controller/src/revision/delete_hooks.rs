//! Runs the hooks of an uninstall. They exist to delete things, so they run only if data is to be deleted.

use itertools::Itertools;
use olm_api::extension::DataPolicy;
use olm_api::keys;
use olm_api::revision::{Amendment, Runs};
use olm_bundle::fields::{map_at, set};
use olm_bundle::hooks::{has_event, is_run, rank};
use olm_cluster::{Precondition, Target};
use olm_plan::fate::{Facts, Situation, fresh, run_key};
use olm_plan::readiness::result_of_run;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::pass::Pass;
use super::setback::Setback;
use super::settle::Found;

pub const PRE_DELETE: &str = "pre-delete";
pub const POST_DELETE: &str = "post-delete";

impl Pass<'_> {
    /// Whether the hooks of an event have begun.
    pub fn has_begun(&self, event: &str) -> bool {
        self.revision.runs().contains_key(event)
    }

    /// Runs the hooks of an event in their order, and tells whether there are any. Until they have ended, it fails.
    pub async fn run_hooks(&mut self, event: &str, runs: &mut Runs) -> Result<bool, Setback> {
        let last = self.family.history.iter().find(|it| it.has_succeeded()).map(|it| it.number());
        if self.family.data_policy() != DataPolicy::Delete
            || !self.revision.is_generated()
            || last != Some(self.revision.number())
        {
            return Ok(false);
        }
        let hooks = self.hooks(event).await?;
        if hooks.is_empty() || runs.get(event) == Some(&true) {
            return Ok(!hooks.is_empty());
        }
        self.record(runs, event.into(), false).await?;
        for (target, object) in hooks {
            let key = format!("{event}/{}", run_key(&target));
            if !is_run(&object) {
                self.ensure(&target, object, event).await?;
            } else if !runs.contains_key(&key) {
                self.run_to_its_end(&target, object, event).await?;
                self.record(runs, key, true).await?;
            }
        }
        self.record(runs, event.into(), true).await.map(|()| true)
    }

    async fn hooks(&mut self, event: &str) -> Result<Vec<(Target, Value)>, Setback> {
        let (outline, content) = match self.outline().await {
            Err(Setback::Content(_)) => return Ok(Vec::new()),
            outline => (outline?, self.content().await?),
        };
        let mut hooks = Vec::new();
        for entry in outline.entries().filter(|entry| entry.is_hook) {
            let object = content.phases[entry.position.0][entry.position.1].decode()?;
            hooks.extend(entry.target(&self.apis).zip(has_event(&object, event).then_some(object)));
        }
        Ok(hooks.into_iter().sorted_by(|a, b| rank(&a.1).cmp(&rank(&b.1))).collect())
    }

    async fn run_to_its_end(&self, target: &Target, object: Value, event: &str) -> Result<(), Setback> {
        let waiting = || Setback::Refused(format!("waiting for the {event} hook {target}"));
        let found = self.ensure(target, object, event).await?.ok_or_else(waiting)?;
        if !found.summary.ownership().belongs_to(self.family, self.revision) {
            return Err(Setback::Refused(format!("the {event} hook {target} exists already: delete it")));
        }
        if found.object["metadata"]["annotations"][keys::OCCASION] != event {
            // It is the run for another event.
            return self
                .delete(target, &found)
                .await
                .map_or_else(|error| Err(error.into()), |_| Err(waiting()));
        }
        match result_of_run(&found.object) {
            Some(true) => Ok(()),
            None => Err(waiting()),
            Some(false) => Err(Setback::Refused(format!(
                "the {event} hook {target} failed: delete it to run it again, or set spec.uninstall.data to Keep"
            ))),
        }
    }

    /// Creates an object unless it exists, and else gives it. Without its TTL, a Job stays until it has been seen.
    async fn ensure(&self, target: &Target, object: Value, event: &str) -> Result<Option<Found>, Setback> {
        // This starts the watch that tells when it ends.
        self.context.managed.of(&target.kind);
        if let Some(found) = self.context.reader.get(target).await? {
            return Ok(Some(found));
        }
        let (Self { family, revision, .. }, facts) = (self, &Facts::default());
        let (protection, is_active) = (revision.spec.collision_protection, &|_: &str| true);
        let mut object = fresh(
            object,
            &Situation { target, revision, family, protection, earlier: &[], is_active, facts },
        );
        set(&mut object, &["metadata", "annotations"], keys::OCCASION, event);
        for field in ["finalizers", "ownerReferences"] {
            map_at(&mut object, &["metadata"]).remove(field);
        }
        object
            .get_mut("spec")
            .and_then(Value::as_object_mut)
            .map(|spec| spec.remove("ttlSecondsAfterFinished"));
        self.writer.apply::<IgnoredAny>(target, &mut object, Precondition::Absent).await?;
        Ok(None)
    }

    async fn record(&self, runs: &mut Runs, key: String, has_ended: bool) -> Result<(), Setback> {
        if runs.insert(key, has_ended) != Some(has_ended) {
            self.context.amend(self.revision, Amendment::Runs(runs)).await?;
        }
        Ok(())
    }
}
