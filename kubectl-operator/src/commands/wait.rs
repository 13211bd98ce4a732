//! Waits for an extension, with its progress on stderr.

use std::time::Duration;

use anyhow::{Error, Result, bail};
use tokio::time::{Instant, sleep};

use super::{logs, values};
use crate::connection::{Connection, explain};
use crate::extensions::{self, Outcome, Progress, Tracker};
use crate::terminal::{Exit, Status, out, printable, section, write_err};

const POLL: Duration = Duration::from_millis(250);
/// An API server that restarts is back within this time.
const OUTAGE: Duration = Duration::from_secs(30);
/// For the last lines of failing pods, which take a kubelet that answers.
const LOG_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Wait {
    /// Return as soon as the change is made
    #[arg(long)]
    pub no_wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    pub timeout: Duration,
}

impl Wait {
    /// Waits until the extension is Ready, at `version` if one is given, and says so.
    pub async fn until_ready(self, cluster: &Connection, name: &str, version: Option<&str>) -> Result<()> {
        let followed = self.follow(cluster, name, version).await;
        if followed.is_err()
            && let Ok(words) = tokio::time::timeout(LOG_TIME, logs::last_words(cluster, name)).await
        {
            write_err(&printable(&words));
        }
        match followed? {
            None => out!("{name} is on its way: `kubectl operator get {name}` shows how far"),
            Some(Progress { outcome: Outcome::Gone, .. }) => bail!("{name} was deleted meanwhile"),
            Some(progress) => {
                out!("{name} {} is ready", progress.version.unwrap_or_default());
                section("Notes", extensions::notes(cluster, name).await);
            }
        }
        Ok(())
    }

    pub async fn until_gone(self, cluster: &Connection, name: &str) -> Result<()> {
        match self.follow(cluster, name, None).await? {
            None => out!("{name} is being uninstalled"),
            Some(_) => out!("{name} is uninstalled"),
        }
        Ok(())
    }

    /// Runs `work` within the timeout, unless the user doesn't want to wait.
    pub async fn during<T>(self, what: &str, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        if self.no_wait {
            return Ok(None);
        }
        match tokio::time::timeout(self.timeout, work).await {
            Ok(result) => result.map(Some),
            Err(_) => Err(Error::new(Exit::TimedOut).context(format!("waiting for {what}"))),
        }
    }

    async fn follow(
        self,
        cluster: &Connection,
        name: &str,
        version: Option<&str>,
    ) -> Result<Option<Progress>> {
        if self.no_wait {
            return Ok(None);
        }
        let (mut tracker, mut status) = (Tracker::new(name, version), Status::new());
        let (start, mut answered, mut doing) = (Instant::now(), Instant::now(), String::new());
        while start.elapsed() < self.timeout {
            match tracker.poll(cluster).await {
                Ok(Progress { outcome: Outcome::Failed, message, .. }) => {
                    bail!(
                        "{name}: {message}\nThe change stays in place: `kubectl operator get {name}` shows how it goes on."
                    )
                }
                Ok(progress) if progress.outcome != Outcome::Working => return Ok(Some(progress)),
                Ok(progress) => (answered, doing) = (Instant::now(), words(&progress)),
                Err(error) if answered.elapsed() < OUTAGE => doing = explain(&error),
                Err(error) => return Err(error),
            }
            // What passes within a moment is not worth a line.
            if start.elapsed() > 4 * POLL && !doing.is_empty() {
                status.show(&format!("{name}: {doing}"));
            }
            sleep(POLL).await;
        }
        Err(Error::new(Exit::TimedOut).context(format!("{name}: {doing}")))
    }
}

fn words(Progress { phases, phase, message, .. }: &Progress) -> String {
    match phase.and_then(|place| Some((place, phases.get(place)?))) {
        Some((place, name)) => format!("phase {}/{} ({name}): {message}", place + 1, phases.len()),
        None => message.clone(),
    }
}
