//! Turns a request to install into a ClusterExtension, and fills in what the user left open.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::{ActAs, Approval, CatalogFilter, ClusterExtensionSpec, Config, Install, Upgrade};
use olm_api::{ClusterExtension, keys};
use olm_bundle::InstallModes;
use olm_cluster::{Objects, kinds};
use olm_fbc::Package;
use olm_resolve::{Format, SpecRange};
use serde_json::{Map, Value, json};

use super::{Edit, settings};
use crate::connection::Connection;
use crate::packages;
use crate::packages::{Scope, Suggestion, suggestion};
use crate::planning::Planner;

/// What to install. All but the package may be left at its default.
#[derive(Clone, Debug, Default)]
pub struct InstallRequest {
    pub package: String,
    /// By default, the package's.
    pub name: Option<String>,
    /// By default, the one that the package suggests, or else named after the extension.
    pub namespace: Option<String>,
    pub version: Option<String>,
    /// Whether that is only where it starts, and no pin.
    pub only_starts: bool,
    /// By default, the package's default channel, if that has the version.
    pub channels: Vec<String>,
    pub catalog: Option<String>,
    /// By default, all namespaces, or the operator's own if it can't watch all.
    pub watch: Vec<String>,
    /// Its own namespace alone, whichever that turns out to be.
    pub watches_own: bool,
    pub approval: Approval,
    pub config: Map<String, Value>,
    pub edits: Vec<Edit>,
    pub act_as: Option<String>,
    pub adopt: bool,
    pub labels: BTreeMap<String, String>,
}

impl InstallRequest {
    /// The resource with just what was asked for.
    pub fn resource(&self) -> Result<ClusterExtension> {
        let name = self.name.as_ref().unwrap_or(&self.package);
        let namespace = self
            .namespace
            .clone()
            .unwrap_or_else(|| format!("{:.63}", name.replace('.', "-")).trim_end_matches('-').into());
        let selector = self
            .catalog
            .as_ref()
            .map(|name| serde_json::from_value(json!({"matchLabels": {keys::METADATA_NAME: name}})));
        let mut spec = ClusterExtensionSpec {
            namespace,
            install: self.adopt.then(|| Install { adopt: true, ..Install::default() }),
            upgrade: (self.approval != Approval::Automatic)
                .then(|| Upgrade { approval: self.approval, ..Upgrade::default() }),
            act_as: self.act_as.clone().map(|service_account| ActAs { service_account }),
            config: inline(self.config.clone()),
            ..ClusterExtensionSpec::default()
        };
        spec.source.catalog = Some(CatalogFilter {
            package_name: self.package.clone(),
            version: self.version.clone().filter(|_| !self.only_starts),
            starting_version: self.version.clone().filter(|_| self.only_starts),
            channels: self.channels.clone(),
            selector: selector.transpose()?,
            ..CatalogFilter::default()
        });
        let mut extension = ClusterExtension::new(name, spec);
        extension.metadata.labels = Some(self.labels.clone()).filter(|labels| !labels.is_empty());
        Ok(extension)
    }

    /// The complete resource for a cluster. It fails if the controller could choose no version for it.
    pub async fn prepare(&self, cluster: &Connection, planner: &Planner) -> Result<ClusterExtension> {
        let range = self.version.as_deref().map(str::parse::<SpecRange>).transpose()?;
        let scope = Scope { catalog: self.catalog.clone(), ..Scope::default() };
        let found = packages::find(cluster, &self.package, &scope).await?;
        let channels = self.channels_in(&found[0].1, range.as_ref())?;
        let mut extension = InstallRequest { channels, ..self.clone() }.resource()?;
        let release = planner.destination(&extension).await?.release;

        let source = found.iter().find(|(catalog, _)| catalog.metadata.name == release.catalog);
        let about = match source {
            Some((catalog, _)) => packages::about(cluster, catalog, &self.package, &release.name).await?,
            None => Default::default(),
        };
        self.place(&mut extension, &about.annotations, planner).await;
        let listed = source.and_then(|(_, package)| package.bundle(&release.name)?.prerequisites().ok());
        let modes = match listed.map(|it| it.install_modes).filter(|modes| !modes.is_empty()) {
            Some(modes) => {
                Some(InstallModes::named(|name| modes.iter().any(|it| it.supported && it.kind == name)))
            }
            None if release.format() != Format::Bundle => Some(settings::EVERYWHERE),
            // The cluster may reach a registry that this machine can't, so that is no reason to stop.
            None => cluster
                .registries()
                .await?
                .bundle(&release.image)
                .await
                .ok()
                .map(|bundle| bundle.install_modes()),
        };
        let InstallRequest { config, package, .. } = self;
        let watch =
            &if self.watches_own { vec![extension.spec.namespace.clone()] } else { self.watch.clone() };
        extension.spec.config =
            inline(settings::watching(config.clone(), watch, package, modes, &extension.spec.namespace)?);
        self.edits.iter().try_for_each(|edit| edit.apply(&mut extension.spec))?;
        Ok(extension)
    }

    /// Follows the bundle's suggestion. Its template can loosen pod security, so only a new namespace gets that.
    async fn place(
        &self,
        extension: &mut ClusterExtension,
        annotations: &BTreeMap<String, String>,
        planner: &Planner,
    ) {
        let suggestion = Suggestion::of(annotations, &planner.seen.settings.namespace);
        let existing =
            planner.seen.members.get(&extension.name_any()).map(|it| it.extension.spec.namespace.clone());
        // The account in `actAs` lives in a namespace that the user has prepared.
        let suggested = suggestion.namespace.clone().filter(|_| self.name.is_none() && self.act_as.is_none());
        let spec = &mut extension.spec;
        spec.namespace = self.namespace.clone().or(existing).or(suggested).unwrap_or(spec.namespace.clone());
        if let Some(template) = suggestion.template(&spec.namespace).filter(|_| self.act_as.is_none())
            && let Ok(None) = planner.object(&kinds::NAMESPACE.object("", &spec.namespace)).await
        {
            spec.customization.objects.push(template);
        }
    }

    /// The channels to follow: those asked for or, to keep clear of previews, the default one.
    fn channels_in(&self, package: &Package, range: Option<&SpecRange>) -> Result<Vec<String>> {
        // The command line splits at commas, which a channel's name may contain.
        if let Some(whole) = package.channel(&self.channels.join(",")) {
            return Ok(vec![whole.name.clone()]);
        }
        if let Some(unknown) = self.channels.iter().find(|name| package.channel(name).is_none()) {
            let known = package.channels.iter().map(|it| it.name.clone()).collect_vec();
            let (all, near) = (known.join(", "), suggestion(unknown, known));
            bail!("package {:?} has no channel {unknown:?}, only {all}{near}", self.package);
        }
        let default = package.channel(&package.default_channel).filter(|channel| {
            let parsed = olm_resolve::Package::new("", package);
            let mut fitting =
                parsed.releases().filter(|it| range.is_none_or(|range| range.contains(it.version.number())));
            fitting.any(|release| channel.entries.iter().any(|entry| entry.name == release.name))
        });
        Ok(match default {
            Some(channel) if self.channels.is_empty() => vec![channel.name.clone()],
            _ => self.channels.clone(),
        })
    }
}

fn inline(settings: Map<String, Value>) -> Option<Config> {
    (!settings.is_empty()).then(|| Config { inline: Some(settings), ..Config::default() })
}
