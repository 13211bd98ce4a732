//! `list`, `get`, `list-operands` and `history`.

use anyhow::Result;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::conditions::Condition;
use serde_json::Value;

use super::completion;
use super::contexts::Contexts;
use crate::connection::{Connection, Flags, title};
use crate::extensions;
use crate::extensions::{Event, HistoryEntry, Operand, State};
use crate::terminal::{
    Format, ListFlags, Row, age, brief, document, fields, or_none, print_json, print_yaml, section, table,
};

impl Row for State {
    const COLUMNS: &[&str] = &["NAME", "VERSION", "CHANNEL", "CATALOG", "READY", "UPGRADE", "AGE", "STATUS"];
    const WIDE: &[&str] = &["PACKAGE", "NAMESPACE", "REQUESTED"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let problem = self.problem.iter().map(|problem| brief(problem, if wide { usize::MAX } else { 80 }));
        vec![
            self.name.clone(),
            or_none(self.version.clone()),
            or_none(self.channels.join(",")),
            or_none(self.catalog.clone()),
            if self.ready { "True" } else { "False" }.into(),
            or_none(self.upgrade.clone().or(self.newest.as_ref().map(|it| it.version.clone()))),
            age(self.resource.metadata.creation_timestamp.as_ref()),
            [self.status.clone()].into_iter().chain(problem).join(": "),
            self.package.clone(),
            self.resource.spec.namespace.clone(),
            or_none(self.requested.clone()),
        ]
    }

    fn name(&self) -> String {
        format!("clusterextension.{}/{}", olm_api::GROUP, self.name)
    }

    fn document(&self) -> Value {
        document(&self.resource)
    }
}

#[derive(Debug, Default, clap::Args)]
pub struct List {
    /// Only extensions with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// Go on to print each change
    #[arg(short, long, conflicts_with_all = ["contexts", "all_contexts"])]
    pub watch: bool,
    #[command(flatten)]
    pub contexts: Contexts,
    #[command(flatten)]
    pub list: ListFlags,
}

impl List {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let selector = self.selector.unwrap_or_default();
        let fetch = async |cluster: &Connection| {
            Ok(extensions::list(cluster, &selector).await?.into_iter().map(State::from).collect_vec())
        };
        if !self.watch {
            return self.contexts.print(flags, &self.list, fetch, "No extensions found.").await.map(drop);
        }
        let cluster = Connection::connect(flags).await?;
        self.list.watch(cluster.changes::<ClusterExtension>(), async || fetch(&cluster).await).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Get {
    /// The extension
    #[arg(add = completion::extensions())]
    pub name: String,
    /// The form of the output [default: everything, for reading]
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Go on to print each change
    #[arg(short, long)]
    pub watch: bool,
}

impl Get {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let state = State::from(extensions::get(cluster, &self.name).await?);
        let list = ListFlags { output: self.output.unwrap_or_default(), ..ListFlags::default() };
        let fetch = async || {
            Ok(cluster
                .api::<ClusterExtension>()
                .get_opt(&self.name)
                .await?
                .into_iter()
                .map(State::from)
                .collect())
        };
        match self.output {
            _ if self.watch => return list.watch(cluster.changes::<ClusterExtension>(), fetch).await,
            Some(Format::Json) => return print_json(&state.document()),
            Some(Format::Yaml) => return print_yaml(&[state.document()]),
            Some(_) => return list.print(&[state], ""),
            None => print_state(&state),
        }
        // These take more permissions than reading the extension does, and the rest is useful without them.
        let (objects, events) = tokio::join!(
            extensions::installed_objects(cluster, &self.name),
            extensions::events(cluster, &state.resource)
        );
        section("Objects", objects.unwrap_or_default().iter().map(|object| title(object)));
        let row = |it: &Event| {
            vec![
                age(it.time.as_ref()),
                if it.warning { "Warning" } else { "Normal" }.into(),
                it.reason.clone(),
                it.message.clone(),
            ]
        };
        section("Events", table(events.unwrap_or_default().iter().map(row)).lines());
        section("Notes", extensions::notes(cluster, &self.name).await);
        Ok(())
    }
}

fn print_state(state: &State) {
    let (spec, status) = (&state.resource.spec, state.resource.status.clone().unwrap_or_default());
    let offer = status.available_upgrade.as_ref();
    fields([
        (
            "Name",
            format!("{}{}", state.name, if state.automatic { " (installed as a dependency)" } else { "" }),
        ),
        ("Package", state.package.clone()),
        ("Namespace", spec.namespace.clone()),
        ("Version", or_none(state.version.clone())),
        ("Requested", state.requested.clone().unwrap_or_default()),
        ("Channel", state.channels.join(", ")),
        ("Catalog", state.catalog.clone().unwrap_or_default()),
        ("Approval", spec.upgrade.iter().map(|it| format!("{:?}", it.approval)).join("")),
        ("Status", [&state.status].into_iter().chain(&state.problem).join(": ")),
        ("Upgrade", offer.iter().map(|it| format!("{}: {}", it.version, it.message)).join("")),
        ("Newest", state.newest.iter().map(|it| format!("{} ({})", it.version, it.message)).join("")),
        ("Upgrade path", status.upgrade_path.join(" → ")),
        ("Failed upgrade", status.failed_upgrade.iter().map(|it| &it.message).join("")),
    ]);
    section("The upgrade adds permissions", offer.iter().flat_map(|it| &it.added_permissions));
    section("The change to config.from adds", status.pending_settings.iter().flat_map(|it| &it.additions));
    section(
        "Dependencies",
        status.dependencies.iter().map(|it| format!("{} ({} {})", it.name, it.package, it.version)),
    );
    section("Missing permissions", &status.missing_permissions);
    section("Warnings", &status.warnings);
    section("Left out", &status.omitted);
    section("Kept", &status.kept);
    print_conditions(&status.conditions);
}

/// Leaves out those that only say that nothing is deprecated.
pub fn print_conditions(conditions: &[Condition]) {
    let telling = conditions.iter().filter(|it| !it.type_.ends_with("Deprecated") || it.status == "True");
    let row =
        |it: &Condition| vec![it.type_.clone(), it.status.clone(), it.reason.clone(), it.message.clone()];
    section("Conditions", table(telling.map(row)).lines());
}

impl Row for Operand {
    const COLUMNS: &[&str] = &["APIVERSION", "KIND", "NAMESPACE", "NAME", "AGE"];

    fn cells(&self, _: bool) -> Vec<String> {
        let (types, it) = (self.resource.types.clone().unwrap_or_default(), &self.resource);
        vec![
            types.api_version,
            types.kind,
            or_none(it.namespace()),
            it.name_any(),
            age(it.metadata.creation_timestamp.as_ref()),
        ]
    }

    fn name(&self) -> String {
        format!("{}/{}", self.definition, self.resource.name_any())
    }

    fn document(&self) -> Value {
        document(&self.resource)
    }
}

#[derive(Debug, clap::Args)]
pub struct ListOperands {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    /// Only those in this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only those with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    #[command(flatten)]
    list: ListFlags,
}

impl ListOperands {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        extensions::get(cluster, &self.name).await?;
        let mut operands =
            extensions::operands(cluster, &self.name, &self.selector.unwrap_or_default()).await?;
        operands.retain(|it| self.namespace.is_none() || it.resource.namespace() == self.namespace);
        self.list.print(&operands, "No custom resources found.")
    }
}

impl Row for HistoryEntry {
    const COLUMNS: &[&str] = &["REVISION", "VERSION", "CATALOG", "STATE", "AGE"];
    const WIDE: &[&str] = &["OBJECTS", "FAILURE"];

    fn cells(&self, _: bool) -> Vec<String> {
        vec![
            self.revision.number().to_string(),
            self.version.clone(),
            or_none(self.catalog.clone()),
            format!("{:?}", self.standing),
            age(self.revision.metadata.creation_timestamp.as_ref()),
            self.revision.spec.phases.iter().map(|phase| phase.objects.len()).sum::<usize>().to_string(),
            or_none(self.revision.failure().map(str::to_owned)),
        ]
    }

    fn name(&self) -> String {
        format!("clusterobjectset.{}/{}", olm_api::GROUP, self.revision.name())
    }

    fn document(&self) -> Value {
        document(&*self.revision)
    }
}

#[derive(Debug, clap::Args)]
pub struct History {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    #[command(flatten)]
    list: ListFlags,
}

impl History {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        extensions::get(cluster, &self.name).await?;
        let mut history = extensions::history(cluster, &self.name).await?;
        history.reverse();
        self.list.print(&history, "No revisions yet.")
    }
}
