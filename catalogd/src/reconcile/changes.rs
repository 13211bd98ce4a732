//! Changes to other objects that are a reason to load a catalog again before its time.

use std::future::pending;

use tokio::sync::watch::Receiver;

use super::{goal::Goal, status::Report};
use crate::source::{Source, Sources};

/// What happens after it was made. Make it before an attempt, so that nothing is missed during one.
pub struct Changes(Option<[Receiver<()>; 2]>);

impl Changes {
    pub fn from_now(sources: &Sources) -> Self {
        Self(
            sources
                .cluster
                .as_ref()
                .map(|cluster| [cluster.secrets.changes(), cluster.config_maps.changes()]),
        )
    }

    /// Waits for one that could lead to another report.
    pub async fn bearing_on(&mut self, goal: &Goal, report: &Report) {
        let Some([secrets, config_maps]) = &mut self.0 else { return pending().await };
        let failed = matches!(report, Report::Failed(_));
        let reads_one =
            matches!(goal, Goal::Lead { source, .. } if matches!(**source, Ok(Source::ConfigMap(_))));
        tokio::select! {
            Ok(()) = secrets.changed(), if failed => {}
            Ok(()) = config_maps.changed(), if reads_one => {}
            else => pending().await,
        }
    }
}
