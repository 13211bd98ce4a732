//! Installed extensions: their state, what a change would do, and the changes themselves.

mod actions;
mod compatibility;
mod crd_check;
mod diff;
mod install;
mod operands;
mod plan;
mod progress;
mod removal;
mod render;
mod revisions;
mod rights;
pub mod settings;
mod state;
mod upgrade;

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::{ClusterExtension, ClusterObjectSet, keys};
use olm_resolve::{Member, Members};

pub use self::compatibility::Incompatibility;
pub use self::crd_check::CrdFinding;
pub use self::diff::{Action, ObjectChange, changes};
pub use self::install::InstallRequest;
pub use self::operands::Operand;
pub use self::plan::{Plan, World};
pub use self::progress::{Outcome, Progress, Tracker};
pub use self::removal::Removal;
pub use self::revisions::{Revision, Standing};
pub use self::rights::needs;
pub use self::state::{Event, State};
pub use self::upgrade::Move;
use crate::cluster::{Cluster, list, unless_uninstalled};
use crate::packages::suggestion;

impl Cluster {
    /// The extensions with these labels, by name.
    pub async fn extensions(&self, selector: &str) -> Result<Vec<ClusterExtension>> {
        list(&self.api(), selector).await.map_err(unless_uninstalled)
    }

    pub async fn extension(&self, name: &str) -> Result<ClusterExtension> {
        if let Some(extension) = self.api().get_opt(name).await? {
            return Ok(extension);
        }
        let known = self.extensions("").await?;
        let by_package = known.iter().find(|it| it.spec.package() == name);
        let hint = match by_package {
            Some(other) => format!("; that package is installed as {:?}", other.name_any()),
            None => suggestion(name, known.iter().map(ResourceExt::name_any)),
        };
        None.context(format!("there is no extension {name:?}{hint}"))
    }

    /// Every extension, as resolution sees it.
    pub async fn members(&self) -> Result<Members> {
        let api = self.api::<ClusterObjectSet>();
        let (extensions, sets) = tokio::join!(self.extensions(""), list(&api, keys::OWNER_NAME));
        let (extensions, sets) = (extensions?, sets?);
        let families = sets.iter().into_group_map_by(|set| set.labels().get(keys::OWNER_NAME).cloned());
        let member = |extension: ClusterExtension| {
            let name = extension.name_any();
            let sets = families.get(&Some(keys::label_value(&name))).into_iter().flatten().copied();
            Member::new(Arc::new(extension), &sets.cloned().collect())
        };
        Ok(extensions.into_iter().map(member).collect())
    }
}

/// Selects the revisions and objects of an extension.
fn owned_by(name: &str) -> String {
    format!("{}={}", keys::OWNER_NAME, keys::label_value(name))
}
