//! The namespace that a bundle suggests for itself.

use std::collections::BTreeMap;

use olm_bundle::fields::{entries, name};
use serde_json::{Map, Value, json};

const NAME: &str = "operatorframework.io/suggested-namespace";
const TEMPLATE: &str = "operatorframework.io/suggested-namespace-template";

/// What the annotations of a ClusterServiceVersion suggest.
#[derive(Debug, Default, PartialEq)]
pub struct Suggestion {
    pub namespace: Option<String>,
    /// The labels and annotations that it should have, wherever the operator goes.
    metadata: Map<String, Value>,
}

impl Suggestion {
    /// Kubernetes' own namespaces and `system`, which holds olm-rs's Secrets, are only for an admin to choose.
    pub fn of(annotations: &BTreeMap<String, String>, system: &str) -> Self {
        // Real templates have trailing commas, which YAML allows.
        let template: Value =
            annotations.get(TEMPLATE).and_then(|it| serde_saphyr::from_str(it).ok()).unwrap_or_default();
        let reserved = ["default", "kube-system", "kube-public", "kube-node-lease", system];
        let named = [name(&template), annotations.get(NAME).map_or("", |it| it.trim())];
        let namespace = named.into_iter().find(|it| !it.is_empty());
        let is_strings =
            |map: &Value| entries(map).next().is_some() && entries(map).all(|it| it.1.is_string());
        let maps = entries(&template["metadata"])
            .filter(|(key, map)| ["labels", "annotations"].contains(&key.as_str()) && is_strings(map));
        Self {
            namespace: namespace
                .filter(|it| olm_bundle::is_label(it) && !reserved.contains(it))
                .map(str::to_owned),
            metadata: maps.map(|(key, map)| (key.clone(), map.clone())).collect(),
        }
    }

    /// For `spec.objects`, if the template asks for anything.
    pub fn template(&self, namespace: &str) -> Option<Map<String, Value>> {
        let mut metadata = Some(self.metadata.clone()).filter(|it| !it.is_empty())?;
        metadata.insert("name".into(), namespace.into());
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).as_object().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_wins_and_no_system_namespace_is_taken() {
        let of = |pairs: &[(&str, &str)]| {
            Suggestion::of(
                &pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
                "olm",
            )
        };
        let both =
            of(&[(NAME, "plain"), (TEMPLATE, r#"{"metadata": {"name": "kite", "labels": {"a": "b",},},}"#)]);
        assert_eq!(both.namespace.as_deref(), Some("kite"));
        assert_eq!(
            both.template("other").unwrap()["metadata"],
            json!({"name": "other", "labels": {"a": "b"}})
        );
        for unfit in ["kube-system", "olm", "Not/A name", ""] {
            assert_eq!(of(&[(NAME, unfit), (TEMPLATE, "{")]), Suggestion::default());
        }
    }
}
