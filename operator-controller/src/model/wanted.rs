//! The objects that one cluster is to have for a release, as they are written.

use kube::ResourceExt;
use olm_api::keys;
use olm_cluster::{Target, kinds};
use olm_model::SecretCopy;
use serde_json::{Value, json};

use super::delivery::Order;
use super::member::Seen;

pub struct Wanted {
    pub release: i64,
    /// Namespaces, Secrets and catalogs.
    pub foundations: Vec<Object>,
    pub extensions: Vec<Object>,
}

pub struct Object {
    pub target: Target,
    /// One that the cluster has of its own will do, whatever it holds.
    pub yields: bool,
    /// As text, which takes a tenth of the memory.
    manifest: Box<str>,
    /// Of the manifest. It never leaves the hub.
    pub digest: String,
}

impl Object {
    fn new(target: Target, mut manifest: Value, yields: bool) -> Self {
        manifest["apiVersion"] = target.kind.api_version().into();
        manifest["kind"] = target.kind.name.clone().into();
        manifest["metadata"]["name"] = target.name.clone().into();
        Self { target, yields, digest: olm_model::digest(&manifest), manifest: manifest.to_string().into() }
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.manifest).unwrap_or_default()
    }

    /// Whether the live object needs no write. What others have added to it is theirs.
    pub fn is_met_by(&self, live: &Value) -> bool {
        let manifest = self.manifest();
        match self.target.kind.is(&kinds::SECRET) {
            true => {
                manifest["data"] == live["data"] || live["data"].is_null() && manifest["data"] == json!({})
            }
            false => lacking(live, &manifest, "").is_empty(),
        }
    }
}

impl Wanted {
    pub fn of(number: i64, Order { terms, labels, .. }: &Order, seen: &Seen) -> Result<Self, String> {
        let release = terms.releases.get(&number);
        let release =
            release.ok_or_else(|| format!("it has release {number}, which the hub no longer retains"))?;
        let resources = release.render(&terms.model, labels)?;
        let secret = |secrets: &olm_model::Secrets, (namespace, name): (&str, &String), yields| {
            let SecretCopy { type_, data } = secrets.get(name)?;
            let manifest =
                json!({"metadata": {"labels": {keys::MODEL: terms.model}}, "type": type_, "data": data});
            Some(Object::new(kinds::SECRET.object(namespace, name), manifest, yields))
        };
        let resource = |target: Target, mut manifest: Value| {
            manifest["metadata"]["labels"][keys::MODEL] = terms.model.clone().into();
            manifest["metadata"]["annotations"] = json!({
                keys::MODEL_RELEASE: format!("{}/{number}", terms.uid),
                keys::MODEL_DIGEST: olm_model::digest(&manifest["spec"]),
            });
            Object::new(target, manifest, false)
        };
        let namespaces = resources
            .namespaces()
            .map(|name| Object::new(kinds::NAMESPACE.object("", name), json!({}), true));
        let settings = resources.settings().filter_map(|it| secret(&release.content.secrets, it, false));
        let logins =
            resources.logins(&seen.system_namespace).filter_map(|it| secret(&terms.logins, it, true));
        let catalogs = resources
            .catalogs
            .iter()
            .map(|it| resource(kinds::CATALOG.object("", &it.name_any()), json!(it)));
        let extensions = resources
            .extensions
            .iter()
            .map(|it| resource(kinds::EXTENSION.object("", &it.name_any()), json!(it)));
        Ok(Self {
            release: number,
            foundations: namespaces.chain(settings).chain(logins).chain(catalogs).collect(),
            extensions: extensions.collect(),
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.foundations.iter().chain(&self.extensions)
    }
}

/// The paths of the fields of `wanted` that `live` lacks, or has with another value.
pub fn lacking(live: &Value, wanted: &Value, path: &str) -> Vec<String> {
    match (wanted, live) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(key, value)| lacking(&live[key], value, &format!("{path}.{key}")))
            .collect(),
        (Value::Array(wanted), Value::Array(live)) if wanted.len() == live.len() => {
            let pairs = live.iter().zip(wanted).enumerate();
            pairs
                .flat_map(|(index, (live, wanted))| lacking(live, wanted, &format!("{path}[{index}]")))
                .collect()
        }
        _ if wanted == live || wanted.as_f64().is_some_and(|it| Some(it) == live.as_f64()) => Vec::new(),
        _ => vec![path.trim_start_matches('.').to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_additions_are_no_difference_but_a_dropped_or_changed_field_is() {
        let wanted =
            json!({"spec": {"patches": [{"patch": "p"}], "copies": 2.0, "mode": "a", "soak": {"time": 1}}});
        let live = json!({"spec": {"patches": [{"patch": "p", "optional": false}], "copies": 2, "mode": "b", "paused": true}});
        assert_eq!(lacking(&live, &wanted, ""), ["spec.mode", "spec.soak"]);
    }
}
