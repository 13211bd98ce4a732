//! `install`.

use std::path::PathBuf;

use anyhow::Result;
use kube::ResourceExt;
use olm_api::extension::Approval;

use super::configure::Additions;
use super::preview::{self, LEFTOVERS, Preview};
use super::wait::Wait;
use super::{completion, values};
use crate::connection::Connection;
use crate::extensions;
use crate::extensions::InstallRequest;
use crate::planning::{Planner, Report};
use crate::terminal::{note, section};

/// What to install, and how it is set up.
#[derive(Debug, clap::Args)]
pub struct Target {
    /// The package
    #[arg(add = completion::packages())]
    package: String,
    /// A version, or a range such as 1.2.x or '>=1.2 <2' [default: the newest, with upgrades]
    #[arg(short, long, value_name = "RANGE", value_parser = values::range)]
    version: Option<String>,
    /// A channel to follow; may be repeated [default: the package's default channel]
    #[arg(short, long = "channel", value_name = "NAME", value_delimiter = ',')]
    channels: Vec<String>,
    /// Take it from this catalog only
    #[arg(long, value_name = "NAME", add = completion::catalogs())]
    catalog: Option<String>,
    /// The extension's name [default: the package's]
    #[arg(long)]
    name: Option<String>,
    /// The namespace to run in, which is created if it is missing [default: the one that the package suggests, or else the extension's name]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// A namespace for the operator to watch; may be repeated [default: all if it can, or else its own]
    #[arg(long = "watch-namespace", value_name = "NAME", value_delimiter = ',')]
    watch: Vec<String>,
    /// A YAML or JSON file of settings, such as deploymentConfig; - is standard input
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Additions,
}

impl Target {
    pub fn request(self) -> Result<InstallRequest> {
        let config = values::settings(self.config.as_deref())?;
        let Self { package, version, channels, catalog, name, namespace, watch, settings, .. } = self;
        Ok(InstallRequest {
            package,
            name,
            namespace,
            version,
            channels,
            catalog,
            watch,
            config,
            edits: settings.edits()?,
            ..InstallRequest::default()
        })
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Approving {
    Automatic,
    Manual,
    OnPermissionChange,
}

#[derive(Debug, clap::Args)]
pub struct Install {
    /// Which upgrades wait for `approve`
    #[arg(long, value_name = "MODE", default_value = "automatic", ignore_case = true)]
    approval: Approving,
    /// Install with the permissions of this ServiceAccount in the namespace; see `permissions`
    #[arg(long, value_name = "ACCOUNT")]
    act_as: Option<String>,
    /// Take over objects that exist already, such as those of a Helm release
    #[arg(long)]
    adopt: bool,
    /// Labels for the extension
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    labels: Vec<(String, String)>,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    target: Target,
}

impl Install {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let approval = match self.approval {
            Approving::Automatic => Approval::Automatic,
            Approving::Manual => Approval::Manual,
            Approving::OnPermissionChange => Approval::OnPermissionChange,
        };
        let (labels, act_as, adopt) = (self.labels.into_iter().collect(), self.act_as, self.adopt);
        let request = InstallRequest { approval, act_as, adopt, labels, ..self.target.request()? };
        let mut planner = Planner::new(cluster).await?;
        let extension = request.prepare(cluster, &planner).await?;
        if self.preview.dry_run {
            extensions::is_dependency(cluster, &extension.name_any()).await?;
        }
        planner.assume_namespace(&extension);
        if self.preview.is_wanted() {
            return self.preview.show(&planner, &extension, planner.report(&extension, None)).await;
        }
        let decision = planner.destination(&extension).await?;
        let is_planned = adopt || !request.edits.is_empty();
        let report =
            if is_planned { planner.report(&extension, None).await? } else { Report::of(&extension) };
        if report.refused && !request.edits.is_empty() {
            preview::print_text(&report, false);
            return preview::verdict(&[report]);
        }
        extensions::install(cluster, &extension).await?;
        note!("Installing {} into namespace {}", decision.release, extension.spec.namespace);
        for new in &decision.create {
            note!("Installing its dependency {}", new.release);
        }
        decision
            .deprecations
            .and_then(|it| it.summary())
            .inspect(|message| note!("warning: deprecated: {message}"));
        let outcome = self.wait.until_ready(cluster, &extension.name_any(), None).await;
        section(LEFTOVERS, &report.leftovers);
        section("Not checked", report.not_checked.iter().filter(|_| adopt));
        outcome
    }
}
