//! Measures a large Helm index beside `gzip -d`, and installs and upgrades beside Helm's own.

use std::{
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    thread::sleep,
    time::Duration,
};

use anyhow::{Result, ensure};
use olm_e2e::{CATALOGS, Chart, ChartRepository, Layer, World, condition, helm, json, scratch_dir};
use olm_image::Digest;

use super::{
    catalogd::{is_serving, promptly},
    report::{Goal, Report, median, megabytes, timed},
    yardsticks::gunzip,
};

const VERSIONS: [&str; 2] = ["1.0.0", "1.1.0"];

#[derive(clap::Args)]
pub struct Options {
    /// Measure this index.yaml in place of a generated one
    #[arg(long, value_name = "FILE")]
    index: Option<PathBuf>,
    /// Install the chart in this folder in place of a generated one; each of its workloads must be a Deployment
    #[arg(long, value_name = "DIR")]
    chart: Option<PathBuf>,
    /// How often to take each time; the median is reported
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

pub fn run(options: &Options) -> Result<Report> {
    eprintln!("Starting a cluster, a registry and both servers");
    let (world, mut report) = (World::private(), Report::default());
    ingest(&world, options, &mut report)?;
    install(&world, options, &mut report)?;
    Ok(report)
}

fn ingest(world: &World, options: &Options, report: &mut Report) -> Result<()> {
    let index =
        options.index.as_ref().map_or_else(|| generated_index().map(Into::into), |it| Ok(fs::read(it)?))?;
    let repository = ChartRepository::new(&[]);
    let [plain, packed] = ["index.yaml", "index.gz"].map(|name| repository.directory().join(name));
    fs::write(plain, &index)?;
    fs::write(&packed, Layer::new().file("index.yaml", &index).stored())?;
    let source =
        json!({"type": "HTTP", "image": null, "http": {"url": format!("{}/index.yaml", repository.url)}});
    let path = format!("{CATALOGS}/index");
    let ours = median(options.runs, || {
        let time = timed(|| {
            world.create_catalog("index", "", json!({"source": source}));
            promptly(|| is_serving(&world.get(&path)))
        });
        world.remove(&path);
        time
    })?;
    let inflate = median(options.runs, || gunzip(&packed))?;
    report.time(
        &format!("Ingest, an index of {}", megabytes(index.len())),
        ours,
        ("`gzip -d`", inflate),
        Goal::AtMost(5.0),
    );
    report.memory("Peak memory of catalogd", world.catalogd.peak_bytes(), Goal::AtMost(64.0));
    Ok(())
}

/// Helm returns once it has written the objects. An extension is timed until it is Ready.
fn install(world: &World, options: &Options, report: &mut Report) -> Result<()> {
    let (folder, repository) = (scratch_dir("chart"), ChartRepository::new(&[]));
    let source = options.chart.as_deref().unwrap_or(folder.path());
    if options.chart.is_none() {
        Chart::new("lantern", VERSIONS[0]).write(source);
    }
    let package = |version| {
        let said =
            helm(&["package", &text(source), "--version", version, "-d", &text(repository.directory())]);
        said.trim().rsplit(": ").next().unwrap_or_default().to_owned()
    };
    let packages = VERSIONS.map(package);
    helm(&["repo", "index", &text(repository.directory())]);
    world.serve_charts("charts", &repository, json!({}));
    let name = world.fetch("charts", "metas?schema=olm.package").send().json_lines()[0]["name"].take();
    let name = name.as_str().unwrap_or_default();

    let (admin, mut numbers) = (format!("--kubeconfig={}", world.admin_kubeconfig.display()), 0..);
    let mut fresh = || format!("run{}", numbers.next().unwrap_or_default());
    let ours = median(options.runs, || {
        let mut path = String::new();
        let time = timed(|| {
            path = world.install_as(
                &fresh(),
                "charts",
                name,
                json!({"source": {"catalog": {"version": VERSIONS[0]}}}),
            );
            promptly(|| is_ready(world, &path))?;
            world.pin(&path, VERSIONS[1]);
            promptly(|| is_ready(world, &path))
        });
        world.remove(&path);
        time
    })?;
    let helms = median(options.runs, || {
        let release = fresh();
        let flags = ["-n", &release, "--create-namespace", &admin];
        let upgrade = |package: &String| {
            drop(helm(&[&["upgrade", "--install", &release, package], &flags[..]].concat()))
        };
        let time = timed(|| {
            packages.iter().for_each(upgrade);
            Ok(())
        });
        helm(&["uninstall", &release, "-n", &release, &admin]);
        time
    })?;
    report.time("Install and upgrade a chart", ours, ("`helm upgrade --install`", helms), Goal::AtMost(1.0));
    sleep(Duration::from_secs(3));
    report.memory(
        "Memory of the controller after that",
        world.controller().resident_bytes(),
        Goal::AtMost(48.0),
    );
    Ok(())
}

fn is_ready(world: &World, path: &str) -> Result<bool> {
    let extension = world.get(path);
    let progress = condition(&extension, "Progressing");
    ensure!(progress["status"] != "False", "the chart cannot be installed: {}", progress["message"]);
    Ok(condition(&extension, "Ready")["status"] == "True")
}

/// 30 MB, as `helm repo index` writes them: 120 charts of 215 versions each.
fn generated_index() -> Result<String> {
    let mut index = "apiVersion: v1\nentries:\n".to_owned();
    for chart in 0..120 {
        writeln!(index, "  chart{chart}:")?;
        for number in (0..215).rev() {
            let version = format!("{}.{}.{}", number / 40, number / 5 % 8, number % 5);
            let digest = Digest::of(format!("{chart} {version}").as_bytes());
            let images = ["server", "exporter", "shell"].map(|name| {
                format!("        - name: {name}\n          image: registry.example/apps/chart{chart}-{name}:{version}-r{}\n", number % 17)
            });
            write!(
                index,
                "  - annotations:\n      category: Database\n      images: |\n{}      licenses: Apache-2.0\n    apiVersion: v2\n    \
                 appVersion: {number}.0.1\n    created: \"2030-01-01T00:{:02}:{:02}.{:.9}Z\"\n    dependencies:\n    - name: common\n      \
                 repository: oci://registry.example/charts\n      tags:\n      - shared\n      version: 2.x.x\n    \
                 description: Chart {chart} runs a made-up server that stores things, answers questions about them,\n      \
                 and is used for nothing but measuring how fast a large index is read.\n    digest: {}\n    \
                 home: https://charts.example\n    icon: https://charts.example/icons/chart{chart}.png\n    keywords:\n    - chart{chart}\n    \
                 - database\n    - storage\n    maintainers:\n    - name: The samples of olm-rs\n      url: https://charts.example/about\n    \
                 name: chart{chart}\n    sources:\n    - https://charts.example/sources/tree/main/chart{chart}\n    urls:\n    \
                 - https://charts.example/stable/chart{chart}-{version}.tgz\n    version: {version}\n",
                images.concat(),
                chart % 60,
                number % 60,
                digest.hex().replace(char::is_alphabetic, ""),
                digest.hex(),
            )?;
        }
    }
    Ok(index)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}
