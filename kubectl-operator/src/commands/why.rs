//! `why`.

use anyhow::Result;
use kube::ResourceExt;
use olm_api::extension::Newest;

use super::{completion, logs};
use crate::connection::Connection;
use crate::extensions;
use crate::extensions::State;
use crate::terminal::{out, section};

#[derive(Debug, clap::Args)]
pub struct Why {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
}

impl Why {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let state = State::from(extensions::get(cluster, &self.name).await?);
        let (name, status) = (&state.name, state.resource.status.clone().unwrap_or_default());
        let origin =
            if state.automatic { "is here only because others need it" } else { "was asked for by a user" };
        out!("{name} {} {origin}.", state.version.as_deref().unwrap_or("(not installed yet)"));

        let mut dependents = extensions::list(cluster, "").await?;
        dependents.retain(|it| it.status.iter().flat_map(|it| &it.dependencies).any(|it| it.name == *name));
        section("Needed by", dependents.iter().map(ResourceExt::name_any));
        section("Needs", status.dependencies.iter().map(|it| format!("{} {}", it.name, it.version)));

        let is_named = |newest: &&Newest| {
            state
                .upgrade
                .iter()
                .chain(status.passed_over.iter().map(|it| &it.version))
                .any(|it| *it == newest.version)
        };
        let newest = state.newest.iter().filter(|newest| !is_named(newest));
        let holds: Vec<_> = (state.resource.spec.paused.then(|| "it is paused".to_owned()).into_iter())
            .chain(state.problem.clone())
            .chain(status.available_upgrade.iter().map(|it| format!("{}: {}", it.version, it.message)))
            .chain(status.failed_upgrade.iter().map(|it| it.message.clone()))
            .chain(status.passed_over.iter().map(|it| format!("{}: {}", it.version, it.message)))
            .chain(newest.map(why_not))
            .collect();
        if holds.is_empty() {
            out!("\nNothing holds it back.");
        }
        section("Held back", holds);
        if !state.ready {
            logs::last_words(cluster, name).await.lines().for_each(|line| out!("{line}"));
        }
        Ok(())
    }
}

/// Names the version once, as some causes start with it.
fn why_not(Newest { version, message, .. }: &Newest) -> String {
    match message.split([' ', ':']).next() {
        Some(first) if first == version => message.clone(),
        _ => format!("{version}: {message}"),
    }
}
