//! `cargo xtask demo`: the whole product on loopback, to watch and then to try.

use std::{fs, panic, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use olm_e2e::{
    Image, Layer, Value, World, block_on, certificates, condition, json, sample_catalog, tools::find,
    until_within,
};

use crate::{cargo, tools};

const SAMPLES: &str = "samples";
const OWN: &str = "custom";
const PACKAGE: &str = "larder";
/// A large catalog may come over a slow line.
const CATALOG_PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(clap::Args)]
pub struct Options {
    /// Exit after the tour, where the demo would otherwise wait for Ctrl-C
    #[arg(long)]
    once: bool,

    /// Also serve this catalog: a directory of catalog files, or an image reference
    #[arg(long, value_name = "DIR|IMAGE")]
    catalog: Option<String>,

    /// Use optimised servers, which take longer to build and ingest large catalogs much faster
    #[arg(long)]
    release: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(source) = options.catalog.as_ref().filter(|source| !Path::new(source).is_dir()) {
        source.parse::<olm_image::ImageRef>().context("--catalog is neither a directory nor an image")?;
    }
    tools::ensure()?;
    cargo::build_servers(options.release)?;
    // The harness reports a failure by panicking. Here only its message is of use.
    panic::set_hook(Box::new(|failure| {
        eprintln!("Error: {}", failure.payload_as_str().unwrap_or("unknown"))
    }));

    step("Starting etcd, kube-apiserver, the controller manager, a registry and both servers");
    let world = World::private();
    println!("No pods run here, so the demo itself marks Deployments as available.");
    tour(&world);
    if let Some(source) = &options.catalog {
        serve_own(&world, source)?;
    }
    suggest(&world, if options.catalog.is_some() { OWN } else { SAMPLES })?;
    if !options.once {
        step("Running. Ctrl-C stops everything and removes its files");
        block_on(tokio::signal::ctrl_c())?;
    }
    Ok(())
}

fn tour(world: &World) {
    step("Publishing the sample catalog");
    world.serve(SAMPLES, &sample_catalog(&world.registry));
    show(world, &["get", "clustercatalogs"]);

    step(&format!("Installing {PACKAGE} 1.0.0"));
    let extension = world.install(SAMPLES, PACKAGE, json!({"source": {"catalog": {"version": "1.0.0"}}}));
    world.reaches(&extension, "1.0.0");
    show(world, &["get", "clusterextensions"]);

    step(&format!("Upgrading {PACKAGE} to 1.1.0"));
    world.pin(&extension, "1.1.0");
    world.reaches(&extension, "1.1.0");
    show(world, &["get", "clusterextensions"]);
    show(world, &["get", "clusterobjectsets"]);
    show(world, &["get", "deployments", "--namespace", PACKAGE]);
}

fn serve_own(world: &World, source: &str) -> Result<()> {
    step(&format!("Serving {source} as the catalog {OWN:?}"));
    let reference = if Path::new(source).is_dir() {
        let image = Image::catalog([Layer::new().tree("configs", Path::new(source))]);
        world.registry.push(&format!("catalogs/{OWN}:latest"), &image).tagged
    } else {
        source.to_owned()
    };
    let path = world.create_catalog(OWN, &reference, json!({}));
    let serving = |catalog: &Value| condition(catalog, "Serving")["status"] == "True";
    let mut catalog = Value::Null;
    until_within("the catalog", CATALOG_PATIENCE, || {
        catalog = world.get(&path);
        let reason = condition(&catalog, "Progressing")["reason"].as_str();
        serving(&catalog) || matches!(reason, Some("Retrying" | "Blocked")) || !world.catalogd.is_running()
    });
    let message = condition(&catalog, "Progressing")["message"].as_str().unwrap_or("catalogd has stopped");
    ensure!(serving(&catalog), "{source} cannot be served: {message}");
    show(world, &["get", "clustercatalogs"]);
    Ok(())
}

fn suggest(world: &World, catalog: &str) -> Result<()> {
    let header = world.directory().join("reader.header");
    fs::write(&header, format!("Authorization: Bearer {}\n", world.reader_token))?;
    let kubectl = find("kubectl").context("kubectl has gone")?;
    let tools = kubectl.parent().unwrap_or(Path::new("."));
    let curl = format!("curl -sS --cacert {} -H @{}", quoted(&certificates().ca), quoted(&header));
    let upgrade = json!({"spec": {"source": {"catalog": {"version": "1.2.0"}}}});

    step("Try these in another terminal");
    println!("  export KUBECONFIG={} PATH={}:\"$PATH\"", quoted(&world.admin_kubeconfig), quoted(tools));
    println!("  kubectl describe clusterextension {PACKAGE}");
    println!("  kubectl patch clusterextension {PACKAGE} --type merge -p '{upgrade}'");
    println!("  kubectl explain clusterextension.spec");
    println!("  {curl} '{}'", world.catalogd.url(catalog, "packages?q=database"));
    println!(
        "  {curl} '{}'",
        world.catalogd.url(SAMPLES, &format!("metas?schema=olm.channel&package={PACKAGE}"))
    );
    println!("  tail {} {}", quoted(world.catalogd.log_path()), quoted(world.controller().log_path()));
    Ok(())
}

/// A path as one word for a shell.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.into_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn step(title: &str) {
    println!("\n==> {title}");
}

fn show(world: &World, arguments: &[&str]) {
    print!("$ kubectl {}\n{}", arguments.join(" "), world.kubectl(arguments));
}
