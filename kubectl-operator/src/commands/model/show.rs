//! Shows models, and follows their releases.

use std::collections::BTreeSet;
use std::iter::once;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use futures::StreamExt;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterExtensionModel;
use olm_api::conditions::{READY, RELEASED, STALLED};
use olm_api::model::{
    ClusterExtensionModelStatus, ClusterGroup, Counts, ReleaseSummary, StageState, StageStatus,
};
use serde_json::{Value, json};

use crate::connection::{Connection, explain};
use crate::models::{self, condition, message, stages};
use crate::terminal::{Exit, Row, Status, age, brief, document, fields, or_none, out, section, table};

fn number(number: Option<i64>) -> String {
    or_none(number.map(|it| it.to_string()))
}

fn cells<const N: usize>(texts: [&str; N]) -> Vec<String> {
    texts.map(String::from).into()
}

impl Row for ClusterExtensionModel {
    const COLUMNS: &[&str] = &["NAME", "RELEASE", "EXTENSIONS", "CLUSTERS", "AGE", "STATUS"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let sum = |of: fn(&Counts) -> i64| stages(self).iter().map(|it| of(&it.clusters)).sum::<i64>();
        vec![
            self.name_any(),
            number(models::releases(self).first().map(|it| it.number)),
            self.spec.extensions.len().to_string(),
            format!("{}/{}", sum(|it| it.ready), sum(|it| it.total)),
            age(self.metadata.creation_timestamp.as_ref()),
            brief(message(self), if wide { 2048 } else { 80 }),
        ]
    }

    fn name(&self) -> String {
        self.name_any()
    }

    fn document(&self) -> Value {
        document(self)
    }
}

/// A release of a model.
pub struct Listed<'a>(pub &'a ReleaseSummary, pub &'a ClusterExtensionModel);

impl Row for Listed<'_> {
    const COLUMNS: &'static [&'static str] = &["RELEASE", "AGE", "LAST GOOD IN", "CHANGE"];
    const WIDE: &'static [&'static str] = &["CATALOGS"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let Self(release, model) = self;
        let good = stages(model)
            .iter()
            .filter(|it| it.last_good == Some(release.number))
            .map(|it| &it.name)
            .join(",");
        let (cause, catalogs) =
            (brief(&release.cause, if wide { 1024 } else { 80 }), release.catalogs.values().join(","));
        vec![
            self.name(),
            age(Some(&release.created_at)),
            or_none(Some(good).filter(|it| !it.is_empty())),
            cause,
            catalogs,
        ]
    }

    fn name(&self) -> String {
        self.0.number.to_string()
    }

    fn document(&self) -> Value {
        json!(self.0)
    }
}

fn heading(model: &ClusterExtensionModel) {
    let held = condition(model, RELEASED).filter(|it| it.status != "True" && it.message != message(model));
    fields([
        ("Name", model.name_any()),
        (
            "Release",
            models::releases(model)
                .first()
                .map(|it| format!("{}: {}", it.number, it.cause))
                .unwrap_or_default(),
        ),
        ("Rolled back to", model.spec.rollback_to.map(|it| it.to_string()).unwrap_or_default()),
        ("Status", message(model).into()),
        ("No new release", held.map(|it| it.message.clone()).unwrap_or_default()),
    ]);
}

fn stage_table(model: &ClusterExtensionModel) {
    let header = cells(["STAGE", "STATE", "READY", "UPDATING", "FAILED", "SKIPPED", "LAST GOOD"]);
    let row = |StageStatus { name, state, clusters, last_good, .. }: &StageStatus| {
        let counts = [clusters.updating, clusters.failed, clusters.skipped].map(|it| it.to_string());
        let start = [name.clone(), format!("{state:?}"), format!("{}/{}", clusters.ready, clusters.total)];
        start.into_iter().chain(counts).chain([number(*last_good)]).collect()
    };
    if !stages(model).is_empty() {
        out!("\n{}", table(once(header).chain(stages(model).iter().map(row))));
    }
}

pub fn describe(model: &ClusterExtensionModel) {
    heading(model);
    if let Some(release) = models::releases(model).first() {
        let rows = release.pins.iter().map(|(name, pin)| {
            let own = model.spec.extensions.iter().find(|it| it.name == *name);
            let asked = own.and_then(|it| it.spec.source.catalog.as_ref()?.version.clone());
            vec![
                name.clone(),
                pin.package.clone(),
                or_none(asked),
                pin.version.clone(),
                or_none(pin.catalog.clone()),
            ]
        });
        out!("\n{}", table(once(cells(["EXTENSION", "PACKAGE", "RANGE", "PINNED", "CATALOG"])).chain(rows)));
        section("Catalogs", release.catalogs.iter().map(|(name, source)| format!("{name}: {source}")));
    }
    stage_table(model);
}

pub fn status(model: &ClusterExtensionModel) {
    heading(model);
    stage_table(model);
    let Some(ClusterExtensionModelStatus { groups, unready, .. }) = &model.status else { return };
    let names: BTreeSet<_> = groups.iter().flat_map(|it| it.versions.keys()).collect();
    let header = cells(["CLUSTER", "STAGE", "RELEASE", "STATE"])
        .into_iter()
        .chain(names.iter().map(ToString::to_string));
    let rows = |group: &ClusterGroup| {
        let rest = group.count - i64::try_from(group.names.len()).unwrap_or_default();
        let versions = names.iter().map(|name| or_none(group.versions.get(*name).cloned()));
        let facts = [or_none(group.stage.clone()), number(group.release), format!("{:?}", group.state)];
        let facts = facts.into_iter().chain(versions).collect_vec();
        let clusters = group.names.iter().cloned().chain((rest > 0).then(|| format!("and {rest} more")));
        clusters.map(|name| once(name).chain(facts.clone()).collect_vec()).collect_vec()
    };
    if !groups.is_empty() {
        out!("\n{}", table(once(header.collect()).chain(groups.iter().flat_map(rows))));
    }
    section("Not Ready", unready.iter().map(|it| format!("{}: {}", it.name, it.message)));
}

/// Shows progress until the release is done or can't go on by itself, and then the status.
pub async fn follow(hub: &Connection, name: &str, patience: Duration) -> Result<()> {
    let (mut model, mut progress) = (models::get(hub, name).await?, Status::new());
    let is =
        |model: &ClusterExtensionModel, type_| condition(model, type_).is_some_and(|it| it.status == "True");
    let followed = tokio::time::timeout(patience, async {
        let mut changes = pin!(hub.changes::<ClusterExtensionModel>());
        loop {
            let awaits_approval = stages(&model).iter().any(|it| it.state == StageState::AwaitingApproval);
            if let Some(ready) = condition(&model, READY) {
                if is(&model, READY) || is(&model, STALLED) || awaits_approval {
                    return Ok(());
                }
                progress.show(&ready.message);
            }
            changes.next().await;
            match hub.api::<ClusterExtensionModel>().get_opt(name).await {
                Ok(now) => {
                    model = now.ok_or_else(|| anyhow::anyhow!("model {name} was deleted meanwhile"))?
                }
                Err(error) => progress.show(&explain(&error.into())),
            }
        }
    });
    let followed =
        followed.await.unwrap_or_else(|_| Err(Error::new(Exit::TimedOut).context("the release goes on")));
    drop(progress);
    status(&model);
    followed?;
    ensure!(!is(&model, STALLED), "{}", message(&model));
    Ok(())
}
