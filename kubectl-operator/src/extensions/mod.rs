//! Installed extensions: their state, and changes to them.

mod compatibility;
mod edits;
mod install;
pub mod integrations;
mod pods;
mod progress;
mod removal;
mod rollback;
pub mod settings;
mod state;
mod upgrade;
mod writes;

use anyhow::{Context, Result};
use kube::ResourceExt;
use olm_api::{ClusterExtension, ClusterObjectSet, keys};
use olm_plan::Family;

pub use self::compatibility::{Incompatibility, incompatibilities};
pub use self::edits::{Edit, is_scale};
pub use self::install::InstallRequest;
pub use self::pods::{Run, last_lines, pods, workloads};
pub use self::progress::{Outcome, Progress, Tracker};
pub use self::removal::Removal;
pub use self::rollback::rollback;
pub use self::state::{
    Event, HistoryEntry, Operand, State, events, history, installed_objects, notes, operands,
};
pub use self::upgrade::{Move, approval, upgrade};
pub use self::writes::{
    change, ensure_namespace, install, is_dependency, replace_spec, set_paused, uninstall,
};
use crate::connection::{self, Connection, unless_uninstalled};
use crate::packages::suggestion;

/// The extensions with these labels, by name.
pub async fn list(cluster: &Connection, selector: &str) -> Result<Vec<ClusterExtension>> {
    connection::list(&cluster.api(), selector).await.map_err(unless_uninstalled)
}

pub async fn get(cluster: &Connection, name: &str) -> Result<ClusterExtension> {
    if let Some(extension) = cluster.api().get_opt(name).await? {
        return Ok(extension);
    }
    let known = list(cluster, "").await?;
    let by_package = known.iter().find(|it| it.spec.package() == name);
    let hint = match by_package {
        Some(other) => format!("; that package is installed as {:?}", other.name_any()),
        None => suggestion(name, known.iter().map(ResourceExt::name_any)),
    };
    None.context(format!("there is no extension {name:?}{hint}"))
}

/// An extension with its revisions.
pub async fn family(cluster: &Connection, name: &str) -> Result<Family> {
    let (sets, selector) = (cluster.api::<ClusterObjectSet>(), owned_by(name));
    let (extension, sets) = tokio::try_join!(get(cluster, name), connection::list(&sets, &selector))?;
    let (name, history) = (Family::name_of(&extension), sets.into_iter().collect());
    Ok(Family { name, extension: Some(extension.into()), history })
}

/// Selects the revisions and objects of an extension.
fn owned_by(name: &str) -> String {
    format!("{}={}", keys::OWNER_NAME, keys::label_value(name))
}
