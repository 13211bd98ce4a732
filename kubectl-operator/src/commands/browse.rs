//! `search` and `list-available`.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::completion;
use crate::connection::Connection;
use crate::packages;
use crate::packages::{Channel, Hit, Scope, suggestion};
use crate::terminal::{ListFlags, Row, brief, note, or_none};

/// Which catalogs to look in.
#[derive(Debug, clap::Args)]
pub struct Catalogs {
    /// Look in this catalog only
    #[arg(long, value_name = "NAME", add = completion::catalogs())]
    catalog: Option<String>,
    /// Look only in catalogs with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "catalog")]
    selector: Option<String>,
}

impl Catalogs {
    pub fn scope(&self) -> Scope {
        Scope { catalog: self.catalog.clone(), selector: self.selector.clone().unwrap_or_default() }
    }

    pub async fn search(&self, cluster: &Connection, text: &str) -> Result<Vec<Hit>> {
        let hits = packages::search(cluster, text, &self.scope()).await?;
        hits.warnings.iter().for_each(|warning| note!("warning: {warning}"));
        Ok(hits.packages.into_iter().filter(|hit| !hit.is_repeat).collect())
    }

    /// Words for finding nothing, with the names that are close to the text.
    async fn nothing(&self, cluster: &Connection, text: &str) -> Result<String> {
        let names = packages::search(cluster, "", &self.scope())
            .await?
            .packages
            .into_iter()
            .map(|hit| hit.summary.name);
        Ok(format!("No package matches {text:?}{}", suggestion(text, names)))
    }
}

impl Row for Hit {
    const COLUMNS: &[&str] = &["NAME", "VERSION", "CATALOG", "DESCRIPTION"];
    const WIDE: &[&str] = &["PROVIDER", "CHANNELS", "CATEGORIES"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let it = &self.summary;
        let default = it.channels.iter().find(|channel| channel.name == it.default_channel);
        let label = if it.deprecation.is_some() { "(deprecated) " } else { "" };
        let about = if it.description.is_empty() { &it.display_name } else { &it.description };
        vec![
            it.name.clone(),
            or_none(default.map(|channel| channel.version.clone())),
            self.catalog.clone(),
            brief(&format!("{label}{about}"), if wide { 120 } else { 64 }),
            or_none(it.provider.clone()),
            it.channels.iter().map(|channel| &channel.name).join(","),
            or_none(it.categories.join(",")),
        ]
    }

    fn name(&self) -> String {
        self.summary.name.clone()
    }

    fn document(&self) -> Value {
        json!(self)
    }
}

#[derive(Debug, clap::Args)]
pub struct Search {
    /// Words that must all appear in a package's name, keywords or description [default: list all]
    text: Vec<String>,
    #[command(flatten)]
    catalogs: Catalogs,
    #[command(flatten)]
    list: ListFlags,
}

impl Search {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let text = self.text.join(" ");
        let hits = self.catalogs.search(cluster, &text).await?;
        let empty =
            if hits.is_empty() { self.catalogs.nothing(cluster, &text).await? } else { String::new() };
        self.list.print(&hits, &empty)
    }
}

#[derive(Clone, Serialize)]
struct Available {
    package: String,
    catalog: String,
    channel: String,
    version: String,
    default: bool,
    deprecation: Option<String>,
}

impl Row for Available {
    const COLUMNS: &[&str] = &["NAME", "CATALOG", "CHANNEL", "VERSION", "DEFAULT"];
    const WIDE: &[&str] = &["DEPRECATION"];

    fn cells(&self, _: bool) -> Vec<String> {
        let Self { package, catalog, channel, version, default, deprecation } = self.clone();
        vec![
            package,
            catalog,
            channel,
            version,
            if default { "True" } else { "False" }.into(),
            or_none(deprecation),
        ]
    }

    fn name(&self) -> String {
        format!("{}/{}/{}", self.package, self.channel, self.version)
    }

    fn document(&self) -> Value {
        json!(self)
    }
}

#[derive(Debug, clap::Args)]
pub struct ListAvailable {
    /// Only this package
    #[arg(add = completion::packages())]
    pub package: Option<String>,
    /// List every version, and not only the newest of each channel
    #[arg(long)]
    pub all_versions: bool,
    #[command(flatten)]
    pub catalogs: Catalogs,
    #[command(flatten)]
    pub list: ListFlags,
}

impl ListAvailable {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let mut hits = self.catalogs.search(cluster, self.package.as_deref().unwrap_or_default()).await?;
        if let Some(package) = &self.package {
            hits.retain(|hit| hit.summary.name == *package);
            if hits.is_empty() {
                packages::find(cluster, package, &self.catalogs.scope()).await?;
            }
        }
        let rows = stream::iter(&hits).map(|hit| self.rows(cluster, hit)).buffered(8);
        self.list.print(&rows.try_concat().await?, "No packages found.")
    }

    async fn rows(&self, cluster: &Connection, Hit { catalog, summary, .. }: &Hit) -> Result<Vec<Available>> {
        let heads = summary.channels.iter().map(|channel| Available {
            package: summary.name.clone(),
            catalog: catalog.clone(),
            channel: channel.name.clone(),
            version: channel.version.clone(),
            default: channel.name == summary.default_channel,
            deprecation: summary.deprecation.clone().or(channel.deprecation.clone()),
        });
        if !self.all_versions {
            return Ok(heads.collect());
        }
        let scope = Scope { catalog: Some(catalog.clone()), ..Scope::default() };
        let channels = Channel::all(&packages::find(cluster, &summary.name, &scope).await?.remove(0).1);
        let expand = |head: Available| {
            let versions =
                channels.iter().filter(|it| it.name == head.channel).flat_map(|it| it.versions.clone());
            versions.map(|version| Available { version, ..head.clone() }).collect_vec()
        };
        Ok(heads.flat_map(expand).collect())
    }
}
