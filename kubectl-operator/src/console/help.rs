//! What to show beside an extension that doesn't become Ready: its pods' last lines, and what to do next.

use olm_api::revision::Standing;

use super::page::link;
use crate::connection::Connection;
use crate::extensions::{self, State};

/// A kubelet that doesn't answer must not hold up the page.
const LOG_TIME: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(Default)]
pub struct Help {
    /// The container, and what it wrote last.
    pub logs: Vec<(String, String)>,
    pub advice: &'static str,
    /// Label and address, the likeliest first.
    pub steps: Vec<(String, String)>,
}

impl Help {
    /// Empty if nothing is amiss, or the extension only waits for the user's word.
    pub async fn with(cluster: &Connection, state: &State) -> Self {
        let (name, status) = (state.name.as_str(), state.resource.status.clone().unwrap_or_default());
        if state.problem.is_none()
            || ["Pending", "UpgradeHeld", "Uninstalling"].contains(&state.status.as_str())
        {
            return Self::default();
        }
        let (logs, history, others) = tokio::join!(
            tokio::time::timeout(LOG_TIME, extensions::last_lines(cluster, name)),
            extensions::history(cluster, name),
            extensions::list(cluster, ""),
        );
        let history = history.unwrap_or_default();
        let revision = |standing| history.iter().find(|it| it.standing == standing);
        let mut others = others.unwrap_or_default().into_iter().map(State::from);
        let unready =
            others.find(|it| !it.ready && status.dependencies.iter().any(|needed| needed.name == it.name));
        let configure = ("Change its version or settings".to_owned(), link("change", &[("name", name)]));
        let (advice, steps) = if !status.missing_permissions.is_empty() {
            ("Grant its account what it lacks: `kubectl operator permissions` prints the roles.", Vec::new())
        } else if status.pending_settings.is_some() {
            ("Review the change with `kubectl operator approve`.", Vec::new())
        } else if let Some(State { name, .. }) = unready {
            (
                "It waits for a dependency, so look there first.",
                vec![(format!("Open {name}"), link("extension", &[("name", &name)]))],
            )
        } else if let Some((installed, _)) = revision(Standing::Installed).zip(revision(Standing::RollingOut))
        {
            let number = installed.revision.number().to_string();
            let back = link("change", &[("name", name), ("kind", "rollback"), ("revision", &number)]);
            (
                "If it doesn't come up, return to what ran before, or try something else.",
                vec![(format!("Roll back to {}", installed.version), back), configure],
            )
        } else {
            let uninstall = ("Uninstall".to_owned(), link("uninstall", &[("name", name)]));
            (
                "It goes on by itself once the cause is gone. Or try other settings, or another version.",
                [configure].into_iter().chain(state.version.is_none().then_some(uninstall)).collect(),
            )
        };
        let logs = logs.unwrap_or_default().into_iter().filter(|(_, lines)| !lines.is_empty());
        Self { logs: logs.map(|(run, lines)| (run.title(), lines.join("\n"))).collect(), advice, steps }
    }
}
