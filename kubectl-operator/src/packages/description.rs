//! All that a catalog says about a package, for people.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterCatalog;
use olm_catalog_client::MetasFilter;
use olm_fbc::{Bundle, Constraint, DisplayMetadata, Gvk, Package, Rule, schema};
use olm_resolve::{Format, Release};
use serde::Serialize;

use super::{Channel, Scope, suggestion};
use crate::connection::Connection;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub catalog: String,
    /// Catalogs of equal or lower priority that have the package too.
    pub also_in: Vec<String>,
    pub default_channel: String,
    pub deprecation: Option<String>,
    pub channels: Vec<Channel>,
    /// Newest first.
    pub versions: Vec<Listed>,
    /// The version that was asked for, or the one that the channel prefers.
    pub shown: Listed,
    /// What that version says about itself.
    pub about: DisplayMetadata,
    /// The schema of the values that its publisher declares, or null.
    pub values: serde_json::Value,
    /// The package as resolution reads it.
    #[serde(skip)]
    pub parsed: Arc<olm_resolve::Package>,
}

impl Description {
    /// The version of the application in a chart, or empty.
    pub fn app_version(&self) -> String {
        self.about.annotations.get(olm_fbc::helm::APP_VERSION).cloned().unwrap_or_default()
    }
}

/// One version of a package.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed {
    pub version: String,
    pub bundle: String,
    pub image: String,
    pub provides: Vec<Gvk>,
    /// Packages, APIs and constraints, in words.
    pub requires: Vec<String>,
    /// Empty if the catalog doesn't say.
    pub install_modes: Vec<String>,
    pub min_kube_version: Option<String>,
    pub max_kube_version: Option<String>,
    /// A chart's range of them.
    pub kube_version: Option<String>,
    pub is_chart: bool,
    pub deprecation: Option<String>,
}

impl Listed {
    pub fn new(package: &Package, bundle: &Bundle, release: &Release) -> Self {
        let prerequisites = bundle.prerequisites().unwrap_or_default();
        let packages = bundle.required_packages().unwrap_or_default().into_iter().map(Rule::Package);
        let apis = bundle.required_apis().unwrap_or_default().into_iter().map(Rule::Gvk);
        let constraints = bundle.constraints().unwrap_or_default().into_iter().map(|it| it.rule);
        let labels = bundle.required_labels().unwrap_or_default().into_iter().map(|it| format!("label {it}"));
        Self {
            version: release.version.to_string(),
            bundle: bundle.name.clone(),
            image: bundle.image.clone(),
            provides: bundle.provided_apis().unwrap_or_default(),
            requires: packages
                .chain(apis)
                .chain(constraints)
                .map(|rule| words(&rule))
                .chain(labels)
                .collect(),
            install_modes: prerequisites
                .install_modes
                .into_iter()
                .filter(|it| it.supported)
                .map(|it| it.kind)
                .collect(),
            min_kube_version: prerequisites.min_kube_version,
            max_kube_version: bundle.max_kube_version().unwrap_or_default(),
            kube_version: bundle.kube_version().unwrap_or_default(),
            is_chart: release.format() == Format::Chart,
            deprecation: package.deprecation(schema::BUNDLE, &bundle.name).map(str::to_owned),
        }
    }

    /// The versions of Kubernetes that it runs on, in words.
    pub fn kubernetes(&self) -> String {
        let bounds =
            [("from ", &self.min_kube_version), ("up to ", &self.max_kube_version), ("", &self.kube_version)];
        bounds.iter().filter_map(|(word, it)| Some(format!("{word}{}", it.as_ref()?))).join(" ")
    }
}

fn words(rule: &Rule) -> String {
    let list = |parts: &[Constraint]| parts.iter().map(|part| words(&part.rule)).join(", ");
    match rule {
        Rule::Package(it) => format!("package {} {}", it.package_name, it.version_range),
        Rule::Gvk(it) => format!("API {}/{} {}", it.group, it.version, it.kind),
        Rule::Cel(expression) => format!("a bundle where {expression}"),
        Rule::All(parts) => format!("all of ({})", list(parts)),
        Rule::Any(parts) => format!("one of ({})", list(parts)),
        Rule::Not(parts) => format!("none of ({})", list(parts)),
    }
}

/// Describes a package at one version: by default, the one that `channel` or the default channel prefers.
pub async fn describe(
    cluster: &Connection,
    name: &str,
    scope: &Scope,
    channel: Option<&str>,
    version: Option<&str>,
) -> Result<Description> {
    let mut found = super::find(cluster, name, scope).await?;
    let (catalog, package) = found.remove(0);
    let parsed = olm_resolve::Package::new(&catalog.name_any(), &package);
    let releases = parsed.releases().sorted_by_key(|release| Reverse(&release.version)).collect_vec();
    let channels = Channel::all(&package);
    let listed =
        |release: &&Arc<Release>| Some(Listed::new(&package, package.bundle(&release.name)?, release));
    let versions = releases.iter().filter_map(listed).collect_vec();

    let preferred = channels.iter().find(|it| it.name == channel.unwrap_or(&package.default_channel));
    if let Some(channel) = channel {
        let near = || suggestion(channel, channels.iter().map(|it| it.name.clone()));
        preferred.with_context(|| format!("package {name:?} has no channel {channel:?}{}", near()))?;
    }
    let best = parsed
        .preferred(&Vec::from_iter(preferred.map(|it| it.name.clone())))
        .map(|it| it.version.to_string());
    let wanted = version.map(|it| it.trim_start_matches('v')).or(best.as_deref());
    let shown = versions.iter().find(|it| wanted.is_none_or(|wanted| it.version == wanted));
    let shown = shown.with_context(|| {
        format!("package {name:?} has no version {}", wanted.unwrap_or("that can be read"))
    })?;
    let about = about(cluster, &catalog, name, &shown.bundle).await?;
    Ok(Description {
        name: name.to_owned(),
        catalog: catalog.name_any(),
        also_in: found.iter().map(|(other, _)| other.name_any()).collect(),
        default_channel: package.default_channel.clone(),
        deprecation: package.deprecation(schema::PACKAGE, name).map(str::to_owned),
        values: about
            .annotations
            .get(olm_api::keys::VALUES_SCHEMA)
            .and_then(|it| it.parse().ok())
            .unwrap_or_default(),
        about,
        shown: shown.clone(),
        channels,
        versions,
        parsed: parsed.into(),
    })
}

/// The bundle's own words or, if it has none, its package's.
pub async fn about(
    cluster: &Connection,
    catalog: &ClusterCatalog,
    package: &str,
    bundle: &str,
) -> Result<DisplayMetadata> {
    let read = async |schema, owner, name| {
        let filter = MetasFilter { schema: Some(schema), package: owner, name: Some(name) };
        let lines: Vec<_> = cluster.catalogd.metas(catalog, filter).await?.try_collect().await?;
        anyhow::Ok(Package::from_lines(package, &lines.concat())?)
    };
    let blob = read(schema::BUNDLE, Some(package), bundle).await?;
    let mut about = blob.bundle(bundle).and_then(Bundle::display).unwrap_or_default();
    if about.description.is_empty() {
        about.description = read(schema::PACKAGE, None, package).await?.description;
    }
    Ok(about)
}
