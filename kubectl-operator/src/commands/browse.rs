//! `search` and `list-available`.

use anyhow::Result;
use itertools::Itertools;
use olm_fbc::ChannelSummary;
use serde::Serialize;
use serde_json::{Value, json};

use super::completion;
use crate::cluster::Cluster;
use crate::packages::{Hit, Scope, suggestion};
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

    pub async fn search(&self, cluster: &Cluster, text: &str) -> Result<Vec<Hit>> {
        let hits = cluster.search(text, &self.scope()).await?;
        hits.warnings.iter().for_each(|warning| note!("warning: {warning}"));
        Ok(hits.packages)
    }

    /// Words for finding nothing, with the names that are close to the text.
    async fn nothing(&self, cluster: &Cluster, text: &str) -> Result<String> {
        let names = cluster.search("", &self.scope()).await?.packages.into_iter().map(|hit| hit.summary.name);
        Ok(format!("No package matches {text:?}{}", suggestion(text, names)))
    }
}

impl Row for Hit {
    const COLUMNS: &[&str] = &["NAME", "VERSION", "CATALOG", "DESCRIPTION"];
    const WIDE: &[&str] = &["PROVIDER", "CHANNELS", "CATEGORIES"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let it = &self.summary;
        let default = it.channels.iter().find(|channel| channel.name == it.default_channel);
        let mark = if it.deprecation.is_some() { "(deprecated) " } else { "" };
        let about = if it.description.is_empty() { &it.display_name } else { &it.description };
        vec![
            it.name.clone(),
            or_none(default.map(|channel| channel.version.clone())),
            self.catalog.clone(),
            brief(&format!("{mark}{about}"), if wide { 120 } else { 64 }),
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
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let text = self.text.join(" ");
        let hits = self.catalogs.search(cluster, &text).await?;
        let empty =
            if hits.is_empty() { self.catalogs.nothing(cluster, &text).await? } else { String::new() };
        self.list.print(&hits, &empty)
    }
}

#[derive(Serialize)]
struct Available<'a> {
    package: &'a str,
    catalog: &'a str,
    default: bool,
    channel: &'a ChannelSummary,
}

impl Row for Available<'_> {
    const COLUMNS: &'static [&'static str] = &["NAME", "CATALOG", "CHANNEL", "VERSION", "DEFAULT"];
    const WIDE: &'static [&'static str] = &["BUNDLE", "VERSIONS", "DEPRECATION"];

    fn cells(&self, _: bool) -> Vec<String> {
        let ChannelSummary { name, head, version, entries, deprecation } = self.channel.clone();
        let default = if self.default { "True" } else { "False" }.into();
        vec![
            self.package.into(),
            self.catalog.into(),
            name,
            version,
            default,
            head,
            entries.to_string(),
            or_none(deprecation),
        ]
    }

    fn name(&self) -> String {
        format!("{}/{}", self.package, self.channel.name)
    }

    fn document(&self) -> Value {
        json!(self)
    }
}

#[derive(Debug, clap::Args)]
pub struct ListAvailable {
    /// Only this package
    #[arg(add = completion::packages())]
    package: Option<String>,
    #[command(flatten)]
    catalogs: Catalogs,
    #[command(flatten)]
    list: ListFlags,
}

impl ListAvailable {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let mut hits = self.catalogs.search(cluster, self.package.as_deref().unwrap_or_default()).await?;
        if let Some(package) = &self.package {
            hits.retain(|hit| hit.summary.name == *package);
            if hits.is_empty() {
                cluster.find_package(package, &self.catalogs.scope()).await?;
            }
        }
        let rows = hits.iter().flat_map(|Hit { catalog, summary }| {
            let row = |channel| Available { package: &summary.name, catalog, default: false, channel };
            summary.channels.iter().map(move |channel| Available {
                default: channel.name == summary.default_channel,
                ..row(channel)
            })
        });
        self.list.print(&rows.collect_vec(), "No packages found.")
    }
}
