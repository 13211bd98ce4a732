//! The difference between two sets of objects.

use std::collections::BTreeMap;
use std::time::Duration;

use olm_api::extension::DataPolicy;
use olm_bundle::Object;
use olm_cluster::Kind;
use olm_plan::fate::{Data, Fate, disposal};
use olm_plan::{Action, ObjectFate};
use serde::Serialize;
use similar::TextDiff;

use crate::connection::title;

/// Past this, a diff of two huge CRDs is coarser, but still right.
const DIFF_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize)]
pub struct ObjectChange {
    pub action: Action,
    /// Such as `Deployment tools/kite`.
    pub object: String,
    /// Why, or with what consequence.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// Of a changed object's YAML, in unified form. Empty where it could show secrets.
    pub diff: String,
}

impl ObjectChange {
    /// With `confidential`, no content is shown.
    pub fn of(fate: ObjectFate, confidential: bool) -> Self {
        let diff = shown([fate.before.as_ref(), fate.after.as_ref()], confidential);
        Self { action: fate.action, object: fate.target.to_string(), detail: fate.detail, diff }
    }

    /// One line, which starts with a sign for the action.
    pub fn headline(&self) -> String {
        let (sign, words) = match self.action {
            Action::Create => ('+', ""),
            Action::Change => ('~', ""),
            Action::Adopt => ('~', " is adopted"),
            Action::Recreate => ('~', " is recreated"),
            Action::Share => ('=', " is shared"),
            Action::Delete => ('-', ""),
            Action::Keep => ('=', " is dropped, but stays"),
            Action::Refuse => ('!', " is refused"),
        };
        let colon = if self.detail.is_empty() { "" } else { ": " };
        format!("{sign} {}{words}{colon}{}", self.object, self.detail)
    }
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
        let action = match pair {
            [Some(old), Some(new)] if **old == **new => return None,
            [Some(_), Some(_)] => Action::Change,
            [Some(old), None] if stays(old) => Action::Keep,
            [Some(_), None] => Action::Delete,
            [None, _] => Action::Create,
        };
        Some(ObjectChange { action, object, detail: String::new(), diff: shown(pair, confidential) })
    };
    pairs.into_iter().filter_map(change).collect()
}

/// Whether the manifest alone shows that the object would stay. What others write into it, only a cluster knows.
fn stays(object: &Object) -> bool {
    let (group, name, empty) = (object.group().into(), object.kind().into(), String::new);
    let kind = Kind { group, name, version: empty(), plural: empty(), namespaced: false };
    matches!(disposal(&kind, object, false, DataPolicy::Keep), Fate::Keep(data) if !matches!(data, Data::Written(_)))
}

fn shown(pair: [Option<&Object>; 2], confidential: bool) -> String {
    match pair {
        [Some(old), Some(new)] if !confidential && old.kind() != "Secret" => unified(old, new),
        _ => String::new(),
    }
}

/// Of their YAML.
pub fn unified<T: Serialize>(old: &T, new: &T) -> String {
    let [old, new] = [old, new].map(|object| serde_saphyr::to_string(object).unwrap_or_default());
    TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&old, &new)
        .unified_diff()
        .context_radius(2)
        .to_string()
}
