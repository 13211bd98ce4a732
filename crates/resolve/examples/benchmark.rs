//! Times planning, with everything already fetched. Run it with `--release`.
//!
//! Given a directory of catalog files, it also plans a first install of each package there, prints what those
//! with dependencies come to, and names the slowest. The yardstick is parsing the packages that a plan reads.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use olm_api::extension::UpgradeConstraintPolicy;
use olm_api::{ClusterCatalog, ClusterExtension};
use olm_resolve::*;
use serde_json::{Value, json};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// By package: its lines in the resolve view, and the APIs that it provides.
#[derive(Default)]
struct Catalog(BTreeMap<String, (Vec<u8>, Vec<Api>)>);

struct Timed {
    resolution: Resolution,
    planning: Duration,
    parsing: Duration,
}

fn main() -> Outcome<()> {
    let chain = generated(1000, true)?;
    report("a chain of 1,000 packages", &time(&chain, &declared(&["p0"])?, "p0")?)?;

    let unrelated = generated(1000, false)?;
    let mut members = Members::default();
    for name in unrelated.0.keys() {
        let alone = declared(&[name])?;
        let installed = Some(time(&unrelated, &alone, name)?.resolution.result?.release);
        members.insert(Member { installed, ..Member::clone(&alone[name]) });
    }
    report("one of 1,000 unrelated extensions", &time(&unrelated, &members, "p0")?)?;

    for count in [500, 5000] {
        floors(count)?;
    }

    if let Some(directory) = std::env::args().nth(1) {
        let mut catalog = Catalog::default();
        catalog.read(Path::new(&directory))?;
        survey(&catalog)?;
    }
    Ok(())
}

/// Two packages of `count` versions in a chain, where each version of "app" needs at least the same of "lib".
fn floors(count: usize) -> Outcome<()> {
    let (catalog, case) = (floored(count, "")?, format!("{count} versions, each with a dependency floor"));
    report(&case, &time(&catalog, &declared(&["app"])?, "app")?)?;
    report(
        "  all but the oldest in conflict",
        &time(&floored(count, "<=1.0.0")?, &declared(&["app"])?, "app")?,
    )?;

    let mut members = Members::default();
    for (name, member) in declared(&["app", "lib"])?.iter() {
        let mut member = Member::clone(member);
        let Answer::Package(package) = catalog.answer(&Query::Package(name.clone()))? else { continue };
        member.installed = package.releases().last().cloned();
        let filter = Arc::make_mut(&mut member.extension).spec.source.catalog.as_mut().ok_or("no catalog")?;
        filter.upgrade_constraint_policy = UpgradeConstraintPolicy::CatalogPath;
        members.insert(member);
    }
    report("  the path from the oldest to the newest", &time(&catalog, &members, "lib")?)
}

/// With a `ceiling`, "app" also needs a third package, which limits "lib" to that range.
fn floored(count: usize, ceiling: &str) -> Outcome<Catalog> {
    let needs = |package: &str, range: &str| json!({"type": "olm.package.required", "value": {"packageName": package, "versionRange": range}});
    let bundle = |package: &str, minor: usize, mut properties: Vec<Value>| {
        let version = json!({"packageName": package, "version": format!("1.{minor}.0")});
        properties.push(json!({"type": "olm.package", "value": version}));
        json!({"schema": "olm.bundle", "package": package, "name": format!("v{minor}"), "properties": properties})
    };
    let mut blobs = vec![bundle("cap", 0, vec![needs("lib", ceiling)])];
    for minor in 0..count {
        let mut required = vec![needs("lib", &format!(">=1.{minor}.0"))];
        required.extend((!ceiling.is_empty()).then(|| needs("cap", ">=1.0.0")));
        blobs.extend([bundle("app", minor, required), bundle("lib", minor, Vec::new())]);
    }
    for package in ["app", "lib"] {
        let entry = |minor: usize| json!({"name": format!("v{minor}"), "replaces": minor.checked_sub(1).map(|old| format!("v{old}"))});
        let entries = (0..count).map(entry).collect_vec();
        blobs
            .push(json!({"schema": "olm.channel", "package": package, "name": "stable", "entries": entries}));
    }
    let mut catalog = Catalog::default();
    catalog.add(blobs.iter().join("\n").as_bytes())?;
    Ok(catalog)
}

fn survey(catalog: &Catalog) -> Outcome<()> {
    let mut all = Vec::new();
    for name in catalog.0.keys() {
        let timed = time(catalog, &declared(&[name])?, name)?;
        match &timed.resolution.result {
            Err(failure) => println!("{name}: {failure}"),
            Ok(plan) if plan.create.is_empty() && plan.passed_over.is_empty() => {}
            Ok(plan) => {
                println!("{} with [{}]", plan.release, plan.create.iter().map(|new| &new.release).join(", "));
                plan.passed_over
                    .iter()
                    .take(1)
                    .for_each(|note| println!("  not {}: {}", note.version, note.message));
            }
        }
        all.push((name, timed));
    }
    let (name, slowest) = all.iter().max_by_key(|(_, timed)| timed.planning).ok_or("the catalog is empty")?;
    println!(
        "{name}, the slowest of {} packages: {:.1?}, parsing {:.1?}",
        all.len(),
        slowest.planning,
        slowest.parsing
    );
    Ok(())
}

fn report(case: &str, timed: &Timed) -> Outcome<()> {
    let created = timed.resolution.result.clone()?.create.len();
    println!("{case}: {:.1?}, parsing {:.1?}, {created} to create", timed.planning, timed.parsing);
    Ok(())
}

/// The median of five plans, on Kubernetes 1.34 with its common built-in APIs.
fn time(catalog: &Catalog, members: &Members, name: &str) -> Outcome<Timed> {
    let builtin = [
        ("", "v1", "ConfigMap PersistentVolumeClaim Pod Secret Service ServiceAccount"),
        ("apps", "v1", "DaemonSet Deployment ReplicaSet StatefulSet"),
        ("autoscaling", "v2", "HorizontalPodAutoscaler"),
        ("batch", "v1", "CronJob Job"),
        ("networking.k8s.io", "v1", "Ingress NetworkPolicy"),
        ("rbac.authorization.k8s.io", "v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ];
    let apis = builtin
        .iter()
        .flat_map(|(group, version, kinds)| kinds.split(' ').map(|kind| Api::new(group, version, kind)));
    let apis = Arc::new(apis.map(|api| (api, Origin::Other)).collect());
    let platform =
        Platform { kubernetes: "1.34.0".parse()?, openshift: None, apis, now: jiff::Timestamp::now() };
    let world = World { members, catalogs: &[serving()?], platform: &platform };
    let (mut fetched, mut parsing, mut runs) = (Fetched::new(), Duration::ZERO, Vec::new());
    while runs.len() < 5 {
        let start = Instant::now();
        match plan(name, &world, &fetched) {
            Step::Done(resolution) => runs.push((start.elapsed(), *resolution)),
            Step::Fetch(requests) => {
                let start = Instant::now();
                for request in requests {
                    fetched.insert(request.clone(), catalog.answer(&request.query)?);
                }
                parsing += start.elapsed();
            }
        }
    }
    runs.sort_by_key(|(elapsed, _)| *elapsed);
    let (planning, resolution) = runs.swap_remove(2);
    Ok(Timed { resolution, planning, parsing })
}

fn serving() -> Outcome<Arc<ClusterCatalog>> {
    let mut catalog = ClusterCatalog::new("catalog", Default::default());
    let conditions = &mut catalog.status.get_or_insert_default().conditions;
    olm_api::conditions::Editor::new(conditions, None).set("Serving", true, "Available", "");
    Ok(catalog.into())
}

fn declared(packages: &[&str]) -> Outcome<Members> {
    let member = |name: &&str| {
        let spec = json!({"namespace": "operators", "source": {"sourceType": "Catalog", "catalog": {"packageName": name}}});
        let extension = ClusterExtension::new(name, serde_json::from_value(spec)?);
        Ok(Member::new(extension.into(), &olm_api::History::default()))
    };
    packages.iter().map(member).collect()
}

/// Packages of five versions. In a chain each needs the next, at any version but the newest.
fn generated(count: usize, chained: bool) -> Outcome<Catalog> {
    let mut text = String::new();
    for (number, version) in (0..count).cartesian_product(1..=5) {
        let package = format!("p{number}");
        let next = json!({"packageName": format!("p{}", number + 1), "versionRange": "<5.0.0"});
        let mut properties = vec![
            json!({"type": "olm.package", "value": {"packageName": package, "version": format!("{version}.0.0")}}),
            json!({"type": "olm.gvk", "value": {"group": package, "version": "v1", "kind": "Widget"}}),
        ];
        properties.extend(
            (chained && number + 1 < count).then(|| json!({"type": "olm.package.required", "value": next})),
        );
        let name = format!("{package}.v{version}");
        text += &json!({"schema": "olm.bundle", "package": package, "name": name, "properties": properties})
            .to_string();
    }
    let mut catalog = Catalog::default();
    catalog.add(text.as_bytes())?;
    Ok(catalog)
}

impl Catalog {
    fn read(&mut self, path: &Path) -> Outcome<()> {
        if path.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| self.read(&entry?.path()))
        } else {
            self.add(File::open(path)?)
        }
    }

    fn add(&mut self, file: impl std::io::Read) -> Outcome<()> {
        for blob in olm_fbc::blobs(file, olm_fbc::Limits::default()) {
            let blob = blob?;
            let (lines, apis) = self.0.entry(blob.owner().to_owned()).or_default();
            olm_fbc::resolve_view(&blob.json, lines);
            apis.extend(blob.provides.iter().map(Api::from));
        }
        Ok(())
    }

    fn answer(&self, query: &Query) -> Outcome<Answer> {
        Ok(match query {
            Query::Package(name) => match self.0.get(name) {
                Some((lines, _)) => Answer::Package(
                    Package::new("catalog", &olm_fbc::Package::from_lines(name, lines)?).into(),
                ),
                None => Answer::Absent,
            },
            Query::Providers(wanted) => {
                let may_have =
                    |apis: &[Api]| if let Trait::Api(api) = wanted { apis.contains(api) } else { true };
                Answer::Providers(
                    self.0
                        .iter()
                        .filter(|(_, (_, apis))| may_have(apis))
                        .map(|(name, _)| name.clone())
                        .collect(),
                )
            }
        })
    }
}
