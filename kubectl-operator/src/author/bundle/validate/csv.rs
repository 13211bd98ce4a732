//! Checks what a ClusterServiceVersion says about its version, its install modes and its APIs.

use std::collections::HashSet;

use olm_bundle::Bundle;
use olm_resolve::{CatalogRange, lenient_version};
use serde_json::Value;

use super::report::Found;
use crate::author::bundle::fields::{items, text, texts};

pub const MODES: [&str; 4] = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];

pub fn check(bundle: &Bundle, found: &mut Found) {
    let spec = &bundle.csv()["spec"];
    versions(bundle, spec, found);
    install_modes(spec, found);
    owned_crds(bundle, spec, found);
    if text(&spec["displayName"]).is_empty() || text(&spec["description"]).is_empty() {
        let message = "without a displayName and a description, people browsing a catalog see only a name";
        found.warning("spec", message, "set spec.displayName and spec.description");
    }
}

fn versions(bundle: &Bundle, spec: &Value, found: &mut Found) {
    if let Err(error) = olm_resolve::Version::new(bundle.version(), None) {
        found.error(
            "spec.version",
            format!("spec.version {error}"),
            "write three numbers, with no leading v",
        );
    }
    let own = bundle.name();
    let replaces = spec["replaces"].as_str().map(|name| ("spec.replaces", name));
    for (field, name) in replaces.into_iter().chain(texts(&spec["skips"]).map(|name| ("spec.skips", name))) {
        if name == own {
            found.warning(field, format!("{field} names the bundle itself"), "name an earlier bundle");
        }
    }
    let range = text(&bundle.csv()["metadata"]["annotations"]["olm.skipRange"]);
    let fault = match (range.parse::<CatalogRange>(), bundle.version().parse()) {
        (Err(error), _) if !range.is_empty() => Some(error.to_string()),
        (Ok(parsed), Ok(own)) if parsed.reaches_above(&own) => {
            Some(format!("{range:?} holds versions newer than {own}, which never move down to it"))
        }
        _ => None,
    };
    if let Some(fault) = fault {
        let fix = format!("write a range such as \">=1.0.0 <{}\"", bundle.version());
        found.warning("metadata.annotations.olm.skipRange", format!("olm.skipRange: {fault}"), fix);
    }
    let floor = &spec["minKubeVersion"];
    if !floor.is_null() && floor != "" && lenient_version(text(floor)).is_none() {
        let message = format!("minKubeVersion {floor} is not a version, and so constrains nothing");
        found.warning("spec.minKubeVersion", message, "write it as \"1.30.0\"");
    }
}

fn install_modes(spec: &Value, found: &mut Found) {
    let mut seen = HashSet::new();
    for (index, mode) in items(&spec["installModes"]).iter().enumerate() {
        let (field, name) = (format!("spec.installModes[{index}].type"), text(&mode["type"]));
        if !MODES.contains(&name) {
            found.warning(
                &field,
                format!("{name:?} is not an install mode"),
                format!("use {}", MODES.join(", ")),
            );
        } else if !seen.insert(name) {
            found.warning(&field, format!("install mode {name} is listed twice"), "remove one of them");
        }
    }
}

fn owned_crds(bundle: &Bundle, spec: &Value, found: &mut Found) {
    for (index, owned) in items(&spec["customresourcedefinitions"]["owned"]).iter().enumerate() {
        let at = |field| format!("spec.customresourcedefinitions.owned[{index}].{field}");
        let Some(crd) = super::crds::all(bundle).find(|crd| owned["name"] == crd.name()) else { continue };
        let (name, kind) = (crd.name(), &crd["spec"]["names"]["kind"]);
        if owned["kind"] != *kind {
            let message = format!("the kind of {name:?} is {kind}, not {}", owned["kind"]);
            found.warning(&at("kind"), message, format!("set kind to {kind}"));
        }
        if !items(&crd["spec"]["versions"]).iter().any(|it| it["name"] == owned["version"]) {
            let message = format!("{name:?} has no version {}", owned["version"]);
            found.warning(&at("version"), message, "name one of the CRD's versions");
        }
    }
}
