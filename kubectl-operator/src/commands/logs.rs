//! `logs`.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use kube::api::LogParams;
use olm_api::ClusterExtension;

use super::{completion, values};
use crate::connection::{Connection, explain};
use crate::extensions::{self, Run};
use crate::terminal::{Exit, note, out, reader_has_left};

/// How often a follower looks for new pods and restarted containers.
const POLL: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Logs {
    /// The extension
    #[arg(add = completion::extensions())]
    name: String,
    /// Go on to print new lines, also of pods and containers that start later
    #[arg(short, long)]
    follow: bool,
    /// Only containers of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Only the last lines of each run of a container [default: all]
    #[arg(long, value_name = "COUNT")]
    tail: Option<u32>,
    /// Only lines newer than this
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    since: Option<Duration>,
    /// Begin each line with its time
    #[arg(long)]
    timestamps: bool,
}

impl Logs {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let extension = extensions::get(cluster, &self.name).await?;
        let runs = self.runs(cluster, &extension).await?;
        if self.follow {
            return self.follow(cluster, &extension, runs).await;
        }
        ensure!(
            !runs.is_empty(),
            "no such container of {} has started: `kubectl operator why {0}` says more",
            self.name
        );
        let mut is_complete = true;
        for run in runs {
            is_complete &= self.print(cluster, run, self.tail).await;
        }
        if is_complete { Ok(()) } else { Err(Exit::Failed.into()) }
    }

    async fn runs(&self, cluster: &Connection, extension: &ClusterExtension) -> Result<Vec<Run>> {
        let pods = extensions::pods(cluster, extension).await?;
        let is_wanted = |run: &Run| self.container.as_ref().is_none_or(|name| *name == run.container);
        Ok(pods.iter().flat_map(Run::all).filter(is_wanted).collect())
    }

    async fn follow(
        &self,
        cluster: &Connection,
        extension: &ClusterExtension,
        mut runs: Vec<Run>,
    ) -> Result<()> {
        let (mut seen, mut printing, mut tail) = (HashSet::new(), FuturesUnordered::new(), self.tail);
        while !reader_has_left() {
            for run in runs.into_iter().filter(|run| seen.insert(run.id.clone())) {
                match run.is_previous {
                    true => drop(self.print(cluster, run, tail).await),
                    false => printing.push(self.print(cluster, run, tail)),
                }
            }
            let mut next = pin!(async {
                tokio::time::sleep(POLL).await;
                self.runs(cluster, extension).await
            });
            let found = loop {
                tokio::select! {
                    found = &mut next => break found,
                    Some(_) = printing.next() => {}
                }
            };
            runs = found.inspect_err(|error| note!("warning: {}", explain(error))).unwrap_or_default();
            // A run that begins later is news from its first line.
            tail = None;
        }
        Ok(())
    }

    /// Tells whether it could print all.
    async fn print(&self, cluster: &Connection, run: Run, tail: Option<u32>) -> bool {
        let params = LogParams {
            follow: self.follow,
            tail_lines: tail.map(Into::into),
            since_seconds: self.since.and_then(|since| since.as_secs().max(1).try_into().ok()),
            timestamps: self.timestamps,
            ..LogParams::default()
        };
        let printed = async {
            let (title, mut lines) = (run.title(), pin!(run.lines(cluster, &params).await?));
            while let Some(line) = lines.try_next().await?.filter(|_| !reader_has_left()) {
                out!("[{title}] {line}");
            }
            anyhow::Ok(())
        };
        printed.await.inspect_err(|error| note!("warning: {}", explain(error))).is_ok()
    }
}

/// The last lines of an extension's troubled containers, each under a heading. Empty if there are none.
pub async fn last_words(cluster: &Connection, name: &str) -> String {
    let mut text = String::new();
    for (run, lines) in extensions::last_lines(cluster, name).await.into_iter().filter(|it| !it.1.is_empty())
    {
        text += &format!("\nLast lines of {}:\n  {}\n", run.title(), lines.join("\n  "));
    }
    text
}
