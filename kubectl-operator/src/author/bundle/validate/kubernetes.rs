//! Checks a bundle against one version of Kubernetes.

use olm_bundle::Bundle;
use olm_image::Files;
use olm_resolve::lenient_version;
use semver::Version;
use serde_json::Value;

use super::report::{Found, Report};
use crate::author::bundle::fields::{items, text, texts};
use crate::author::bundle::input::documents;
use crate::removed_apis::Removal;

/// Parses `--kube-version`.
pub fn version(text: &str) -> Result<Version, &'static str> {
    lenient_version(text).filter(|it| it.major == 1).ok_or("write a version such as 1.34")
}

pub fn check(bundle: &Bundle, files: &Files, target: &Version, report: &mut Report) {
    let gone = |removal: &&Removal| removal.minor <= target.minor;
    // The installer converts these, so they are read as they were written.
    for (path, bytes) in files.iter().filter(|(path, _)| path.starts_with("manifests/")) {
        for (line, object) in documents(bytes).unwrap_or_default() {
            if let Some(removal) =
                Removal::of_kind(text(&object["apiVersion"]), text(&object["kind"])).filter(gone)
            {
                report.at(path, Some(line)).warning("apiVersion", removal.to_string(), fix(removal));
            }
        }
    }
    for role in bundle.objects().iter().filter(|it| it.kind().ends_with("Role")) {
        rules("rules", &role["rules"], target, &mut report.about(role));
    }

    let (spec, strategy) = (&bundle.csv()["spec"], bundle.strategy());
    let found = &mut report.about(bundle.csv());
    limits(bundle, target, found);
    for (index, api) in items(&spec["nativeAPIs"]).iter().enumerate() {
        let api_version = format!("{}/{}", text(&api["group"]), text(&api["version"]));
        if let Some(removal) = Removal::of_kind(&api_version, text(&api["kind"])).filter(gone) {
            found.error(
                &format!("spec.nativeAPIs[{index}]"),
                format!("{removal}, and the bundle needs it"),
                fix(removal),
            );
        }
    }
    for list in ["permissions", "clusterPermissions"] {
        for (index, grant) in items(&strategy[list]).iter().enumerate() {
            rules(&format!("spec.install.spec.{list}[{index}].rules"), &grant["rules"], target, found);
        }
    }
    for (index, webhook) in items(&spec["webhookdefinitions"]).iter().enumerate() {
        rules(&format!("spec.webhookdefinitions[{index}].rules"), &webhook["rules"], target, found);
    }
}

fn fix(removal: &Removal) -> String {
    removal.successor.map_or("do without it".to_owned(), |successor| format!("use {successor}"))
}

fn limits(bundle: &Bundle, target: &Version, found: &mut Found) {
    let minor = |version: &Version| (version.major, version.minor);
    let floor = lenient_version(text(&bundle.csv()["spec"]["minKubeVersion"]));
    if let Some(floor) = floor.filter(|floor| minor(floor) > minor(target)) {
        let message = format!("the bundle needs Kubernetes {floor} or later");
        found.error("spec.minKubeVersion", message, "lower minKubeVersion, if the operator works there");
    }
    let properties: Vec<Value> =
        serde_json::from_str(bundle.properties().unwrap_or_default()).unwrap_or_default();
    for property in properties.iter().filter(|it| it["type"] == "olm.maxKubeVersion") {
        let written = property["value"].to_string();
        if let Some(last) = lenient_version(written.trim_matches('"')).filter(|it| minor(it) < minor(target))
        {
            let message = format!("the bundle supports Kubernetes up to {}.{}", last.major, last.minor);
            let fix = "raise the property olm.maxKubeVersion, if the operator works there";
            found.error("metadata.annotations.olm.properties", message, fix);
        }
    }
}

/// A rule on a removed resource is harmless, but suggests that the operator still calls it.
fn rules(path: &str, rules: &Value, target: &Version, found: &mut Found) {
    for (index, rule) in items(rules).iter().enumerate() {
        let groups = texts(&rule["apiGroups"]);
        for resource in texts(&rule["resources"]) {
            for removal in groups.clone().filter_map(|group| Removal::of_resource(group, resource)) {
                // A rule that names the successor's group too is written for old and new clusters alike.
                let moved = removal.successor.and_then(|it| it.split_once('/')).map(|(group, _)| group);
                if removal.minor <= target.minor && !groups.clone().any(|group| Some(group) == moved) {
                    let message = format!("{removal}, and this rule is about it");
                    found.warning(&format!("{path}[{index}]"), message, fix(removal));
                }
            }
        }
    }
}
