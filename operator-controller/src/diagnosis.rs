//! Looks at the pods of workloads that stay unready, to say why.
//!
//! Pods are not watched: a cluster has many, and they matter only while something is wrong.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use olm_cluster::{Id, Reader, Target};

use crate::queue::Next;

/// Most workloads are ready sooner, and then no pod is looked at.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);
const WORKLOADS: usize = 8;

#[derive(Default)]
pub struct Diagnosis {
    /// Since when some workload has been unready, and when to look next.
    schedule: Option<(Instant, Instant)>,
    causes: HashMap<Id, String>,
}

impl Diagnosis {
    /// Looks again if that is due, and says when the next look is.
    pub async fn update(&mut self, unready: &[&Target], reader: &Reader) -> Next {
        if unready.is_empty() {
            *self = Self::default();
            return Next::OnChange;
        }
        let now = Instant::now();
        let (since, due) = self.schedule.get_or_insert((now, now + FIRST_LOOK));
        if *due <= now {
            *due = now + (since.elapsed() / 4).clamp(FIRST_LOOK, LONGEST_INTERVAL);
            self.causes.clear();
            for workload in unready.iter().take(WORKLOADS) {
                match olm_plan::readiness::trouble(workload, reader).await {
                    Ok(trouble) => self.causes.extend(trouble.map(|it| (workload.id(), it.message))),
                    Err(error) => tracing::warn!(%workload, %error, "cannot look at the pods"),
                }
            }
        }
        Next::After(*due - now)
    }

    pub fn cause(&self, workload: &Target) -> Option<&str> {
        self.causes.get(&workload.id()).map(String::as_str)
    }
}
