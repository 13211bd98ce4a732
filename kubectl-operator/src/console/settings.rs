//! An extension's settings as the fields of a form, and back. What has no field of its own stays in YAML, so nothing
//! is lost on the way.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use olm_api::extension::{ClusterExtensionSpec, Config, ImageOverride};
use olm_bundle::fields::{entries, items, text, texts};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::form::{Control, Fields, as_text};
use super::page::given;
use crate::extensions::{Edit, is_scale, settings};

/// The name of a value's field is this, its type, a colon, and its key as `--set` takes it.
const VALUE: &str = "value:";
const PLAIN: [&str; 8] =
    ["replicas", "env", "node_selector", "watch", "images", "patches", "values", "config"];

/// A field for each text, number and switch of a values schema.
pub fn controls(schema: &Value, prefix: &str, fields: &Fields) -> Vec<Control> {
    let of = |(name, property): (&String, &Value)| {
        let (key, kind) = (format!("{prefix}{}", name.replace('.', "\\.")), text(&property["type"]));
        let is_required = texts(&schema["required"]).contains(name.as_str());
        match kind {
            "object" => controls(property, &format!("{key}."), fields),
            "string" | "integer" | "number" | "boolean" => {
                vec![Control::new(format!("{VALUE}{kind}:{key}"), &key, property, is_required, fields)]
            }
            _ => Vec::new(),
        }
    };
    entries(&schema["properties"]).flat_map(of).collect()
}

/// The fields for single values among those of a form: the name, the type and the key of each.
pub fn value_fields(form: &Fields) -> impl Iterator<Item = (&String, &str, &str)> {
    form.iter().filter_map(|(name, _)| {
        let (kind, key) = name.strip_prefix(VALUE)?.split_once(':')?;
        Some((name, kind, key))
    })
}

fn typed(kind: &str, entered: &str) -> Option<Value> {
    if kind == "string" {
        return Some(entered.into());
    }
    entered
        .trim()
        .parse()
        .ok()
        .filter(|value: &Value| if kind == "boolean" { value.is_boolean() } else { value.is_number() })
}

fn path(key: &str) -> Result<Vec<String>> {
    Ok(if let Edit::Value(path, _) = Edit::unset(key)? { path } else { Vec::new() })
}

/// Takes the value at a path out, with the objects that this leaves empty, if `show` has a field's text for it.
fn extract(
    from: &mut Value,
    path: &[&str],
    show: impl Fn(&Value) -> Option<String> + Copy,
) -> Option<String> {
    let (first, rest) = path.split_first()?;
    let value = from.get(first)?;
    let (shown, is_spent) = match rest.is_empty() {
        true => (show(value).filter(|it| !it.is_empty())?, true),
        false => (extract(&mut from[first], rest, show)?, from[first] == json!({})),
    };
    from.as_object_mut().filter(|_| is_spent).map(|fields| fields.remove(*first));
    Some(shown)
}

fn is_one_line(text: &str) -> bool {
    !text.contains(char::is_control) && text == text.trim()
}

fn yaml(value: &impl Serialize) -> String {
    let is_empty = [json!({}), json!([])].contains(&json!(value));
    serde_saphyr::to_string(value).ok().filter(|_| !is_empty).unwrap_or_default()
}

fn image_line(ImageOverride { name, new_name, new_tag, digest }: &ImageOverride) -> String {
    let parts = [("", new_name), (":", new_tag), ("@", digest)];
    format!(
        "{name}={}",
        parts.iter().filter_map(|(sign, part)| Some(format!("{sign}{}", part.as_ref()?))).join("")
    )
}

/// The settings of a spec, with those fields for single values that `form` has.
pub fn read(spec: &ClusterExtensionSpec, form: &Fields) -> Fields {
    let mut inline = Value::from(spec.config.as_ref().and_then(|it| it.inline.clone()).unwrap_or_default());
    let mut fields = Fields::default();
    for (name, kind, key) in value_fields(form) {
        let steps = path(key).unwrap_or_default();
        let steps = ["values"].into_iter().chain(steps.iter().map(String::as_str)).collect_vec();
        let show = |value: &Value| {
            Some(as_text(value)).filter(|it| is_one_line(it) && typed(kind, it).as_ref() == Some(value))
        };
        fields.set(name, &extract(&mut inline, &steps, show).unwrap_or_default());
    }
    let variable = |it: &Value| {
        let line = format!("{}={}", text(&it["name"]), it["value"].as_str()?);
        Some(line).filter(|line| is_one_line(line) && entries(it).count() == 2)
    };
    let variables =
        |all: &Value| items(all).iter().map(variable).collect::<Option<Vec<_>>>().map(|it| it.join("\n"));
    let labels =
        |all: &Value| Some(entries(all).map(|(key, value)| format!("{key}={}", text(value))).join(", "));
    let several = |all: &Value| Some(items(all).iter().map(text).join(", ")).filter(|_| items(all).len() > 1);
    let one = extract(&mut inline, &["watchNamespace"], |it| it.as_str().map(Into::into));
    let mut patches = spec.customization.patches.clone();
    let scale = patches
        .pop_if(|it| is_scale(it) && json!(it.target) == json!({"kind": "Deployment"}) && !it.optional);
    let replicas = scale.and_then(|it| Some(it.patch.parse::<Value>().ok()?["spec"]["replicas"].to_string()));
    for (name, value) in [
        ("replicas", replicas),
        ("env", extract(&mut inline, &["deploymentConfig", "env"], variables)),
        ("node_selector", extract(&mut inline, &["deploymentConfig", "nodeSelector"], labels)),
        ("watch", one.or_else(|| extract(&mut inline, &["watchNamespaces"], several))),
        ("images", Some(spec.customization.images.iter().map(image_line).join("\n"))),
        ("patches", Some(yaml(&patches))),
        ("values", extract(&mut inline, &["values"], |it| Some(yaml(it)))),
        ("config", Some(yaml(&inline))),
    ] {
        fields.set(name, &value.unwrap_or_default());
    }
    fields
}

fn documents(fields: &Fields, name: &str) -> Result<Vec<Value>> {
    let documents = olm_fbc::documents(fields.get(name).as_bytes(), olm_fbc::Limits::default())?;
    Ok(documents.into_iter().map(|(_, document)| document).collect())
}

/// The configuration that has no field of its own.
pub fn other(fields: &Fields) -> Result<Map<String, Value>> {
    documents(fields, "config").and_then(settings::read).context("Other configuration")
}

pub fn watched(fields: &Fields) -> Vec<String> {
    fields.get("watch").split([',', ' ']).filter_map(given).collect()
}

/// Gives a spec the settings of a form, unless it has them.
pub fn write(fields: &Fields, spec: &mut ClusterExtensionSpec) -> Result<()> {
    let now = read(spec, fields);
    let changed = |name: &str| fields.differs(&now, name);
    if !PLAIN.into_iter().chain(value_fields(fields).map(|(name, ..)| name.as_str())).any(changed) {
        return Ok(());
    }
    let lines = |name| fields.get(name).lines().filter_map(given);
    let mut inline = Value::from(other(fields)?);
    let label = |pair: String| {
        let (key, value) =
            pair.split_once('=').with_context(|| format!("Node selector: {pair:?} is not key=value"))?;
        anyhow::Ok((key.trim().to_owned(), json!(value.trim())))
    };
    let labels: Map<_, _> =
        fields.get("node_selector").split(',').filter_map(given).map(label).try_collect()?;
    if !labels.is_empty() {
        olm_bundle::fields::set(&mut inline, &["deploymentConfig"], "nodeSelector", labels);
    }
    match &watched(fields)[..] {
        [] => {}
        [one] => inline["watchNamespace"] = json!(one),
        several => inline["watchNamespaces"] = json!(several),
    }
    let values = documents(fields, "values").and_then(settings::read).context("Values")?;
    if !values.is_empty() {
        ensure!(inline["values"].is_null(), "Other configuration has values too: move them to Values");
        inline["values"] = values.into();
    }
    let inline = inline.as_object().cloned().filter(|it| !it.is_empty());
    spec.config = Some(Config { inline, ..spec.config.take().unwrap_or_default() })
        .filter(|it| *it != Config::default());

    let mut edits: Vec<_> = lines("env").map(|it| Edit::env(&it)).try_collect().context("Variables")?;
    for (name, kind, key) in value_fields(fields).filter(|(name, ..)| !fields.get(name).is_empty()) {
        let value = typed(kind, fields.get(name)).with_context(|| format!("{key} must be of type {kind}"))?;
        edits.push(Edit::Value(path(key)?, Some(value)));
    }
    if changed("images") {
        spec.customization.images.clear();
        edits.extend(
            lines("images").map(|it| Edit::image(&it)).collect::<Result<Vec<_>>>().context("Images")?,
        );
    }
    edits.iter().try_for_each(|edit| edit.apply(spec))?;
    if changed("patches") || changed("replicas") {
        let patches = documents(fields, "patches").and_then(Edit::patch_list).context("Patches")?;
        let count = fields.given("replicas").map(|it| it.parse()).transpose();
        let count = count.ok().context("Replicas must be a whole number, from 0 up")?;
        spec.customization.patches =
            patches.into_iter().chain(count.map(|count| Edit::scale(None, count))).collect();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changing_one_field_leaves_every_other_setting_as_it_was() {
        let written = json!({
            "namespace": "a",
            "source": {"sourceType": "Catalog"},
            "config": {"configType": "Inline", "from": [{"kind": "Secret", "name": "s"}], "inline": {
                "watchNamespaces": ["only"],
                "values": {"size": 2, "note": "", "tag": "1.10", "a.b": {"on": true}, "empty": {}},
                "deploymentConfig": {"env": [{"name": "A", "value": "two\nlines"}], "nodeSelector": {"zone": "b"}},
            }},
            "images": [{"name": "a.example", "newName": "b.example", "newTag": "5000"}],
            "patches": [
                {"target": {"kind": "Deployment"}, "patch": "metadata: {labels: {a: b}}\n", "optional": true},
                {"target": {"kind": "Service"}, "patch": "spec: {type: NodePort}"},
                {"target": {"kind": "Deployment"}, "patch": r#"{"spec":{"replicas":3}}"#},
            ],
        });
        let names = ["integer:size", "string:note", "string:tag", "boolean:a\\.b.on"];
        let form = names.map(|it| (format!("{VALUE}{it}"), String::new())).into_iter().collect();
        let mut spec: ClusterExtensionSpec = serde_json::from_value(written.clone()).unwrap();
        let mut fields = read(&spec, &form);
        assert_eq!(
            ["value:string:tag", "node_selector", "replicas"].map(|it| fields.get(it)),
            ["1.10", "zone=b", "3"]
        );
        fields.set("value:integer:size", "5");
        fields.set("replicas", "4");
        write(&fields, &mut spec).unwrap();
        let mut expected = written;
        expected["config"]["inline"]["values"]["size"] = 5.into();
        expected["patches"][2]["patch"] = r#"{"spec":{"replicas":4}}"#.into();
        assert_eq!(json!(spec), expected);
    }
}
