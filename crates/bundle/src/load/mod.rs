//! Reads the files of a registry+v1 bundle, and mends what OLM v0 would have let pass.

mod kinds;
mod lists;
mod manifests;
mod reader;
mod validate;

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DeploymentSpec;
use olm_fbc::Limits;
use serde_json::Value;

pub(crate) use self::kinds::Kind;
pub use self::lists::distinct_lists;
pub(crate) use self::lists::{distinct_pod, number_port};
use self::manifests::Manifests;
pub(crate) use self::reader::Reader;
use crate::conform::{Fit, Mismatch};
use crate::csv::Csv;
use crate::declared::Declared;
use crate::fields::{go_json, items, items_mut, take, text};
use crate::object::merge_duplicates;
use crate::{Finding, Findings, InvalidBundle, Object, Origin, Values};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const PACKAGE: &str = "operators.operatorframework.io.bundle.package.v1";
const OLM_PROPERTIES: &str = "olm.properties";
const PROPERTY_LIST: &str = "write a list whose items each have a type and a value";

/// A registry+v1 bundle that can be installed.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub(crate) csv: Csv,
    pub(crate) objects: Vec<Object>,
    pub(crate) dependencies: Vec<Value>,
    document: Object,
    pub(crate) declared: Declared,
    annotations: Value,
    findings: Findings,
    parsed_size: usize,
}

impl Bundle {
    /// Reads a bundle from its files, keyed by path such as `manifests/widgets.yaml`.
    ///
    /// Each file is freed as soon as it is parsed. The error holds every fault, not only the first.
    pub fn load(files: BTreeMap<String, Vec<u8>>) -> Result<Self, InvalidBundle> {
        Self::load_within(files, Limits::default())
    }

    /// [`Bundle::load`], with other limits than the default ones.
    pub fn load_within(files: BTreeMap<String, Vec<u8>>, limits: Limits) -> Result<Self, InvalidBundle> {
        let bundle = Self::read(files, limits)?;
        if bundle.findings.errors.is_empty() { Ok(bundle) } else { Err(InvalidBundle(bundle.findings)) }
    }

    /// Reads as much of a bundle as makes sense, for a closer look at its faults: the result may have
    /// errors among its findings, and then must not be installed. Fails only without a ClusterServiceVersion.
    pub fn inspect(files: BTreeMap<String, Vec<u8>>) -> Result<Self, InvalidBundle> {
        Self::read(files, Limits::default())
    }

    fn read(mut files: BTreeMap<String, Vec<u8>>, limits: Limits) -> Result<Self, InvalidBundle> {
        let mut findings = Findings::default();
        let mut reader = Reader::new(limits);
        let annotations = annotations(&files, &mut reader)
            .map_err(|finding| findings.errors.push(finding))
            .unwrap_or_default();
        let declared = Declared::take(&mut files, &mut reader, &mut findings);
        let properties = metadata(&files, "properties", &mut reader);
        let dependencies = dependencies(&files, &mut reader, &mut findings);
        let mut manifests = Manifests::default();
        for (path, bytes) in files.into_iter().filter(|(path, _)| path.starts_with("manifests/")) {
            manifests.read(&path, &bytes, &mut reader, &mut findings);
        }
        let parsed_size = reader.finish()?;
        let objects = merge_duplicates(manifests.objects, &mut findings.warnings);
        let Some((origin, document)) = manifests.csv.and_then(|csv| Some((csv.origin()?.clone(), csv)))
        else {
            let missing = Origin::file("manifests/").finding("no ClusterServiceVersion found");
            findings.errors.push(missing.fix("add one, as `kubectl operator bundle generate` does"));
            return Err(InvalidBundle(findings));
        };

        let mut csv = read_csv(&document, &origin, &mut findings);
        if let Some(file) = properties {
            findings.errors.extend(file.and_then(|file| append_properties(&mut csv, &origin, file)).err());
        }
        findings.errors.extend(validate::faults(&csv, &objects, &origin));
        Ok(Self { csv, objects, dependencies, document, declared, annotations, findings, parsed_size })
    }

    /// The bytes of memory that its documents took once parsed, as counted against [`Limits::parsed_bytes`].
    pub fn parsed_size(&self) -> usize {
        self.parsed_size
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

    /// The ClusterServiceVersion's `spec.install.spec`, as mended.
    pub fn strategy(&self) -> Value {
        serde_json::json!(self.csv.spec.install.spec)
    }

    /// The CRDs and other objects that the bundle ships, without namespaces.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// The settings that its publisher declares.
    pub fn values(&self) -> Option<&Values> {
        self.declared.values.as_ref()
    }

    /// The bundle as it is before any values are applied.
    #[must_use]
    pub fn without_values(&self) -> Self {
        let mut bare = self.clone();
        bare.declared.values = None;
        bare
    }

    /// What was left out or mended. There are no errors, unless [`Bundle::inspect`] read the bundle.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }
}

/// What the file `metadata/<name>.yaml` holds under the key `name`, if there is such a file.
fn metadata(
    files: &BTreeMap<String, Vec<u8>>,
    name: &str,
    reader: &mut Reader,
) -> Option<Result<(Origin, Value), Finding>> {
    let (path, bytes) =
        EXTENSIONS.iter().find_map(|it| files.get_key_value(&format!("metadata/{name}.{it}")))?;
    Some(reader.documents(path, bytes).map(|documents| {
        let first = documents.into_iter().next().and_then(|(_, mut document)| take(&mut document, name));
        (Origin::file(path), first.unwrap_or_default())
    }))
}

fn annotations(files: &BTreeMap<String, Vec<u8>>, reader: &mut Reader) -> Result<Value, Finding> {
    let missing = || {
        Err(Origin::file("metadata/annotations.yaml")
            .finding("the file is missing")
            .fix("add it, with the package's name under `annotations`"))
    };
    let (origin, annotations) = metadata(files, "annotations", reader).unwrap_or_else(missing)?;
    if text(&annotations[PACKAGE]).is_empty() {
        return Err(origin
            .finding(format!("package name is empty: set the annotation {PACKAGE}"))
            .at("annotations")
            .fix("name the package"));
    }
    Ok(annotations)
}

/// Like opm, goes by content and not by name. Upstream installs without reading these, so no fault is fatal.
fn dependencies(
    files: &BTreeMap<String, Vec<u8>>,
    reader: &mut Reader,
    findings: &mut Findings,
) -> Vec<Value> {
    let mut all = Vec::new();
    for (path, bytes) in files.iter().filter(|(path, _)| path.starts_with("metadata/")) {
        match reader.documents(path, bytes) {
            Ok(read) => all.extend(read.iter().flat_map(|(_, it)| items(&it["dependencies"])).cloned()),
            Err(Finding { origin, message, fix, .. }) if path.starts_with("metadata/dependencies.") => {
                findings
                    .warnings
                    .push(origin.finding(format!("the dependencies are ignored: {message}")).fix(fix));
            }
            Err(_) => {}
        }
    }
    all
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
            // The API server copies this old alias to `serviceAccountName`, which would then outrank a new one.
            if let Some(account) = pod.get("serviceAccount").cloned()
                && pod["serviceAccountName"].as_str().is_none_or(str::is_empty)
            {
                pod["serviceAccountName"] = account;
            }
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
            origin
                .finding(format!("annotation {OLM_PROPERTIES} must be a JSON list: {error}"))
                .at(format!("metadata.annotations.{OLM_PROPERTIES}"))
                .fix(PROPERTY_LIST)
        })?,
        None => Vec::new(),
    };
    match more {
        Value::Array(more) => properties.extend(more),
        Value::Null => {}
        _ => return Err(file.finding("\"properties\" must be a list").at("properties").fix(PROPERTY_LIST)),
    }
    if !properties.is_empty() {
        csv.metadata.annotations.insert(OLM_PROPERTIES.to_owned(), go_json(&properties));
    }
    Ok(())
}

fn report(fit: Fit, origin: &Origin, title: &str, findings: &mut Findings) {
    let finding =
        |field: &str, what: String, fix| origin.finding(format!("{title}: {what}")).at(field).fix(fix);
    for field in &fit.unknown {
        let what = format!("unknown field {field:?} is ignored");
        findings.warnings.push(finding(field, what, "check its spelling and indentation, or remove it"));
    }
    for field in &fit.miscased {
        let what = format!("field {field:?} is written in the wrong case");
        findings.warnings.push(finding(field, what, "spell it as the API does"));
    }
    for Mismatch { field, .. } in &fit.unquoted {
        findings.warnings.push(finding(
            field,
            format!("field {field:?} should be quoted"),
            "put the value in quotes",
        ));
    }
    for fault in &fit.mismatches {
        findings.errors.push(finding(&fault.field, fault.to_string(), "give it a value of the wanted type"));
    }
}
