//! One list from several clusters.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::connection::{Connection, Flags, explain};
use crate::terminal::{Exit, ListFlags, Row, note};

const AT_ONCE: usize = 16;
/// A cluster that takes longer doesn't keep the others' rows from being shown.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Default, clap::Args)]
pub struct Contexts {
    /// Ask the clusters of these contexts of the kubeconfig
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "context")]
    contexts: Vec<String>,
    /// Ask those of all its contexts
    #[arg(long, conflicts_with_all = ["context", "contexts"])]
    all_contexts: bool,
}

struct InContext<R>(String, R);

impl<R: Row> Row for InContext<R> {
    const COLUMNS: &[&str] = R::COLUMNS;
    const WIDE: &[&str] = R::WIDE;
    const LEADING: &[&str] = &["CONTEXT"];

    fn cells(&self, wide: bool) -> Vec<String> {
        [vec![self.0.clone()], self.1.cells(wide)].concat()
    }

    fn name(&self) -> String {
        format!("{} {}", self.0, self.1.name())
    }

    fn document(&self) -> Value {
        let mut document = self.1.document();
        document["context"] = self.0.clone().into();
        document
    }
}

impl Contexts {
    /// Prints the rows of each cluster, and counts them. If a cluster doesn't answer, it fails after the rest.
    pub async fn print<R: Row>(
        &self,
        flags: &Flags,
        list: &ListFlags,
        fetch: impl AsyncFn(&Connection) -> Result<Vec<R>>,
        empty: &str,
    ) -> Result<usize> {
        let names = match self.all_contexts {
            true => olm_net::kubeconfig::contexts(flags.kubeconfig.as_deref())?,
            false => self.contexts.clone(),
        };
        if names.is_empty() {
            let rows = fetch(&Connection::connect(flags).await?).await?;
            return list.print(&rows, empty).map(|()| rows.len());
        }
        let ask = async |name: String| {
            let flags = Flags { context: Some(name.clone()), ..flags.clone() };
            let rows =
                tokio::time::timeout(PATIENCE, async { fetch(&Connection::connect(&flags).await?).await });
            (name, rows.await.context("it doesn't answer").flatten())
        };
        let (mut all, mut is_complete) = (Vec::new(), true);
        for (name, rows) in stream::iter(names).map(&ask).buffered(AT_ONCE).collect::<Vec<_>>().await {
            match rows {
                Ok(rows) => all.extend(rows.into_iter().map(|row| InContext(name.clone(), row))),
                Err(error) => {
                    note!("error: context {name}: {}", explain(&error));
                    is_complete = false;
                }
            }
        }
        if is_complete || !all.is_empty() {
            list.print(&all, empty)?;
        }
        if is_complete { Ok(all.len()) } else { Err(Exit::Failed.into()) }
    }
}
