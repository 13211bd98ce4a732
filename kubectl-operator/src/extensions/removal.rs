//! What an uninstall would take with it, and what it would leave.

use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::DataPolicy;
use olm_cluster::Target;
use olm_plan::inventory::Inventory;
use olm_plan::uninstall;

use crate::connection::explain;
use crate::planning::Planner;

pub struct Removal {
    /// Extensions that need this one. The uninstall would wait until they are gone.
    pub needed_by: Vec<String>,
    /// Its data, or why that is unknown. That stands in the way only of deleting it.
    pub data: Result<Inventory, String>,
    /// A sentence for each automatic extension that only this one needs.
    pub dependencies: Vec<String>,
}

impl Removal {
    pub async fn of(planner: &Planner, extension: &ClusterExtension, policy: DataPolicy) -> Self {
        let seen = planner.snapshot(&extension.name_any());
        let (data, dependencies) = tokio::join!(
            Inventory::take(&seen.family, &seen.settings.namespace, &seen.apis, planner),
            uninstall::dependencies(extension, policy, &seen, planner),
        );
        let sentence = |(name, user): (String, Result<Option<Target>, _>)| match user {
            Ok(None) => format!("Its dependency {name} goes with it, and leaves its own data."),
            Ok(Some(user)) => format!("Its dependency {name} stays while {user} exists."),
            Err(error) => {
                format!("Its dependency {name} goes with it, unless it has custom resources ({error}).")
            }
        };
        Self {
            needed_by: uninstall::needed_by(extension, &seen),
            data: data.map_err(|error| explain(&error.into())),
            dependencies: dependencies.into_iter().map(sentence).collect(),
        }
    }
}
