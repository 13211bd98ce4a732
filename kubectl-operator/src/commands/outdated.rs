//! `outdated`.

use anyhow::Result;
use olm_api::extension::Newest;
use serde_json::{Value, json};

use super::contexts::Contexts;
use crate::connection::{Connection, Flags};
use crate::extensions::{self, State};
use crate::terminal::{Exit, ListFlags, Row, brief, or_none};

struct Behind {
    state: State,
    newest: Newest,
}

impl Row for Behind {
    const COLUMNS: &[&str] = &["NAME", "INSTALLED", "ALLOWED", "NEWEST", "HELD BY"];
    const WIDE: &[&str] = &["PACKAGE", "CATALOG"];

    fn cells(&self, wide: bool) -> Vec<String> {
        let Self { state, newest } = self;
        vec![
            state.name.clone(),
            or_none(state.version.clone()),
            or_none(newest.allowed.clone().or(state.version.clone())),
            newest.version.clone(),
            brief(&newest.message, if wide { usize::MAX } else { 120 }),
            state.package.clone(),
            or_none(state.catalog.clone()),
        ]
    }

    fn name(&self) -> String {
        self.state.name()
    }

    fn document(&self) -> Value {
        let Self { state: State { name, package, catalog, version, .. }, newest } = self;
        json!({
            "name": name,
            "package": package,
            "catalog": catalog,
            "installed": version,
            "allowed": newest.allowed.as_ref().or(version.as_ref()),
            "newest": newest.version,
            "heldBy": newest.message,
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct Outdated {
    /// Only extensions with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Exit with 3 if any extension is outdated
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    contexts: Contexts,
    #[command(flatten)]
    list: ListFlags,
}

impl Outdated {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let fetch = async |cluster: &Connection| {
            let all = extensions::list(cluster, self.selector.as_deref().unwrap_or_default()).await?;
            let behind = |state: State| Some(Behind { newest: state.newest.clone()?, state });
            Ok(all.into_iter().map(State::from).filter_map(behind).collect())
        };
        let count = self.contexts.print(flags, &self.list, fetch, "No extension is outdated.").await?;
        if self.exit_code && count > 0 { Err(Exit::Findings.into()) } else { Ok(()) }
    }
}
