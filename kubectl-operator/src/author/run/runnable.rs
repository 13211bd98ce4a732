//! What `run` is given: a bundle or a chart.

use std::path::Path;

use anyhow::{Context, Result};
use ignore::gitignore::GitignoreBuilder;
use olm_bundle::chart::Chart;
use olm_bundle::{Bundle, InstallModes};
use olm_image::Files;

use crate::author::bundle::input::{self, Input};
use crate::author::bundle::validate::require_valid;
use crate::extensions::settings::EVERYWHERE;

/// One version of a package, by what it takes to make an extension of it.
pub struct Runnable {
    pub package: String,
    pub name: String,
    pub version: String,
    pub modes: InstallModes,
    pub is_chart: bool,
}

impl Runnable {
    /// Fails if the files are not valid.
    pub fn of(files: &Files, input: &Input) -> Result<Self> {
        if !Chart::is_among(files.keys()) {
            return Ok(Self::from(&require_valid(files, input)?));
        }
        let chart =
            Chart::load(files.clone(), olm_fbc::Limits::default()).with_context(|| input.to_string())?;
        let (package, version) =
            (olm_fbc::helm::package_name(&chart.metadata.field("name")), chart.metadata.version);
        let (name, version) = (format!("{package}.v{version}"), version.to_string());
        Ok(Self { package, name, version, modes: EVERYWHERE, is_chart: true })
    }
}

impl From<&Bundle> for Runnable {
    fn from(bundle: &Bundle) -> Self {
        let [package, name, version] = [bundle.package(), bundle.name(), bundle.version()].map(str::to_owned);
        Self { package, name, version, modes: bundle.install_modes(), is_chart: false }
    }
}

/// The files of a bundle, or those of a chart that `helm package` would take.
pub fn read_folder(folder: &Path) -> Result<Files> {
    if !folder.join("Chart.yaml").is_file() {
        return input::read_folder(folder);
    }
    let (mut patterns, list) = (GitignoreBuilder::new(""), folder.join(".helmignore"));
    if let Some(error) = list.is_file().then(|| patterns.add(&list)).flatten() {
        return Err(error).with_context(|| format!("cannot read {}", list.display()));
    }
    let (patterns, mut files) = (patterns.build()?, input::read_files(folder, &[""])?);
    files.retain(|path, _| !patterns.matched_path_or_any_parents(path, false).is_ignore());
    Ok(files)
}
