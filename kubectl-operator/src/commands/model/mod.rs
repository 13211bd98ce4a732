//! `model`.

mod plan;
mod show;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use olm_api::ClusterExtensionModel;
use serde_json::json;

use super::wait::Wait;
use super::{completion, values};
use crate::connection::Connection;
use crate::models;
use crate::terminal::{ListFlags, Syntax, confirm, document, note, out, section};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the models
    List {
        #[command(flatten)]
        list: ListFlags,
        /// Go on to print each change
        #[arg(short, long)]
        watch: bool,
    },
    /// Show a model's extensions and stages
    Get {
        #[command(flatten)]
        model: Name,
        /// Print the resource
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Syntax>,
    },
    /// Show each stage's progress, and a table of clusters by extensions
    Status {
        #[command(flatten)]
        model: Name,
        /// First follow the release until it is done, needs a person, or has failed; exit with 1 if it has
        #[arg(short, long)]
        watch: bool,
        /// How long to follow it [default: no limit]
        #[arg(long, value_name = "DURATION", requires = "watch", value_parser = values::duration)]
        timeout: Option<Duration>,
    },
    /// Show the release that a model would make; exit with 3 if the hub would refuse it
    Plan(plan::Plan),
    /// Print each stage's pinned resources, to distribute with Git
    Render(plan::Render),
    /// Let a stage take the newest release
    Approve {
        #[command(flatten)]
        model: Name,
        /// The stage [default: the one that waits]
        stage: Option<String>,
        /// Fail unless this is the newest release
        #[arg(long, value_name = "NUMBER")]
        release: Option<i64>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Stop all of a model's writes
    Pause(Name),
    /// Let them go on
    Resume(Name),
    /// List a model's releases
    History {
        #[command(flatten)]
        model: Name,
        #[command(flatten)]
        list: ListFlags,
    },
    /// Release an earlier release again, through the same stages, and stay with it
    Rollback(Rollback),
    /// Print a model of what this cluster runs
    Export {
        /// The model's name
        name: String,
        /// Keep each extension's range, in place of the version that runs
        #[arg(long)]
        ranges: bool,
        /// The form of the output
        #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
        output: Syntax,
    },
}

#[derive(Debug, clap::Args)]
pub struct Name {
    /// The model
    #[arg(add = completion::models())]
    name: String,
}

#[derive(Debug, clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    model: Name,
    /// The release [default: the last one before the newest that a stage was done with, or else the one before]
    #[arg(long, value_name = "NUMBER")]
    to: Option<i64>,
    /// End a rollback, so that the spec and the catalogs decide again
    #[arg(long, conflicts_with = "to")]
    end: bool,
    /// Don't ask before extensions are uninstalled
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    wait: Wait,
}

impl Command {
    pub async fn run(self, hub: &Connection) -> Result<()> {
        let get = async |Name { name }: &Name| models::get(hub, name).await;
        match self {
            Self::List { list, watch: false } => list.print(&models::list(hub).await?, "There are no models"),
            Self::List { list, .. } => {
                list.watch(hub.changes::<ClusterExtensionModel>(), async || models::list(hub).await).await
            }
            Self::Get { model, output: Some(syntax) } => syntax.print(&[document(&get(&model).await?)]),
            Self::Get { model, .. } => get(&model).await.map(|model| show::describe(&model)),
            Self::Status { model, watch: false, .. } => get(&model).await.map(|model| show::status(&model)),
            Self::Status { model, timeout, .. } => {
                show::follow(hub, &model.name, timeout.unwrap_or(Duration::MAX)).await
            }
            Self::Plan(plan) => plan.run(hub).await,
            Self::Render(render) => render.run(hub).await,
            Self::Approve { model, stage, release, wait } => {
                out!("{}", models::approve(hub, &get(&model).await?, stage, release).await?);
                follow(hub, &model, wait).await
            }
            Self::Pause(model) => {
                models::change(hub, &get(&model).await?, json!({"paused": true})).await?;
                out!("{} is paused. Its clusters finish what they have been given.", model.name);
                Ok(())
            }
            Self::Resume(model) => {
                models::change(hub, &get(&model).await?, json!({"paused": null})).await?;
                out!("{} goes on", model.name);
                Ok(())
            }
            Self::History { model, list } => {
                let model = get(&model).await?;
                let rows =
                    models::releases(&model).iter().rev().map(|it| show::Listed(it, &model)).collect_vec();
                list.print(&rows, "It has no release yet")
            }
            Self::Rollback(rollback) => rollback.run(hub).await,
            Self::Export { name, ranges, output } => {
                let (model, remarks) = models::export(hub, &name, ranges).await?;
                remarks.iter().for_each(|remark| note!("{remark}"));
                output.print(&[json!(model)])
            }
        }
    }
}

async fn follow(hub: &Connection, Name { name }: &Name, wait: Wait) -> Result<()> {
    if wait.no_wait { Ok(()) } else { show::follow(hub, name, wait.timeout).await }
}

impl Rollback {
    async fn run(self, hub: &Connection) -> Result<()> {
        let (name, model) = (&self.model.name, models::get(hub, &self.model.name).await?);
        if self.end {
            ensure!(model.spec.rollback_to.is_some(), "{name} is not rolled back");
            models::change(hub, &model, json!({"rollbackTo": null})).await?;
            return follow(hub, &self.model, self.wait).await;
        }
        let all = models::releases(&model);
        let [newest, previous, ..] = all else { bail!("{name} has no earlier release") };
        let good = model.status.iter().flat_map(|it| &it.stages).filter_map(|it| it.last_good);
        let number = match (self.to, model.spec.rollback_to) {
            (Some(number), _) => number,
            // The release before a rollback is the one that it fled.
            (None, Some(number)) => {
                bail!("{name} is rolled back to release {number} already: pass --to or --end")
            }
            (None, None) => good.filter(|it| *it < newest.number).max().unwrap_or(previous.number),
        };
        let known = || all.iter().rev().map(|it| it.number).join(", ");
        let earlier = all.iter().find(|it| it.number == number);
        let earlier =
            earlier.with_context(|| format!("release {number} is not retained: there are {}", known()))?;
        out!("Releasing the content of release {number} again");
        section("Changes", olm_model::changes(&newest.pins, &earlier.pins));
        if model
            .spec
            .extensions
            .iter()
            .any(|it| newest.pins.contains_key(&it.name) && !earlier.pins.contains_key(&it.name))
        {
            confirm("Uninstall what is removed, on every cluster?", self.yes)?;
        }
        models::change(hub, &model, json!({"rollbackTo": number})).await?;
        note!("No other release starts until `kubectl operator model rollback {name} --end`.");
        follow(hub, &self.model, self.wait).await
    }
}
