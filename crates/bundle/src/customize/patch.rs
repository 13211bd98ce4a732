//! Reads a patch of either kind, and applies it.

use std::collections::HashSet;

use json_patch::PatchOperation;
use k8s_openapi::api::apps::v1::DeploymentSpec;
use olm_fbc::{Limits, footprint};
use serde_json::Value;

use super::{keeping_identity, merge, remove};
use crate::Object;
use crate::conform::Fit;
use crate::fields::{items, take, text};

/// The schema allows 64 KiB of text, which YAML's aliases could blow up.
const EXPANDED_BYTES: usize = 1 << 20;

enum Parsed {
    Merge(Value),
    Operations(Vec<PatchOperation>),
    /// `$patch: delete` at the top.
    Deletion,
}

/// Whether the text of a patch can be read.
pub fn check_patch(text: &str) -> Result<(), String> {
    parse(text).map(drop)
}

/// Patches the objects in the `picked` places. What that adds to them is taken from `room`.
pub fn apply(
    text: &str,
    picked: &[usize],
    objects: &mut Vec<Object>,
    room: &mut usize,
) -> Result<(), String> {
    let (patch, size) = parse(text)?;
    if let Parsed::Deletion = patch {
        remove(objects, &picked.iter().copied().collect());
        return Ok(());
    }
    let mut spend = |bytes: usize| {
        *room = room.checked_sub(bytes).ok_or("the objects would take more memory than --max-parsed-size")?;
        Ok::<_, String>(())
    };
    for &place in picked {
        let object = &mut objects[place];
        let (known, is_built_in) = (faults(object), crate::is_built_in(object.group()));
        spend(size)?;
        keeping_identity(object, |value| match &patch {
            Parsed::Merge(patch) if is_built_in => merge::strategic(value, patch),
            Parsed::Merge(patch) => merge::custom(value, patch),
            Parsed::Operations(operations) => {
                operations.iter().try_for_each(|it| operate(value, it, &mut spend))
            }
            Parsed::Deletion => Ok(()),
        })?;
        if let Some(fault) = faults(object).difference(&known).min() {
            return Err(format!("{object}: {fault}"));
        }
    }
    Ok(())
}

fn parse(text: &str) -> Result<(Parsed, usize), String> {
    let limits = Limits { blob_bytes: EXPANDED_BYTES, ..Limits::default() };
    let mut documents = olm_fbc::documents(text.as_bytes(), limits).map_err(|error| error.to_string())?;
    let (Some((_, mut patch)), []) = (documents.pop(), &documents[..]) else {
        return Err("a patch must be one YAML or JSON document".into());
    };
    let size = footprint(&patch);
    let parsed = match patch {
        Value::Array(_) => Parsed::Operations(
            serde_json::from_value(patch).map_err(|error| format!("it is not a JSON patch: {error}"))?,
        ),
        Value::Object(_) if patch["$patch"] == "delete" => Parsed::Deletion,
        Value::Object(_) => {
            // As in kustomize, the target says which objects are meant, whatever the patch is called.
            ["apiVersion", "kind"].into_iter().for_each(|field| drop(take(&mut patch, field)));
            if let Some(metadata) = patch.get_mut("metadata") {
                ["name", "namespace"].into_iter().for_each(|field| drop(take(metadata, field)));
            }
            Parsed::Merge(patch)
        }
        _ => return Err("a patch must be a map to merge, or a list of JSON patch operations".into()),
    };
    Ok((parsed, size))
}

fn operate(
    value: &mut Value,
    operation: &PatchOperation,
    spend: &mut impl FnMut(usize) -> Result<(), String>,
) -> Result<(), String> {
    // Each copy can double the object.
    if let PatchOperation::Copy(copy) = operation {
        spend(value.pointer(copy.from.as_str()).map_or(0, footprint))?;
    }
    json_patch::patch(value, std::slice::from_ref(operation))
        .map_err(|error| format!("at {}: {}", error.path, error.kind))
}

/// The usual slips, which would otherwise show only halfway through a rollout. Unknown fields are left to the API
/// server, which may be newer than our types.
fn faults(object: &Object) -> HashSet<String> {
    let pod = &object["spec"]["template"]["spec"];
    let containers = items(&pod["initContainers"]).iter().chain(items(&pod["containers"]));
    let imageless = containers.filter(|it| object.group() == "apps" && text(&it["image"]).is_empty());
    let mut faults: HashSet<_> = imageless
        .map(|it| format!("it has no container {}, and a new one needs an image", it["name"]))
        .collect();
    if (object.group(), object.kind()) == ("apps", "Deployment") {
        let mut fit = Fit::default();
        fit.conform::<DeploymentSpec>("spec", &mut object["spec"].clone());
        faults.extend(fit.mismatches.iter().chain(&fit.unquoted).map(ToString::to_string));
    }
    faults
}
