//! Shows what a change would do, in place of making it.

use anyhow::Result;
use olm_api::ClusterExtension;

use crate::cluster::Cluster;
use crate::extensions::{Action, ObjectChange, Plan, World};
use crate::terminal::{Exit, Syntax, note, out, print_diff_line, section};

/// Longer diffs are mostly CRD descriptions.
const DIFF_LINES: usize = 60;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Preview {
    /// Change nothing, and show the plan: dependencies, objects, added permissions and CRD findings
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run: don't cut long diffs
    #[arg(long, requires = "dry_run")]
    full_diff: bool,
    /// Change nothing, and print the resources to keep in Git, with dependencies pinned
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Syntax>,
}

impl Preview {
    pub fn is_wanted(self) -> bool {
        self.dry_run || self.output.is_some()
    }

    pub async fn show(self, cluster: &Cluster, desired: &ClusterExtension, world: &World) -> Result<()> {
        if let Some(syntax) = self.output {
            return syntax.print(&cluster.manifests(desired, world).await?);
        }
        let plan = cluster.plan(desired, world).await?;
        print_plan(&plan, self.full_diff);
        if plan.is_blocked() {
            note!("The controller would refuse this version, for what it would do to CRDs or their objects.");
            return Err(Exit::Findings.into());
        }
        Ok(())
    }
}

fn print_plan(plan: &Plan, full_diff: bool) {
    let Plan { package, version, namespace, .. } = plan;
    let source = plan.catalog.as_ref().map(|catalog| format!(" from catalog {catalog}")).unwrap_or_default();
    match &plan.from {
        None => out!("Would install {package} {version}{source} into namespace {namespace}."),
        Some(from) if from == version => out!("Would keep {package} at {version}."),
        Some(from) => out!("Would move {package} {from} to {version}{source}."),
    }
    if !plan.then.is_empty() {
        out!("It would go on to {}. What follows is about the first step.", plan.then.join(", then "));
    }
    section(
        "Dependencies",
        plan.dependencies.iter().map(|it| match &it.from {
            None => format!("{} {}: would be installed", it.package, it.version),
            Some(from) if *from == it.version => format!("{} {from}: installed, as {}", it.package, it.name),
            Some(from) => format!("{} {}: {} would be upgraded from {from}", it.package, it.version, it.name),
        }),
    );
    print_changes(&plan.objects, full_diff);
    section("Added permissions", &plan.added_permissions);
    section(
        "CRD findings",
        plan.crd_findings.iter().map(|it| {
            format!("{} {}: {}", if it.blocks { "refused:" } else { "allowed:" }, it.crd, it.message)
        }),
    );
    section("Notes", &plan.notes);
}

fn print_changes(changes: &[ObjectChange], full_diff: bool) {
    if !changes.is_empty() {
        out!("\nObjects:");
    }
    for ObjectChange { action, object, diff } in changes {
        print_diff_line(
            "  ",
            &match action {
                Action::Create => format!("+ {object}"),
                Action::Change => format!("~ {object}"),
                Action::Delete => format!("- {object}"),
                Action::Keep => format!("= {object} is dropped, but stays, since it may hold data"),
            },
        );
        let mut lines = diff.lines();
        lines
            .by_ref()
            .take(if full_diff { usize::MAX } else { DIFF_LINES })
            .for_each(|line| print_diff_line("      ", line));
        if let rest @ 1.. = lines.count() {
            out!("      … and {rest} more lines, which --full-diff shows");
        }
    }
}
