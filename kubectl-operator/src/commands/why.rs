//! `why`.

use anyhow::Result;
use kube::ResourceExt;

use super::completion;
use crate::connection::{Connection, explain};
use crate::extensions;
use crate::extensions::State;
use crate::packages;
use crate::packages::Scope;
use crate::terminal::{note, out, section};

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

        let newer = newer_version(cluster, &state).await;
        let newer =
            newer.inspect_err(|error| note!("warning: cannot look for newer versions: {}", explain(error)));
        let holds: Vec<_> = (state.resource.spec.paused.then(|| "it is paused".to_owned()).into_iter())
            .chain(state.problem.clone())
            .chain(status.available_upgrade.iter().map(|it| format!("{}: {}", it.version, it.message)))
            .chain(status.failed_upgrade.iter().map(|it| it.message.clone()))
            .chain(status.passed_over.iter().map(|it| format!("{}: {}", it.version, it.message)))
            .chain(newer.iter().flatten().cloned())
            .collect();
        if holds.is_empty() && newer.is_ok() {
            out!("\nNothing holds it back.");
        }
        section("Held back", holds);
        Ok(())
    }
}

/// Why the newest version of the catalog is out of reach, if status doesn't say.
async fn newer_version(cluster: &Connection, state: &State) -> Result<Option<String>> {
    let (Some(installed), Some(_)) = (&state.version, &state.catalog) else { return Ok(None) };
    let scope = Scope { catalog: state.catalog.clone(), ..Scope::default() };
    let package = packages::find(cluster, &state.package, &scope).await?.remove(0).1;
    let (parsed, installed) =
        (olm_resolve::Package::new("", &package), installed.parse::<olm_resolve::Version>()?);
    let newest = parsed.releases().max_by_key(|it| &it.version).filter(|it| it.version > installed);
    let Some(newest) = newest else { return Ok(None) };
    let version = newest.version.to_string();
    let mut passed_over = state.resource.status.iter().flat_map(|it| &it.passed_over);
    if state.upgrade.as_ref() == Some(&version) || passed_over.any(|it| it.version == version) {
        return Ok(None);
    }
    let homes = package.channels.iter().filter(|it| it.entries.iter().any(|entry| entry.name == newest.name));
    let homes: Vec<_> = homes.map(|channel| channel.name.clone()).collect();
    let excluding = state.requested.as_ref().filter(|range| {
        range.parse::<olm_resolve::SpecRange>().is_ok_and(|range| !range.contains(newest.version.number()))
    });
    let mut causes = Vec::from_iter(excluding.map(|range| format!("the spec asks for version {range}")));
    if !state.channels.is_empty() && !homes.iter().any(|home| state.channels.contains(home)) {
        causes.push(format!(
            "it is in channel {}, and the spec follows {}",
            homes.join(", "),
            state.channels.join(", ")
        ));
    }
    if causes.is_empty() {
        causes.push(format!("no upgrade edge leads there straight from {installed}"));
    }
    Ok(Some(format!("{version}: {}", causes.join("; "))))
}
