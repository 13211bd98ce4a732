//! Finds what reads right to a person and is passed over by the installer: wrong case, and invisible characters.

use olm_fbc::Stray;
use olm_image::Files;
use serde_json::Value;

use super::report::{Found, Report};
use crate::author::bundle::fields::entries;
use crate::author::bundle::input::is_manifest;

const CSV_ANNOTATIONS: [&str; 6] =
    ["olm.skipRange", "olm.properties", "alm-examples", "categories", "containerImage", "description"];
/// The fields of `spec` that decide where a bundle stands in a catalog. The installer checks those that it reads.
const CSV_FIELDS: [&str; 6] =
    ["replaces", "skips", "release", "relatedImages", "minKubeVersion", "nativeAPIs"];

pub fn check_files(files: &Files, report: &mut Report) {
    for (path, bytes) in files.iter().filter(|(path, _)| is_manifest(path) && !path.starts_with("tests/")) {
        // Where it keeps the file from parsing, the installer has named it.
        if let Some((line, stray)) = Stray::find(&bytes[..])
            && !report.findings().iter().any(|it| it.file == *path && it.line == Some(line))
        {
            report.at(path, Some(line)).warning(
                "",
                stray.to_string(),
                "remove it: it is read as part of a key or value",
            );
        }
    }
}

pub fn check_csv(csv: &Value, found: &mut Found) {
    check_keys("metadata.annotations", &csv["metadata"]["annotations"], &CSV_ANNOTATIONS, found);
    check_keys("spec", &csv["spec"], &CSV_FIELDS, found);
}

pub fn check_keys(path: &str, map: &Value, known: &[&str], found: &mut Found) {
    for (key, _) in entries(map) {
        check_name(format!("{path}.{key}").trim_start_matches('.'), key, known, found);
    }
}

pub fn check_name(field: &str, name: &str, known: &[&str], found: &mut Found) {
    if let Some(meant) = known.iter().find(|it| **it != name && it.eq_ignore_ascii_case(name)) {
        found.warning(
            field,
            format!("{name:?} is in the wrong case, and so is ignored"),
            format!("write {meant}"),
        );
    }
}
