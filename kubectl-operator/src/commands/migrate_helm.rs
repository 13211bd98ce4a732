//! `migrate --helm`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use olm_api::keys;
use serde_json::json;

use super::migrate::print_skipped;
use super::wait::Wait;
use crate::connection::{Connection, MANAGER, explain, text, title};
use crate::extensions;
use crate::migration::helm::{Move, Record};
use crate::migration::{self, Skipped};
use crate::planning::Planner;
use crate::terminal::{Exit, Syntax, confirm, note, out, section};

/// The flags of `migrate`.
pub struct FromHelm {
    /// Each as `NAMESPACE/RELEASE` or `RELEASE`. None means all.
    pub named: Vec<String>,
    pub namespace: Option<String>,
    pub output: Option<Syntax>,
    pub dry_run: bool,
    pub yes: bool,
    pub backup: Option<PathBuf>,
    pub timeout: Duration,
}

impl FromHelm {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let mut planner = Planner::new(cluster).await?;
        let (mut moves, mut skipped) = (Vec::<Move>::new(), Vec::new());
        for record in self.records(cluster, &planner).await? {
            let (object, taken) =
                (record.title(), moves.iter().map(|it| it.extension.name_any()).collect_vec());
            match Move::plan(record, &taken, cluster, &mut planner).await {
                Ok(planned) => moves.push(planned),
                Err(error) => skipped.push(Skipped { object, reason: explain(&error) }),
            }
        }
        if let Some(syntax) = self.output {
            let fresh = moves.iter().filter(|it| !it.has_begun());
            syntax.print(
                &fresh.flat_map(|it| it.secret.iter().cloned().chain([json!(it.extension)])).collect_vec(),
            )?;
            note!(
                "note: once an extension is Ready, take its annotation {} out of Git",
                keys::INSTALLED_VERSION
            );
            skipped.iter().for_each(|it| note!("skipped {}: {}", it.object, it.reason));
        } else {
            print_plan(&moves, &skipped);
            if !self.dry_run && !moves.is_empty() {
                confirm("Go ahead?", self.yes)?;
                self.carry_out(&moves, cluster).await?;
            }
        }
        ensure!(skipped.is_empty(), Exit::Findings);
        Ok(())
    }

    /// A name that an extension's release has is one that an earlier run has finished with.
    async fn records(&self, cluster: &Connection, planner: &Planner) -> Result<Vec<Record>> {
        let split = |name: &'_ str| name.split_once('/').map(|(namespace, _)| namespace.to_owned());
        let shared = self.named.iter().map(|name| split(name)).all_equal_value().ok().flatten();
        let mut records = Record::all(cluster, self.namespace.as_deref().or(shared.as_deref())).await?;
        records.retain(|it| it.label("status") != "uninstalled");
        let means = |name: &str, namespace: &str, release: &str| {
            name == release || name == format!("{namespace}/{release}")
        };
        for name in &self.named {
            let mut specs = planner.seen.members.values().map(|it| &it.extension.spec);
            let is_done =
                specs.any(|it| it.release_name().is_some_and(|release| means(name, &it.namespace, release)));
            match records.iter().filter(|it| means(name, &it.namespace, &it.name)).count() {
                0 => ensure!(is_done, "there is no Helm release {name:?}"),
                count => {
                    ensure!(count == 1, "{count} namespaces have a release {name:?}: write NAMESPACE/{name}")
                }
            }
        }
        records.retain(|it| {
            self.named.is_empty() || self.named.iter().any(|name| means(name, &it.namespace, &it.name))
        });
        Ok(records)
    }

    async fn carry_out(&self, moves: &[Move], cluster: &Connection) -> Result<()> {
        let mut saved = Vec::new();
        for Move { record, .. } in moves {
            saved.extend(record.saved(cluster).await?);
        }
        migration::back_up(&saved, self.backup.as_deref(), "helm")?;
        let (apis, mut is_complete) = (cluster.apis().await?, true);
        for Move { extension, secret, .. } in moves.iter().filter(|it| !it.has_begun()) {
            if let Some(secret) = secret {
                let (api, params) = (cluster.api_for(&apis, secret)?, PatchParams::apply(MANAGER).force());
                let written =
                    api.patch(text(&secret["metadata"]["name"]), &params, &Patch::Apply(secret)).await;
                written.with_context(|| format!("cannot write {}", title(secret)))?;
            }
            extensions::install(cluster, extension).await?;
        }
        for Move { record, extension, .. } in moves {
            let name = extension.name_any();
            let ready =
                Wait { no_wait: false, timeout: self.timeout }.until_ready(cluster, &name, None).await;
            // With a revision the objects are the extension's, even if a pod was unwell before.
            if ready.is_ok() || !extensions::history(cluster, &name).await?.is_empty() {
                record.retire(cluster).await?;
                note!("Helm has forgotten {}", record.title());
            }
            if let Err(error) = ready {
                note!("error: {}", explain(&error));
                is_complete = false;
            }
        }
        if !is_complete {
            note!("The pods keep running. Run `kubectl operator migrate --helm` again to go on.");
        }
        ensure!(is_complete, Exit::Failed);
        Ok(())
    }
}

fn print_plan(moves: &[Move], skipped: &[Skipped]) {
    let (begun, fresh): (Vec<_>, Vec<_>) = moves.iter().partition(|it| it.has_begun());
    out!(
        "{}",
        if moves.is_empty() {
            "There is nothing to migrate."
        } else {
            "This is the plan. No pod restarts, and no hook runs."
        }
    );
    let line = |Move { record, extension, secret, .. }: &Move| {
        let version =
            extension.spec.source.catalog.as_ref().and_then(|it| it.version.as_deref()).unwrap_or_default();
        let values = secret.iter().map(|it| format!(", with its values in {}", title(it))).join("");
        let (release, name, package) = (record.title(), extension.name_any(), extension.spec.package());
        format!("release {release} becomes extension {name}, pinned to {package} {version}{values}")
    };
    section("Adopt", fresh.iter().map(|it| line(it)));
    section("Go on with", begun.iter().map(|it| it.extension.name_any()));
    section("Save, and then delete, Helm's record of", moves.iter().map(|it| it.record.title()));
    section("Notes", moves.iter().flat_map(|it| &it.remarks));
    print_skipped(skipped);
}
