//! What a fresh install wouldn't have, and server-side apply would leave behind.
//!
//! An apply removes only what its manager alone held. So a default, a key that was written as `stringData`, or a
//! field that a restore or another installer holds too, would outlive the manifest that caused it. Where that is
//! one half of a union, the API server refuses the upgrade for good.

use olm_bundle::fields::text;
use olm_cluster::{Kind, kinds};
use serde_json::Value;

use super::fields::Field;

/// Fields of Kubernetes' own types, of which one map may have only one.
const UNIONS: [&[&str]; 5] = [
    &["value", "valueFrom"],
    &["configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"],
    &["exec", "httpGet", "tcpSocket", "grpc", "sleep"],
    &["minAvailable", "maxUnavailable"],
    &["url", "service"],
];

/// The paths of the live fields that must go, and that applying `wanted` would not remove.
pub fn find(kind: &Kind, wanted: &Value, root: &Field) -> Vec<Vec<String>> {
    let mut stale = Vec::new();
    // A custom resource's fields mean what its CRD says, and a Secret's keys can have any name.
    let has_unions = !kind.is_custom() && !kind.is(&kinds::SECRET) && !kind.is(&kinds::CONFIG_MAP);
    visit(wanted, root, has_unions, &mut stale);
    stale.retain(|field| !field.is_ours() || field.others().next().is_some());
    stale.into_iter().map(|field| field.path).collect()
}

fn visit<'a>(wanted: &Value, field: &Field<'a>, has_unions: bool, stale: &mut Vec<Field<'a>>) {
    if let Some(list) = field.keyed() {
        for (item, wanted) in list.beside(wanted) {
            match wanted {
                Some(wanted) => visit(wanted, item, has_unions, stale),
                // What others added to a container or a volume makes no sense without it.
                None if !item.previous.is_null() => stale.push(item.clone()),
                None => {}
            }
        }
    }
    // An apply replaces an atomic map whole. One that was applied empty, as `strategy: {}`, only looks atomic.
    let is_atomic = !field.is_granular();
    let has_unions = has_unions && !["metadata", "labels", "annotations"].contains(&field.name());
    for (name, child) in field.children().filter(|(name, _)| !["status", "managedFields"].contains(name)) {
        if wanted[name].is_null() && has_unions && is_displaced(name, wanted, field) {
            stale.push(child);
        } else if is_atomic || wanted[name].is_null() && child.previous.is_null() {
            // It is a default, or someone's addition.
        } else if !wanted[name].is_null() {
            visit(&wanted[name], &child, has_unions, stale);
        } else if has_unions && name.ends_with("Probe") {
            stale.push(child);
        } else if child.is_granular() || child.keyed().is_some() {
            visit(&Value::Null, &child, has_unions, stale);
        } else if child.has(child.previous) {
            stale.push(child);
        }
    }
}

/// Whether the live field `name`, which `wanted` lacks, can't stand beside what `wanted` has, or only follows
/// from something that it no longer has.
fn is_displaced(name: &str, wanted: &Value, parent: &Field) -> bool {
    let is_set = |name: &str| !wanted[name].is_null() && wanted[name] != "";
    let changes = |name: &str| !parent.child(name).has(&wanted[name]);
    match (parent.name(), name) {
        ("volumes", _) if parent.is_item() => wanted.as_object().is_some_and(|volume| volume.len() > 1),
        ("strategy" | "updateStrategy", "rollingUpdate") => {
            is_set("type") && wanted["type"] != "RollingUpdate"
        }
        ("strategy" | "updateStrategy", "type") => {
            is_set("rollingUpdate") && parent.live["type"] != "RollingUpdate"
        }
        ("rollingUpdate", _) => false,
        // Kubernetes wrote these while the role was aggregated, and doesn't take them back.
        ("", "rules") => parent.previous["aggregationRule"].is_object() && !is_set("aggregationRule"),
        ("conversion", "webhook") => is_set("strategy") && wanted["strategy"] != "Webhook",
        // An operator may set up conversion by itself, and then the strategy is not ours.
        ("spec", "conversion") => parent.at(&["conversion", "strategy"]).is_ours(),
        // The API server copies this old alias from serviceAccountName, and back if that is missing.
        ("spec", "serviceAccount") => {
            !parent.previous["serviceAccountName"].is_null() && !is_set("serviceAccountName")
        }
        ("containers" | "initContainers", "imagePullPolicy") => {
            let policy = parent.child(name);
            policy.is_unheld()
                && changes("image")
                && *policy.live != default_pull_policy(text(&wanted["image"]))
        }
        _ => UNIONS.iter().any(|union| union.contains(&name) && union.iter().any(|other| is_set(other))),
    }
}

fn default_pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    match name.rsplit('/').next().unwrap_or_default().split_once(':') {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}
