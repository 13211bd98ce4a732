//! Shows what a change would do, in place of making it.

use anyhow::Result;
use itertools::Itertools;
use olm_api::ClusterExtension;

use crate::diff::ObjectChange;
use crate::planning::{self, Planner, Report};
use crate::terminal::{Exit, Syntax, markdown, note, out, print_diff_line, section};

/// Longer diffs are mostly CRD descriptions.
const DIFF_LINES: usize = 60;
pub const LEFTOVERS: &str = "Left by the former installer";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Preview {
    /// Change nothing, and show the plan: dependencies, objects, added permissions and findings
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

    /// `report` runs only if it is the plan that is wanted.
    pub async fn show(
        self,
        planner: &Planner,
        desired: &ClusterExtension,
        report: impl Future<Output = Result<Report>>,
    ) -> Result<()> {
        if let Some(syntax) = self.output {
            return syntax.print(&planning::manifests(planner, desired).await?);
        }
        let report = report.await?;
        print_text(&report, self.full_diff);
        verdict(&[report])
    }
}

/// Fails, with the exit code for findings, if any of them is refused.
pub fn verdict(reports: &[Report]) -> Result<()> {
    let refused = reports.iter().filter(|it| it.refused).map(|it| &it.name).join(", ");
    if refused.is_empty() {
        return Ok(());
    }
    note!("The controller would refuse this change to {refused}.");
    Err(Exit::Findings.into())
}

pub fn print_text(report: &Report, full_diff: bool) {
    summary(report).iter().for_each(|line| out!("{line}"));
    section("Dependencies", dependencies(report));
    if !report.objects.is_empty() {
        out!("\nObjects:");
    }
    for change in &report.objects {
        print_diff_line("  ", &change.headline());
        diff_lines(change, full_diff).for_each(|line| print_diff_line("      ", &line));
    }
    findings(report).into_iter().for_each(|(heading, lines)| section(heading, lines));
}

/// For a comment on a pull request.
pub fn print_markdown(report: &Report, full_diff: bool) {
    let list = |(heading, lines): (&str, Vec<String>)| {
        if !lines.is_empty() {
            out!(
                "### {heading}\n\n{}",
                lines.iter().map(|it| format!("- {}\n", markdown::text(it))).join("")
            );
        }
    };
    out!("## {}{}\n", markdown::text(&report.name), if report.refused { ": refused" } else { "" });
    out!("{}\n", markdown::text(&summary(report).join(" ")));
    list(("Dependencies", dependencies(report)));
    if !report.objects.is_empty() {
        out!("### Objects\n\n{}\n", markdown::diff(report.objects.iter().map(ObjectChange::headline)));
    }
    for change in report.objects.iter().filter(|change| !change.diff.is_empty()) {
        out!(
            "#### {}\n\n{}\n",
            markdown::text(&change.object),
            markdown::diff(diff_lines(change, full_diff))
        );
    }
    findings(report).into_iter().for_each(list);
}

fn summary(report: &Report) -> Vec<String> {
    let Report { package, namespace, then, .. } = report;
    let source =
        report.catalog.as_ref().map(|catalog| format!(" from catalog {catalog}")).unwrap_or_default();
    let first = match (&report.from, &report.version) {
        (_, None) if report.refused => format!("No version of {package} would be chosen."),
        (_, None) => format!("Cannot tell which version of {package} would run."),
        (None, Some(version)) => {
            format!("Would install {package} {version}{source} into namespace {namespace}.")
        }
        (Some(from), Some(version)) if from == version => format!("Would keep {package} at {version}."),
        (Some(from), Some(version)) => format!("Would move {package} {from} to {version}{source}."),
    };
    let rest = format!(
        "It would go on to {}. The objects are those of the first step, and the permissions those of all.",
        then.join(", then ")
    );
    let unchanged = report.changes_nothing().then(|| "No object would change.".to_owned());
    [first].into_iter().chain((!then.is_empty()).then_some(rest)).chain(unchanged).collect()
}

fn dependencies(report: &Report) -> Vec<String> {
    let line = |it: &olm_plan::Dependency| match &it.from {
        None => format!("{} {}: would be installed", it.package, it.version),
        Some(from) if *from == it.version => format!("{} {from}: installed, as {}", it.package, it.name),
        Some(from) => format!("{} {}: {} would be upgraded from {from}", it.package, it.version, it.name),
    };
    report.dependencies.iter().map(line).collect()
}

/// Headings, each with its lines.
fn findings(report: &Report) -> [(&'static str, Vec<String>); 7] {
    let held = report.held.iter().flat_map(|it| {
        let added = it.added_permissions.iter().map(|line| format!("it adds: {line}"));
        [format!("{}: {}", it.version, it.message)].into_iter().chain(added)
    });
    let crds = report.crd_findings.iter();
    let crds = crds
        .map(|it| format!("{} {}: {}", if it.blocks { "refused:" } else { "allowed:" }, it.crd, it.message));
    [
        ("Added permissions", report.added_permissions.clone()),
        ("CRD findings", crds.collect()),
        ("Held back", held.collect()),
        (LEFTOVERS, report.leftovers.clone()),
        ("Notes", report.notes.clone()),
        ("Not checked", report.not_checked.clone()),
        ("Refused", report.refusals.clone()),
    ]
}

fn diff_lines(change: &ObjectChange, full_diff: bool) -> impl Iterator<Item = String> {
    let limit = if full_diff { usize::MAX } else { DIFF_LINES };
    let rest = change.diff.lines().skip(limit).count();
    let rest = (rest > 0).then(|| format!("… and {rest} more lines, which --full-diff shows"));
    change.diff.lines().take(limit).map(str::to_owned).chain(rest)
}
