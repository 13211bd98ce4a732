//! Strategic merge patches: as JSON merge patches, except that some lists are merged item by item.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::fields::{items, map_at, text, texts};

/// For Kubernetes' own kinds.
pub fn strategic(object: &mut Value, patch: &Value) -> Result<(), String> {
    let kind = text(&object["kind"]).to_owned();
    merge(object, patch, "", &|parent, list| merge_key(&kind, parent, list))
}

/// A custom resource has no merge keys, so its lists are replaced.
pub fn custom(object: &mut Value, patch: &Value) -> Result<(), String> {
    merge(object, patch, "", &|_, _| None)
}

/// The `patchMergeKey` of a list in `k8s.io/api`, by the list's name and that of the field that holds it.
fn merge_key(kind: &str, parent: &str, list: &str) -> Option<&'static str> {
    Some(match (parent, list) {
        ("containers" | "initContainers" | "ephemeralContainers", _) => match list {
            "env" => "name",
            "ports" => "containerPort",
            "volumeMounts" => "mountPath",
            "volumeDevices" => "devicePath",
            _ => return None,
        },
        ("spec", "containers" | "initContainers" | "ephemeralContainers" | "volumes")
        | ("spec", "imagePullSecrets" | "resourceClaims" | "schedulingGates" | "variables")
        | ("spec" | "webhooks", "matchConditions")
        | ("", "webhooks" | "secrets") => "name",
        ("spec", "hostAliases") => "ip",
        ("spec", "topologySpreadConstraints") => "topologyKey",
        ("spec", "ports") if kind == "Service" => "port",
        _ => return None,
    })
}

type Keys<'a> = &'a dyn Fn(&str, &str) -> Option<&'static str>;

/// `name` is that of the field which holds `target`, or of the list that it is an item of.
fn merge(target: &mut Value, patch: &Value, name: &str, keys: Keys) -> Result<(), String> {
    let Value::Object(fields) = patch else {
        target.clone_from(patch);
        return Ok(());
    };
    let map = map_at(target, &[]);
    match &patch["$patch"] {
        Value::Null => {}
        directive if directive == "replace" => map.clear(),
        directive if directive == "merge" => {}
        other => return Err(format!("{name}: $patch must be merge, replace or delete, not {other}")),
    }
    if patch["$retainKeys"].is_array() {
        map.retain(|key, _| texts(&patch["$retainKeys"]).any(|kept| kept == key));
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("$patch" | "$retainKeys", _) => {}
            _ if key.starts_with("$setElementOrder/") || key.starts_with("$deleteFromPrimitiveList/") => {
                return Err(format!("the directive {key} is not supported: use a JSON patch"));
            }
            _ if value.is_null() || value["$patch"] == "delete" => drop(map.remove(key)),
            (_, Value::Array(list)) => merge_list(map, key, list, keys(name, key), keys)?,
            _ => merge(map.entry(key).or_insert(Value::Null), value, key, keys)?,
        }
    }
    Ok(())
}

/// New items go last, so that the first container stays the default one and `$(NAME)` finds the variables before.
fn merge_list(
    parent: &mut Map<String, Value>,
    name: &str,
    patch: &[Value],
    key: Option<&str>,
    keys: Keys,
) -> Result<(), String> {
    let is_marker =
        |item: &Value| item["$patch"] == "replace" && item.as_object().is_some_and(|it| it.len() == 1);
    let changes = patch.iter().filter(|item| !is_marker(item));
    let Some(key) = key else {
        if changes.clone().any(|item| !item["$patch"].is_null()) {
            return Err(format!("{name} has no merge key, so it can only be replaced: give the whole list"));
        }
        parent.insert(name.into(), changes.cloned().collect());
        return Ok(());
    };
    let old = parent.remove(name).filter(|_| !patch.iter().any(is_marker)).unwrap_or_default();
    let mut list = items(&old).to_vec();
    let mut places: HashMap<_, _> =
        list.iter().enumerate().map(|(at, item)| (identity(item, key), at)).collect();
    for change in changes {
        if change[key].is_null() {
            return Err(format!("an item of {name} lacks its merge key {key:?}"));
        }
        let at = *places.entry(identity(change, key)).or_insert_with(|| {
            list.push(Value::Null);
            list.len() - 1
        });
        match change["$patch"] == "delete" {
            true => list[at] = Value::Null,
            false => merge(&mut list[at], change, name, keys)?,
        }
    }
    list.retain(|item| !item.is_null());
    parent.insert(name.into(), list.into());
    Ok(())
}

/// One port number may be there for both TCP and UDP.
fn identity(item: &Value, key: &str) -> String {
    format!("{} {}", item[key], item["protocol"].as_str().unwrap_or("TCP"))
}
