//! The fields that are not ours once an object exists, although its manifest has them.

use olm_api::keys;
use olm_bundle::Quantity;
use olm_bundle::fields::{entries, items, items_mut, set};
use olm_cluster::{Kind, kinds};
use serde_json::{Map, Value};

use super::Situation;
use super::fields::Field;

/// Takes out of `wanted` what others own, so that applying it leaves their values alone.
pub fn respect(wanted: &mut Value, root: &Field, adopted: bool, situation: &Situation) {
    let kind = &situation.target.kind;
    let injects_ca = !wanted["metadata"]["annotations"][keys::INJECT_CA_FROM].is_null();
    leave_out(wanted, root, &Rules { situation, adopted, injects_ca, is_untracked: root.is_unheld() });

    // Leaving out a field that only we hold would remove it, so these are applied with their live values.
    let replicas = root.at(&["spec", "replicas"]);
    if situation.facts.autoscaled && replicas.is_ours() {
        set(wanted, &["spec"], "replicas", replicas.live.clone());
    }
    if kind.is(&kinds::VOLUME_CLAIM) {
        let size = &root.live["spec"]["resources"]["requests"]["storage"];
        if Quantity::of(size) > Quantity::of(&wanted["spec"]["resources"]["requests"]["storage"]) {
            set(wanted, &["spec", "resources", "requests"], "storage", size.clone());
        }
    } else if kind.is(&kinds::SECRET) {
        if situation.revision.is_generated() && !situation.facts.issued {
            keep_strings(wanted, root);
        }
    } else if kind.is(&kinds::SERVICE_ACCOUNT) {
        keep_additions(wanted, root, "imagePullSecrets");
    } else if root.is_ours() && !root.previous.is_null() {
        // A term counts as someone's addition only if we know what we wrote last. In an adopted object, it may
        // be left from the installer before us.
        keep_narrowed_selectors(wanted, root, kind);
    }
}

/// Whether applying `wanted` would change replicas that no autoscaler is known to have written.
pub fn would_rescale(wanted: &Value, live: &Value) -> bool {
    let (wanted, replicas) =
        (&wanted["spec"]["replicas"], Field::root(live, &Value::Null).at(&["spec", "replicas"]));
    replicas.live.is_number()
        && replicas.live != wanted
        && (!wanted.is_null() || replicas.is_ours())
        && !replicas.others().any(|manager| manager.is_autoscaler())
}

/// Whoever applies a Secret's key as `stringData` changes its value under `data`, and doesn't take it from us.
fn keep_strings(wanted: &mut Value, root: &Field) {
    for (name, key) in root.child("data").children() {
        // The value that we shipped last is nobody's change, even if Helm wrote it before us.
        if root.at(&["stringData", name]).others().next().is_none() || key.live == key.previous {
            continue;
        }
        if key.is_ours() {
            set(wanted, &["data"], name, key.live.clone());
        } else if let Some(data) = wanted.get_mut("data").and_then(Value::as_object_mut) {
            data.remove(name);
        }
    }
}

struct Rules<'a> {
    situation: &'a Situation<'a>,
    adopted: bool,
    injects_ca: bool,
    /// The object has no field managers, so any of its values may be a person's.
    is_untracked: bool,
}

fn leave_out(wanted: &mut Value, field: &Field, rules: &Rules) {
    match wanted {
        Value::Object(map) if field.is_granular() => map.retain(|name, value| {
            let child = field.child(name);
            leave_out(value, &child, rules);
            !rules.is_theirs(value, &child)
        }),
        Value::Array(list) => {
            let Some(live) = field.keyed() else { return };
            for item in list {
                live.find(item).inspect(|found| leave_out(item, found, rules));
            }
        }
        _ => {}
    }
}

impl Rules<'_> {
    fn is_theirs(&self, wanted: &Value, field: &Field) -> bool {
        let Situation { target, revision, facts, .. } = self.situation;
        if facts.autoscaled && field.path == ["f:spec", "f:replicas"] {
            return !field.live.is_null();
        }
        let overwritten = self.is_untracked || !field.is_ours() && !field.is_unheld();
        if !overwritten || field.live.is_null() || facts.issued || field.is_granular() {
            return false;
        }
        let is_scaled = field.others().any(|manager| manager.is_autoscaler());
        let is_precious = field.name() == "caBundle" && !self.injects_ca
            || revision.is_generated() && self.may_be_the_only_copy(field);
        is_scaled
            || is_placeholder(wanted, &target.kind.group)
            || is_precious && field.keyed().is_none() && !field.has(wanted)
    }

    /// A password that someone has changed can't be had again. Neither can what a person wrote into an object
    /// before we adopted it, whereas a package manager's values are those of the release that we replace.
    fn may_be_the_only_copy(&self, field: &Field) -> bool {
        let kind = &self.situation.target.kind;
        if kind.is(&kinds::SECRET) {
            return field.is_under("data");
        }
        let is_content = !field.is_under("metadata");
        let holds_values = kind.is(&kinds::CONFIG_MAP) || super::data::is_custom_data(kind);
        let is_annotation = field.path.get(1).is_some_and(|step| step == "f:annotations")
            && !field.name().starts_with(olm_api::GROUP);
        let is_by_hand = self.is_untracked || field.others().any(|manager| !manager.is_package_manager());
        self.adopted
            && (kind.is(&kinds::SERVICE_ACCOUNT)
                && (is_content || is_annotation)
                && field.name() != "imagePullSecrets"
                || holds_values && is_content && is_by_hand)
    }
}

/// In a NetworkPolicy an empty list is a rule of its own: it admits nothing.
fn is_placeholder(value: &Value, group: &str) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => ["", "{}", "[]"].contains(&text.trim()),
        Value::Array(list) => list.is_empty() && group != "networking.k8s.io",
        _ => false,
    }
}

/// A selector is atomic, so whoever adds a term takes all of it. More terms can only narrow it.
fn keep_narrowed_selectors(wanted: &mut Value, root: &Field, kind: &Kind) {
    if kind.is(&kinds::SERVICE) && wanted["spec"]["selector"].is_object() {
        keep_additions(&mut wanted["spec"], &root.child("spec"), "selector");
    }
    let Some(live) = root.child("webhooks").keyed().filter(|_| kind.configures_webhooks()) else { return };
    for webhook in items_mut(wanted, "/webhooks") {
        let Some(found) = live.find(webhook) else { continue };
        for (name, selector) in ["namespaceSelector", "objectSelector"].map(|name| (name, found.child(name)))
        {
            if webhook[name].is_null() && !selector.is_ours() && selector.previous.is_null() {
                continue;
            }
            for terms in ["matchLabels", "matchExpressions"] {
                let all = with_additions(&webhook[name][terms], &selector.child(terms));
                all.into_iter().for_each(|all| set(webhook, &[name], terms, all));
            }
        }
    }
}

/// A field that we neither ship nor hold stays by itself.
fn keep_additions(parent: &mut Value, field: &Field, name: &str) {
    let field = field.child(name);
    let is_touched = !parent[name].is_null() || field.is_ours() || !field.previous.is_null();
    if let Some(all) = with_additions(&parent[name], &field).filter(|_| is_touched) {
        set(parent, &[], name, all);
    }
}

/// An atomic list or map with the entries that others have put into the live one, if there are any.
fn with_additions(wanted: &Value, field: &Field) -> Option<Value> {
    let shipped = [wanted, field.previous];
    if let Value::Array(live) = field.live {
        let added = live.iter().filter(|item| shipped.iter().all(|list| !items(list).contains(item)));
        let all: Vec<_> = items(wanted).iter().chain(added).cloned().collect();
        // In the live order if possible, so that nothing needs to be written.
        let is_live = all.len() == live.len() && all.iter().all(|item| live.contains(item));
        return (all.len() > items(wanted).len()).then(|| if is_live { live.clone() } else { all }.into());
    }
    let added = entries(field.live).filter(|(key, _)| shipped.iter().all(|map| map[key].is_null()));
    let all: Map<_, _> =
        entries(wanted).chain(added).map(|(key, value)| (key.clone(), value.clone())).collect();
    (all.len() > entries(wanted).count()).then(|| all.into())
}
