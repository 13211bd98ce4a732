//! Measures operator-controller while it installs many small operators, and then large ones.

mod fleet;
mod large;

use std::{fs, path::PathBuf, thread::sleep, time::Duration};

use anyhow::{Context, Result};
use olm_e2e::{EXTENSIONS, Value, World, condition, json, until_within};

use super::report::{Report, timed};

const PATIENCE: Duration = Duration::from_secs(1800);
/// The unit of CPU times in /proc, on every architecture that Kubernetes runs on.
const TICK: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Options {
    /// How many small operators to install
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    extensions: u32,
    /// Take the large operators from DIR/PACKAGE/VERSION, in place of generated ones
    #[arg(long, value_name = "DIR")]
    bundles: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<Report> {
    let mut report = Report::default();
    fleet::run(options.extensions, &mut report)?;
    large::run(options.bundles.as_deref(), &mut report)?;
    Ok(report)
}

fn until_ready(world: &World, paths: &[String]) {
    // Listing them all again and again would load the API server more than the controller does.
    let is_ready = |extension: &Value| condition(extension, "Ready")["status"] == "True";
    until_within("all to be Ready", PATIENCE, || {
        paths.last().is_some_and(|last| is_ready(&world.get(last)))
            && world.list(EXTENSIONS).iter().all(is_ready)
    });
}

/// The time for one kubectl to create a renamed copy of the installed objects of these kinds.
fn apply_copies(world: &World, kinds: &str) -> Result<Duration> {
    let installed = world.kubectl(&["get", kinds, "-A", "-o=json", "-l=olm.operatorframework.io/owner-name"]);
    let mut list: Value = serde_json::from_str(&installed)?;
    for object in list["items"].as_array_mut().context("kubectl listed nothing")? {
        // A CRD's name ends in its group.
        let name = format!("{}.copy", object["metadata"]["name"].as_str().unwrap_or_default());
        if object["kind"] == "CustomResourceDefinition" {
            object["spec"]["group"] = name.split_once('.').unwrap_or_default().1.into();
            object["spec"]["conversion"] = json!({"strategy": "None"});
        }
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
