//! Checks a bundle's dependencies and other properties, by handing them to the resolver.

use olm_bundle::Bundle;
use olm_fbc::Property;
use olm_image::Files;
use olm_resolve::lenient_version;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::report::{Found, Report};
use super::spelling;
use crate::author::bundle::fields::{items, text};
use crate::author::bundle::input::{documents, metadata_path};

const ANNOTATION: &str = "metadata.annotations.olm.properties";
const TYPES: [&str; 9] = [
    Property::PACKAGE,
    Property::PACKAGE_REQUIRED,
    Property::GVK,
    Property::GVK_REQUIRED,
    Property::LABEL,
    Property::LABEL_REQUIRED,
    Property::CONSTRAINT,
    Property::MAX_OPENSHIFT_VERSION,
    Property::MAX_KUBE_VERSION,
];

pub fn check(bundle: &Bundle, files: &Files, report: &mut Report) {
    let errors = report.errors();
    let properties = metadata_path(files, "properties");
    // The installer takes dependencies from any file here, and has reported one that doesn't parse.
    for (path, bytes) in files.iter().filter(|(path, _)| path.starts_with("metadata/")) {
        for (line, document) in documents(bytes).unwrap_or_default() {
            let found = &mut report.at(path, Some(line));
            spelling::check_keys("", &document, &["annotations", "dependencies", "properties"], found);
            dependencies(&document["dependencies"], found);
            if Some(path) == properties.as_ref() {
                for (index, property) in items(&document["properties"]).iter().enumerate() {
                    declared(&format!("properties[{index}]"), property, found);
                }
            }
        }
    }
    let found = &mut report.about(bundle.csv());
    match bundle.csv()["metadata"]["annotations"]["olm.properties"]
        .as_str()
        .map(serde_json::from_str::<Vec<Value>>)
    {
        Some(Ok(list)) => list.iter().for_each(|property| declared(ANNOTATION, property, found)),
        // With a properties file, the installer refuses this itself.
        Some(Err(error)) if properties.is_none() => {
            let message = format!("olm.properties is ignored, since it is no JSON list: {error}");
            found.warning(ANNOTATION, message, "write a list whose items each have a type and a value");
        }
        _ => {}
    }
    // Some faults are in no one property: two that exclude each other, or too many. Its version has its own check.
    if report.errors() == errors && olm_resolve::Version::new(bundle.version(), None).is_ok() {
        let (entry, found) = (bundle.blob(""), &mut report.about(bundle.csv()));
        for error in
            [entry.prerequisites().err(), entry.max_kube_version().err(), entry.max_openshift_version().err()]
        {
            let ignored = error.map(|error| format!("what the bundle asks of a cluster is ignored: {error}"));
            ignored.into_iter().for_each(|message| found.warning("spec", message, "correct that field"));
        }
        is_usable("spec", entry, found);
    }
}

fn dependencies(list: &Value, found: &mut Found) {
    if !list.is_array() && !list.is_null() {
        found.warning("dependencies", "\"dependencies\" is not a list", "list items with a type and a value");
    }
    for (index, dependency) in items(list).iter().enumerate() {
        let at = |field| format!("dependencies[{index}].{field}");
        let (kind, value) = (text(&dependency["type"]), &dependency["value"]);
        let required: &[&str] = match kind {
            Property::PACKAGE => &["packageName", "version"],
            Property::GVK => &["version", "kind"],
            Property::LABEL => &["label"],
            Property::CONSTRAINT => &[],
            _ => {
                let fix = "use olm.package, olm.gvk, olm.label or olm.constraint";
                found.warning(&at("type"), format!("{kind:?} is not a type of dependency"), fix);
                &[]
            }
        };
        if is_usable(&at("value"), entry_with(olm_bundle::requirement(dependency)), found) {
            for key in required.iter().filter(|key| text(&value[**key]).is_empty()) {
                found.warning(
                    &at("value"),
                    format!("an {kind} dependency has no {key}"),
                    "set it, as a string",
                );
            }
        }
    }
}

fn declared(field: &str, written: &Value, found: &mut Found) {
    let kind = text(&written["type"]);
    spelling::check_name(field, kind, &TYPES, found);
    let entry = entry_with(Property {
        kind: kind.to_owned(),
        value: to_raw_value(&written["value"]).unwrap_or_default(),
    });
    for limit in [entry.max_kube_version(), entry.max_openshift_version()].into_iter().flatten().flatten() {
        if lenient_version(&limit).is_none() {
            found.warning(
                field,
                format!("{kind} {limit:?} is not a version, and so limits nothing"),
                "write it as \"1.34\"",
            );
        }
    }
    if kind != Property::PACKAGE {
        is_usable(field, entry, found);
    }
}

/// A catalog entry that is sound but for this property.
fn entry_with(property: Property) -> olm_fbc::Bundle {
    let version = to_raw_value(&json!({"packageName": "", "version": "0.0.0"})).unwrap_or_default();
    let package = Property { kind: Property::PACKAGE.to_owned(), value: version };
    olm_fbc::Bundle { properties: vec![package, property], ..olm_fbc::Bundle::default() }
}

/// Reports why the resolver would never choose this entry.
fn is_usable(field: &str, entry: olm_fbc::Bundle, found: &mut Found) -> bool {
    let source = olm_fbc::Package { bundles: vec![entry], ..olm_fbc::Package::default() };
    let package = olm_resolve::Package::new("", &source);
    let Some(defect) = package.defects().next() else { return true };
    let fix = "correct it; a version range is written as \">=1.2.0 <2.0.0\"";
    found.error(field, format!("no cluster would choose the bundle: {defect}"), fix);
    false
}
