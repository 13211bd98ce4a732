//! Removes repeated keys from lists: a plain create tolerates them, and server-side apply does not.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::fields::{is_empty, items, items_mut, set, take, text};

/// Makes the keyed lists of a workload or a Service distinct.
pub fn distinct_lists(object: &mut Value) {
    let place = match (crate::object::group(object), text(&object["kind"])) {
        ("", "Service") => {
            object.get_mut("spec").map(|spec| distinct_ports(spec, "port"));
            return;
        }
        ("", "Pod") => "/spec",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        ("apps" | "batch", _) => "/spec/template/spec",
        _ => return,
    };
    object.pointer_mut(place).map(distinct_pod);
}

/// Makes the keyed lists of a pod spec distinct. Returns the ports whose names went with a duplicate.
pub fn distinct_pod(pod: &mut Value) -> HashMap<String, Value> {
    keep_last(pod, "volumes", &["name"]);
    keep_last(pod, "imagePullSecrets", &["name"]);
    keep_last(pod, "topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]);
    join_host_aliases(pod);
    let mut unnamed = HashMap::new();
    for containers in ["/initContainers", "/containers"] {
        for container in items_mut(pod, containers) {
            distinct_env(container);
            keep_last(container, "volumeMounts", &["mountPath"]);
            let lost = distinct_ports(container, "containerPort");
            for user in [
                "livenessProbe",
                "readinessProbe",
                "startupProbe",
                "lifecycle/postStart",
                "lifecycle/preStop",
            ] {
                for action in ["httpGet", "tcpSocket"] {
                    number_port(container.pointer_mut(&format!("/{user}/{action}/port")), &lost);
                }
            }
            unnamed.extend(lost);
        }
    }
    unnamed
}

/// Replaces a reference to one of the `unnamed` ports with its number.
pub fn number_port(reference: Option<&mut Value>, unnamed: &HashMap<String, Value>) {
    if let Some(reference) = reference
        && let Some(number) = unnamed.get(text(reference))
    {
        *reference = number.clone();
    }
}

/// Keeps the last of the items of `parent[list]` that agree in `keys`.
pub fn keep_last(parent: &mut Value, list: &str, keys: &[&str]) {
    let Some(Value::Array(list)) = parent.get_mut(list) else { return };
    let mut seen = HashSet::new();
    list.reverse();
    list.retain(|item| seen.insert(keys.iter().map(|key| text(&item[key]).to_owned()).collect::<Vec<_>>()));
    list.reverse();
}

/// Keeps the first port of each number and protocol. Returns the numbers of the others by name.
pub fn distinct_ports(parent: &mut Value, number: &str) -> HashMap<String, Value> {
    let mut lost = HashMap::new();
    let Some(Value::Array(ports)) = parent.get_mut("ports") else { return lost };
    let mut seen = HashSet::new();
    ports.retain_mut(|port| {
        if is_empty(&port["protocol"]) {
            take(port, "protocol");
        }
        let first =
            seen.insert((port[number].as_i64(), port["protocol"].as_str().unwrap_or("TCP").to_owned()));
        if !first && let Some(name) = port["name"].as_str() {
            lost.insert(name.to_owned(), port[number].clone());
        }
        first
    });
    lost
}

/// A container sees the last value of a variable, and `$(NAME)` sees only those before it. So the last
/// one stays, and moves up to the place of the first if something between them refers to it.
fn distinct_env(container: &mut Value) {
    let Some(Value::Array(env)) = container.get_mut("env") else { return };
    let mut kept: Vec<Option<Value>> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::new();
    let mut referred = HashSet::new();
    for mut variable in env.drain(..) {
        let name = text(&variable["name"]).to_owned();
        let earlier = positions.get(&name).copied();
        let own = format!("$({name})");
        if let Some(before) = earlier.and_then(|at| kept[at].as_ref()?["value"].as_str())
            && text(&variable["value"]).matches(&own).count() == 1
        {
            let expanded = text(&variable["value"]).replace(&own, before);
            set(&mut variable, &[], "value", expanded);
        }
        let references = text(&variable["value"]).split("$(").skip(1).filter_map(|rest| rest.split_once(')'));
        referred.extend(references.map(|(name, _)| name.to_owned()).filter(|it| positions.contains_key(it)));
        match earlier {
            Some(at) if referred.contains(&name) => kept[at] = Some(variable),
            _ => {
                if let Some(at) = positions.insert(name, kept.len()) {
                    kept[at] = None;
                }
                kept.push(Some(variable));
            }
        }
    }
    env.extend(kept.into_iter().flatten());
}

fn join_host_aliases(pod: &mut Value) {
    let mut names: HashMap<String, Vec<Value>> = HashMap::new();
    for alias in items(&pod["hostAliases"]) {
        names.entry(text(&alias["ip"]).to_owned()).or_default().extend_from_slice(items(&alias["hostnames"]));
    }
    keep_last(pod, "hostAliases", &["ip"]);
    for alias in items_mut(pod, "/hostAliases") {
        let hostnames = names.remove(text(&alias["ip"])).unwrap_or_default();
        set(alias, &[], "hostnames", hostnames);
    }
}
