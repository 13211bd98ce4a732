//! Restarts the workloads of a revision when an integration's Secret changes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use olm_api::extension::Integration;
use olm_cluster::kinds;
use olm_plan::Outline;

use super::pass::Pass;

/// A restart that ends within this time is not worth four writes of status.
const QUIET_TIME: Duration = Duration::from_secs(10);

/// The digests of the copies that a revision's workloads use.
#[derive(Default)]
pub struct Bindings {
    /// By integration. One outlasts its copy, since pods that restarted without that couldn't start.
    digests: HashMap<String, String>,
    changed: Option<Instant>,
}

impl Bindings {
    pub fn digest(&self, integration: &str) -> Option<&str> {
        self.digests.get(integration).map(String::as_str)
    }

    /// For how much longer unready workloads are put down to the last change.
    pub fn quiet_time(&self) -> Duration {
        self.changed.map_or(Duration::ZERO, |at| QUIET_TIME.saturating_sub(at.elapsed()))
    }
}

impl Pass<'_> {
    /// Reads the digests, and has the workloads settled anew if one has changed.
    pub async fn follow_bindings(&mut self, outline: &Outline) {
        let Self { context, family, revision, .. } = *self;
        for name in revision.integrations() {
            let copies = context.managed.of(&kinds::SECRET);
            copies.listed().await;
            // An orphan has no extension to take the names from, and its pods must not restart for that.
            let copy = copies.group(&family.name).into_iter().find(|copy| {
                copy.binding().is_some() && copy.name_any().starts_with(&Integration::binding("", name))
            });
            let Some(digest) = copy.as_ref().and_then(|copy| copy.binding()) else { continue };
            let bindings = &mut self.state.bindings;
            let before = bindings.digests.insert(name.into(), digest.into());
            if before.as_deref() != Some(digest) {
                bindings.changed = before.map(|_| Instant::now());
                let workloads = outline.entries().filter(|entry| entry.api_version == "apps/v1");
                for target in workloads.filter_map(|entry| entry.target(&self.apis)) {
                    self.state.verdicts.remove(&target.id());
                }
            }
        }
    }
}
