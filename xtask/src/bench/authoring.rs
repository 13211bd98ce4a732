//! Measures the plugin's `catalog validate` and `catalog render`.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use olm_e2e::{Layer, scratch_dir, tools};

use super::{
    generator::{self, Format},
    report::{Goal, Report, median, megabytes, timed},
    subdirectories,
    yardsticks::gunzip,
};

#[derive(clap::Args)]
pub struct Options {
    /// Validate this catalog directory in place of the generated one
    #[arg(long, value_name = "DIR")]
    catalog: Option<PathBuf>,
    /// Render the bundle folders at DIR/*/* in place of the generated ones
    #[arg(long, value_name = "DIR")]
    bundles: Option<PathBuf>,
    /// How often to take each time; the median is reported
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

pub fn run(options: &Options) -> Result<Report> {
    let (scratch, mut report) = (scratch_dir("bench"), Report::default());
    let given_or =
        |given: &Option<PathBuf>, name: &str, files: &mut dyn Iterator<Item = (String, String)>| {
            given.clone().map_or_else(|| write(scratch.path().join(name), files), Ok)
        };
    let catalog = given_or(&options.catalog, "catalog", &mut generator::files(Format::Json, 1))?;
    let bundles = given_or(&options.bundles, "bundles", &mut generator::bundles())?;
    let mut folders = Vec::new();
    for package in subdirectories(&bundles)? {
        folders.extend(subdirectories(&package)?.into_iter().map(OsString::from));
    }

    let validate = vec!["validate".into(), catalog.clone().into()];
    let render = [&["render".into()], &folders[..]].concat();
    for (figure, input, arguments, goals) in [
        ("Validate".to_owned(), &catalog, validate, [Goal::AtMost(3.0), Goal::AtMost(100.0)]),
        (format!("Render {} bundles", folders.len()), &bundles, render, [Goal::AtMost(10.0), Goal::None]),
    ] {
        let (layer, archive) = (Layer::new().tree("input", input), scratch.path().join("input.tar.gz"));
        fs::write(&archive, layer.stored())?;
        let figure = format!("{figure}, {}", megabytes(layer.tar().len()));
        drop(layer);
        let (peak_file, mut peak) = (scratch.path().join("peak"), 0);
        let ours = median(options.runs, || {
            let time = timed(|| plugin(&arguments, &peak_file))?;
            let kibibytes: u64 =
                fs::read_to_string(&peak_file)?.lines().last().unwrap_or_default().parse()?;
            peak = peak.max(kibibytes * 1024);
            Ok(time)
        })?;
        report.time(&figure, ours, ("gzip -d", median(options.runs, || gunzip(&archive))?), goals[0]);
        report.memory("Its peak memory", peak, goals[1]);
    }
    Ok(report)
}

/// Runs a `catalog` command under GNU time, which writes its peak memory to a file.
fn plugin(arguments: &[OsString], peak_file: &Path) -> Result<()> {
    let mut command = Command::new("time");
    command.args(["--format=%M", "--output"]).arg(peak_file).arg(tools::binary("kubectl-operator"));
    let ran = command
        .arg("catalog")
        .args(arguments)
        .stdout(Stdio::null())
        .output()
        .context("cannot run GNU time")?;
    // With 3, `validate` has done all its work and found faults, as it does in real catalogs.
    ensure!(matches!(ran.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&ran.stderr));
    Ok(())
}

fn write(directory: PathBuf, files: impl Iterator<Item = (String, String)>) -> Result<PathBuf> {
    for (path, text) in files {
        let file = directory.join(path);
        fs::create_dir_all(file.parent().context("a file has a directory")?)?;
        fs::write(file, text)?;
    }
    Ok(directory)
}
