//! `catalog list|get|add|update|remove|export`.

use std::io::{self, BufRead, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterCatalog;
use olm_api::conditions::{self, READY};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::extensions::print_conditions;
use super::wait::Wait;
use super::{completion, values};
use crate::catalogs;
use crate::catalogs::{Address, CatalogChange, is_serving};
use crate::connection::{Connection, text};
use crate::terminal::{self, Format, ListFlags, Row, Status, Syntax, age, brief, fields, note, or_none, out};

#[derive(Debug, clap::Subcommand)]
#[group(skip)]
pub enum Command {
    /// List the cluster's catalogs
    List(List),
    /// Show one catalog in full
    Get(Get),
    /// Add a catalog, and wait until it is served
    Add(Add),
    /// Change a catalog, and wait until the change is served
    Update(Update),
    /// Remove a catalog; what was installed from it keeps running
    Remove {
        /// The catalog
        #[arg(add = completion::catalogs())]
        name: String,
    },
    /// Write all of a catalog as JSON lines
    Export {
        /// The catalog
        #[arg(add = completion::catalogs())]
        name: String,
        /// The file to write [default: standard output]
        #[arg(short, long)]
        file: Option<PathBuf>,
    },
}

impl Command {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        match self {
            Self::List(it) => it.run(cluster).await,
            Self::Get(it) => it.run(cluster).await,
            Self::Add(it) => it.run(cluster).await,
            Self::Update(it) => it.run(cluster).await,
            Self::Remove { name } => remove(cluster, &name).await,
            Self::Export { name, file } => export(cluster, &name, file.as_deref()).await,
        }
    }
}

/// The image, URL or ConfigMap that the content comes from.
fn source(source: &impl serde::Serialize) -> String {
    let source = json!(source);
    [
        &source["image"]["ref"],
        &source["http"]["url"],
        &source["repository"]["url"],
        &source["configMap"]["name"],
    ]
    .map(text)
    .concat()
}

impl Row for ClusterCatalog {
    const COLUMNS: &[&str] = &["NAME", "PRIORITY", "PACKAGES", "SERVING", "UNPACKED", "STATUS"];
    const WIDE: &[&str] = &["SOURCE", "DIGEST"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let status = self.status.clone().unwrap_or_default();
        let state = conditions::find(&status.conditions, READY).map_or("Pending".into(), |ready| match ready
            .status
            .as_str()
        {
            "True" => "Ready".into(),
            _ => brief(&format!("{}: {}", ready.reason, ready.message), if wide { usize::MAX } else { 80 }),
        });
        vec![
            self.name_any(),
            self.spec.priority.to_string(),
            or_none(status.packages.map(|count| count.to_string())),
            if is_serving(self) { "True" } else { "False" }.into(),
            age(status.last_unpacked.as_ref()),
            state,
            source(&self.spec.source),
            or_none(status.content_digest),
        ]
    }

    fn name(&self) -> String {
        format!("clustercatalog.{}/{}", olm_api::GROUP, self.name_any())
    }

    fn document(&self) -> Value {
        terminal::document(self)
    }
}

#[derive(Debug, clap::Args)]
pub struct List {
    /// Only catalogs with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// Go on to print each change
    #[arg(short, long)]
    pub watch: bool,
    #[command(flatten)]
    pub list: ListFlags,
}

impl List {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let selector = self.selector.unwrap_or_default();
        let fetch = async || catalogs::list(cluster, &selector).await;
        match self.watch {
            true => self.list.watch(cluster.changes::<ClusterCatalog>(), fetch).await,
            false => self.list.print(&fetch().await?, "No catalogs found."),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Get {
    /// The catalog
    #[arg(add = completion::catalogs())]
    pub name: String,
    /// The form of the output [default: everything, for reading]
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

impl Get {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let catalog = catalogs::get(cluster, &self.name).await?;
        match self.output {
            Some(Format::Json) => return Syntax::Json.print(&[catalog.document()]),
            Some(Format::Yaml) => return Syntax::Yaml.print(&[catalog.document()]),
            Some(output) => return ListFlags { output, ..ListFlags::default() }.print(&[catalog], ""),
            None => {}
        }
        let (spec, status) = (&catalog.spec, catalog.status.clone().unwrap_or_default());
        let (urls, poll) = (status.urls.unwrap_or_default(), spec.source.poll_interval_minutes());
        fields([
            ("Name", catalog.name_any()),
            ("Labels", catalog.labels().iter().map(|(key, value)| format!("{key}={value}")).join(", ")),
            ("Source", source(&spec.source)),
            ("Resolved to", source(&status.resolved_source)),
            ("Polled", poll.iter().map(|minutes| format!("every {minutes} min")).join("")),
            ("Priority", spec.priority.to_string()),
            ("Availability", format!("{:?}", spec.availability_mode)),
            ("Packages", status.packages.iter().join("")),
            ("Digest", status.content_digest.unwrap_or_default()),
            ("Unpacked", status.last_unpacked.iter().map(|time| format!("{} ago", age(Some(time)))).join("")),
            ("URL", urls.base),
            ("External URLs", urls.external.iter().map(|it| &it.url).join(", ")),
        ]);
        print_conditions(&status.conditions);
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
struct Settings {
    /// A Secret in the system namespace: a pull secret or, for a URL, one with username and password, or token
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Minutes between checks for new content; 0 for never [default: never for an image, and else 60]
    #[arg(long, value_name = "MINUTES", visible_alias = "source-poll-interval-minutes")]
    poll_interval: Option<u32>,
    /// Of several catalogs that have a package, the one with the highest priority is used
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Whether it is served and installed from
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    available: Option<bool>,
    /// Labels to set, and as KEY- to remove
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label_change)]
    labels: Vec<(String, Option<String>)>,
    #[command(flatten)]
    wait: Wait,
}

impl Settings {
    fn change(&self, address: Option<Address>) -> CatalogChange {
        let labels = self.labels.iter().cloned().collect();
        CatalogChange {
            address,
            secret: self.secret.clone(),
            poll_minutes: self.poll_interval,
            priority: self.priority,
            available: self.available,
            labels,
        }
    }

    async fn settle(&self, cluster: &Connection, name: &str) -> Result<()> {
        let loading = async {
            let mut status = Status::new();
            status.show(&format!("Loading catalog {name}"));
            catalogs::until_loaded(cluster, name).await
        };
        match self.wait.during(&format!("catalog {name:?}"), loading).await? {
            Some(catalog) if is_serving(&catalog) => {
                let packages = catalog.status.and_then(|it| it.packages?.try_into().ok()).unwrap_or(0);
                out!("catalog {name} serves {}", terminal::count(packages, "package"));
            }
            Some(_) => out!("catalog {name} is unavailable, as asked"),
            None => out!("catalog {name} is saved"),
        }
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub struct Add {
    /// A name for the catalog
    name: String,
    /// An image such as quay.io/operatorhubio/catalog:latest, a Helm repository's URL, or oci:// and a chart's repository
    source: String,
    /// Change nothing, and print the resource
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Syntax>,
    #[command(flatten)]
    settings: Settings,
}

impl Add {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let catalog = self.settings.change(Some(self.source.parse()?)).resource(&self.name)?;
        if let Some(syntax) = self.output {
            return syntax.print(&[json!(catalog)]);
        }
        catalogs::add(cluster, &catalog).await?;
        self.settings.settle(cluster, &self.name).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Update {
    /// The catalog
    #[arg(add = completion::catalogs())]
    name: String,
    /// Another image or URL
    #[arg(long, visible_alias = "url")]
    image: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

impl Update {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let address = self.image.as_deref().map(str::parse).transpose()?;
        catalogs::update(cluster, &self.name, &self.settings.change(address)).await?;
        self.settings.settle(cluster, &self.name).await
    }
}

pub async fn remove(cluster: &Connection, name: &str) -> Result<()> {
    let orphans = catalogs::remove(cluster, name).await?;
    if !orphans.is_empty() {
        note!("warning: these keep running, but get no more upgrades from it: {}", orphans.join(", "));
    }
    out!("catalog {name} is removed");
    Ok(())
}

async fn export(cluster: &Connection, name: &str, file: Option<&Path>) -> Result<()> {
    let catalog = catalogs::get(cluster, name).await?;
    let style = ProgressStyle::with_template("{bytes}/{total_bytes} {wide_bar} {bytes_per_sec}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let report = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let mut lines =
        cluster.gateway.download(&catalog, report).await.with_context(|| format!("catalog {name:?}"))?;
    drop(bar);
    block_in_place(|| match file {
        Some(file) => crate::atomic::write_with(file, |file| Ok(io::copy(&mut lines, file).map(drop)?)),
        None if io::stdout().is_terminal() => lines.lines().try_for_each(|line| {
            terminal::write_out((terminal::json_escaped(&line?) + "\n").as_bytes());
            Ok(())
        }),
        None => loop {
            let chunk = lines.fill_buf()?;
            let length = chunk.len();
            if length == 0 {
                return Ok(());
            }
            terminal::write_out(chunk);
            lines.consume(length);
        },
    })
}
