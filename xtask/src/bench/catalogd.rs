//! Measures catalogd with a real API server and registry.

use std::{
    fs,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use olm_e2e::{CATALOGS, Image, Layer, Request, World, condition, json, tools};

use super::{
    generator::{self, Format},
    report::{Goal, Report, median, megabytes, timed},
    yardsticks::{Load, Nginx, gunzip},
};

const CATALOG: &str = "bench";
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Options {
    /// Measure this catalog directory in place of the generated ones
    #[arg(long, value_name = "DIR", conflicts_with = "scale")]
    catalog: Option<PathBuf>,
    /// The size of the generated catalogs: 1 is about 160 MB of JSON and 13 MB of YAML
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=40))]
    scale: u32,
    /// How often to take each time; the median is reported
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// How long to keep up each load
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<Report> {
    if let Some(directory) = &options.catalog {
        ensure!(directory.is_dir(), "--catalog: {} is not a directory", directory.display());
    }
    eprintln!("Starting a cluster, a registry and catalogd");
    let mut bench =
        Bench { world: World::builder().without_controller().start(), options, report: Report::default() };
    // Fixed costs, which the goals allow for, weigh differently on a catalog of another size.
    let goal = |goal| if options.catalog.is_none() && options.scale == 1 { goal } else { Goal::None };
    let generated = |format| {
        Layer::of(
            generator::files(format, options.scale).map(|(path, text)| (format!("configs/{path}"), text)),
        )
    };
    let inflate = match &options.catalog {
        Some(directory) => bench.ingest("catalog", Layer::new().tree("configs", directory), Goal::None)?,
        None => {
            bench.ingest("of YAML", generated(Format::Yaml), goal(Goal::AtMost(5.0)))?;
            bench.ingest("of JSON", generated(Format::Json), goal(Goal::AtMost(1.0)))?
        }
    };
    let package = bench.typical_package()?;
    bench.serve([
        ("`all`", "all", 2, goal(Goal::AtLeast(1.2))),
        ("One package", &package, 16, goal(Goal::AtLeast(0.9))),
    ])?;
    let peak = bench.world.catalogd.peak_bytes();
    bench.restart(&package, inflate, goal(Goal::AtMost(0.3)))?;
    bench.report.memory("Peak memory", peak.max(bench.world.catalogd.peak_bytes()), goal(Goal::AtMost(32.0)));
    Ok(bench.report)
}

struct Bench<'a> {
    world: World,
    options: &'a Options,
    report: Report,
}

impl Bench<'_> {
    /// From creating a ClusterCatalog until it is Serving. Gives the yardstick's time.
    fn ingest(&mut self, what: &str, layer: Layer, goal: Goal) -> Result<Duration> {
        let figure = format!("Ingest, {} {what}", megabytes(layer.tar().len()));
        eprintln!("{figure}");
        let world = &self.world;
        let pushed = world.registry.push(&format!("{CATALOG}:latest"), &Image::catalog([layer]));
        let stored = world.directory().join("layer.gz");
        let url = format!("https://{}/v2/{CATALOG}/blobs/{}", world.registry.host, pushed.layers[0]);
        fs::write(&stored, Request::get(&url).send().body)?;

        let (path, mut inflations) = (format!("{CATALOGS}/{CATALOG}"), Vec::new());
        let ours = median(self.options.runs, || {
            // Removal also drops the content, so no run finds the work of an earlier one.
            if world.exists(&path) {
                world.remove(&path);
            }
            inflations.push(gunzip(&stored)?);
            timed(|| {
                world.create_catalog(CATALOG, &pushed.pinned, json!({}));
                promptly(|| is_serving(&world.get(&path)))
            })
        })?;
        let inflate = inflations.into_iter().min().context("there were no runs")?;
        self.report.time(&figure, ours, ("`gzip -d`", inflate), goal);
        Ok(inflate)
    }

    /// The route to the package in the middle of the catalog.
    fn typical_package(&self) -> Result<String> {
        let packages = self.world.fetch(CATALOG, "metas?schema=olm.package").send().json_lines();
        let name = packages.get(packages.len() / 2).and_then(|package| package["name"].as_str());
        Ok(format!("metas?package={}", name.context("the catalog has no packages")?))
    }

    /// Authenticated gzip replies over TLS, beside nginx sending the same bytes from a file.
    fn serve(&mut self, cases: [(&str, &str, u32, Goal); 2]) -> Result<()> {
        let (Some(wrk), Some(nginx)) = (tools::find("wrk"), Nginx::find()) else {
            eprintln!("Serving is not measured: install wrk and nginx for that");
            return Ok(());
        };
        let world = &self.world;
        let root: &Path = &world.directory().join("nginx");
        fs::create_dir(root)?;
        let nginx = Nginx::serve(&nginx, root)?;
        // The compressed forms are made in the background, and asking for the last one waits for that.
        Request::new("HEAD", &world.catalogd.url(CATALOG, "all"))
            .token(&world.reader_token)
            .header("accept-encoding", "zstd")
            .send();
        for (what, route, connections, goal) in cases {
            let reply = world.fetch(CATALOG, route).header("accept-encoding", "gzip").send();
            ensure!(reply.status == 200, "{route} gave {}: {}", reply.status, reply.text());
            let size = reply.body.len();
            let figure = format!("{what}, {} kB, {connections} clients", size / 1000);
            eprintln!("{figure}");
            fs::write(root.join("reply"), reply.body)?;
            let load =
                Load { wrk: &wrk, token: &world.reader_token, connections, seconds: self.options.seconds };
            let ours =
                load.rate(&world.catalogd.url(CATALOG, route).replace("localhost", "127.0.0.1"), size)?;
            let theirs = load.rate(&format!("{}/reply", nginx.url), size)?;
            self.report.rate(&figure, ours, ("nginx", theirs), goal);
        }
        Ok(())
    }

    /// From `kill -9` to the first good reply, with the registry down.
    fn restart(&mut self, route: &str, inflate: Duration, goal: Goal) -> Result<()> {
        let world = &self.world;
        world.registry.stop();
        let ours = median(self.options.runs, || {
            timed(|| {
                world.catalogd.respawn(&[]);
                promptly(|| Ok(world.fetch(CATALOG, route).succeeds()))
            })
        })?;
        self.report.time("`kill -9` to first reply", ours, ("`gzip -d`", inflate), goal);
        Ok(())
    }
}

pub(super) fn is_serving(catalog: &olm_e2e::Value) -> Result<bool> {
    let progress = condition(catalog, "Progressing");
    let has_failed = matches!(progress["reason"].as_str(), Some("Blocked" | "Retrying"));
    ensure!(!has_failed, "the catalog cannot be served: {}", progress["message"]);
    Ok(condition(catalog, "Serving")["status"] == "True")
}

/// The harness polls ever more slowly, which would blur a measurement. This adds at most 2%, or 10 ms.
pub(super) fn promptly(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds()? {
        ensure!(start.elapsed() < PATIENCE, "nothing came of it within {PATIENCE:?}");
        sleep((start.elapsed() / 50).max(Duration::from_millis(10)));
    }
    Ok(())
}
