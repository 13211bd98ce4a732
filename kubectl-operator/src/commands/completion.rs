//! Shell completion, with the names of packages, extensions and catalogs from the cluster.

use std::ffi::OsString;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches};
use clap_complete::CompleteEnv;
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};
use clap_complete::env::Shells;
use itertools::Itertools;
use kube::ResourceExt;

use crate::catalogs;
use crate::connection::{Connection, Flags};
use crate::extensions;
use crate::packages;
use crate::packages::Scope;
use crate::terminal::out;

const PROGRAM: &str = "kubectl-operator";
/// kubectl completes `kubectl operator` by running a program of this name with the words so far.
const KUBECTL_HOOK: &str = "kubectl_complete-operator";
const VARIABLE: &str = "OLM_COMPLETE";
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Args)]
pub struct Completion {
    /// A shell, to complete `kubectl-operator`; or kubectl, for a script to save on PATH as kubectl_complete-operator
    #[arg(value_parser = ["bash", "zsh", "fish", "powershell", "elvish", "kubectl"])]
    target: String,
}

impl Completion {
    pub fn run(self) -> Result<()> {
        if self.target == "kubectl" {
            out!("#!/bin/sh\n# Save this on PATH as {KUBECTL_HOOK}, and make it executable.");
            out!("{VARIABLE}=kubectl exec {PROGRAM} \"$@\"");
            return Ok(());
        }
        let shells = Shells::builtins();
        let shell = shells.completer(&self.target).context("no such shell")?;
        Ok(shell.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut io::stdout())?)
    }
}

/// If a shell or kubectl started this process to complete a word, does so and exits.
pub fn answer(command: fn() -> clap::Command) {
    if env::var_os(VARIABLE).is_none_or(|asker| asker != "kubectl") {
        return CompleteEnv::with_factory(command).var(VARIABLE).bin(PROGRAM).complete();
    }
    let words: Vec<OsString> = env::args_os().collect();
    let last = words.len().saturating_sub(1);
    for candidate in clap_complete::engine::complete(&mut command(), words, last, None).unwrap_or_default() {
        out!("{}", candidate.get_value().display());
    }
    // Cobra's directive for "don't complete file names".
    out!(":4");
    std::process::exit(0);
}

pub fn packages() -> ArgValueCandidates {
    names(async |cluster| {
        Ok(packages::search(&cluster, "", &Scope::default())
            .await?
            .packages
            .into_iter()
            .map(|it| it.summary.name)
            .collect())
    })
}

pub fn extensions() -> ArgValueCandidates {
    names(async |cluster| {
        Ok(extensions::list(&cluster, "").await?.iter().map(ResourceExt::name_any).collect())
    })
}

pub fn models() -> ArgValueCandidates {
    names(async |cluster| {
        Ok(crate::models::list(&cluster).await?.iter().map(ResourceExt::name_any).collect())
    })
}

pub fn catalogs() -> ArgValueCandidates {
    names(async |cluster| Ok(catalogs::list(&cluster, "").await?.iter().map(ResourceExt::name_any).collect()))
}

/// A failure gives no names, since a message would land in the middle of the user's line.
fn names(
    fetch: impl AsyncFn(Connection) -> Result<Vec<String>> + Send + Sync + 'static,
) -> ArgValueCandidates {
    ArgValueCandidates::new(move || {
        let lookup = async {
            tokio::time::timeout(PATIENCE, async { fetch(Connection::connect(&typed_flags()?).await?).await })
                .await?
        };
        let Ok(runtime) = tokio::runtime::Runtime::new() else { return Vec::new() };
        let names = runtime.block_on(lookup).unwrap_or_default();
        runtime.shutdown_background();
        // A shell would obey other characters in a catalog's names.
        let plain = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        names.into_iter().filter(plain).unique().map(CompletionCandidate::new).collect()
    })
}

/// The connection flags among the words on the unfinished line.
fn typed_flags() -> Result<Flags> {
    let parser = Flags::augment_args(clap::Command::new(PROGRAM).args_override_self(true));
    let is_flag = |word: &str| {
        parser
            .get_arguments()
            .any(|it| it.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long)))
    };
    let words = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect_vec();
    let joined =
        words.iter().filter(|word| word.split_once('=').is_some_and(|(flag, _)| is_flag(flag))).cloned();
    let apart = words
        .iter()
        .tuple_windows()
        .filter(|(flag, _)| is_flag(flag))
        .map(|(flag, value)| format!("{flag}={value}"));
    let line = [PROGRAM.to_owned()].into_iter().chain(joined).chain(apart).collect_vec();
    Ok(Flags::from_arg_matches(&parser.try_get_matches_from(line)?)?)
}
