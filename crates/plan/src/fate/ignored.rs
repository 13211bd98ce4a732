//! The fields in `spec.ignore`: set at creation, and then left to others.

use json_patch::jsonptr::Pointer;
use olm_api::keys;
use olm_bundle::fields::{items, set};
use serde_json::{Map, Value};

use super::fields::Field;

/// What an object is given in place of an ignored field's shipped value.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// The parts of the live value that an apply would remove if it lacked them. The rest stays by itself.
    Held,
    /// The whole live value, for an object that is made anew or taken over.
    All,
}

/// Makes `wanted` agree with the live object in its ignored fields, and returns where those are.
pub fn leave(wanted: &mut Value, root: &Field, keep: Keep) -> Vec<Vec<String>> {
    let (pointers, mut places) = (olm_bundle::ignored_paths(wanted), Vec::new());
    let record = wanted["metadata"]["annotations"][keys::IGNORE].clone();
    for pointer in pointers.iter().filter_map(|it| Pointer::parse(it).ok()) {
        let steps: Vec<_> = pointer.tokens().map(|token| token.decoded().into_owned()).collect();
        places.extend(descend(wanted, root, &steps, keep));
    }
    if !pointers.is_empty() {
        set(wanted, &["metadata", "annotations"], keys::IGNORE, record);
    }
    places
}

/// An index counts in the shipped list. The live item is found by its key, since others may have added items.
fn descend(wanted: &mut Value, field: &Field, steps: &[String], keep: Keep) -> Option<Vec<String>> {
    let (step, rest) = steps.split_first()?;
    if let Some(list) = field.keyed() {
        let item = wanted.get_mut(step.parse::<usize>().ok()?)?;
        let found = list.find(item)?;
        if !rest.is_empty() {
            return descend(item, found, rest, keep);
        }
        *item = kept(found, keep).unwrap_or_else(|| found.live.clone());
        return Some(found.path.clone());
    }
    if !field.is_granular() {
        copy(wanted, field.live, steps);
        return None;
    }
    let (map, child) = (wanted.as_object_mut()?, field.child(step));
    // Nobody has removed what the last version didn't ship. This version creates it.
    if child.live.is_null() && child.previous.is_null() && !field.previous.is_null() {
        return None;
    }
    if !rest.is_empty() {
        return descend(map.get_mut(step)?, &child, rest, keep);
    }
    match kept(&child, keep) {
        Some(value) => map.insert(step.clone(), value),
        None => map.remove(step),
    };
    Some(child.path)
}

fn kept(field: &Field, keep: Keep) -> Option<Value> {
    // An upgrade takes over what a package manager holds.
    let is_held = field.is_ours() || field.others().any(|manager| manager.is_package_manager());
    if field.live.is_null() || keep == Keep::Held && !is_held {
        return None;
    }
    Some(match (keep, field.keyed()) {
        (Keep::Held, Some(list)) => {
            items(field.live).iter().filter_map(|item| kept(list.find(item)?, keep)).collect()
        }
        (Keep::Held, None) if field.is_granular() => {
            let children =
                field.children().filter_map(|(name, it)| Some((name.to_owned(), kept(&it, keep)?)));
            Map::from_iter(children).into()
        }
        _ => field.live.clone(),
    })
}

/// Within an atomic map or list, which is applied whole.
fn copy(wanted: &mut Value, live: &Value, steps: &[String]) -> Option<()> {
    let Some((step, rest)) = steps.split_first() else {
        wanted.clone_from(live);
        return Some(());
    };
    match (wanted, live) {
        (Value::Object(map), Value::Object(live)) if rest.is_empty() => {
            live.get(step).map_or(map.remove(step), |value| map.insert(step.clone(), value.clone())).map(drop)
        }
        (Value::Object(map), _) => copy(map.get_mut(step)?, live.get(step)?, rest),
        (list, _) => {
            let index: usize = step.parse().ok()?;
            copy(list.get_mut(index)?, live.get(index)?, rest)
        }
    }
}
