//! Sorts the documents under `manifests/` into the CSV, objects to install, and strays.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::kinds::Kind;
use super::{EXTENSIONS, Reader, report};
use crate::conform::Fit;
use crate::fields::{is_empty, map_at, name, set, take, text};
use crate::{Findings, Object, Origin, crd};

const MOVE_OUT: &str = "move it out of manifests/";
const STRAY: &str = "remove it: samples go in the annotation alm-examples, and the operator creates the rest";

/// What `manifests/` holds.
#[derive(Default)]
pub struct Manifests {
    pub csv: Option<Object>,
    pub objects: Vec<Object>,
}

impl Manifests {
    /// Takes in the file at `path`, which is under `manifests/`.
    pub fn read(&mut self, path: &str, bytes: &[u8], reader: &mut Reader, findings: &mut Findings) {
        if path.matches('/').count() > 1 {
            let nested = Origin::file(path).finding("only files directly in manifests/ are installed");
            findings.left_out.push(nested.fix("move it up into manifests/, or remove it"));
            return;
        }
        let manifest = path.rsplit_once('.').is_some_and(|(_, extension)| {
            EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        });
        match reader.documents(path, bytes) {
            Ok(documents) => {
                documents.into_iter().for_each(|(origin, value)| self.add(origin, value, findings))
            }
            // Installing without it would hide the loss of an object that the operator needs.
            Err(finding) if manifest => findings.errors.push(finding),
            Err(_) => {
                findings.left_out.push(Origin::file(path).finding("neither YAML nor JSON").fix(MOVE_OUT))
            }
        }
    }

    fn add(&mut self, origin: Origin, mut value: Value, findings: &mut Findings) {
        if text(&value["kind"]).ends_with("List")
            && let Some(Value::Array(items)) = take(&mut value, "items")
        {
            let kind = text(&value["kind"]).trim_end_matches("List");
            for mut item in items {
                // The items of a typed list, such as a RoleList, need not repeat their type.
                if item.is_object() && is_empty(&item["kind"]) && !kind.is_empty() {
                    set(&mut item, &[], "kind", kind);
                    set(&mut item, &[], "apiVersion", value["apiVersion"].clone());
                }
                self.add(origin.clone(), item, findings);
            }
            return;
        }
        match text(&value["kind"]) {
            "" => findings.left_out.push(
                origin
                    .finding("not a Kubernetes object: it has no kind")
                    .fix("give it a kind, or move it out of manifests/"),
            ),
            "ClusterServiceVersion" => {
                let why = format!("is replaced by the one in {origin}");
                let earlier = self.csv.replace(Object::shipped(value, origin));
                findings.left_out.extend(
                    earlier
                        .and_then(|csv| csv.finding(&why))
                        .map(|it| it.fix("keep one ClusterServiceVersion")),
                );
            }
            _ => self.objects.extend(installable(origin, value, findings)),
        }
    }
}

/// The object as it can be applied, less its namespace.
fn installable(origin: Origin, mut value: Value, findings: &mut Findings) -> Option<Object> {
    let written = text(&value["apiVersion"]).to_owned();
    let title = format!("{} {:?}", text(&value["kind"]).escape_debug(), name(&value));
    let known =
        Kind::named(text(&value["kind"])).and_then(|kind| Some((kind, kind.api_version_for(&written)?)));
    let Some((kind, api_version)) = known else {
        findings.left_out.push(
            origin
                .finding(format!("{title} of {written:?} is not a kind that bundles install"))
                .at("kind")
                .fix(STRAY),
        );
        return None;
    };
    if kind.name == "ServiceAccount" && name(&value) == "default" {
        findings.left_out.push(
            origin
                .finding(format!("{title} belongs to the namespace"))
                .at("metadata.name")
                .fix("give the account a name of its own"),
        );
        return None;
    }
    if written != api_version {
        findings.warnings.push(
            origin
                .finding(format!("{title}: apiVersion {written:?} is read as {api_version}"))
                .at("apiVersion")
                .fix("write the object for the current API version"),
        );
        convert(&mut value, kind, &written);
        set(&mut value, &[], "apiVersion", api_version);
    }

    let mut fit = Fit::default();
    take(&mut value, "status");
    let metadata = map_at(&mut value, &["metadata"]);
    metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    if let Some(annotations) = metadata.get_mut("annotations") {
        take(annotations, "kubectl.kubernetes.io/last-applied-configuration");
    }
    match kind.conform {
        Some(conform) => conform(&mut fit, &mut value),
        None => drop(fit.conform::<ObjectMeta>("metadata", &mut value["metadata"])),
    }
    report(fit, &origin, &title, findings);
    if name(&value).is_empty() {
        findings.errors.push(
            origin
                .finding(format!("{} has no metadata.name", kind.name))
                .at("metadata")
                .fix("give it a name"),
        );
        return None;
    }
    Some(Object::shipped(value, origin))
}

/// Carries the meaning of a removed API version over. The kinds not named here kept their shape.
fn convert(value: &mut Value, kind: &Kind, written: &str) {
    match kind.name {
        "CustomResourceDefinition"
            if written.ends_with("v1beta1") || value["spec"]["version"].is_string() =>
        {
            crd::from_v1beta1(value);
        }
        // An empty selector matched no pod in v1beta1, and matches all in v1.
        "PodDisruptionBudget" if written.ends_with("v1beta1") => {
            let selector = &value["spec"]["selector"];
            if is_empty(&selector["matchLabels"]) && is_empty(&selector["matchExpressions"]) {
                map_at(value, &["spec"]).remove("selector");
            }
        }
        _ => {}
    }
}
