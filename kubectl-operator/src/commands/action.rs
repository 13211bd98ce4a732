//! `action`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use kube::api::LogParams;
use kube::{Api, ResourceExt};
use olm_api::ExtensionAction;
use tokio::time::{Instant, sleep};

use super::{completion, values};
use crate::actions::{self, Repertoire};
use crate::connection::{Connection, explain};
use crate::extensions::Run;
use crate::terminal::{Exit, Syntax, note, out, print_json, print_yaml};

const POLL: Duration = Duration::from_millis(500);
/// An API server that restarts is back within this time.
const OUTAGE: Duration = Duration::from_secs(30);
/// For the rest of the log once a run has ended. After a timeout, its pod may go on for a while.
const LOG_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Action {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    /// The action, or `test` for all tests of a chart
    #[arg(required_unless_present = "run")]
    action: Option<String>,
    /// Its parameters
    #[arg(value_name = "KEY=VALUE", value_parser = values::label)]
    parameters: Vec<(String, String)>,
    /// Start nothing, and follow this ExtensionAction, which may have ended
    #[arg(long, value_name = "NAME", conflicts_with_all = ["action", "no_wait"])]
    run: Option<String>,
    /// Print the run's name, and return at once
    #[arg(long, conflicts_with = "download")]
    no_wait: bool,
    /// How long to wait; the run goes on regardless [default: until it ends]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Fetch the run's files into this folder, once it has succeeded
    #[arg(long, value_name = "DIR")]
    download: Option<PathBuf>,
    /// The controller's image, which the pod for a download runs [default: the one that runs]
    #[arg(long, requires = "download")]
    image: Option<String>,
    /// The form of its outputs
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Syntax,
}

impl Action {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let repertoire = Repertoire::of(cluster, &self.name).await?;
        let api = repertoire.api(cluster);
        if let Some(name) = &self.run {
            let run = api.get_opt(name).await?.filter(|run| run.spec.extension == self.name);
            let run = run.with_context(|| format!("{} has no run {name:?}", self.name))?;
            return self.see_through(cluster, &api, run).await;
        }
        let word = self.action.as_deref().unwrap_or_default();
        let requests = repertoire.requests(word, &self.parameters)?;
        let has_claim = repertoire.actions.iter().any(|action| action.name == word && action.claim.is_some());
        ensure!(self.download.is_none() || has_claim, "action {word} names no claim, so it leaves no files");
        for request in requests {
            let run = repertoire.start(cluster, &request).await?;
            if self.no_wait {
                out!("{}", run.name_any());
                continue;
            }
            let (name, namespace) = (run.name_any(), &repertoire.extension.spec.namespace);
            note!("Started {name}. To cancel it: kubectl delete extensionaction {name} -n {namespace}");
            self.see_through(cluster, &api, run).await?;
        }
        Ok(())
    }

    async fn see_through(
        &self,
        cluster: &Connection,
        api: &Api<ExtensionAction>,
        run: ExtensionAction,
    ) -> Result<()> {
        let (name, action) = (run.name_any(), run.spec.action.clone());
        let ended =
            tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), follow(cluster, api, run)).await;
        let run = ended.map_err(|_| Error::new(Exit::TimedOut).context(format!("run {name} goes on")))??;
        match (run.status.as_ref().and_then(|status| status.outputs.as_ref()), self.output) {
            (Some(outputs), Syntax::Yaml) => print_yaml(&[outputs])?,
            (outputs, Syntax::Json) => print_json(&outputs.cloned().unwrap_or_default())?,
            (None, Syntax::Yaml) => {}
        }
        let message = run.ending().map_or("", |ending| &ending.message);
        ensure!(run.result() == Some(true), "action {action} failed: {message}");
        note!("Action {action} succeeded.");
        if let Some(folder) = &self.download {
            let paths = actions::download(cluster, &run, folder, self.image.as_deref()).await?;
            paths.iter().for_each(|path| note!("Wrote {}", path.display()));
            paths.is_empty().then(|| note!("It has left no files."));
        }
        Ok(())
    }
}

/// Prints the log on stderr until the run has ended, and gives it as it is then.
async fn follow(
    cluster: &Connection,
    api: &Api<ExtensionAction>,
    mut run: ExtensionAction,
) -> Result<ExtensionAction> {
    let (mut seen, mut printing) = (HashSet::new(), FuturesUnordered::new());
    let (mut answered, mut said) = (Instant::now(), String::new());
    loop {
        // Whoever may run an action need not be allowed to read its log.
        for container in actions::containers(cluster, &run).await.unwrap_or_default() {
            if seen.insert(container.id.clone()) {
                printing.push(print_log(cluster, container));
            }
        }
        if run.ending().is_some() {
            tokio::time::timeout(LOG_TIME, printing.count()).await.ok();
            return Ok(run);
        }
        if let Some(progress) = run.progress().filter(|progress| seen.is_empty() && progress.message != said)
        {
            said.clone_from(&progress.message);
            note!("{said}");
        }
        let name = run.name_any();
        let mut next = pin!(async {
            sleep(POLL).await;
            api.get_opt(&name).await
        });
        let read = loop {
            tokio::select! {
                read = &mut next => break read,
                Some(()) = printing.next() => {}
            }
        };
        match read {
            Ok(now) => {
                let now = now.filter(|now| now.uid() == run.uid());
                (run, answered) = (now.ok_or_else(|| anyhow!("run {name} was cancelled"))?, Instant::now());
            }
            Err(_) if answered.elapsed() < OUTAGE => {}
            Err(error) => {
                return Err(Error::new(error).context(format!("run {name} goes on, but can't be followed")));
            }
        }
    }
}

async fn print_log(cluster: &Connection, container: Run) {
    let printed = async {
        let mut lines =
            pin!(container.lines(cluster, &LogParams { follow: true, ..LogParams::default() }).await?);
        while let Some(line) = lines.try_next().await? {
            note!("[{}] {line}", container.container);
        }
        anyhow::Ok(())
    };
    printed.await.unwrap_or_else(|error| note!("warning: {}", explain(&error)));
}
