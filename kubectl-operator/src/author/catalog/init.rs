//! `catalog init`: a package's first blob, in a file of its own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use olm_fbc::{Blob, Icon, Outline, Package, schema};

use super::Syntax;
use super::content::Catalog;
use crate::atomic;
use crate::terminal::note;

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The catalog's folder, which is created if it is missing
    folder: PathBuf,
    /// The package's name
    package: String,
    /// The channel that users get unless they choose another
    #[arg(long, value_name = "NAME", default_value = "stable")]
    default_channel: String,
    /// A Markdown file that describes the package
    #[arg(long, value_name = "FILE")]
    description: Option<PathBuf>,
    /// A .png, .svg, .jpg, .gif or .webp file
    #[arg(long, value_name = "FILE")]
    icon: Option<PathBuf>,
    /// The form of the new file
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Syntax,
}

impl Init {
    pub fn run(self) -> Result<()> {
        if let Some(place) = outline_of(&self.folder)?.place(&self.package, schema::PACKAGE, "") {
            bail!("the package {:?} exists already, in {place}", self.package);
        }
        let file = new_file(&self.folder, &self.package, self.output)?;
        let read = |path: &PathBuf| {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let description = self.description.as_ref().map(read).transpose()?.unwrap_or_default();
        let package = Package {
            name: self.package,
            default_channel: self.default_channel,
            description: description.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
            icon: self.icon.as_deref().map(icon).transpose()?,
            ..Package::default()
        };
        let blob = Blob::of(&package)?;
        atomic::write_with(&file, |out| self.output.write(&[blob], out))?;
        note!(
            "Wrote {}. Next: kubectl operator catalog add-bundle {} BUNDLE",
            file.display(),
            self.folder.display()
        );
        Ok(())
    }
}

/// A folder that isn't there yet is an empty catalog.
pub fn outline_of(folder: &Path) -> Result<Outline> {
    if folder.exists() { Catalog::at(folder)?.outline() } else { Ok(Outline::default()) }
}

/// Where a new package goes.
pub fn new_file(folder: &Path, package: &str, syntax: Syntax) -> Result<PathBuf> {
    ensure!(
        Package::is_valid_name(package),
        "{package:?} cannot name a package: use at most 63 lowercase letters, digits and inner hyphens"
    );
    let file = folder.join(package).join(syntax.file_name());
    ensure!(!file.exists(), "{} exists already, and is not that package's", file.display());
    Ok(file)
}

fn icon(file: &Path) -> Result<Icon> {
    let kind = match file.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "svg" => "svg+xml".to_owned(),
        "jpg" | "jpeg" => "jpeg".to_owned(),
        plain @ ("png" | "gif" | "webp") => plain.to_owned(),
        _ => bail!("the icon {} must be a .png, .svg, .jpg, .gif or .webp file", file.display()),
    };
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Icon { base64data: BASE64_STANDARD.encode(bytes), mediatype: format!("image/{kind}") })
}
