//! Installs a fleet of small operators, with a large catalog selected too.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use olm_e2e::{Bundle, Image, Layer, World, json};

use super::{apply_copies, await_quiet, cpu, until_ready};
use crate::bench::generator::{self, Format};
use crate::bench::report::{Goal, Report, timed};

pub fn run(extensions: u32, report: &mut Report) -> Result<()> {
    eprintln!("Starting a cluster, a registry and both servers");
    let world = World::private();
    let bundles: Vec<_> = (0..extensions).map(|i| Bundle::new(&format!("op{i}"), "1.0.0")).collect();
    let large =
        || Layer::of(generator::files(Format::Json, 1).map(|(path, text)| (format!("configs/{path}"), text)));
    world.serve("large", &Image::catalog([large()]));
    world.publish("fleet", &bundles);
    bundles.iter().for_each(|bundle| world.namespace(&bundle.package));
    let requests = || world.requests_by("operator-controller").len();

    eprintln!("Installing {} extensions", bundles.len());
    let (cpu_before, before) = (cpu(&world)?, requests());
    let every_catalog = json!({"source": {"catalog": {"selector": null}}});
    let install = timed(|| {
        let install = |bundle: &Bundle| world.install("fleet", &bundle.package, every_catalog.clone());
        until_ready(&world, &Vec::from_iter(bundles.iter().map(install)));
        Ok(())
    })?;
    await_quiet(&world)?;
    let (cpu, installed) = (cpu(&world)? - cpu_before, requests());
    sleep(Duration::from_secs(10));
    let idle = requests();
    let addition = Layer::new().file("configs/new.json", r#"{"schema": "olm.package", "name": "new"}"#);
    world.serve("large", &Image::catalog([large(), addition]));
    await_quiet(&world)?;
    let (updated, peak) = (requests(), world.controller().peak_bytes());
    eprintln!("Applying a copy of their objects with kubectl");
    let yardstick = (
        "`kubectl apply`",
        apply_copies(&world, "crd,serviceaccount,clusterrole,clusterrolebinding,deployment")?,
    );

    report.time(&format!("Install {} extensions", bundles.len()), install, yardstick, Goal::AtMost(1.6));
    report.time("Controller CPU for that", cpu, yardstick, Goal::AtMost(0.25));
    report.count(
        "Requests for each install",
        (installed - before) as f64 / bundles.len() as f64,
        Goal::AtMost(12.0),
    );
    report.count("Requests in 10 s of idling", (idle - installed) as f64, Goal::AtMost(0.0));
    report.count("Requests after a catalog update", (updated - idle) as f64, Goal::AtMost(0.0));
    report.memory("Peak memory", peak, if bundles.len() <= 100 { Goal::AtMost(32.0) } else { Goal::None });
    Ok(())
}
