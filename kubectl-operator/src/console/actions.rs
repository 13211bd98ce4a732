//! An extension's actions: a form for each, their runs, and one run with its log.

use std::time::Duration;

use askama::Template;
use axum::extract::State;
use kube::ResourceExt;
use olm_api::ExtensionAction;
use olm_api::extension::Action;
use olm_bundle::fields::{entries, texts};
use serde::Deserialize;
use serde_json::json;

use super::access::denial_in;
use super::failure::{Failure, explain};
use super::form::{Control, Fields, as_text};
use super::page::{self, Badge, Input, Name, Named, Part, Reply, go_to, link, part, show, show_refused};
use super::{Console, Shared};
use crate::actions::{self, Repertoire};
use crate::terminal::age;

/// The name of a parameter's field is this and the parameter's.
const PARAMETER: &str = "parameter:";
const LOG_LINES: i64 = 500;
const LOG_TIME: Duration = Duration::from_secs(5);

fn state(run: &ExtensionAction) -> Badge {
    match (run.result(), run.progress()) {
        (Some(true), _) => Badge::new("good", "Succeeded"),
        (Some(false), _) => Badge::new("bad", "Failed"),
        (None, progress) => Badge::new("busy", progress.map_or("Pending", |it| &it.reason)),
    }
}

fn address(run: &ExtensionAction) -> String {
    link("run", &[("name", &run.spec.extension), ("run", &run.name_any())])
}

#[derive(Template)]
#[template(path = "actions.html")]
struct List {
    name: String,
    actions: Vec<(Action, Vec<Control>)>,
    /// Newest first.
    runs: Part<ExtensionAction>,
    denial: Option<String>,
    error: Option<String>,
}

impl List {
    /// `sent` fills in the form of the action that it names.
    async fn new(console: &Console, repertoire: &Repertoire, sent: &Fields) -> Self {
        let (cluster, extension) = (&console.cluster, &repertoire.extension);
        let (runs, denial) = tokio::join!(
            repertoire.runs(cluster),
            denial_in::<ExtensionAction>(cluster, &extension.spec.namespace, &["create"], ""),
        );
        let form = |action: &Action| {
            let (schema, blank) = (json!(action.parameters), Fields::default());
            let fields = if sent.get("action") == action.name { sent } else { &blank };
            let control = |(name, property): (&String, _)| {
                Control::new(
                    format!("{PARAMETER}{name}"),
                    name,
                    property,
                    texts(&schema["required"]).any(|it| it == name),
                    fields,
                )
            };
            (action.clone(), entries(&schema["properties"]).map(control).collect())
        };
        let runs = part(runs.map(|all| all.into_iter().rev().collect()));
        Self {
            name: extension.name_any(),
            actions: repertoire.actions.iter().map(form).collect(),
            runs,
            denial,
            error: None,
        }
    }

    fn is_busy(&self) -> bool {
        self.runs.iter().flatten().any(|run| run.result().is_none())
    }
}

async fn repertoire(console: &Console, name: &str) -> Result<Repertoire, Failure> {
    page::extension(&console.cluster, name).await?;
    Ok(Repertoire::of(&console.cluster, name).await?)
}

pub async fn list(State(console): Shared, Input(Named { name }): Input<Named>) -> Reply {
    show(&List::new(&console, &repertoire(&console, &name).await?, &Fields::default()).await)
}

pub async fn start(State(console): Shared, Input(fields): Input<Fields>) -> Reply {
    let repertoire = repertoire(&console, fields.get("name")).await?;
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let pairs: Vec<_> = given
        .filter_map(|(name, value)| Some((name.strip_prefix(PARAMETER)?.into(), value.clone())))
        .collect();
    let started = async {
        repertoire.start(&console.cluster, &repertoire.request(fields.get("action").into(), &pairs)?).await
    };
    match started.await {
        Ok(run) => Ok(go_to("run", &[("name", &run.spec.extension), ("run", &run.name_any())])),
        Err(error) => show_refused(&List {
            error: Some(explain(&error)),
            ..List::new(&console, &repertoire, &fields).await
        }),
    }
}

#[derive(Deserialize)]
pub struct Which {
    name: Name,
    run: Name,
}

#[derive(Template)]
#[template(path = "run.html")]
struct One {
    run: ExtensionAction,
    /// Each container, and its last lines.
    logs: Part<(String, String)>,
}

impl One {
    fn message(&self) -> &str {
        self.run.ending().or(self.run.progress()).map_or("", |it| &it.message)
    }

    /// Its outputs and its parameters, each under a heading.
    fn tables(&self) -> [(&'static str, Vec<(&String, String)>); 2] {
        let outputs = self.run.status.iter().flat_map(|it| &it.outputs).flatten();
        let shown = |(key, value)| (key, as_text(value));
        [
            ("Outputs", outputs.map(shown).collect()),
            ("Parameters", self.run.spec.parameters.iter().map(shown).collect()),
        ]
    }

    fn has_files(&self) -> bool {
        self.run.result() == Some(true) && self.run.status.as_ref().is_some_and(|it| it.files.is_some())
    }
}

pub async fn run(State(console): Shared, Input(Which { name, run }): Input<Which>) -> Reply {
    let cluster = &console.cluster;
    let api = kube::Api::<ExtensionAction>::namespaced(
        cluster.client.clone(),
        &page::extension(cluster, &name).await?.spec.namespace,
    );
    let missing =
        || Failure::not_found(format!("{} has no run {}. It may have been cancelled.", &*name, &*run));
    let run = api.get_opt(&run).await?.filter(|it| it.spec.extension == *name).ok_or_else(missing)?;
    let logs = tokio::time::timeout(LOG_TIME, async {
        let mut logs = Vec::new();
        for container in actions::containers(cluster, &run).await? {
            logs.push((container.title(), container.tail(cluster, LOG_LINES).await?.join("\n")));
        }
        anyhow::Ok(logs)
    });
    let logs = part(logs.await.unwrap_or_else(|_| Err(anyhow::anyhow!("Its node is slow to give the log."))));
    show(&One { run, logs })
}
