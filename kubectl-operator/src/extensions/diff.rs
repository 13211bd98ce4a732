//! The difference between two sets of objects.

use std::collections::BTreeMap;
use std::time::Duration;

use olm_bundle::Object;
use serde::Serialize;
use similar::TextDiff;

use crate::cluster::title;

/// Past this, a diff of two huge CRDs is coarser, but still right.
const DIFF_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    Create,
    Change,
    Delete,
    /// The new version drops it, but it may hold data, so it stays.
    Keep,
}

#[derive(Clone, Debug, Serialize)]
pub struct ObjectChange {
    pub action: Action,
    /// Such as `Deployment tools/kite`.
    pub object: String,
    /// Of a changed object's YAML, in unified form. Empty where it could show secrets.
    pub diff: String,
}

/// What differs, by kind and name. With `confidential`, no content is shown.
pub fn changes(old: &[Object], new: &[Object], confidential: bool) -> Vec<ObjectChange> {
    let mut pairs = BTreeMap::<_, [Option<&Object>; 2]>::new();
    for (side, objects) in [old, new].into_iter().enumerate() {
        for object in objects {
            pairs.entry((title(object), object.group())).or_default()[side] = Some(object);
        }
    }
    let change = |((object, _), pair): ((String, _), [Option<&Object>; 2])| {
        let (action, diff) = match pair {
            [Some(old), Some(new)] if **old == **new => return None,
            [Some(old), Some(_)] if confidential || old.kind() == "Secret" => (Action::Change, String::new()),
            [Some(old), Some(new)] => (Action::Change, unified(old, new)),
            [Some(old), None] if holds_data(old) => (Action::Keep, String::new()),
            [Some(_), None] => (Action::Delete, String::new()),
            [None, _] => (Action::Create, String::new()),
        };
        Some(ObjectChange { action, object, diff })
    };
    pairs.into_iter().filter_map(change).collect()
}

fn holds_data(object: &Object) -> bool {
    matches!(
        object.kind(),
        "CustomResourceDefinition" | "Namespace" | "PersistentVolume" | "PersistentVolumeClaim"
    )
}

fn unified(old: &Object, new: &Object) -> String {
    let [old, new] = [old, new].map(|object| serde_saphyr::to_string(object).unwrap_or_default());
    TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&old, &new)
        .unified_diff()
        .context_radius(2)
        .to_string()
}
