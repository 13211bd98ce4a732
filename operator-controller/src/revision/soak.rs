//! `spec.upgrade.soak`: a new version succeeds only once it has stayed ready for a while.
//!
//! The clock is the revision's Soaking condition, so it runs on through a change of leader.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use olm_api::Revision;
use olm_api::conditions::{self, AVAILABLE, Editor, PROGRESSING, SOAKING};
use olm_api::extension::OnFailure;
use olm_api::object_set::ClusterObjectSetStatus;
use olm_api::revision::Occasion;
use olm_plan::Family;

/// The soak that a revision has yet to pass.
pub struct Soak {
    length: Duration,
    /// When it became ready, if it has stayed so.
    since: Option<Timestamp>,
    /// It has failed, and waits to be rolled back.
    is_lost: bool,
}

impl Soak {
    /// A first install, a return and a change of settings have none.
    pub fn of(revision: &Revision, family: &Family) -> Option<Self> {
        let upgrade = family.extension.as_ref()?.spec.upgrade.as_ref()?;
        let is_new_version = revision.outcome().is_none()
            && revision.occasion() == Occasion::Upgrade
            && family.history.installed()?.bundle_name() != revision.bundle_name();
        let length = upgrade.soak_time().filter(|_| is_new_version)?;
        let condition = revision.condition(SOAKING);
        Some(Self {
            length,
            since: condition.filter(|it| it.status == "True").map(|it| it.last_transition_time.0),
            is_lost: upgrade.on_failure == OnFailure::Rollback
                && condition.is_some_and(|it| it.status == "False"),
        })
    }

    /// How much longer it must stay ready.
    pub fn left(&self) -> Duration {
        let passed = self.since.and_then(|since| Timestamp::now().duration_since(since).try_into().ok());
        // A condition's time is rounded down to the second.
        (self.length + Duration::from_secs(1)).saturating_sub(passed.unwrap_or_default())
    }

    /// Records in a fresh status whether the soak begins, goes on or breaks off. A failed request says neither.
    pub fn record(&self, status: &mut ClusterObjectSetStatus, revision: &Revision) {
        let Some(available) = conditions::find(&status.conditions, AVAILABLE).cloned() else { return };
        let mut conditions = Editor::new(&mut status.conditions, revision.metadata.generation);
        let (version, length) = (revision.version().unwrap_or_default(), self.length.as_secs());
        match available.status.as_str() {
            "True" if self.is_lost => conditions.set(PROGRESSING, true, "RollingOut", "The soak has failed."),
            "True" => {
                let length = SignedDuration::from_secs(length.try_into().unwrap_or(i64::MAX));
                let message = format!("Revision {version} is ready, and must stay so for {length:#}.");
                conditions.set(SOAKING, true, SOAKING, &message);
                conditions.set(PROGRESSING, true, SOAKING, &message);
            }
            "False" if self.since.is_some() => {
                conditions.set(SOAKING, false, "Interrupted", &available.message)
            }
            _ => {}
        }
    }
}
