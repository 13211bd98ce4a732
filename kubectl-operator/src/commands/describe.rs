//! `describe`.

use anyhow::Result;
use itertools::Itertools;
use olm_bundle::fields::{entries, text, texts};
use serde_json::Value;

use super::browse::Catalogs;
use super::completion;
use super::graph::Drawing;
use crate::connection::Connection;
use crate::packages;
use crate::packages::Description;
use crate::terminal::{Syntax, brief, fields, out, section, table};

const VERSIONS_SHOWN: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Describe {
    /// The package
    #[arg(add = completion::packages())]
    package: String,
    /// Describe this version [default: the newest of the channel]
    #[arg(short, long)]
    version: Option<String>,
    /// Describe this channel [default: the package's default, and for --graph all]
    #[arg(short, long, value_name = "NAME")]
    channel: Option<String>,
    /// Print only the upgrade graph
    #[arg(long, value_name = "FORM", num_args = 0..=1, default_missing_value = "text", conflicts_with = "output")]
    graph: Option<Drawing>,
    /// Print everything as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Syntax>,
    #[command(flatten)]
    catalogs: Catalogs,
}

impl Describe {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let (channel, version) = (self.channel.as_deref(), self.version.as_deref());
        let package =
            packages::describe(cluster, &self.package, &self.catalogs.scope(), channel, version).await?;
        if let Some(syntax) = self.output {
            return syntax.print(&[serde_json::to_value(&package)?]);
        }
        match self.graph {
            Some(drawing) => {
                let channels =
                    package.channels.iter().filter(|it| channel.is_none_or(|name| it.name == name));
                out!("{}", drawing.draw(&channels.collect_vec()));
            }
            None => print(&package),
        }
        Ok(())
    }
}

fn print(package: &Description) {
    let Description { shown, about, .. } = package;
    fields([
        ("Name", package.name.clone()),
        ("Title", about.display_name.clone()),
        ("Provider", about.provider.name.clone()),
        ("Catalog", package.catalog.clone()),
        ("Also in", package.also_in.join(", ")),
        ("Version", shown.version.clone()),
        ("App version", package.app_version()),
        (if shown.is_chart { "Chart" } else { "Image" }, shown.image.clone()),
        ("Install modes", shown.install_modes.join(", ")),
        ("Kubernetes", shown.kubernetes()),
        ("Categories", about.categories().join(", ")),
    ]);
    let channels = package
        .channels
        .iter()
        .filter_map(|it| Some(format!("channel {}: {}", it.name, it.deprecation.as_ref()?)));
    let versions = package
        .versions
        .iter()
        .filter_map(|it| Some(format!("version {}: {}", it.version, it.deprecation.as_ref()?)));
    section("Deprecated", package.deprecation.iter().cloned().chain(channels).chain(versions));
    let rows = package.channels.iter().map(|channel| {
        let label = if channel.name == package.default_channel { " (default)" } else { "" };
        let rest = channel.versions.len().saturating_sub(VERSIONS_SHOWN);
        let more = (rest > 0).then(|| format!("and {rest} more, which --graph shows"));
        vec![
            format!("{}{label}", channel.name),
            channel.versions.iter().take(VERSIONS_SHOWN).chain(&more).join(", "),
        ]
    });
    section("Channels", table(rows).lines());
    let apis = shown.provides.iter().map(|api| {
        let described = about.owned_apis.iter().find(|it| it.kind == api.kind && it.version == api.version);
        vec![
            api.kind.clone(),
            format!("{}/{}", api.group, api.version),
            brief(described.map_or("", |it| &it.description), 70),
        ]
    });
    section("APIs", table(apis).lines());
    section("Requires", &shown.requires);
    section("Values", table(value_rows("", &package.values)).lines());
    section("Links", table(about.links.iter().map(|link| vec![link.name.clone(), link.url.clone()])).lines());
    section("Description", Some(about.description.trim()).filter(|text| !text.is_empty()));
}

/// Each value's key for `--set`, its type, its default and its description.
pub fn value_rows(prefix: &str, schema: &Value) -> Vec<Vec<String>> {
    let rows = entries(&schema["properties"]).flat_map(|(name, property)| {
        let key = format!("{prefix}{}", name.replace('.', "\\."));
        if property["properties"].is_object() {
            return value_rows(&format!("{key}."), property);
        }
        let is_required = texts(&schema["required"]).contains(name.as_str());
        let default = property.get("default").map(|default| format!("default {default}"));
        let default = default.unwrap_or_else(|| if is_required { "required" } else { "optional" }.into());
        vec![vec![key, text(&property["type"]).into(), default, brief(text(&property["description"]), 70)]]
    });
    rows.collect()
}
