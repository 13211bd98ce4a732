//! Reads the files of a registry+v1 bundle, and mends what OLM v0 would have let pass.

mod kinds;
mod lists;
mod manifests;
mod validate;

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DeploymentSpec;
use serde_json::Value;

pub(crate) use self::kinds::Kind;
pub(crate) use self::lists::{distinct_pod, number_port};
use self::manifests::Manifests;
use crate::conform::Fit;
use crate::csv::Csv;
use crate::fields::{go_json, items, items_mut, take, text};
use crate::object::merge_duplicates;
use crate::{Finding, Findings, InvalidBundle, Object, Origin};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const PACKAGE: &str = "operators.operatorframework.io.bundle.package.v1";
const OLM_PROPERTIES: &str = "olm.properties";

/// A registry+v1 bundle that can be installed.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub(crate) csv: Csv,
    pub(crate) objects: Vec<Object>,
    document: Object,
    annotations: Value,
    findings: Findings,
}

impl Bundle {
    /// Reads a bundle from its files, keyed by path such as `manifests/widgets.yaml`.
    ///
    /// Each file is freed as soon as it is parsed. The error holds every fault, not only the first.
    pub fn load(files: BTreeMap<String, Vec<u8>>) -> Result<Self, InvalidBundle> {
        let mut findings = Findings::default();
        let annotations =
            annotations(&files).map_err(|finding| findings.errors.push(finding)).unwrap_or_default();
        let properties = metadata(&files, "properties");
        let mut manifests = Manifests::default();
        for (path, bytes) in files.into_iter().filter(|(path, _)| path.starts_with("manifests/")) {
            manifests.read(&path, &bytes, &mut findings);
        }
        let objects = merge_duplicates(manifests.objects, &mut findings.warnings);
        let Some((origin, document)) = manifests.csv.and_then(|csv| Some((csv.origin()?.clone(), csv)))
        else {
            findings.errors.push(Origin::file("manifests/").finding("no ClusterServiceVersion found"));
            return Err(InvalidBundle(findings));
        };

        let mut csv = read_csv(&document, &origin, &mut findings);
        if let Some(file) = properties {
            findings.errors.extend(file.and_then(|file| append_properties(&mut csv, &origin, file)).err());
        }
        findings
            .errors
            .extend(validate::faults(&csv, &objects).into_iter().map(|fault| origin.finding(fault)));
        if !findings.errors.is_empty() {
            return Err(InvalidBundle(findings));
        }
        Ok(Self { csv, objects, document, annotations, findings })
    }

    /// The package that the bundle belongs to.
    pub fn package(&self) -> &str {
        text(&self.annotations[PACKAGE])
    }

    /// The ClusterServiceVersion's name.
    pub fn name(&self) -> &str {
        &self.csv.metadata.name
    }

    /// The ClusterServiceVersion's version, as written.
    pub fn version(&self) -> &str {
        &self.csv.spec.version
    }

    /// The `annotations` map of `metadata/annotations.yaml`.
    pub fn annotations(&self) -> &Value {
        &self.annotations
    }

    /// The `olm.properties` annotation, with `metadata/properties.yaml` appended: a JSON list.
    pub fn properties(&self) -> Option<&str> {
        self.csv.metadata.annotations.get(OLM_PROPERTIES).map(String::as_str)
    }

    /// The ClusterServiceVersion, as written.
    pub fn csv(&self) -> &Object {
        &self.document
    }

    /// The CRDs and other objects that the bundle ships, without namespaces.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// What was left out or mended. There are no errors.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }
}

/// The documents of a JSON or YAML file, less the empty ones.
pub(crate) fn documents(path: &str, bytes: &[u8]) -> Result<Vec<(Origin, Value)>, Finding> {
    let at = |line| Origin { file: path.to_owned(), line: Some(line) };
    let documents = olm_fbc::documents(bytes, olm_fbc::Limits::default())
        .map_err(|error| at(error.line).finding(error.cause.to_string()))?;
    Ok(documents.into_iter().map(|(line, value)| (at(line), value)).collect())
}

/// What the file `metadata/<name>.yaml` holds under the key `name`, if there is such a file.
fn metadata(files: &BTreeMap<String, Vec<u8>>, name: &str) -> Option<Result<(Origin, Value), Finding>> {
    let (path, bytes) =
        EXTENSIONS.iter().find_map(|it| files.get_key_value(&format!("metadata/{name}.{it}")))?;
    Some(documents(path, bytes).map(|documents| {
        let first = documents.into_iter().next().and_then(|(_, mut document)| take(&mut document, name));
        (Origin::file(path), first.unwrap_or_default())
    }))
}

fn annotations(files: &BTreeMap<String, Vec<u8>>) -> Result<Value, Finding> {
    let missing = || Err(Origin::file("metadata/annotations.yaml").finding("the file is missing"));
    let (origin, annotations) = metadata(files, "annotations").unwrap_or_else(missing)?;
    if text(&annotations[PACKAGE]).is_empty() {
        return Err(origin.finding(format!("package name is empty: set the annotation {PACKAGE}")));
    }
    Ok(annotations)
}

fn read_csv(document: &Value, origin: &Origin, findings: &mut Findings) -> Csv {
    let mut fit = Fit::default();
    let mut csv: Csv = fit.conform("", &mut document.clone());
    // Most of a CSV is for people, and `Csv` leaves that out on purpose.
    fit.unknown.retain(|field| field.starts_with("spec.install.spec"));
    for (index, deployment) in csv.spec.install.spec.deployments.iter_mut().enumerate() {
        let path = format!("spec.install.spec.deployments[{index}].spec");
        fit.conform::<DeploymentSpec>(&path, &mut deployment.spec);
        if let Some(pod) = deployment.spec.pointer_mut("/template/spec") {
            deployment.unnamed_ports = distinct_pod(pod);
            for container in items_mut(pod, "/containers") {
                for port in items(&container["ports"]) {
                    deployment.unnamed_ports.remove(text(&port["name"]));
                }
            }
        }
    }
    if let [only] = csv.spec.install.spec.deployments.as_slice() {
        let apis = csv.spec.apiservicedefinitions.owned.iter_mut().map(|api| &mut api.deployment_name);
        let webhooks = csv.spec.webhookdefinitions.iter_mut().map(|webhook| &mut webhook.deployment_name);
        apis.chain(webhooks).filter(|name| name.is_empty()).for_each(|name| name.clone_from(&only.name));
    }
    report(fit, origin, "ClusterServiceVersion", findings);
    csv
}

fn append_properties(csv: &mut Csv, origin: &Origin, (file, more): (Origin, Value)) -> Result<(), Finding> {
    let mut properties: Vec<Value> = match csv.metadata.annotations.get(OLM_PROPERTIES) {
        Some(written) => serde_json::from_str(written).map_err(|error| {
            origin.finding(format!("annotation {OLM_PROPERTIES} must be a JSON list: {error}"))
        })?,
        None => Vec::new(),
    };
    match more {
        Value::Array(more) => properties.extend(more),
        Value::Null => {}
        _ => return Err(file.finding("\"properties\" must be a list")),
    }
    if !properties.is_empty() {
        csv.metadata.annotations.insert(OLM_PROPERTIES.to_owned(), go_json(&properties));
    }
    Ok(())
}

fn report(fit: Fit, origin: &Origin, title: &str, findings: &mut Findings) {
    let unknown = fit.unknown.iter().map(|field| format!("unknown field {field:?} is ignored"));
    let unquoted = fit.unquoted.iter().map(|it| format!("field {:?} should be quoted", it.field));
    let miscased = fit.miscased.iter().map(|field| format!("field {field:?} is written in the wrong case"));
    let flaws = unknown.chain(miscased).chain(unquoted);
    findings.warnings.extend(flaws.map(|flaw| origin.finding(format!("{title}: {flaw}"))));
    findings.errors.extend(fit.mismatches.iter().map(|fault| origin.finding(format!("{title}: {fault}"))));
}
