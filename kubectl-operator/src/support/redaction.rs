//! Keeps secrets out of a support bundle.
//!
//! Resources lose every field that can hold a setting. Logs and messages are free text, so the values of those
//! settings, and of the Secrets that the pods use, are blanked wherever they turn up.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use olm_api::keys;
use olm_bundle::fields::{entries, items, items_mut, map_at, text};
use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};

pub const BLANK: &str = "<redacted>";
/// Blanking a shorter value everywhere would leave little to read.
const SHORTEST: usize = 6;
/// The fields of settings and patches that say where a value goes, and are none themselves.
const STRUCTURE: [&str; 8] =
    ["name", "namespace", "kind", "apiVersion", "image", "op", "path", "watchNamespace"];
/// A login in a URL, and a query, which may be a signature.
const IN_URL: &str = r#"(?<login>://)[^/@\s]+(?<at>@)|(?<query>https?://[^\s?"]+\?)[^\s"]+"#;

/// The values that must not be in the bundle.
#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Takes in the values of a Secret, each of their lines, and their stored form.
    pub fn add_secret(&mut self, secret: &Value) {
        for (_, stored) in entries(&secret["data"]) {
            self.add(text(stored));
            self.add(&String::from_utf8_lossy(&STANDARD.decode(text(stored)).unwrap_or_default()));
        }
        entries(&secret["stringData"]).for_each(|(_, value)| self.add(text(value)));
    }

    /// Takes in the strings among some settings.
    pub fn add_settings(&mut self, settings: &Value) {
        match settings {
            Value::String(value) => {
                self.0.extend(value.lines().map(str::trim).filter(is_long).map(Into::into))
            }
            Value::Array(list) => list.iter().for_each(|item| self.add_settings(item)),
            _ => {
                let values = entries(settings).filter(|(key, _)| {
                    !STRUCTURE.contains(&key.as_str()) && !key.starts_with("watchNamespace")
                });
                values.for_each(|(_, value)| self.add_settings(value));
            }
        }
    }

    /// A Secret's value may be a whole file of settings, of which a log would quote one.
    fn add(&mut self, value: &str) {
        self.add_settings(&value.into());
        let documents = olm_fbc::documents(value.as_bytes(), olm_fbc::Limits::default()).unwrap_or_default();
        documents.iter().for_each(|(_, document)| self.add_settings(document));
    }

    /// Blanks the settings in a ClusterExtension, and takes their values in.
    pub fn take_from_extension(&mut self, extension: &mut Value) {
        if let Some(inline) = extension.pointer_mut("/spec/config/inline") {
            self.add_settings(inline);
            map_at(inline, &[])
                .iter_mut()
                .filter(|it| !it.0.starts_with("watchNamespace"))
                .for_each(|it| blank(it.1));
        }
        for patch in items_mut(extension, "/spec/patches") {
            self.add_patch(text(&patch["patch"]));
            patch["patch"] = BLANK.into();
        }
        for job in items_mut(extension, "/spec/actions").iter_mut().filter_map(|it| it.get_mut("job")) {
            let pod = &job["template"]["spec"];
            for container in items(&pod["containers"]).iter().chain(items(&pod["initContainers"])) {
                self.add_settings(&container["env"]);
            }
            blank(job);
        }
        items_mut(extension, "/spec/objects").iter_mut().for_each(|object| self.take_from_object(object));
    }

    /// The same for a ClusterObjectSet, which records earlier settings or, if a person wrote it, holds its objects.
    pub fn take_from_revision(&mut self, revision: &mut Value) {
        let request = text(&revision["metadata"]["annotations"][keys::REQUEST]).parse::<Value>();
        self.take_from_extension(&mut json!({"spec": request.unwrap_or_default()}));
        for phase in items_mut(revision, "/spec/phases") {
            let inline = items_mut(phase, "/objects").iter_mut().filter_map(|it| it.get_mut("object"));
            inline.for_each(|object| self.take_from_object(object));
        }
    }

    fn add_patch(&mut self, patch: &str) {
        for (_, document) in
            olm_fbc::documents(patch.as_bytes(), olm_fbc::Limits::default()).unwrap_or_default()
        {
            self.add_secret(&document);
            self.add_settings(&document);
        }
    }

    fn take_from_object(&mut self, object: &mut Value) {
        if object["kind"] == "Secret" {
            self.add_secret(object);
        }
        self.add_settings(&object["spec"]);
        let metadata =
            json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
        *object = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
    }

    pub fn into_filter(self) -> Result<Filter> {
        // The longest first, so that no value is left half blanked. An argument's value may be logged by itself.
        let bare =
            self.0.iter().filter_map(|it| Some(it.strip_prefix('-')?.split_once('=')?.1)).filter(is_long);
        let values =
            self.0.iter().map(String::as_str).chain(bare).sorted_by_key(|it| std::cmp::Reverse(it.len()));
        let pattern = values.map(regex::escape).chain([IN_URL.to_owned()]).join("|");
        Ok(Filter(RegexBuilder::new(&pattern).size_limit(1 << 30).build()?))
    }
}

fn is_long(value: &&str) -> bool {
    value.len() >= SHORTEST
}

/// Keeps the shape of settings, and the names in them.
fn blank(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.iter_mut().filter(|(key, _)| *key != "name").for_each(|(_, value)| blank(value))
        }
        Value::Array(list) => list.iter_mut().for_each(blank),
        _ => *value = BLANK.into(),
    }
}

/// Drops the annotations that copy a spec. Of those that aren't the controller's, only the keys stay.
pub fn tidy_metadata(object: &mut Value) {
    let metadata = map_at(object, &["metadata"]);
    metadata.remove("managedFields");
    for (key, value) in metadata.get_mut("annotations").and_then(Value::as_object_mut).into_iter().flatten() {
        if !key.starts_with(olm_api::GROUP) || key == keys::REQUEST {
            *value = BLANK.into();
        }
    }
}

/// A workload or a pod with its status, and what says how its containers are run, but not with what.
pub fn state_of(object: &Value) -> Value {
    let pick = |from: &Value, fields: &[&str]| -> Value {
        entries(from)
            .filter(|(key, _)| fields.contains(&key.as_str()))
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    };
    let pod = object.pointer("/spec/template/spec").unwrap_or(&object["spec"]);
    let mut state = pick(object, &["apiVersion", "kind", "metadata", "status"]);
    state["spec"] = pick(pod, &["nodeName", "nodeSelector", "priorityClassName", "serviceAccountName"]);
    for list in ["initContainers", "containers"].into_iter().filter(|list| pod[list].is_array()) {
        state["spec"][list] =
            items(&pod[list]).iter().map(|it| pick(it, &["name", "image", "resources"])).collect();
    }
    // A termination message is the container's own words, which belong with its log.
    for list in ["/status/initContainerStatuses", "/status/containerStatuses"] {
        for container in items_mut(&mut state, list) {
            for message in ["/state/terminated/message", "/lastState/terminated/message"] {
                container.pointer_mut(message).into_iter().for_each(blank);
            }
        }
    }
    state
}

/// The names of the Secrets that a pod mounts or has variables from.
pub fn secrets_of(pod: &Value) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (key, value) in entries(pod) {
        if ["secret", "secretRef", "secretKeyRef"].contains(&key.as_str()) {
            names.extend(value["secretName"].as_str().or(value["name"].as_str()).map(str::to_owned));
        }
    }
    names.extend(entries(pod).map(|(_, value)| value).chain(items(pod)).flat_map(secrets_of));
    names
}

pub struct Filter(Regex);

impl Filter {
    pub fn text(&self, text: &str) -> String {
        self.0.replace_all(text, format!("${{login}}${{query}}{BLANK}${{at}}")).into_owned()
    }

    /// Names stay, so that the files can be matched with each other.
    pub fn document(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(list) => list.iter_mut().for_each(|item| self.document(item)),
            Value::Object(map) => {
                let is_name = |key: &str| ["name", "namespace", "kind", "apiVersion"].contains(&key);
                map.iter_mut().filter(|(key, _)| !is_name(key)).for_each(|(_, value)| self.document(value));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_leave_the_resource_and_every_text_that_quotes_them() -> Result<()> {
        let inline = json!({"watchNamespace": "storefront", "values": {"pin": 1234}, "deploymentConfig": {
            "env": [{"name": "PASSWORD", "value": "inline-word"}],
        }});
        let patches = [json!({"patch": "- {op: add, path: /args/-, value: --token=patched-word}"})];
        let objects =
            [json!({"kind": "Secret", "metadata": {"name": "db"}, "stringData": {"a": "object-word"}})];
        let mut extension =
            json!({"spec": {"config": {"inline": inline}, "patches": patches, "objects": objects}});
        let mut secrets = Secrets::default();
        secrets.take_from_extension(&mut extension);
        secrets.add_secret(&json!({"data": {"file": STANDARD.encode("user: me\nkey: nested-word\n")}}));

        let left = extension.to_string();
        assert!(!left.contains("-word") && !left.contains("1234"), "{left}");
        assert!(left.contains("PASSWORD") && left.contains("storefront"), "{left}");
        let log =
            "inline-word, patched-word, object-word, nested-word, storefront, https://a:b@c/d, http://e/f?g";
        assert_eq!(
            secrets.into_filter()?.text(log).replace(BLANK, "_"),
            "_, _, _, _, storefront, https://_@c/d, http://e/f?_"
        );
        Ok(())
    }
}
