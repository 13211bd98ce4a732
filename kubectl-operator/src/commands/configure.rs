//! `configure`, and the flags for settings that `install` shares with it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{StringValueParser, TypedValueParser};
use kube::ResourceExt;
use olm_api::ClusterExtension;

use super::preview::{self, Preview};
use super::wait::Wait;
use super::{completion, values};
use crate::connection::Connection;
use crate::extensions::{self, Edit};
use crate::planning::Planner;
use crate::terminal::out;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct Additions {
    /// A YAML or JSON file of the publisher's values, in place of the present ones; - is standard input
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    /// One of the publisher's values, such as storage.size=10Gi; may be repeated, as may those below
    #[arg(long, value_name = "KEY=VALUE", value_parser = Edit::set)]
    set: Vec<Edit>,
    /// A variable for the containers of every Deployment
    #[arg(long, value_name = "NAME=VALUE", value_parser = Edit::env)]
    env: Vec<Edit>,
    /// The number of pods of one Deployment, or of each
    #[arg(long, value_name = "[DEPLOYMENT=]COUNT", value_parser = Edit::replicas)]
    replicas: Vec<Edit>,
    /// Replace a registry or a repository, such as quay.io=mirror.example/quay
    #[arg(long, value_name = "NAME=[NEW][:TAG][@DIGEST]", value_parser = Edit::image)]
    image: Vec<Edit>,
    /// Another extension's endpoint, for an integration of this name
    #[arg(long, value_name = "NAME=PROVIDER:ENDPOINT", value_parser = Edit::integration)]
    integrate: Vec<Edit>,
    /// A file of patches, in place of those with the same targets: parts of objects, or entries of spec.patches
    #[arg(long, value_name = "FILE")]
    patch: Vec<PathBuf>,
}

impl Additions {
    pub fn edits(self) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        if let Some(file) = &self.values {
            edits.push(Edit::Value(Vec::new(), Some(values::settings(Some(file))?.into())));
        }
        let mut documents = Vec::new();
        for file in &self.patch {
            let read = values::documents(file)?;
            Edit::patches(read.clone()).with_context(|| file.display().to_string())?;
            documents.extend(read);
        }
        edits.extend(
            [self.set, self.env, self.replicas, self.image, self.integrate, Edit::patches(documents)?]
                .concat(),
        );
        Ok(edits)
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Settings")]
struct Removals {
    /// Return one of the publisher's values to its default
    #[arg(long, value_name = "KEY", value_parser = Edit::unset)]
    unset: Vec<Edit>,
    /// Return all of them to their defaults
    #[arg(long)]
    unset_values: bool,
    /// Take a variable away
    #[arg(long, value_name = "NAME", value_parser = StringValueParser::new().map(|name| Edit::Env(name, None)))]
    unset_env: Vec<Edit>,
    /// Return every Deployment to the number of pods that the package asks for
    #[arg(long)]
    unset_replicas: bool,
    /// Take the replacement for a registry or a repository away
    #[arg(long, value_name = "NAME", value_parser = StringValueParser::new().map(|name| Edit::Image(name, None)))]
    unset_image: Vec<Edit>,
    /// Take the patches for a target away
    #[arg(long, value_name = "KIND[/NAME]", value_parser = StringValueParser::new().map(|it| Edit::unset_patch(&it)))]
    unset_patch: Vec<Edit>,
}

impl Removals {
    fn edits(self) -> Vec<Edit> {
        let mut edits = [self.unset, self.unset_env, self.unset_image].concat();
        edits.extend(self.unset_values.then_some(Edit::Value(Vec::new(), None)));
        edits.extend(self.unset_replicas.then_some(Edit::Replicas(None, None)));
        [edits, self.unset_patch].concat()
    }
}

#[derive(Debug, clap::Args)]
pub struct Configure {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    additions: Additions,
    #[command(flatten)]
    removals: Removals,
}

impl Configure {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let (name, edits) = (&self.name, [self.removals.edits(), self.additions.edits()?].concat());
        ensure!(
            !edits.is_empty(),
            "name a setting to change, as `kubectl operator configure --help` lists them"
        );
        let (current, planner) = (extensions::get(cluster, name).await?, Planner::new(cluster).await?);
        self.change.make(cluster, &planner, &current, &edits).await
    }
}

/// How a change of settings is shown and waited for.
#[derive(Debug, clap::Args)]
pub struct Change {
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    wait: Wait,
}

impl Change {
    /// Shows what the edits do, makes them unless that is refused, and waits.
    pub async fn make(
        &self,
        cluster: &Connection,
        planner: &Planner,
        current: &ClusterExtension,
        edits: &[Edit],
    ) -> Result<()> {
        let (name, mut desired) = (&current.name_any(), current.clone());
        edits.iter().try_for_each(|edit| edit.apply(&mut desired.spec))?;
        if self.preview.is_wanted() {
            return self.preview.show(planner, &desired, planner.report(&desired, None)).await;
        }
        if desired.spec == current.spec {
            out!("{name} has these settings already");
            return Ok(());
        }
        ensure!(!current.spec.paused, "{name} is paused: run `kubectl operator resume {name}` first");
        let report = planner.report(&desired, None).await?;
        preview::print_text(&report, false);
        preview::verdict(&[report])?;
        extensions::replace_spec(cluster, current, &desired).await?;
        out!();
        self.wait.until_ready(cluster, name, None).await
    }
}
