//! `olmv1 …`: the spellings of upstream's plugin, on top of the same commands.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::wait::Wait;
use super::{browse, catalog, extensions, uninstall, values};
use crate::catalogs;
use crate::connection::Connection;
use crate::extensions::InstallRequest;
use crate::terminal::{ListFlags, confirm, note};

#[derive(Debug, clap::Subcommand)]
#[group(skip)]
pub enum Command {
    /// List catalogs or extensions
    #[command(subcommand)]
    Get(Get),
    /// Add a catalog
    #[command(subcommand)]
    Create(Create),
    /// Install an extension
    #[command(subcommand)]
    Install(Install),
    /// Change a catalog or an extension
    #[command(subcommand)]
    Update(Update),
    /// Remove catalogs or extensions
    #[command(subcommand)]
    Delete(Delete),
    /// Search catalogs
    #[command(subcommand)]
    Search(Search),
}

#[derive(Debug, clap::Subcommand)]
pub enum Get {
    /// As `catalog list`
    #[command(alias = "catalogs")]
    Catalog(Named),
    /// As `list`
    #[command(alias = "extensions")]
    Extension(Named),
}

#[derive(Debug, clap::Args)]
pub struct Named {
    /// Only this one
    name: Option<String>,
    /// Only those with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "name")]
    selector: Option<String>,
    #[command(flatten)]
    list: ListFlags,
}

#[derive(Debug, clap::Subcommand)]
pub enum Create {
    /// As `catalog add`
    Catalog(catalog::Add),
}

#[derive(Debug, clap::Subcommand)]
pub enum Install {
    /// Create a ClusterExtension with just these settings, and wait for it
    Extension {
        /// The extension's name
        name: String,
        /// The package
        #[arg(short, long)]
        package_name: String,
        /// The namespace to run in, which is created if it is missing
        #[arg(short, long)]
        namespace: Option<String>,
        /// Recorded in spec.serviceAccount, which has no effect; see `install --act-as`
        #[arg(short, long, value_name = "NAME")]
        service_account: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(Debug, clap::Subcommand)]
pub enum Update {
    /// As `catalog update`
    Catalog(catalog::Update),
    /// Set these fields of a ClusterExtension, and wait for it
    Extension {
        /// The extension
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(Debug, clap::Args)]
pub struct Settings {
    /// A version or a range
    #[arg(short, long, value_name = "RANGE", value_parser = values::range)]
    version: Option<String>,
    /// The channels to follow
    #[arg(short, long, value_delimiter = ',')]
    channels: Option<Vec<String>>,
    /// The labels of the catalogs to use
    #[arg(long, alias = "selector", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    catalog_selector: Option<Vec<(String, String)>>,
    /// Which moves between versions are allowed
    #[arg(long, value_name = "POLICY", value_parser = PossibleValuesParser::new(["CatalogProvided", "CatalogPath", "SelfCertified"]))]
    upgrade_constraint_policy: Option<String>,
    /// How strictly CRD changes are checked
    #[arg(long, value_name = "LEVEL", value_parser = PossibleValuesParser::new(["StoredData", "Strict", "None"]))]
    crd_upgrade_safety_enforcement: Option<String>,
    /// Labels for the extension
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    labels: Vec<(String, String)>,
    #[command(flatten)]
    wait: Wait,
}

impl Settings {
    /// Writes what was given into a resource or a merge patch.
    fn write(&self, object: &mut Value) {
        let selector =
            self.catalog_selector.clone().map(|labels| json!({"matchLabels": BTreeMap::from_iter(labels)}));
        let fields = [
            ("version", json!(self.version)),
            ("channels", json!(self.channels)),
            ("selector", json!(selector)),
            ("upgradeConstraintPolicy", json!(self.upgrade_constraint_policy)),
        ];
        for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            object["spec"]["source"]["catalog"][field] = value;
        }
        if let Some(level) = &self.crd_upgrade_safety_enforcement {
            object["spec"]["install"]["preflight"] = json!({"crdUpgradeSafety": {"enforcement": level}});
        }
        object["metadata"]["labels"] = json!(BTreeMap::from_iter(self.labels.clone()));
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum Delete {
    /// As `catalog remove`
    #[command(alias = "catalogs")]
    Catalog {
        #[command(flatten)]
        which: Which,
        /// Don't ask before removing all
        #[arg(short, long)]
        yes: bool,
    },
    /// As `uninstall`
    #[command(alias = "extensions")]
    Extension {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        options: uninstall::Options,
    },
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The one to remove
    name: Option<String>,
    /// Remove all, after asking
    #[arg(short, long)]
    all: bool,
}

#[derive(Debug, clap::Subcommand)]
pub enum Search {
    /// As `list-available`
    Catalog {
        /// Only this package
        #[arg(long)]
        package: Option<String>,
        /// List every version, and not only the newest of each channel
        #[arg(long)]
        list_versions: bool,
        #[command(flatten)]
        catalogs: browse::Catalogs,
        #[command(flatten)]
        list: ListFlags,
    },
}

impl Command {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        match self {
            Self::Get(get) => get.run(cluster).await,
            Self::Create(Create::Catalog(add)) => add.run(cluster).await,
            Self::Install(Install::Extension {
                name,
                package_name,
                namespace,
                service_account,
                settings,
            }) => {
                let request = InstallRequest {
                    package: package_name,
                    name: Some(name.clone()),
                    namespace,
                    ..InstallRequest::default()
                };
                let mut extension = json!(request.resource()?);
                settings.write(&mut extension);
                extension["spec"]["serviceAccount"] =
                    json!(service_account.map(|name| json!({"name": name})));
                crate::extensions::install(cluster, &serde_json::from_value(extension)?).await?;
                settings.wait.until_ready(cluster, &name, None).await
            }
            Self::Update(Update::Catalog(update)) => update.run(cluster).await,
            Self::Update(Update::Extension { name, settings }) => {
                let mut patch =
                    json!({"metadata": {"uid": crate::extensions::get(cluster, &name).await?.uid()}});
                settings.write(&mut patch);
                crate::extensions::change(cluster, &name, patch).await?;
                settings.wait.until_ready(cluster, &name, None).await
            }
            Self::Delete(delete) => delete.run(cluster).await,
            Self::Search(Search::Catalog { package, list_versions, catalogs, list }) => {
                browse::ListAvailable { package, all_versions: list_versions, catalogs, list }
                    .run(cluster)
                    .await
            }
        }
    }
}

impl Get {
    async fn run(self, cluster: &Connection) -> Result<()> {
        match self {
            Self::Catalog(Named { name: Some(name), list, .. }) => {
                catalog::Get { name, output: Some(list.output) }.run(cluster).await
            }
            Self::Extension(Named { name: Some(name), list, .. }) => {
                extensions::Get { name, output: Some(list.output), watch: false }.run(cluster).await
            }
            Self::Catalog(Named { selector, list, .. }) => {
                catalog::List { selector, watch: false, list }.run(cluster).await
            }
            Self::Extension(Named { selector, list, .. }) => {
                extensions::List { selector, list, ..Default::default() }.run(&cluster.flags).await
            }
        }
    }
}

impl Delete {
    async fn run(self, cluster: &Connection) -> Result<()> {
        match self {
            Self::Catalog { which: Which { name: Some(name), .. }, .. } => {
                catalog::remove(cluster, &name).await
            }
            Self::Extension { which: Which { name: Some(name), .. }, options } => {
                uninstall::Uninstall { name, options }.run(cluster).await
            }
            Self::Catalog { yes, .. } => {
                let names =
                    catalogs::list(cluster, "").await?.iter().map(ResourceExt::name_any).collect_vec();
                note!("Removing catalogs: {}", names.join(", "));
                confirm("Remove them all?", yes)?;
                for name in names {
                    catalog::remove(cluster, &name).await?;
                }
                Ok(())
            }
            Self::Extension { options, .. } => uninstall::all(cluster, options).await,
        }
    }
}
