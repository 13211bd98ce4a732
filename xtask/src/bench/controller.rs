//! Measures operator-controller while it installs a fleet of small operators, with a large catalog selected too.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use olm_e2e::{Bundle, EXTENSIONS, Image, Layer, Value, World, condition, json, until_within};

use super::{
    generator::{self, Format},
    report::{Goal, Report, timed},
};

const PATIENCE: Duration = Duration::from_secs(1800);
/// The unit of CPU times in /proc, on every architecture that Kubernetes runs on.
const TICK: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Options {
    /// How many extensions to install
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    extensions: u32,
}

pub fn run(options: &Options) -> Result<Report> {
    eprintln!("Starting a cluster, a registry and both servers");
    let world = World::private();
    let bundles: Vec<_> = (0..options.extensions).map(|i| Bundle::new(&format!("op{i}"), "1.0.0")).collect();
    let large =
        || Layer::of(generator::files(Format::Json, 1).map(|(path, text)| (format!("configs/{path}"), text)));
    world.serve("large", &Image::catalog([large()]));
    world.publish("fleet", &bundles);
    bundles.iter().for_each(|bundle| world.namespace(&bundle.package));
    let requests = || world.requests_by("operator-controller").len();

    eprintln!("Installing {} extensions", bundles.len());
    let (cpu_before, before) = (cpu(&world)?, requests());
    let install = install(&world, &bundles);
    await_quiet(&world)?;
    let (cpu, installed) = (cpu(&world)? - cpu_before, requests());
    sleep(Duration::from_secs(10));
    let idle = requests();
    let addition = Layer::new().file("configs/new.json", r#"{"schema": "olm.package", "name": "new"}"#);
    world.serve("large", &Image::catalog([large(), addition]));
    await_quiet(&world)?;
    let (updated, peak) = (requests(), world.controller().peak_bytes());
    eprintln!("Applying a copy of their objects with kubectl");
    let yardstick = ("`kubectl apply`", apply_copies(&world)?);

    let mut report = Report::default();
    report.time(&format!("Install {} extensions", bundles.len()), install, yardstick, Goal::AtMost(2.5));
    report.time("Controller CPU for that", cpu, yardstick, Goal::AtMost(0.5));
    report.count(
        "Requests for each install",
        (installed - before) as f64 / bundles.len() as f64,
        Goal::AtMost(20.0),
    );
    report.count("Requests in 10 s of idling", (idle - installed) as f64, Goal::AtMost(2.0));
    report.count("Requests after a catalog update", (updated - idle) as f64, Goal::AtMost(5.0));
    report.memory("Peak memory", peak, if bundles.len() <= 100 { Goal::AtMost(40.0) } else { Goal::None });
    Ok(report)
}

fn install(world: &World, bundles: &[Bundle]) -> Duration {
    let start = Instant::now();
    let every_catalog = json!({"source": {"catalog": {"selector": null}}});
    let paths: Vec<_> =
        bundles.iter().map(|bundle| world.install("fleet", &bundle.package, every_catalog.clone())).collect();
    // Listing them all again and again would load the API server more than the controller does.
    let is_ready = |extension: &Value| condition(extension, "Ready")["status"] == "True";
    until_within("the fleet", PATIENCE, || {
        paths.last().is_some_and(|last| is_ready(&world.get(last)))
            && world.list(EXTENSIONS).iter().all(is_ready)
    });
    start.elapsed()
}

fn apply_copies(world: &World) -> Result<Duration> {
    let kinds = "crd,serviceaccount,clusterrole,clusterrolebinding,deployment";
    let installed = world.kubectl(&["get", kinds, "-A", "-o=json", "-l=olm.operatorframework.io/owner-name"]);
    let mut list: Value = serde_json::from_str(&installed.replace(".example.com", ".example.org"))?;
    for object in list["items"].as_array_mut().context("kubectl listed nothing")? {
        let suffix = if object["kind"] == "CustomResourceDefinition" { "" } else { "-copy" };
        let name = format!("{}{suffix}", object["metadata"]["name"].as_str().unwrap_or_default());
        object["metadata"] = json!({"name": name, "namespace": object["metadata"]["namespace"]});
        object.as_object_mut().map(|fields| fields.remove("status"));
    }
    let file = world.directory().join("copies.json");
    fs::write(&file, list.to_string())?;
    timed(|| {
        world.kubectl(&["apply", "--server-side", "--validate=false", "-f", &file.to_string_lossy()]);
        Ok(())
    })
}

fn cpu(world: &World) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", world.controller().pid()))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let user_and_system = fields.skip(11).take(2).map(str::parse::<u32>);
    Ok(TICK * user_and_system.sum::<Result<u32, _>>()?)
}

fn await_quiet(world: &World) -> Result<()> {
    loop {
        let before = cpu(world)?;
        sleep(Duration::from_secs(3));
        if cpu(world)? - before < TICK * 3 {
            return Ok(());
        }
    }
}
