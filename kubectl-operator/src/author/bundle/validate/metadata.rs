//! Checks `metadata/annotations.yaml`.

use olm_image::Files;
use serde_json::Value;

use super::report::{Found, Report};
use super::spelling;
use crate::author::bundle::annotations::{CHANNELS, DEFAULT_CHANNEL, LAYOUT, PACKAGE};
use crate::author::bundle::fields::text;
use crate::author::bundle::input::{documents, metadata_path};
use crate::author::bundle::names::is_subdomain;

pub fn check(files: &Files, report: &mut Report) {
    // The installer has reported a file that is missing or doesn't parse.
    if let Some(path) = metadata_path(files, "annotations")
        && let Some((line, document)) = documents(&files[&path]).unwrap_or_default().first()
    {
        annotations(&document["annotations"], &mut report.at(&path, Some(*line)));
    }
}

fn annotations(annotations: &Value, found: &mut Found) {
    let at = |key| format!("annotations.{key}");
    let known = [&[PACKAGE, CHANNELS, DEFAULT_CHANNEL][..], &LAYOUT.map(|(key, _)| key)].concat();
    spelling::check_keys("annotations", annotations, &known, found);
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
