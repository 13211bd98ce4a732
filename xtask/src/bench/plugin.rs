//! Measures the plugin's `search` and `describe` beside `kubectl get clustercatalogs`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use olm_e2e::{Image, Layer, Plugin, World, scratch_dir, tools};

use super::{
    generator::{self, Format},
    report::{Goal, Report, median, timed},
};

#[derive(clap::Args)]
pub struct Options {
    /// Serve this catalog directory in place of the generated one
    #[arg(long, value_name = "DIR")]
    catalog: Option<PathBuf>,
    /// Measure the catalogs of this cluster through a port-forward, and start none. It is only read
    #[arg(long, value_name = "FILE", conflicts_with = "catalog")]
    kubeconfig: Option<PathBuf>,
    /// How often to take each time; the median is reported
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

pub fn run(options: &Options) -> Result<Report> {
    if let Some(kubeconfig) = &options.kubeconfig {
        return Bench { kubeconfig, route: "port-forward" }.measure(options.runs);
    }
    eprintln!("Starting a cluster, a registry and catalogd");
    let world = World::builder().without_controller().start();
    let layer = match &options.catalog {
        Some(directory) => Layer::new().tree("configs", directory),
        None => {
            Layer::of(generator::files(Format::Json, 1).map(|(path, text)| (format!("configs/{path}"), text)))
        }
    };
    world.serve("bench", &Image::catalog([layer]));
    // No pod runs here, so there is none to forward a port to.
    Bench { kubeconfig: &world.plugin().kubeconfig, route: "direct" }.measure(options.runs)
}

struct Bench<'a> {
    kubeconfig: &'a Path,
    route: &'a str,
}

impl Bench<'_> {
    fn measure(&self, runs: u8) -> Result<Report> {
        let (mut report, discovery) = (Report::default(), scratch_dir("kubectl"));
        let mut kubectl = Command::new(tools::find("kubectl").context("kubectl has gone")?);
        kubectl
            .args(["get", "clustercatalogs"])
            .env("KUBECONFIG", self.kubeconfig)
            .env("KUBECACHEDIR", discovery.path());
        time(&mut kubectl)?;
        let yardstick = ("kubectl get clustercatalogs", median(runs, || time(&mut kubectl))?);

        let plugin = Plugin { kubeconfig: self.kubeconfig.to_owned(), cache: discovery.path().to_owned() };
        let mut sizes = Vec::new();
        for package in plugin.ok(&["search", "-o", "name"]).lines() {
            sizes.push((self.cold(&["describe", package])?.1, package.to_owned()));
        }
        sizes.sort();
        let (typical, heaviest) =
            sizes.get(sizes.len() / 2).zip(sizes.last()).context("there are no packages")?;
        let cases = [
            ("search, for everything", vec!["search"]),
            ("describe, median package", vec!["describe", &typical.1]),
            ("describe, heaviest package", vec!["describe", &heaviest.1]),
        ];
        for (figure, arguments) in cases {
            let figure = format!("{figure}, {}", self.route);
            report.time(
                &figure,
                median(runs, || Ok(self.cold(&arguments)?.0))?,
                yardstick,
                Goal::AtMost(3.0),
            );
            report.count(
                &format!("{figure}: kB"),
                self.cold(&arguments)?.1 as f64 / 1e3,
                Goal::AtMost(200.0),
            );
        }
        Ok(report)
    }

    /// One run with an empty cache: its time, and the bytes of catalogd's replies, which the cache keeps as sent.
    fn cold(&self, arguments: &[&str]) -> Result<(Duration, u64)> {
        let cache = scratch_dir("cache");
        let plugin = Plugin { kubeconfig: self.kubeconfig.to_owned(), cache: cache.path().to_owned() };
        let taken = time(plugin.command(arguments).args(["--via", self.route]))?;
        let entries = fs::read_dir(cache.path().join("operator/catalogs"))?;
        Ok((taken, entries.map(|entry| Ok(entry?.metadata()?.len())).sum::<Result<_>>()?))
    }
}

fn time(command: &mut Command) -> Result<Duration> {
    timed(|| {
        ensure!(command.stdout(Stdio::null()).status()?.success(), "{command:?} failed");
        Ok(())
    })
}
