//! Measures the web console on a large catalog.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use olm_e2e::{Console, Image, Layer, Request, World, json};

use super::{
    generator::{self, Format},
    report::{Goal, Report, median, timed},
};

const ASSETS: [&str; 4] = ["base.css", "pages.css", "console.js", "logo.svg"];
/// What is sent while someone types a word.
const SEARCHES: [&str; 8] = ["o", "op", "ope", "oper", "opera", "operat", "operato", "operator"];
const VERSIONS: usize = 500;

#[derive(clap::Args)]
pub struct Options {
    /// Browse this directory of catalog files, in place of a generated catalog
    #[arg(long, value_name = "DIR")]
    catalog: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<Report> {
    let large = match &options.catalog {
        Some(directory) => {
            ensure!(directory.is_dir(), "--catalog: {} is not a directory", directory.display());
            Layer::new().tree("configs", directory)
        }
        None => {
            Layer::of(generator::files(Format::Json, 1).map(|(path, text)| (format!("configs/{path}"), text)))
        }
    };
    eprintln!("Starting a cluster, a registry, catalogd and the console");
    let world = World::builder().without_controller().start();
    world.serve("large", &Image::catalog([large]));
    world.serve("long", &long_history());
    let console = world.plugin().console();

    let mut report = Report::default();
    let bytes = [""].into_iter().chain(ASSETS).map(|page| fetch(console.get(page))).sum::<Result<usize>>()?;
    report.count("First page without icons, kB", bytes as f64 / 1e3, Goal::AtMost(300.0));
    let time = |request: Request| timed(|| fetch(request).map(drop));
    let mut typed = SEARCHES.iter().cycle();
    let mut next = || typed.next().copied().unwrap_or_default();
    let searches = (0..41).map(|_| time(console.get(&format!("?q={}", next()))));
    let mut searches = searches.collect::<Result<Vec<_>>>()?;
    searches.sort();
    let direct = median(41, || time(world.fetch("large", &format!("packages?q={}", next()))))?;
    report.time("Search, median", searches[20], ("catalogd's own", direct), Goal::None);
    report.count("Search, slowest of 41, ms", searches[40].as_secs_f64() * 1e3, Goal::AtMost(100.0));
    long_package(&console, &mut report)?;
    Ok(report)
}

fn long_package(console: &Console, report: &mut Report) -> Result<()> {
    let page = || console.get("package?name=long");
    let time = median(5, || timed(|| fetch(page()).map(drop)))?;
    report.count(&format!("Page of {VERSIONS} versions, ms"), time.as_secs_f64() * 1e3, Goal::None);
    report.count(
        "Versions drawn on it",
        page().send().text().matches("<circle cx=\"84\"").count() as f64,
        Goal::None,
    );
    Ok(())
}

/// The size of a reply.
fn fetch(request: Request) -> Result<usize> {
    let reply = request.try_send()?;
    ensure!(reply.status == 200, "{}: {}", reply.status, reply.text());
    Ok(reply.body.len())
}

fn long_history() -> Image {
    let versions: Vec<_> = (0..VERSIONS).map(|minor| format!("1.{minor}.0")).collect();
    let bundles = olm_e2e::Bundle::chain("long", &versions.iter().map(String::as_str).collect::<Vec<_>>());
    let entries: Vec<_> = bundles.iter().map(|bundle| &bundle.entry).collect();
    let mut blobs = vec![
        json!({"schema": "olm.package", "name": "long", "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": "long", "name": "stable", "entries": entries}),
    ];
    blobs.extend(bundles.iter().map(|bundle| bundle.blob("registry.invalid/long:any")));
    Image::of_blobs(&blobs)
}
