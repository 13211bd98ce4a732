//! ClusterExtension: one package that should be installed.

mod access;
mod actions;
mod customization;
mod install;
mod integration;
mod source;
mod status;
mod upgrade;

pub use access::*;
pub use actions::*;
pub use customization::*;
pub use install::*;
pub use integration::*;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::*;
pub use status::*;
pub use upgrade::*;

use crate::object_set::Account;
use crate::schema::{dns_label, immutable, is_default};

/// What to install, where, and how it may change.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "olm.operatorframework.io",
    version = "v1",
    kind = "ClusterExtension",
    doc = "ClusterExtension installs a package, and keeps it upgraded and repaired.",
    status = "ClusterExtensionStatus",
    derive = "PartialEq",
    printcolumn(name = "Installed Bundle", type_ = "string", json_path = ".status.install.bundle.name"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.install.bundle.version"),
    printcolumn(
        name = "Installed",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Installed')].status"
    ),
    printcolumn(
        name = "Progressing",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Progressing')].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExtensionSpec {
    /// The namespace that the extension's namespaced objects go into. It must exist. Immutable.
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [immutable("namespace"), dns_label("namespace")]))]
    pub namespace: String,
    /// Deprecated and ignored. To install with a ServiceAccount's rights, use actAs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountReference>,
    /// What to install.
    pub source: Source,
    /// How objects are checked and taken over when they are installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<Install>,
    /// Settings for the package: values, deploymentConfig, and one of watchNamespace, watchNamespaces and
    /// watchNamespaceSelector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
    /// Changes to the objects that it ships.
    #[serde(flatten)]
    pub customization: Customization,
    /// Minutes after which a rollout that hasn't finished is reported as ProgressDeadlineExceeded. It goes on
    /// all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10, max = 720))]
    pub progress_deadline_minutes: Option<i32>,
    /// Stops all writes for this extension, drift repair included. Certificates are still renewed, and
    /// deleting the extension still uninstalls it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// When upgrades happen, and what follows a failed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Upgrade>,
    /// What deleting this resource does to the extension's data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uninstall: Option<Uninstall>,
    /// What to do about packages and APIs that the bundle requires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<Dependencies>,
    /// Install, repair and uninstall with a ServiceAccount's rights instead of the controller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub act_as: Option<ActAs>,
    /// Who may use the extension's APIs. Without it, no roles are created for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// What an ExtensionAction can run, besides what the package declares. Changing them restarts nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub actions: Vec<Action>,
}

impl ClusterExtensionSpec {
    /// The package that is asked for.
    pub fn package(&self) -> &str {
        let direct = self.source.direct().map_or("", |direct| &direct.package_name);
        self.source.catalog.as_ref().map_or(direct, |catalog| &catalog.package_name)
    }

    /// How CRD changes are checked.
    pub fn crd_enforcement(&self) -> CrdEnforcement {
        let preflight = self.install.as_ref().and_then(|install| install.preflight.as_ref());
        preflight.map(|preflight| preflight.crd_upgrade_safety.enforcement).unwrap_or_default()
    }

    /// Whether existing objects are taken over.
    pub fn adopts(&self) -> bool {
        self.install.as_ref().is_some_and(|install| install.adopt)
    }

    /// The name of a chart's release, if it is not the extension's.
    pub fn release_name(&self) -> Option<&str> {
        self.install.as_ref()?.release_name.as_deref()
    }

    /// The account whose rights it is installed with, unless those are the controller's.
    pub fn account(&self) -> Option<Account> {
        let service_account = self.act_as.as_ref()?.service_account.clone();
        Some(Account { namespace: self.namespace.clone(), service_account })
    }

    /// The extensions that it has integrations with.
    pub fn providers(&self) -> impl Iterator<Item = &str> {
        self.customization.integrations.iter().filter_map(|integration| integration.extension.as_deref())
    }

    /// What an uninstall does to data.
    pub fn data_policy(&self) -> DataPolicy {
        self.uninstall.as_ref().map(|uninstall| uninstall.data).unwrap_or_default()
    }

    /// What is done about missing dependencies.
    pub fn dependency_policy(&self) -> DependencyPolicy {
        self.dependencies.as_ref().map(|dependencies| dependencies.policy).unwrap_or_default()
    }
}
