//! `bundle convert`: bundles and a catalog from package manifests.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use olm_bundle::Bundle;
use olm_image::{Files, ImageRef};
use serde_json::{Value, json};

use super::fields::{compact, set};
use super::package_manifests::Package;
use super::write;
use crate::terminal::{note, out};

const PARTS: [&str; 2] = ["bundles", "catalog"];

/// Convert package manifests, the format before bundles, into bundles and a catalog
#[derive(Args, Debug)]
pub struct Convert {
    /// The folder with the package file and the versions
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The repository that the bundles will be pushed to; the catalog names each as REPOSITORY:v<version>
    #[arg(long, value_name = "REPOSITORY")]
    image_base: String,
    /// Where to write bundles/ and catalog/
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// Replace bundles/ and catalog/ if they are there
    #[arg(long)]
    overwrite: bool,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        if !self.overwrite {
            write::ensure_absent(&self.output_dir, &PARTS)?;
        }
        let package = Package::read(&self.folder)?;
        let source = self.folder.canonicalize()?;
        for replaced in PARTS.iter().filter_map(|part| self.output_dir.join(part).canonicalize().ok()) {
            ensure!(!source.starts_with(&replaced), "{} is both read and replaced", replaced.display());
        }

        let (mut files, mut listed, mut pushes) = (Files::new(), Vec::new(), String::new());
        for (version, content) in &package.bundles {
            let folder = format!("bundles/{version}");
            files.extend(content.iter().map(|(path, bytes)| (format!("{folder}/{path}"), bytes.clone())));
            let bundle = Bundle::load(content.clone()).with_context(|| format!("version {version}"))?;
            if !package.channels.values().any(|members| members.contains(bundle.name())) {
                note!("warning: no channel leads back to {version}, so the catalog leaves it out");
                continue;
            }
            // A tag cannot hold a plus sign.
            let image = format!("{}:v{}", self.image_base, version.to_string().replace('+', "_"));
            image.parse::<ImageRef>().context("--image-base must be a repository without a tag")?;
            pushes +=
                &format!("kubectl operator bundle push {} {image}\n", self.output_dir.join(folder).display());
            listed.push((bundle, image));
        }
        let blobs = catalog(&package, &listed).iter().map(write::yaml).collect::<Result<Vec<_>>>()?;
        files.insert(format!("catalog/{}/catalog.yaml", package.name), blobs.join("---\n").into());
        write::replace(&self.output_dir, &PARTS, &files)?;
        note!(
            "Wrote bundles/ and catalog/ in {}. These commands publish the bundles:",
            self.output_dir.display()
        );
        out!("{}", pushes.trim_end());
        Ok(())
    }
}

/// The package's blobs, from its bundles in ascending order and their images.
fn catalog(package: &Package, bundles: &[(Bundle, String)]) -> Vec<Value> {
    let icon = bundles.iter().rev().find_map(|(bundle, _)| bundle.icon());
    let head = json!({"schema": "olm.package", "name": package.name, "defaultChannel": package.default_channel, "icon": icon});
    let mut entries: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (bundle, _) in bundles {
        let csv = bundle.csv();
        let mut entry = json!({
            "replaces": csv["spec"]["replaces"].as_str().filter(|it| !it.is_empty()),
            "skips": csv["spec"]["skips"],
            "skipRange": csv["metadata"]["annotations"]["olm.skipRange"].as_str().filter(|it| !it.is_empty()),
        });
        set(&mut entry, &[], "name", bundle.name());
        for (channel, _) in package.channels.iter().filter(|(_, members)| members.contains(bundle.name())) {
            entries.entry(channel).or_default().push(compact(entry.clone()));
        }
    }
    let channels = entries
        .into_iter()
        .map(|(name, entries)| json!({"schema": "olm.channel", "package": package.name, "name": name, "entries": entries}));
    let bundles = bundles.iter().map(|(bundle, image)| {
        let mut blob = json!(bundle.blob(image));
        set(&mut blob, &[], "schema", "olm.bundle");
        blob
    });
    [compact(head)].into_iter().chain(channels).chain(bundles).collect()
}
