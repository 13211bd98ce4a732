//! Checks webhook definitions by the rules of the API server.

use olm_bundle::Bundle;
use serde_json::Value;

use super::report::Found;
use crate::author::bundle::fields::{items, text, texts};

const CHOICES: [(&str, [&str; 2]); 3] = [
    ("failurePolicy", ["Fail", "Ignore"]),
    ("matchPolicy", ["Exact", "Equivalent"]),
    ("reinvocationPolicy", ["Never", "IfNeeded"]),
];
const OPERATIONS: [&str; 5] = ["*", "CREATE", "UPDATE", "DELETE", "CONNECT"];

pub fn check(bundle: &Bundle, found: &mut Found) {
    for (index, webhook) in items(&bundle.csv()["spec"]["webhookdefinitions"]).iter().enumerate() {
        let path = format!("spec.webhookdefinitions[{index}]");
        let title = format!("webhook {}", webhook["generateName"]);
        let converts = webhook["type"] == "ConversionWebhook";
        if converts && items(&webhook["conversionCRDs"]).is_empty() {
            found.warning(&path, format!("{title} converts no CRD"), "list its conversionCRDs, or remove it");
            continue;
        }
        let versions = &webhook["admissionReviewVersions"];
        if !items(versions).is_empty() && !texts(versions).any(|it| matches!(it, "v1" | "v1beta1")) {
            let message = format!("{title} speaks no review version that Kubernetes does");
            found.error(&format!("{path}.admissionReviewVersions"), message, "most servers speak [v1]");
        }
        if webhook["webhookPath"].as_str().is_some_and(|it| !it.is_empty() && !it.starts_with('/')) {
            let message = format!("the path of {title} is relative");
            found.error(&format!("{path}.webhookPath"), message, "start it with a slash");
        }
        if !converts {
            admission(&path, &title, webhook, found);
        }
    }
}

fn admission(path: &str, title: &str, webhook: &Value, found: &mut Found) {
    let mutates = webhook["type"] == "MutatingAdmissionWebhook";
    for (key, choices) in CHOICES.into_iter().filter(|(key, _)| mutates || *key != "reinvocationPolicy") {
        if !webhook[key].is_null() && !choices.contains(&text(&webhook[key])) {
            let message = format!("{title} has the {key} {}", webhook[key]);
            found.error(&format!("{path}.{key}"), message, format!("use {}", choices.join(" or ")));
        }
    }
    if let Some(seconds) = webhook["timeoutSeconds"].as_i64().filter(|it| !(1..=30).contains(it)) {
        let message = format!("{title} has a timeout of {seconds} seconds");
        found.error(&format!("{path}.timeoutSeconds"), message, "use 1 to 30");
    }
    if items(&webhook["rules"]).is_empty() {
        found.warning(path, format!("{title} has no rules, and is never called"), "add rules, or remove it");
    }
    for (index, rule) in items(&webhook["rules"]).iter().enumerate() {
        let path = format!("{path}.rules[{index}]");
        for key in ["apiGroups", "apiVersions", "operations", "resources"] {
            if items(&rule[key]).is_empty() {
                found.error(&path, format!("a rule of {title} has no {key}"), "list at least one");
            }
        }
        for operation in texts(&rule["operations"]).filter(|it| !OPERATIONS.contains(it)) {
            let fix = format!("use {}", OPERATIONS.join(", "));
            found.error(&format!("{path}.operations"), format!("{operation:?} is not an operation"), fix);
        }
    }
}
