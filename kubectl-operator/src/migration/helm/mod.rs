//! Turns a Helm release into an extension that changes nothing that runs.

mod record;

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::{Config, ConfigSource, ConfigSourceKind};
use olm_api::{ClusterExtension, keys};
use olm_bundle::fields::{entries, items, name};
use olm_fbc::helm::{ChartVersion, package_name};
use olm_plan::{Action, ObjectFate};
use olm_resolve::Format;
use serde_json::{Value, json};

use self::record::Deployed;
pub use self::record::Record;
use crate::connection::{Connection, explain, text};
use crate::extensions::InstallRequest;
use crate::packages::{self, Scope};
use crate::planning::{Planner, Report};

/// Annotation on an extension: `<namespace>/<release>/<revision>` of the Helm release that it took over.
const TAKEN_FROM: &str = "olm.operatorframework.io/helm-release";

/// What a release becomes.
pub struct Move {
    pub record: Record,
    pub extension: ClusterExtension,
    /// With the user's values, unless there are none or an earlier run has written it.
    pub secret: Option<Value>,
    /// What changes all the same, and what stays behind.
    pub remarks: Vec<String>,
}

impl Move {
    /// Writes nothing. `taken` has the names that other releases of this run will have. The error says why the
    /// release must stay with Helm.
    pub async fn plan(
        record: Record,
        taken: &[String],
        cluster: &Connection,
        planner: &mut Planner,
    ) -> Result<Self> {
        let origin = format!("{}/{}", record.title(), record.label("version"));
        let is_heir = |it: &&ClusterExtension| {
            it.annotations()
                .get(TAKEN_FROM)
                .and_then(|it| it.rsplit_once('/'))
                .is_some_and(|it| it.0 == record.title())
        };
        if let Some(extension) = planner.seen.members.values().map(|it| &*it.extension).find(is_heir) {
            let name = extension.name_any();
            ensure!(
                extension.annotations()[TAKEN_FROM] == origin,
                "Helm has changed it since extension {name:?} took it over: delete that with --cascade=orphan, or Helm's record"
            );
            return Ok(Self { extension: extension.clone(), record, secret: None, remarks: Vec::new() });
        }
        let deployed = record.deployed(cluster).await?;
        ensure!(
            !deployed.manifest.contains("helm.toolkit.fluxcd.io/name"),
            "Flux manages it, and would install it again: suspend its HelmRelease, and use `install --adopt`"
        );
        let names = [record.name.clone(), format!("{}-{}", record.namespace, record.name)];
        let name = names.into_iter().find(|it| !taken.contains(it) && !planner.seen.members.contains_key(it));
        let name = name.context("other extensions have the names that it could take")?;
        let chart =
            ChartVersion::new(deployed.chart.metadata.clone()).context("its chart has no valid version")?;
        let (package, version) = (package_name(&chart.field("name")), chart.version.to_string());
        let secret = values_secret(&record, &deployed);
        secret.iter().for_each(|secret| planner.assume(secret.clone()));

        // Two publishers' charts may share a name and a version. The right one renders what runs.
        let mut obstacles = Vec::new();
        for catalog in catalogs_with(cluster, &package, &version).await? {
            let (name, namespace, version) =
                (Some(name.clone()), Some(record.namespace.clone()), Some(version.clone()));
            let (package, catalog) = (package.clone(), Some(catalog));
            let request = InstallRequest {
                package,
                name,
                namespace,
                version,
                catalog,
                adopt: true,
                ..Default::default()
            };
            let extension = extension(&request, &record, &origin, secret.as_ref())?;
            match rehearse(&extension, &deployed, planner).await {
                Ok(remarks) => return Ok(Self { record, extension, secret, remarks }),
                Err(error) => obstacles.push(format!(
                    "with catalog {}, {}",
                    request.catalog.unwrap_or_default(),
                    explain(&error)
                )),
            }
        }
        bail!(obstacles.join("; "))
    }

    /// Whether an earlier run has made the extension.
    pub fn has_begun(&self) -> bool {
        self.extension.uid().is_some()
    }
}

async fn catalogs_with(cluster: &Connection, package: &str, version: &str) -> Result<Vec<String>> {
    let advice = "add its repository with `kubectl operator catalog add`";
    let found = packages::find(cluster, package, &Scope::default()).await.context(advice)?;
    let has_it = |(_, package): &&(_, olm_fbc::Package)| {
        let parsed = olm_resolve::Package::new("", package);
        parsed.releases().any(|it| it.format() == Format::Chart && it.version.to_string() == version)
    };
    let names = found.iter().filter(has_it).map(|(catalog, _)| catalog.name_any()).collect_vec();
    ensure!(
        !names.is_empty(),
        "no catalog has version {version} of the chart {package}: {advice}, or upgrade it with Helm"
    );
    Ok(names)
}

fn values_secret(record: &Record, deployed: &Deployed) -> Option<Value> {
    let values = deployed.config.as_ref().filter(|values| !values.is_empty())?;
    let metadata = json!({"name": format!("olm-values-{}", record.name), "namespace": record.namespace});
    Some(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"values": format!("{:#}", json!(values))}}),
    )
}

/// It says that its version is installed, as one does that comes from a backup. So no hook runs.
fn extension(
    request: &InstallRequest,
    record: &Record,
    origin: &str,
    secret: Option<&Value>,
) -> Result<ClusterExtension> {
    let mut extension = request.resource()?;
    extension.spec.install.get_or_insert_default().release_name = Some(record.name.clone());
    extension.spec.config = secret.map(|secret| {
        let source =
            ConfigSource { kind: ConfigSourceKind::Secret, name: name(secret).into(), optional: false };
        Config { from: vec![source], ..Config::default() }
    });
    let annotations =
        [(TAKEN_FROM, Some(origin.to_owned())), (keys::INSTALLED_VERSION, request.version.clone())];
    extension
        .annotations_mut()
        .extend(annotations.into_iter().filter_map(|(key, it)| Some((key.into(), it?))));
    Ok(extension)
}

/// Fails unless the controller would take the release over with every pod left alone.
async fn rehearse(
    extension: &ClusterExtension,
    deployed: &Deployed,
    planner: &Planner,
) -> Result<Vec<String>> {
    let preview = olm_plan::preview(extension, &planner.snapshot(&extension.name_any()), planner).await?;
    let mut report = Report::default();
    preview.findings.all.into_iter().for_each(|finding| report.add(finding));
    let crds =
        report.crd_findings.iter().filter(|it| it.blocks).map(|it| format!("CRD {}: {}", it.crd, it.message));
    let unchecked = report.not_checked.iter().map(|words| format!("cannot check {words}"));
    let documents = olm_fbc::documents(deployed.manifest.as_bytes(), olm_fbc::Limits::default());
    let documents = documents.ok().context("Helm's copy of its manifests can't be read")?;
    let recorded: HashMap<_, _> =
        documents.iter().map(|(_, it)| ((text(&it["kind"]), name(it)), it)).collect();
    let disturbed = preview.objects.iter().filter_map(|fate| {
        let earlier = recorded.get(&(fate.target.kind.name.as_str(), fate.target.name.as_str()));
        Some(format!("{} {}", fate.target, disturbance(fate, earlier.copied())?))
    });
    let obstacles = crds.chain(report.refusals).chain(unchecked).chain(disturbed).collect_vec();
    ensure!(obstacles.is_empty(), olm_bundle::summarize(obstacles, 1000));

    let created = preview
        .objects
        .iter()
        .filter(|it| it.action == Action::Create)
        .map(|it| format!("{} is added", it.target));
    let left = preview.leftovers.objects.iter();
    Ok(created.chain(left.map(|line| format!("{line} stays, and nothing manages it"))).collect())
}

/// What the takeover would do to pods, as the rest of a sentence about their object. `earlier` is what Helm applied.
fn disturbance(fate: &ObjectFate, earlier: Option<&Value>) -> Option<String> {
    if fate.action == Action::Recreate {
        return Some(format!("would be recreated: {}", fate.detail));
    }
    let after =
        fate.after.as_ref().filter(|_| fate.target.kind.is_workload() || fate.target.kind.is_custom())?;
    let by_hand = fate.changes.iter().find_map(|change| {
        let manager =
            change.manager.as_ref().filter(|it| *it != "helm" && change.field.starts_with("spec."))?;
        Some(format!(
            "would lose what {manager} wrote into {}: put that into the values with `helm upgrade`",
            change.field
        ))
    });
    by_hand.or_else(|| match earlier {
        Some(earlier) => difference("spec", &after["spec"], &earlier["spec"]).map(|field| {
            format!(
                "would differ in {field}, as it does after a post-renderer, `lookup` or `.Release.IsUpgrade`"
            )
        }),
        None => {
            (fate.action == Action::Create && fate.target.kind.is_workload()).then(|| "would be added".into())
        }
    })
}

/// The first field in which two manifests differ. Null, an empty text and an empty collection are all the same.
fn difference(path: &str, a: &Value, b: &Value) -> Option<String> {
    if a.is_object() || b.is_object() {
        let mut keys = entries(a).chain(entries(b)).map(|(key, _)| key);
        return keys.find_map(|key| difference(&format!("{path}.{key}"), &a[key], &b[key]));
    }
    if a.is_array() || b.is_array() {
        let [a, b] = [a, b].map(|list| items(list).iter().filter(|item| !item.is_null() && *item != ""));
        let mut pairs = a.zip_longest(b).map(|pair| pair.or(&Value::Null, &Value::Null)).enumerate();
        return pairs.find_map(|(index, (a, b))| difference(&format!("{path}[{index}]"), a, b));
    }
    let is_empty = |it: &Value| it.is_null() || it == "";
    (a != b && !(is_empty(a) && is_empty(b))).then(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manifests_differ_only_in_what_the_api_server_would_see() {
        let ours = json!({"env": [{"name": "A", "value": "1"}], "labels": {"a": ""}});
        let helms = json!({"env": [null, {"name": "A", "value": "1"}], "labels": {"a": null}, "volumes": null, "x": {}});
        assert_eq!(difference("spec", &ours, &helms), None);
        let rendered = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}]});
        assert_eq!(difference("spec", &ours, &rendered).as_deref(), Some("spec.env[1].name"));
    }
}
