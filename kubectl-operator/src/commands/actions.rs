//! `actions`.

use anyhow::Result;
use itertools::Itertools;
use olm_api::ExtensionAction;
use olm_api::extension::Action;
use serde_json::{Value, json};

use super::completion;
use super::describe::value_rows;
use crate::actions::Repertoire;
use crate::connection::Connection;
use crate::terminal::{Format, ListFlags, Row, age, brief, or_none, section, table};

#[derive(Debug, clap::Args)]
pub struct Actions {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    #[command(flatten)]
    list: ListFlags,
}

struct Listed<'a> {
    action: &'a Action,
    last: Option<&'a ExtensionAction>,
}

impl Actions {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let repertoire = Repertoire::of(cluster, &self.name).await?;
        // A reader of extensions need not be one of their runs.
        let runs = repertoire.runs(cluster).await.unwrap_or_default();
        let last = |action: &Action| runs.iter().rfind(|run| run.spec.action == action.name);
        let rows =
            repertoire.actions.iter().map(|action| Listed { action, last: last(action) }).collect_vec();
        self.list.print(&rows, &format!("{} has no actions: declare some in its spec.actions", self.name))?;
        if matches!(self.list.output, Format::Table | Format::Wide) && !self.list.no_headers {
            for action in &repertoire.actions {
                let parameters = table(value_rows("", &json!(action.parameters)));
                section(&format!("Parameters of {}", action.name), parameters.lines());
            }
        }
        Ok(())
    }
}

impl Row for Listed<'_> {
    const COLUMNS: &'static [&'static str] = &["ACTION", "RUNS", "LAST RUN", "DESCRIPTION"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let Action { name, description, schedule, time_zone, before, after, .. } = self.action;
        let schedule =
            schedule.iter().filter(|it| !it.is_empty()).map(|it| [it].into_iter().chain(time_zone).join(" "));
        let before = before.iter().flatten().map(|step| format!("before {step:?}"));
        let after = after.iter().flatten().map(|step| format!("after {step:?}"));
        let when = Some(schedule.chain(before).chain(after).join(", ")).filter(|when| !when.is_empty());
        let last = self.last.map(|run| {
            let reason = run.progress().map_or("Pending", |progress| &progress.reason);
            format!("{reason}, {} ago", age(run.metadata.creation_timestamp.as_ref()))
        });
        let description = brief(description.as_deref().unwrap_or_default(), if wide { 1024 } else { 60 });
        vec![name.clone(), when.unwrap_or_else(|| "on request".into()), or_none(last), description]
    }

    fn name(&self) -> String {
        self.action.name.clone()
    }

    fn document(&self) -> Value {
        json!(self.action)
    }
}
