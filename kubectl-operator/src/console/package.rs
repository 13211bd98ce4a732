//! The page of one package.

use anyhow::{Context, Result};
use askama::Template;
use axum::extract::State;
use itertools::Itertools;
use olm_api::ClusterExtension;
use olm_bundle::permissions;
use serde::Deserialize;
use serde_json::Value;
use tokio::task::block_in_place;

use super::access::denial;
use super::browse::Emblem;
use super::graph::{Graph, Path};
use super::page::{Input, Reply, given, link, show};
use super::{Shared, catalogs, markdown};
use crate::connection::{Connection, text};
use crate::extensions::{self, InstallRequest};
use crate::packages;
use crate::packages::{Channel, Description, Scope};
use crate::planning::Planner;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    name: String,
    catalog: String,
    channel: String,
    version: String,
    unfolded: String,
}

impl Wanted {
    async fn describe(&self, cluster: &Connection) -> Result<Description> {
        let scope = Scope { catalog: given(&self.catalog), ..Scope::default() };
        let (channel, version) = (given(&self.channel), given(&self.version));
        packages::describe(cluster, &self.name, &scope, channel.as_deref(), version.as_deref()).await
    }

    /// The one channel that the whole page is about. Unless the user has picked it, it is one that has the picked or
    /// the installed version.
    fn channel_in<'a>(
        &self,
        package: &'a Description,
        installed: Option<&extensions::State>,
    ) -> Option<&'a Channel> {
        let named = |name: &String| package.channels.iter().find(|it| it.name == *name);
        let version = given(&self.version).or_else(|| installed?.version.clone());
        let followed = installed.into_iter().flat_map(|it| &it.channels).filter_map(named).collect_vec();
        let likely =
            || followed.iter().copied().chain(named(&package.default_channel)).chain(&package.channels);
        let has_it = |channel: &&Channel| version.as_ref().is_some_and(|it| channel.versions.contains(it));
        let of_its_own = followed
            .iter()
            .copied()
            .find(has_it)
            .or(followed.first().copied().filter(|_| self.version.is_empty()));
        named(&self.channel).or(of_its_own).or_else(|| likely().find(has_it)).or_else(|| likely().next())
    }
}

/// The version that Install takes from a channel, which the cluster or other extensions may make an older one.
async fn taken(planner: &Planner, package: &Description, channel: &Channel) -> Option<String> {
    let (catalog, channels) = (Some(package.catalog.clone()), vec![channel.name.clone()]);
    let request =
        InstallRequest { package: package.name.clone(), catalog, channels, ..InstallRequest::default() };
    Some(planner.destination(&request.resource().ok()?).await.ok()?.release.version.to_string())
}

struct Api {
    kind: String,
    versions: String,
    description: String,
    examples: Vec<String>,
}

#[derive(Template)]
#[template(path = "package.html")]
struct Page<'a> {
    package: &'a Description,
    wanted: &'a Wanted,
    title: &'a str,
    emblem: Emblem,
    /// Sanitised HTML.
    description: String,
    channel: Option<&'a Channel>,
    graph: Option<Graph>,
    apis: Vec<Api>,
    installed: Option<extensions::State>,
    /// Whether that is from this catalog.
    is_its_own: bool,
    denial: Option<String>,
}

impl Page<'_> {
    fn at(&self, page: &str, channel: &str, version: &str) -> String {
        let Description { name, catalog, .. } = self.package;
        link(page, &[("name", name), ("catalog", catalog), ("channel", channel), ("version", version)])
    }

    fn install(&self) -> String {
        let Description { name, catalog, default_channel, .. } = self.package;
        let channel =
            self.channel.map(|it| &it.name).filter(|it| *it != default_channel).map_or("", String::as_str);
        link(
            "install",
            &[
                ("package", name),
                ("catalog", catalog),
                ("channel", channel),
                ("version", &self.wanted.version),
            ],
        )
    }

    fn is_current(&self, channel: &str) -> bool {
        self.channel.is_some_and(|it| it.name == channel)
    }

    fn is_shown(&self, version: &str) -> bool {
        self.package.shown.version == version
    }

    fn is_deprecated(&self, version: &str) -> bool {
        self.package.versions.iter().any(|it| it.version == version && it.deprecation.is_some())
    }

    /// Titles and addresses. A link of another scheme could run script.
    fn links(&self) -> Vec<(&str, &str)> {
        let links = self.package.about.links.iter();
        let web = links.filter(|it| it.url.starts_with("https://") || it.url.starts_with("http://"));
        web.map(|it| (if it.name.is_empty() { &*it.url } else { &*it.name }, &*it.url)).collect()
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let Description { shown, about, .. } = self.package;
        let facts = [
            ("Package", self.package.name.clone()),
            ("Version", shown.version.clone()),
            ("Channel", self.channel.map(|it| it.name.clone()).unwrap_or_default()),
            ("App version", self.package.app_version()),
            ("Catalog", self.package.catalog.clone()),
            ("Also in", self.package.also_in.join(", ")),
            ("Categories", about.categories().join(", ")),
            ("Capabilities", about.annotations.get("capabilities").cloned().unwrap_or_default()),
            ("Install modes", shown.install_modes.join(", ")),
            ("Kubernetes", shown.kubernetes()),
            (
                "Maintainers",
                about.maintainers.iter().map(|it| &it.name).filter(|it| !it.is_empty()).join(", "),
            ),
        ];
        facts.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

pub async fn page(State(console): Shared, Input(wanted): Input<Wanted>) -> Reply {
    let cluster = &console.cluster;
    let (served, package, planner, denial) = tokio::join!(
        catalogs::served(cluster, &wanted.catalog),
        wanted.describe(cluster),
        Planner::new(cluster),
        denial::<ClusterExtension>(cluster, &["create"], ""),
    );
    // Browsing takes no right to list extensions.
    let (mut package, planner) = (served.and(Ok(package))??, planner.ok());
    let members = planner.iter().flat_map(|it| it.seen.members.values());
    let extension = members.map(|it| &*it.extension).find(|it| it.spec.package() == package.name);
    let extension = extension.cloned().map(extensions::State::from);
    let installed =
        extension.as_ref().filter(|it| it.catalog.as_ref().is_none_or(|it| *it == package.catalog));
    let version = installed.and_then(|it| it.version.as_deref());
    let name = wanted.channel_in(&package, installed).map(|it| it.name.clone()).unwrap_or_default();
    if let Some(channel) =
        package.channels.iter().find(|it| it.name == name).filter(|_| wanted.version.is_empty())
    {
        let chosen = match (version.filter(|it| channel.versions.iter().any(|own| own == it)), &planner) {
            (Some(version), _) => Some(version.to_owned()),
            (None, Some(planner)) if extension.is_none() => taken(planner, &package, channel).await,
            _ => None,
        };
        let preferred = || Some(package.parsed.preferred(std::slice::from_ref(&name))?.version.to_string());
        if let Some(version) = chosen.or_else(preferred).filter(|it| *it != package.shown.version) {
            let (name, catalog) = (package.name.clone(), package.catalog.clone());
            package = Wanted { name, catalog, version, ..Wanted::default() }.describe(cluster).await?;
        }
    }
    let channel = package.channels.iter().find(|it| it.name == name);
    let start = given(&wanted.version).or(version.map(Into::into));
    let path = |channel| Path::new(&package.parsed, channel, start.as_ref()?);
    let title =
        if package.about.display_name.is_empty() { &package.name } else { &package.about.display_name };
    block_in_place(|| {
        show(&Page {
            package: &package,
            wanted: &wanted,
            title,
            emblem: Emblem::new(&package.catalog, &package.name, title, true),
            description: markdown::render(package.about.description.trim()),
            channel,
            graph: channel.map(|it| Graph::new(it, version, path(it), !wanted.unfolded.is_empty())),
            apis: apis(&package),
            is_its_own: installed.is_some(),
            installed: extension.clone(),
            denial,
        })
    })
}

fn apis(package: &Description) -> Vec<Api> {
    let examples = package.about.annotations.get("alm-examples");
    let examples: Vec<Value> = examples.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let kinds = package.shown.provides.iter().into_group_map_by(|api| (&api.kind, &api.group));
    let api = |((kind, group), served): ((&String, &String), Vec<&olm_fbc::Gvk>)| {
        let described = package.about.owned_apis.iter().find(|it| it.kind == *kind);
        let is_of_kind =
            |it: &&Value| it["kind"] == *kind && text(&it["apiVersion"]).starts_with(group.as_str());
        Api {
            kind: kind.clone(),
            versions: format!("{group}/{}", served.iter().map(|it| &it.version).unique().join(", ")),
            description: described.map(|it| it.description.clone()).unwrap_or_default(),
            examples: examples
                .iter()
                .filter(is_of_kind)
                .filter_map(|it| serde_saphyr::to_string(it).ok())
                .collect(),
        }
    };
    kinds.into_iter().sorted_by_key(|(key, _)| *key).map(api).collect()
}

#[derive(Template)]
#[template(path = "permissions.html")]
struct Permissions {
    lines: Vec<String>,
}

/// Catalogs don't list permissions, so this pulls the bundle. The page asks for it only when the user does.
pub async fn permissions(State(console): Shared, Input(wanted): Input<Wanted>) -> Reply {
    let (cluster, package) = (&console.cluster, wanted.describe(&console.cluster).await?);
    let objects = if package.shown.is_chart {
        let (version, catalog) = (Some(package.shown.version), Some(package.catalog));
        // Under a name of its own, so that no installed version has a say.
        let name = Some("its-release".into());
        let request =
            InstallRequest { package: package.name, name, version, catalog, ..InstallRequest::default() };
        let (extension, planner) = (request.resource()?, Planner::new(cluster).await?);
        planner.render(&extension, &planner.destination(&extension).await?.release).await?
    } else {
        let bundle = cluster.registries().await?.bundle(&package.shown.image).await;
        extensions::settings::example(&bundle.context("cannot pull the bundle")?, "its-namespace")?
    };
    show(&Permissions { lines: permissions::added([], objects.iter().map(|it| &**it)) })
}
