//! `check`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::extensions::{Incompatibility, incompatibilities};
use crate::planning::Planner;
use crate::terminal::{Exit, ListFlags, Row, note, or_none};

#[derive(Debug, clap::Args)]
pub struct Check {
    /// The version that the cluster is to move to, such as 1.35
    #[arg(long, value_name = "VERSION", value_parser = version)]
    kube_version: semver::Version,
    #[command(flatten)]
    list: ListFlags,
}

fn version(text: &str) -> Result<semver::Version> {
    olm_resolve::lenient_version(text).context("expected a version such as 1.35")
}

impl Row for Incompatibility {
    const COLUMNS: &[&str] = &["NAME", "VERSION", "FIXED-IN", "PROBLEM"];

    fn cells(&self, _: bool) -> Vec<String> {
        vec![
            self.extension.clone(),
            self.version.clone(),
            if self.search_error.is_some() { "<unknown>".into() } else { or_none(self.fixed_in.clone()) },
            self.problems.join("; "),
        ]
    }

    fn name(&self) -> String {
        format!("clusterextension.{}/{}", olm_api::GROUP, self.extension)
    }

    fn document(&self) -> Value {
        json!(self)
    }
}

impl Check {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let findings = incompatibilities(cluster, &self.kube_version, &Planner::new(cluster).await?).await?;
        for Incompatibility { extension, search_error, .. } in &findings {
            search_error
                .iter()
                .for_each(|error| note!("warning: cannot tell what fixes {extension}: {error}"));
        }
        self.list.print(
            &findings,
            &format!("No extension stands in the way of Kubernetes {}.", self.kube_version),
        )?;
        ensure!(findings.is_empty(), Exit::Findings);
        Ok(())
    }
}
