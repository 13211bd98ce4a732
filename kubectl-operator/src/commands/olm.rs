//! `olm install|status|uninstall`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::wait::Wait;
use crate::connection::{Connection, Flags};
use crate::extensions;
use crate::system;
use crate::system::{NAMESPACE, Server, Setup, read_certificates};
use crate::terminal::{Exit, ListFlags, Row, Status, Syntax, confirm, note, out};

/// A pod may fail to start once or twice on its way up.
const START_GRACE: Duration = Duration::from_secs(45);

#[derive(Debug, clap::Subcommand)]
#[group(skip)]
pub enum Command {
    /// Install olm-rs, or upgrade it to the plugin's version
    Install(Install),
    /// Show whether both servers run; exit with 3 if not
    Status(ListFlags),
    /// Remove both servers; extensions keep running, and their records stay
    Uninstall {
        /// Don't ask if extensions are installed
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct Install {
    /// Where the images catalogd and operator-controller are, such as registry.example.com/olm-rs
    #[arg(long, value_name = "PREFIX")]
    registry: Option<String>,
    /// Their tag [default: the one that this plugin last installed, or else its version]
    #[arg(long)]
    tag: Option<String>,
    /// PEM certificates for the servers to trust when they pull catalogs and bundles
    #[arg(long, value_name = "FILE")]
    pull_ca: Option<PathBuf>,
    /// Overwrite settings that were made by other means, such as flags added with kubectl
    #[arg(long)]
    force_conflicts: bool,
    /// Change nothing, and print the manifests
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Syntax>,
    #[command(flatten)]
    wait: Wait,
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::Install(install) => install.run(flags).await,
            Self::Status(list) => status(&Connection::connect(flags).await?, &list).await,
            Self::Uninstall { yes } => uninstall(&Connection::connect(flags).await?, yes).await,
        }
    }
}

impl Install {
    async fn run(self, flags: &Flags) -> Result<()> {
        let pull_ca = self.pull_ca.as_deref().map(read_certificates).transpose()?;
        let setup = Setup { registry: self.registry, tag: self.tag, pull_ca, force: self.force_conflicts };
        if let Some(syntax) = self.output {
            return syntax.print(&setup.objects()?);
        }
        let cluster = Connection::connect(flags).await?;
        system::install(&cluster, setup).await?;
        match self.wait.during("olm-rs to start", started(&cluster)).await? {
            Some(()) => out!("olm-rs is running in namespace {NAMESPACE}"),
            None => out!("olm-rs is starting in namespace {NAMESPACE}"),
        }
        Ok(())
    }
}

async fn started(cluster: &Connection) -> Result<()> {
    let (mut status, mut failing_since) = (Status::new(), None);
    loop {
        let problems = system::servers(cluster)
            .await?
            .into_iter()
            .filter_map(|it| Some((it.name, it.problem?, it.is_failing)));
        let Some((name, problem, is_failing)) = problems.min_by_key(|(.., is_failing)| !is_failing) else {
            return Ok(());
        };
        if is_failing && failing_since.get_or_insert_with(Instant::now).elapsed() > START_GRACE {
            bail!("{name}: {problem}");
        }
        status.show(&format!("{name}: {problem}"));
        sleep(Duration::from_millis(500)).await;
    }
}

impl Row for Server {
    const COLUMNS: &[&str] = &["NAME", "READY", "IMAGE", "STATUS"];

    fn cells(&self, _: bool) -> Vec<String> {
        let status = self.problem.clone().unwrap_or_else(|| "Running".into());
        vec![self.name.clone(), format!("{}/{}", self.ready, self.wanted), self.image.clone(), status]
    }

    fn name(&self) -> String {
        format!("deployment.apps/{}", self.name)
    }

    fn document(&self) -> Value {
        json!(self)
    }
}

async fn status(cluster: &Connection, list: &ListFlags) -> Result<()> {
    let servers = system::servers(cluster).await?;
    list.print(
        &servers,
        &format!("olm-rs is not installed in namespace {}.", cluster.flags.system_namespace()),
    )?;
    ensure!(servers.iter().filter(|server| server.problem.is_none()).count() == 2, Exit::Findings);
    Ok(())
}

async fn uninstall(cluster: &Connection, yes: bool) -> Result<()> {
    let installed = if system::servers(cluster).await?.is_empty() {
        0
    } else {
        extensions::list(cluster, "").await?.len()
    };
    if installed > 0 {
        note!(
            "Installed extensions: {installed}. They keep running, without upgrades, repairs or new certificates."
        );
        confirm("Remove olm-rs?", yes)?;
    }
    system::uninstall(cluster).await?;
    out!("olm-rs is removed; its CRDs and namespace {NAMESPACE} stay");
    Ok(())
}
