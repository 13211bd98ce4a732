//! Checks the files under `metadata/`.

use olm_fbc::Constraint;
use olm_image::Files;
use olm_resolve::CatalogRange;
use serde::Deserialize;
use serde_json::Value;

use super::report::{Found, Report};
use crate::author::bundle::annotations::{CHANNELS, LAYOUT, PACKAGE};
use crate::author::bundle::fields::{items, text};
use crate::author::bundle::input::{documents, metadata_path};
use crate::author::bundle::names::is_subdomain;

pub fn check(files: &Files, report: &mut Report) {
    for (name, check) in
        [("annotations", annotations as fn(&Value, &mut Found)), ("dependencies", dependencies)]
    {
        // The installer has reported a file that is missing or doesn't parse.
        if let Some(path) = metadata_path(files, name)
            && let Some((line, document)) = documents(&files[&path]).unwrap_or_default().first()
        {
            check(&document[name], &mut report.at(&path, Some(*line)));
        }
    }
}

fn annotations(annotations: &Value, found: &mut Found) {
    let at = |key| format!("annotations.{key}");
    let package = text(&annotations[PACKAGE]);
    if !package.is_empty() && !is_subdomain(package) {
        let message = format!("no ClusterExtension can ask for {package:?}, which is not a DNS subdomain");
        found.error(&at(PACKAGE), message, "use lowercase letters, digits, hyphens and dots");
    }
    for (key, wanted) in LAYOUT {
        if text(&annotations[key]).trim_end_matches('/') != wanted.trim_end_matches('/') {
            found.warning(
                &at(key),
                format!("annotation {key} is not {wanted:?}"),
                format!("set it to {wanted}"),
            );
        }
    }
    if annotations[CHANNELS].is_null() || annotations[CHANNELS] == "" {
        let fix = format!("set {CHANNELS} to a list such as stable,fast");
        found.warning(&at(CHANNELS), "the bundle names no channel", fix);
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
            "olm.package" => &["packageName", "version"],
            "olm.gvk" => &["version", "kind"],
            "olm.label" => &["label"],
            "olm.constraint" => &[],
            _ => {
                let fix = "use olm.package, olm.gvk, olm.label or olm.constraint";
                found.warning(&at("type"), format!("{kind:?} is not a type of dependency"), fix);
                continue;
            }
        };
        for key in required.iter().filter(|key| text(&value[**key]).is_empty()) {
            found.warning(&at("value"), format!("an {kind} dependency has no {key}"), "set it, as a string");
        }
        if let ("olm.package", Some(range)) = (kind, value["version"].as_str())
            && let Err(error) = range.parse::<CatalogRange>()
        {
            found.warning(
                &at("value.version"),
                error.to_string(),
                "write a range such as \">=1.2.0 <2.0.0\"",
            );
        }
        if kind == "olm.constraint"
            && let Err(error) = Constraint::deserialize(value)
        {
            let fix = "give it one of package, gvk, cel, all, any and not";
            found.warning(&at("value"), format!("the constraint cannot be read: {error}"), fix);
        }
    }
}
