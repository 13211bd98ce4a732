//! Installs a fleet of small operators, with a large catalog selected too, and rotates a Secret that they all get.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use olm_e2e::{Bundle, EXTENSIONS, Image, Layer, World, json};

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
    rotate(&world, &bundles, report)
}

/// Gives them all one Secret, and changes it.
fn rotate(world: &World, consumers: &[Bundle], report: &mut Report) -> Result<()> {
    eprintln!("Rotating a Secret that they all get");
    world.publish("vaults", &[Bundle::new("vault", "1.0.0")]);
    world.reaches(&world.install("vaults", "vault", json!({})), "1.0.0");
    let set = |password: &str| {
        let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": password}});
        world.apply("/api/v1/namespaces/vault/secrets/login", "bench", login);
    };
    set("old");
    let paths = Vec::from_iter(consumers.iter().map(|it| format!("{EXTENSIONS}/{}", it.package)));
    let spec = json!({"spec": {"integrations": [{"name": "db", "extension": "vault", "secret": "login"}]}});
    for path in &paths {
        world.patch(path, spec.clone());
    }
    until_ready(world, &paths);
    let writes = || -> Result<usize> {
        await_quiet(world)?;
        let requests = world.requests_by("operator-controller");
        Ok(requests.iter().filter(|it| it["verb"] != "get" && it["verb"] != "list").count())
    };
    let before = writes()?;
    set("new");
    let each = (writes()? - before) as f64 / paths.len() as f64;
    report.count("Writes for each, when a Secret that all get is rotated", each, Goal::AtMost(2.0));
    Ok(())
}
