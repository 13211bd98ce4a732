//! `bundle generate`: a bundle from the manifests that `kubectl apply` would take.

mod csv;
mod images;
mod losses;
mod manifests;
mod rbac;
mod servers;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use olm_image::Files;
use serde_json::{Value, json};

use self::manifests::Manifests;
use super::fields::{entries, name, set, text};
use super::input::{Input, documents, metadata_path, read_files};
use super::validate::{self, MODES};
use super::{annotations, names, write};
use crate::connection::Flags;
use crate::registry::Registries;
use crate::terminal::{note, out, write_err};

/// What is replaced in the output folder. The rest of metadata/, and tests/, are the author's.
const PARTS: [&str; 2] = ["manifests", annotations::FILE];

/// Make a bundle from plain or kustomize-built manifests
///
/// Deployments, their roles and their webhooks go into a ClusterServiceVersion, and custom resources become
/// its examples. A ClusterServiceVersion among the manifests supplies the rest, such as the description.
#[derive(Args, Debug)]
pub struct Generate {
    /// A file, a folder of files, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required_unless_present = "kustomize")]
    filename: Vec<PathBuf>,
    /// A folder to build with `kubectl kustomize`
    #[arg(short, long, value_name = "DIR")]
    kustomize: Option<PathBuf>,
    /// The package's name
    #[arg(long, value_name = "NAME", value_parser = names::package)]
    package: String,
    /// The bundle's version, such as 1.2.0
    #[arg(long)]
    version: semver::Version,
    /// The version that this one upgrades from
    #[arg(long, value_name = "VERSION")]
    replaces: Option<semver::Version>,
    /// The channels that the bundle is for [default: as before, or stable]
    #[arg(long, value_name = "CHANNEL", value_delimiter = ',')]
    channels: Vec<String>,
    /// The package's default channel
    #[arg(long, value_name = "CHANNEL")]
    default_channel: Option<String>,
    /// The supported install modes [default: those of the given ClusterServiceVersion, or AllNamespaces]
    #[arg(long, value_name = "MODE", value_delimiter = ',', value_parser = MODES)]
    install_modes: Vec<String>,
    /// Replace each image's tag with its digest, and list the images in relatedImages
    #[arg(long)]
    pin_images: bool,
    /// Where to write the bundle
    #[arg(long, value_name = "DIR", default_value = "bundle")]
    output_dir: PathBuf,
    /// Replace the manifests of a bundle that is there
    #[arg(long)]
    overwrite: bool,
}

impl Generate {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut files = self.existing_metadata()?;
        let mut manifests = Manifests::read(&self.filename, self.kustomize.as_deref())?;
        let mut csv = csv::assemble(&self, &mut manifests)?;
        if self.pin_images {
            images::pin(&mut csv, &Registries::new(flags)?).await?;
        }
        let metadata = write::yaml(&json!({"annotations": self.annotations(&files)?}))?;
        files.insert(annotations::FILE.to_owned(), metadata.into());
        let csv_path = write::manifest_path(&files, "ClusterServiceVersion", &self.package);
        files.insert(csv_path, write::yaml(&csv)?.into());
        let certificates: Vec<Value> = manifests.of_kind("Certificate").cloned().collect();
        for object in manifests.into_shipped() {
            let path = write::manifest_path(&files, text(&object["kind"]), name(&object));
            files.insert(path, write::yaml(&object)?.into());
        }

        let (bundle, report) = validate::examine(&files, None);
        let Some(bundle) = bundle else {
            for it in report.only_errors().findings() {
                note!("error: {} ({})\n  fix: {}", it.message, it.field, it.fix);
            }
            bail!("nothing was written, because the bundle would not install");
        };
        losses::refuse(&losses::of_certificates(&bundle, &certificates))?;
        files.retain(|path, _| path.starts_with("manifests/") || path == annotations::FILE);
        write::replace(&self.output_dir, &PARTS, &files)?;
        write_err(&report.text(&Input::Folder(self.output_dir.clone())));
        out!("Wrote {} to {}", name(&csv), self.output_dir.display());
        Ok(())
    }

    /// The metadata of the bundle that is being replaced, once it is clear that nothing else would be lost.
    fn existing_metadata(&self) -> Result<Files> {
        let (folder, replaced) = (&self.output_dir, self.output_dir.join("manifests"));
        if !self.overwrite {
            write::ensure_absent(folder, &PARTS[..1])?;
        }
        let files = if folder.exists() { read_files(folder, &["metadata"])? } else { Files::new() };
        if let Ok(replaced) = fs::canonicalize(&replaced) {
            let is_bundle = metadata_path(&files, "annotations").is_some();
            ensure!(is_bundle, "{} is not part of a bundle; choose another --output-dir", replaced.display());
            let mut sources =
                self.filename.iter().chain(&self.kustomize).filter_map(|it| it.canonicalize().ok());
            let is_source = sources.any(|source| source.starts_with(&replaced));
            ensure!(
                !is_source,
                "{} is both read and replaced; choose another --output-dir",
                replaced.display()
            );
        }
        Ok(files)
    }

    /// The annotations that were there, under those that the flags give.
    fn annotations(&self, files: &Files) -> Result<Value> {
        let mut merged = json!({annotations::CHANNELS: "stable"});
        if let Some(path) = metadata_path(files, "annotations") {
            let old = documents(&files[&path])
                .with_context(|| self.output_dir.join(&path).display().to_string())?;
            for (key, value) in old.iter().flat_map(|(_, document)| entries(&document["annotations"])) {
                set(&mut merged, &[], key, value.clone());
            }
        }
        for (key, value) in annotations::new(&self.package, &self.channels, self.default_channel.as_deref()) {
            set(&mut merged, &[], &key, value);
        }
        Ok(merged)
    }
}
