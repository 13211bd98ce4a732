//! `model plan` and `model render`: what a model comes to, without releasing it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use kube::{CustomResourceExt, ResourceExt};
use olm_api::ClusterExtensionModel;
use olm_api::labels::Selector;
use olm_api::model::{Stage, StageApproval};
use olm_model::{Fleet, Labels, Release, request_digest};
use serde_json::{Value, json};

use crate::commands::cluster::Home;
use crate::commands::{completion, values};
use crate::connection::{Connection, explain};
use crate::diff;
use crate::models::{self, members};
use crate::planning::unprunable_namespace;
use crate::terminal::{Exit, count, note, out, print_diff_line, print_yaml, section};

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Which {
    /// A model in the cluster
    #[arg(add = completion::models())]
    name: Option<String>,
    /// A file with a model, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Which {
    /// The model with the status of the one in the cluster, and that one.
    async fn read(&self, hub: &Connection) -> Result<(ClusterExtensionModel, Option<ClusterExtensionModel>)> {
        let Some(file) = &self.file else {
            let live = models::get(hub, self.name.as_deref().unwrap_or_default()).await?;
            return Ok((live.clone(), Some(live)));
        };
        let found = values::objects(std::slice::from_ref(file))?
            .into_iter()
            .filter(|it| it["kind"] == "ClusterExtensionModel");
        let manifest = found
            .exactly_one()
            .map_err(|_| anyhow!("{} must have one ClusterExtensionModel", file.display()))?;
        let crd = olm_api::crds().into_iter().find(|it| it.name_any() == ClusterExtensionModel::crd_name());
        let faults = olm_bundle::crd::validate(&json!(crd), &manifest);
        ensure!(faults.is_empty(), "{}: {}", file.display(), olm_bundle::summarize(faults, 2048));
        let model: ClusterExtensionModel = serde_json::from_value(manifest)?;
        let name = model.metadata.name.as_deref().context("the model has no metadata.name")?;
        let live = hub.api::<ClusterExtensionModel>().get_opt(name).await?;
        Ok((ClusterExtensionModel { status: live.as_ref().and_then(|it| it.status.clone()), ..model }, live))
    }
}

#[derive(Debug, clap::Args)]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    home: Home,
}

impl Plan {
    pub async fn run(self, hub: &Connection) -> Result<()> {
        let (model, live) = self.which.read(hub).await?;
        let (releases, rollback) = (models::releases(&model), model.spec.rollback_to);
        let pins = match rollback {
            Some(number) => {
                let earlier = releases.iter().find(|it| it.number == number).map(|it| it.pins.clone());
                earlier.ok_or_else(|| format!("spec.rollbackTo: release {number} is not retained"))
            }
            None => models::pin(hub, &model).await?.map(|content| content.pins).map_err(|it| it.to_string()),
        };
        let pins = pins.map_err(|refusal| {
            out!("The hub would make no release: {refusal}");
            Exit::Findings
        })?;
        let changes =
            olm_model::changes(&releases.first().map(|it| it.pins.clone()).unwrap_or_default(), &pins);
        match releases.first() {
            None => out!("Release 1 would start."),
            Some(newest) if !changes.is_empty() => out!("Release {} would start.", newest.number + 1),
            Some(newest) if newest.request == request_digest(&model.spec) => {
                out!("Release {} stays the newest.", newest.number)
            }
            Some(newest) => out!("No version changes. If settings do, release {} starts.", newest.number + 1),
        }
        section("Versions", changes);
        if let Some(live) = live.filter(|live| live.spec != model.spec) {
            out!("\nSpec:");
            diff::unified(&live.spec, &model.spec).lines().for_each(|line| print_diff_line("  ", line));
            let dropped = live
                .spec
                .extensions
                .iter()
                .filter(|it| model.spec.extensions.iter().all(|kept| kept.name != it.name));
            section(
                "Uninstalled on every cluster",
                dropped.map(|it| format!("{}, with data: {:?}", it.name, it.spec.data_policy())),
            );
        }
        let fleet = Fleet::of(&model.spec)?;
        let clusters = match fleet.is_local() {
            true => Ok(vec![(olm_model::LOCAL.to_owned(), Labels::new())]),
            false => members::list(hub, self.home.namespace(hub)).await.map(|all| {
                let labelled =
                    all.into_iter().map(|(name, secret)| (name, secret.labels.unwrap_or_default()));
                labelled.filter(|(_, labels)| fleet.selects(labels)).collect()
            }),
        };
        match clusters {
            Ok(clusters) => {
                let names = |place| {
                    clusters.iter().filter(|it| fleet.stage_of(&it.1) == place).map(|it| &*it.0).collect_vec()
                };
                section(
                    "Stages",
                    fleet.stages().enumerate().map(|(place, stage)| describe(stage, &names(Some(place)))),
                );
                section("In no stage, and so left as they are", names(None));
            }
            Err(error) => {
                section("Not checked", [format!("which clusters each stage has: {}", explain(&error))])
            }
        }
        Ok(())
    }
}

fn describe(stage: &Stage, clusters: &[&str]) -> String {
    let names = olm_bundle::summarize(clusters, 200).replace(';', ",");
    let terms = [
        Some(if clusters.is_empty() {
            "no cluster".into()
        } else {
            format!("{} ({names})", count(clusters.len(), "cluster"))
        }),
        (stage.approval == StageApproval::Manual).then(|| "after approval".into()),
        stage.window.as_ref().map(|window| format!("in the window {:?}", window.schedule)),
        stage.max_concurrent.as_ref().map(|_| format!("{} at a time", stage.concurrency(clusters.len()))),
        stage.soak.as_ref().map(|soak| format!("with a soak of {soak}")),
    ];
    format!("{}: {}", stage.name, terms.into_iter().flatten().join(", "))
}

#[derive(Debug, clap::Args)]
pub struct Render {
    #[command(flatten)]
    which: Which,
    /// Only this stage
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// The clusters' labels, for overrides, besides those that the model and the stage select by
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    labels: Vec<(String, String)>,
}

impl Render {
    pub async fn run(self, hub: &Connection) -> Result<()> {
        let (model, _) = self.which.read(hub).await?;
        if let Some(number) = model.spec.rollback_to {
            bail!("the model is rolled back to release {number}, which only its hub has");
        }
        let stages = model
            .spec
            .stages()
            .into_iter()
            .filter(|it| self.stage.as_ref().is_none_or(|name| *name == it.name));
        let stages = stages.collect_vec();
        ensure!(!stages.is_empty(), "the model has no stage {:?}", self.stage.unwrap_or_default());
        let content = models::pin(hub, &model).await??;
        // The number sets the polling of catalogs that can't be pinned, so it must change with the versions.
        let number = i64::from(u32::from_str_radix(&olm_model::digest(&content.pins)[..8], 16)?);
        let (release, mut used) = (Release::new(number, content, &model.spec, None), Vec::new());
        for (place, stage) in stages.iter().enumerate() {
            let selectors = model.spec.clusters.iter().map(|it| &it.selector).chain([&stage.selector]);
            let given = selectors.flat_map(|it| it.match_labels.clone().unwrap_or_default());
            let labels: Labels = given.chain(self.labels.clone()).collect();
            let resources = release.render(&model.name_any(), &labels).map_err(anyhow::Error::msg)?;
            let mut objects: Vec<Value> = resources.namespaces().map(unprunable_namespace).collect();
            objects.extend(resources.catalogs.iter().map(|it| json!(it)));
            objects.extend(resources.extensions.iter().map(|it| json!(it)));
            out!("{}# Stage {}", if place > 0 { "---\n" } else { "" }, stage.name);
            print_yaml(&objects)?;
            for (namespace, name) in
                resources.settings().chain(resources.logins(hub.flags.system_namespace()))
            {
                note!(
                    "The clusters of stage {} need the Secret {namespace}/{name}, which is not printed.",
                    stage.name
                );
            }
            used.push(labels);
        }
        for (index, change) in model.spec.overrides.iter().enumerate().filter(|_| self.stage.is_none()) {
            if Selector::try_from(change.selector.clone())
                .is_ok_and(|it| !used.iter().any(|labels| it.matches(labels)))
            {
                note!(
                    "warning: spec.overrides[{index}] applies to no stage as a whole: pass its clusters' --labels"
                );
            }
        }
        Ok(())
    }
}
