//! `plan`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::api::{Patch, PatchParams};
use olm_api::ClusterExtension;
use olm_plan::Finding;
use serde_json::{Value, json};
use walkdir::{DirEntry, WalkDir};

use super::preview::{print_markdown, print_text, verdict};
use super::values;
use crate::connection::{Connection, MANAGER, text};
use crate::planning::{Planner, Report};
use crate::terminal::{note, out, print_json};

#[derive(Debug, clap::Args)]
pub struct Plan {
    /// Manifests in JSON or YAML: a file, a folder with all below it, or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The form of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Don't cut long diffs
    #[arg(long)]
    full_diff: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}

impl Plan {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let files: Vec<_> = self.files.iter().map(|path| files_in(path)).flatten_ok().try_collect()?;
        let (manifests, others): (Vec<_>, Vec<_>) =
            values::objects(&files)?.into_iter().partition(is_extension);
        if let Some(name) = manifests.iter().map(|it| text(&it["metadata"]["name"])).duplicates().next() {
            bail!("ClusterExtension {name:?} is in the files more than once");
        }
        if manifests.is_empty() {
            note!("The files have no ClusterExtension.");
        }
        let mut planner = Planner::new(cluster).await?;
        // What SOPS has encrypted is not what the cluster will hold.
        others.into_iter().filter(|it| it["sops"].is_null()).for_each(|object| planner.assume(object));
        let reports = reports(cluster, planner, &manifests).await?;
        match self.output {
            Format::Json => {
                print_json(&json!({"refused": reports.iter().any(|it| it.refused), "plans": reports}))?
            }
            Format::Markdown => reports.iter().for_each(|report| print_markdown(report, self.full_diff)),
            Format::Text => {
                for (place, report) in reports.iter().enumerate() {
                    out!("{}ClusterExtension {}", if place > 0 { "\n" } else { "" }, report.name);
                    print_text(report, self.full_diff);
                }
            }
        }
        verdict(&reports)
    }
}

fn is_extension(object: &Value) -> bool {
    object["kind"] == "ClusterExtension"
        && text(&object["apiVersion"]).split('/').next() == Some(olm_api::GROUP)
}

/// The path itself, or the manifests below a folder, by name. Hidden files and folders are left out.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_shown =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let entries = WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown);
    let is_manifest = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it)) && path.is_file()
    };
    Ok(entries.map_ok(DirEntry::into_path).filter_ok(is_manifest).try_collect()?)
}

/// One for each manifest. Each plan counts on the other extensions, unless the API server would reject those.
async fn reports(cluster: &Connection, mut planner: Planner, manifests: &[Value]) -> Result<Vec<Report>> {
    let mut admitted = Vec::new();
    for manifest in manifests {
        let name =
            manifest["metadata"]["name"].as_str().context("a ClusterExtension has no metadata.name")?;
        let live = planner.snapshot(name).family.extension;
        let (extension, finding) = admit(cluster, name, manifest, live.as_deref()).await?;
        if let Some(extension) = &extension {
            planner.propose(extension).await;
        }
        admitted.push((name, extension, finding));
    }
    let mut reports = Vec::new();
    for (name, extension, finding) in admitted {
        let mut report = match extension {
            Some(extension) => planner.report(&extension, None).await?,
            None => Report { name: name.into(), package: name.into(), ..Report::default() },
        };
        finding.into_iter().for_each(|finding| report.add(finding));
        reports.push(report);
    }
    Ok(reports)
}

/// The extension as the API server would store it, by a dry run, unless it is invalid. The manifest's spec replaces
/// the whole of the live one.
async fn admit(
    cluster: &Connection,
    name: &str,
    manifest: &Value,
    live: Option<&ClusterExtension>,
) -> Result<(Option<ClusterExtension>, Option<Finding>)> {
    let patch = match live {
        None => Patch::Apply(manifest),
        Some(_) => Patch::Json(serde_json::from_value(
            json!([{"op": "add", "path": "/spec", "value": manifest["spec"]}]),
        )?),
    };
    let params = PatchParams::apply(MANAGER).dry_run().validation_strict();
    let invalid = |why: &str| Ok((None, Some(Finding::Stopped(format!("it is not valid: {why}")))));
    if !name.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it))
        || name.trim_matches('.').is_empty()
    {
        return invalid("metadata.name must be a DNS subdomain");
    }
    match cluster.api::<ClusterExtension>().patch(name, &params, &patch).await {
        Ok(extension) => Ok((Some(extension), None)),
        Err(kube::Error::Api(status)) if status.code == 403 => match serde_json::from_value(manifest.clone())
        {
            Ok(ClusterExtension { spec, metadata, .. }) => {
                let metadata = live.map_or(metadata, |live| live.metadata.clone());
                let unchecked = Finding::NotChecked {
                    what: "whether the API server accepts it",
                    because: status.message,
                };
                Ok((Some(ClusterExtension { metadata, spec, status: None }), Some(unchecked)))
            }
            Err(error) => invalid(&error.to_string()),
        },
        // Server-side apply answers a field of the wrong type, or an unknown one, with 500.
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422 | 500) => invalid(&status.message),
        Err(error) => Err(error).with_context(|| format!("cannot check ClusterExtension {name}")),
    }
}
