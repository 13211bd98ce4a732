//! `cargo xtask demo`: the whole product on loopback, to watch and then to try.

mod fleet;

use std::{fs, panic, path::Path};

use anyhow::{Context, Result, ensure};
use olm_e2e::{
    Chart, ChartRepository, Image, Layer, Plugin, World, block_on, certificates, json, sample_catalog,
    tools::{binary, find},
};

use crate::{cargo, tools};

const SAMPLES: &str = "samples";
const OWN: &str = "custom";
const CHART: &str = "lantern";
const PACKAGE: &str = "larder";
const CONSUMER: &str = "lookout";
/// A large catalog may come over a slow line.
const CATALOG_PATIENCE: &str = "30m";

#[derive(clap::Args)]
pub struct Options {
    /// Exit after the tour, where the demo would otherwise wait for Ctrl-C
    #[arg(long)]
    once: bool,

    /// Also serve this catalog: a directory of catalog files, or an image reference
    #[arg(long, value_name = "DIR|IMAGE")]
    catalog: Option<String>,

    /// Show a model, released to a canary and then to a second cluster
    #[arg(long, conflicts_with = "catalog")]
    fleet: bool,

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
    println!("No pods run here, so the demo itself marks Deployments as available, and Jobs as complete.");
    if options.fleet {
        let _member = fleet::tour(&world)?;
        return linger(options);
    }
    tour(&world)?;
    operations_tour(&world)?;
    let _repository = chart_tour(&world)?;
    if let Some(source) = &options.catalog {
        serve_own(&world, source)?;
    }
    suggest(&world, if options.catalog.is_some() { OWN } else { SAMPLES })?;
    let console = world.plugin().console();
    step("Open the console in a browser");
    println!("  {}", console.address);
    linger(options)
}

fn linger(options: &Options) -> Result<()> {
    if !options.once {
        step("Running. Ctrl-C stops everything and removes its files");
        block_on(tokio::signal::ctrl_c())?;
    }
    Ok(())
}

fn tour(world: &World) -> Result<()> {
    let image = world.registry.push(&format!("catalogs/{SAMPLES}:latest"), &sample_catalog(&world.registry));
    step("Adding the sample catalog, and looking around");
    show(world, &format!("catalog add {SAMPLES} {}", image.tagged))?;
    show(world, "search")?;
    show(world, &format!("describe {PACKAGE} --channel stable --graph"))?;

    step(&format!("Installing {PACKAGE} 1.0.0"));
    show(world, &format!("install {PACKAGE} --version 1.0.0"))?;

    step(&format!("Upgrading {PACKAGE} to 1.1.0"));
    show(world, &format!("upgrade {PACKAGE} --version 1.1.0 --dry-run"))?;
    show(world, &format!("upgrade {PACKAGE} --version 1.1.0"))?;
    show(world, "list")?;
    show(world, &format!("history {PACKAGE}"))
}

fn operations_tour(world: &World) -> Result<()> {
    step(&format!("Running an action of {PACKAGE}"));
    show(world, &format!("actions {PACKAGE}"))?;
    let run = format!("action {PACKAGE} backup target=offsite");
    println!("$ kubectl operator {run}");
    let mut plugin = world.plugin().command(&run.split(' ').collect::<Vec<_>>()).spawn()?;
    world.complete_next_job(PACKAGE, &json!({"databases": 0, "target": "offsite"}));
    ensure!(plugin.wait()?.success(), "the demo cannot go on");

    step(&format!("Giving {CONSUMER} the login of {PACKAGE}"));
    show(world, &format!("install {CONSUMER}"))?;
    show(world, &format!("integrate {CONSUMER} {PACKAGE} --env host=DATABASE_HOST"))?;
    show(world, "graph")
}

/// Gives the repository, which serves until it is dropped.
fn chart_tour(world: &World) -> Result<ChartRepository> {
    let notes = "Its generated password is in the Secret {{ .Release.Name }}, and stays through upgrades.";
    let repository = ChartRepository::new(
        &["1.0.0", "1.1.0"].map(|it| Chart::new(CHART, it).file("templates/NOTES.txt", notes)),
    );
    step(&format!("Adding a Helm repository, and installing the chart {CHART}"));
    show(world, &format!("catalog add charts {}", repository.url))?;
    show(world, &format!("install {CHART} --version 1.0.0 --set copies=2"))?;
    show(world, &format!("upgrade {CHART} --version 1.1.0")).map(|()| repository)
}

fn serve_own(world: &World, source: &str) -> Result<()> {
    step(&format!("Serving {source} as the catalog {OWN:?}"));
    let reference = if Path::new(source).is_dir() {
        let image = Image::catalog([Layer::new().tree("configs", Path::new(source))]);
        world.registry.push(&format!("catalogs/{OWN}:latest"), &image).tagged
    } else {
        source.to_owned()
    };
    show(world, &format!("catalog add {OWN} {reference} --timeout {CATALOG_PATIENCE}"))
}

fn suggest(world: &World, catalog: &str) -> Result<()> {
    let header = world.directory().join("reader.header");
    fs::write(&header, format!("Authorization: Bearer {}\n", world.reader_token))?;
    let kubectl = find("kubectl").context("kubectl has gone")?;
    let tools = kubectl.parent().unwrap_or(Path::new("."));
    let curl = format!("curl -sS --cacert {} -H @{}", quoted(&certificates().ca), quoted(&header));
    let plugin = binary("kubectl-operator");
    let path = [plugin.parent().unwrap_or(tools), tools].map(quoted).join(":");

    step("Try these in another terminal");
    println!("  export KUBECONFIG={} PATH={path}:\"$PATH\"", quoted(&world.admin_kubeconfig));
    println!("  export OLM_REGISTRY_CA_DIR={}", quoted(&certificates().ca_dir));
    println!("  kubectl operator search --catalog {catalog}");
    println!("  kubectl operator install dovecote --dry-run");
    println!("  kubectl operator get {PACKAGE}");
    println!("  kubectl operator rollback {PACKAGE}");
    println!("  kubectl explain clusterextension.spec");
    println!("  {curl} '{}'", world.catalogd.url(catalog, "packages?q=database"));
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

/// Runs the plugin with these words, as the user would.
fn show(world: &World, line: &str) -> Result<()> {
    show_with(&world.plugin(), line)
}

fn show_with(plugin: &Plugin, line: &str) -> Result<()> {
    println!("$ kubectl operator {line}");
    let status = plugin.command(&line.split(' ').collect::<Vec<_>>()).status()?;
    ensure!(status.success(), "the demo cannot go on");
    Ok(())
}
