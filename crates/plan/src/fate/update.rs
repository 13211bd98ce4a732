//! The write that makes an object what its revision says.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::ResourceExt;
use olm_api::keys;
use olm_bundle::fields::{entries, items, set, text};
use olm_cluster::{Kind, MANAGER, kinds};
use serde_json::{Value, json};

use super::claim::points_at;
use super::fields::{self, Field, Manager, covers};
use super::ignored::{self, Keep};
use super::{Fate, Ownership, Reason, Refusal, Situation, data, runs, stale, theirs};

/// Fields that the API server won't change in place, by kind. Its own answer has the last word.
const IMMUTABLE: [(&[&str], &[&str]); 6] = [
    (&["Deployment", "DaemonSet", "ReplicaSet", "StatefulSet"], &["/spec/selector"]),
    (&["StatefulSet"], &["/spec/serviceName", "/spec/volumeClaimTemplates", "/spec/podManagementPolicy"]),
    (&["Job"], &["/spec/template"]),
    (&["RoleBinding", "ClusterRoleBinding"], &["/roleRef"]),
    (&["Secret"], &["/type"]),
    (&["PriorityClass", "StorageClass"], &["/value", "/provisioner", "/parameters", "/volumeBindingMode"]),
];

/// A change in place.
#[derive(Debug)]
pub struct Update {
    /// What to apply.
    pub object: Value,
    /// A merge patch to the owners and field managers, which must come first. It changes no other field.
    pub preparation: Option<Value>,
    /// The fields that differ.
    pub changes: Vec<Change>,
    /// Whether the revision had written the object already, and someone has changed it since.
    pub is_repair: bool,
    /// Whether it takes over an object that someone else made.
    pub adopts: bool,
}

/// A field that an update changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Such as `spec.template.spec.containers[name=manager].image`.
    pub field: String,
    /// Who wrote the value that it has now, unless we did or it has none.
    pub manager: Option<String>,
    /// Whether that value, or its absence, is not our own doing.
    pub by_others: bool,
}

/// A deletion, followed by a creation.
#[derive(Debug)]
pub struct Recreation {
    /// The change in place, if that is worth trying first. Defaults can make equal values look different.
    pub attempt: Option<Update>,
    /// What can't change in place.
    pub field: String,
    /// The new object.
    pub object: Value,
    /// A merge patch that gives it the labels and annotations that others had added.
    pub additions: Option<Value>,
    /// Whether it is a StatefulSet that takes over the running pods, with their claims.
    pub keeps_pods: bool,
}

/// The object to create.
pub fn fresh(wanted: Value, situation: &Situation) -> Value {
    let mut object = normalised(wanted, &situation.target.kind);
    olm_bundle::distinct_lists(&mut object);
    stamp(&mut object, false, situation);
    if runs::runs_once(&object, situation.revision) {
        object["metadata"]["finalizers"] = json!([keys::RECORD_RUN]);
    }
    object
}

/// The fate of an object that the revision may write to.
pub fn existing(wanted: Value, live: &Value, owner: &Ownership, adopts: bool, situation: &Situation) -> Fate {
    let (kind, number) = (&situation.target.kind, situation.revision.number());
    let is_upgrade = owner.revision.is_some_and(|holder| holder != number);
    let adopted = (adopts || owner.adopted) && !situation.facts.issued;
    let mut object = normalised(wanted, kind);
    // A CRD is large, and no rule needs its earlier form.
    let previous = match situation.earlier.iter().find(|(it, _)| Some(it.number()) == owner.revision) {
        Some((_, shipped)) => normalised(shipped.clone(), kind),
        None if is_upgrade || adopts || kind.is(&kinds::CRD) => Value::Null,
        None => object.clone(),
    };
    let root = Field::root(live, &previous);
    let was_applied = root.is_ours();
    let mut stale = stale::find(kind, &object, &root);
    if !is_upgrade && !adopts {
        spare_repeated_keys(&mut object, live);
    }
    olm_bundle::distinct_lists(&mut object);
    let ignored = ignored::leave(&mut object, &root, if was_applied { Keep::Held } else { Keep::All });
    stale.retain(|field| !ignored.iter().any(|place| field.starts_with(place)));
    theirs::respect(&mut object, &root, adopted, situation);
    stamp(&mut object, adopted, situation);
    if items(&live["metadata"]["finalizers"]).contains(&json!(keys::RECORD_RUN)) {
        object["metadata"]["finalizers"] = json!([keys::RECORD_RUN]);
    }

    // What an installer put into these may be the only copy, such as a generated password or a pull secret.
    let keeps_fields = data::may_hold_data(kind) && !kind.is(&kinds::CRD) || kind.is(&kinds::SERVICE_ACCOUNT);
    let managers = fields::take_over(live, &stale, |manager: Manager| match adopts && !was_applied {
        _ if keeps_fields => false,
        true => manager.is_installer(),
        false => is_upgrade && manager.is_package_manager(),
    });
    let preparation = preparation(&root, owner, managers, &object, situation);
    let mut changes = Vec::new();
    differences(&object, &root, &mut changes);
    if was_applied && changes.is_empty() && preparation.is_none() {
        return Fate::Leave(Reason::Unchanged);
    }
    let is_repair = was_applied && owner.revision == Some(number);
    in_place_or_anew(Update { object, preparation, changes, is_repair, adopts }, &root, owner, situation)
}

/// The manifest as server-side apply needs it.
pub fn normalised(mut object: Value, kind: &Kind) -> Value {
    let Some(fields) = object.as_object_mut() else { return object };
    fields.remove("status");
    if kind.is(&kinds::CLUSTER_ROLE) && fields.get("aggregationRule").is_some_and(Value::is_object) {
        // Kubernetes writes an aggregated role's rules.
        fields.remove("rules");
    }
    // An apply doesn't hold the keys that `stringData` turns into, so it could neither repair nor remove them.
    if kind.is(&kinds::SECRET)
        && fields.get("stringData").is_some_and(|map| entries(map).all(|it| it.1.is_string()))
    {
        let strings = fields.remove("stringData").unwrap_or_default();
        entries(&strings)
            .for_each(|(key, value)| set(&mut object, &["data"], key, STANDARD.encode(text(value))));
    }
    if !kind.namespaced {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
    }
    object
}

/// Says whose the object is. What may be data gets no owner reference, so no garbage collector can take it.
fn stamp(object: &mut Value, adopted: bool, situation: &Situation) {
    let Situation { target, revision, family, .. } = situation;
    let (labels, annotations) = (&["metadata", "labels"], &["metadata", "annotations"]);
    set(object, labels, "app.kubernetes.io/managed-by", MANAGER);
    set(object, labels, keys::OWNER_NAME, family.name.as_str());
    revision
        .labels()
        .get(keys::OWNER_KIND)
        .inspect(|kind| set(object, labels, keys::OWNER_KIND, kind.as_str()));
    set(object, annotations, keys::REVISION, revision.number().to_string());
    revision.package().inspect(|package| set(object, annotations, keys::PACKAGE_NAME, *package));
    revision.version().inspect(|version| set(object, annotations, keys::BUNDLE_VERSION, *version));
    if adopted {
        set(object, annotations, keys::ADOPTED, "true");
    }
    let is_protected = data::may_hold_data(&target.kind)
        || target.kind.is(&kinds::STATEFUL_SET)
        || adopted && target.kind.is(&kinds::SERVICE_ACCOUNT)
        || data::keep_annotation(object).is_some();
    if !is_protected {
        object["metadata"]["ownerReferences"] = json!([revision.as_owner()]);
    }
}

/// A plain create takes a repeated variable or port, and an apply does not. Mending such a list would restart the
/// pods of an operator that we have only taken over, so it stays out of the apply while the live one is as shipped.
fn spare_repeated_keys(object: &mut Value, live: &Value) {
    fn spare(shipped: &mut Value, mended: &Value, live: &Value) {
        match shipped {
            Value::Object(fields) => fields.retain(|name, field| {
                let is_repeated = items(field).len() > items(&mended[name]).len();
                spare(field, &mended[name], &live[name]);
                !(is_repeated && covers(field, &live[name]))
            }),
            Value::Array(list) if list.len() == items(mended).len() => {
                list.iter_mut().enumerate().for_each(|(i, item)| spare(item, &mended[i], &live[i]));
            }
            _ => {}
        }
    }
    if object["spec"]["template"].is_object() || object["spec"]["ports"].is_array() {
        let mut mended = object.clone();
        olm_bundle::distinct_lists(&mut mended);
        spare(object, &mended, live);
    }
}

/// Makes room for us among the owners: an object has one controller, and an apply can't remove a reference to
/// our family that upstream or a restore wrote.
fn preparation(
    root: &Field,
    owner: &Ownership,
    managers: Option<Vec<Value>>,
    object: &Value,
    situation: &Situation,
) -> Option<Value> {
    let references = root.at(&["metadata", "ownerReferences"]).keyed();
    let is_labelled = owner.family.as_ref() == Some(&situation.family.name);
    let mut owners = owner.owners.clone();
    owners.retain_mut(|reference| {
        let field = references.as_ref().and_then(|all| all.find(&json!(reference)));
        let apply_decides = object["metadata"]["ownerReferences"][0]["uid"] == reference.uid
            || field.is_some_and(|field| field.is_ours() && field.others().next().is_none());
        let is_outdated =
            points_at(reference, situation.family) || is_labelled && reference.kind == kinds::OBJECT_SET.name;
        if !apply_decides {
            reference.controller = reference.controller.map(|_| false);
        }
        apply_decides || !is_outdated
    });
    if managers.is_none() && owners == owner.owners {
        return None;
    }
    let mut metadata = json!({"resourceVersion": root.live["metadata"]["resourceVersion"]});
    if owners != owner.owners {
        metadata["ownerReferences"] = json!(owners);
    }
    managers.into_iter().for_each(|managers| metadata["managedFields"] = managers.into());
    Some(json!({"metadata": metadata}))
}

/// What applying `wanted` would change: fields that differ, and those that we applied before and no longer do.
fn differences(wanted: &Value, field: &Field, changes: &mut Vec<Change>) {
    let change = |it: &Field| Change {
        field: it.to_string(),
        manager: it.others().last().map(|manager| manager.name().to_owned()),
        by_others: !it.is_ours(),
    };
    if wanted.is_object() && field.is_granular() {
        entries(wanted).for_each(|(name, value)| differences(value, &field.child(name), changes));
        let dropped = field.children().filter(|(name, child)| wanted.get(name).is_none() && child.is_ours());
        changes.extend(dropped.map(|(_, child)| change(&child)));
    } else if let Some(list) = field.keyed().filter(|_| wanted.is_array()) {
        for item in items(wanted) {
            match list.find(item) {
                Some(found) => differences(item, found, changes),
                None => changes.push(Change {
                    field: format!("an item of {field}"),
                    manager: None,
                    by_others: true,
                }),
            }
        }
        let dropped = list.beside(wanted).filter(|(item, wanted)| wanted.is_none() && item.is_ours());
        changes.extend(dropped.map(|(item, _)| change(item)));
    } else {
        // Whoever adds to an atomic map or list takes it from us, and what they added would pass for a default.
        let was_taken = (wanted.is_object() || wanted.is_array()) && !field.is_ours() && !field.is_unheld();
        if !field.has(wanted) || was_taken && wanted != field.live {
            changes.push(change(field));
        }
    }
}

fn in_place_or_anew(update: Update, root: &Field, owner: &Ownership, situation: &Situation) -> Fate {
    let (kind, live, wanted) = (&situation.target.kind, root.live, &update.object);
    let is_rerun = runs::is_earlier_run(wanted, owner, situation);
    // The API server keeps a Service's cluster IP when an apply drops it, and so it keeps `None`.
    let address = root.at(&["spec", "clusterIP"]);
    let stays_headless = kind.is(&kinds::SERVICE)
        && *address.live == "None"
        && text(&wanted["spec"]["clusterIP"]).is_empty()
        && wanted["spec"]["type"] != "ExternalName"
        && (*address.previous == "None" || address.others().all(Manager::is_installer));
    let certain = (situation.facts.immutable.clone())
        .or(stays_headless.then(|| address.to_string()))
        .or(is_rerun.then(|| "the run of a hook".into()));
    let Some(field) = certain.clone().or_else(|| immutable_change(kind, wanted, live)) else {
        return Fate::Update(update);
    };
    if data::is_irreplaceable(kind, live) {
        return Fate::Refuse(Refusal::Immutable(field));
    }
    let mut object = wanted.clone();
    ignored::leave(&mut object, root, Keep::All);
    let is_scaled = situation.facts.autoscaled || root.at(&["spec", "replicas"]).others().next().is_some();
    if is_scaled && wanted["spec"]["replicas"].is_null() && !live["spec"]["replicas"].is_null() {
        set(&mut object, &["spec"], "replicas", live["spec"]["replicas"].clone());
    }
    if runs::runs_once(&object, situation.revision) {
        object["metadata"]["finalizers"] = json!([keys::RECORD_RUN]);
    }
    // Pods that the new selector doesn't match would keep their names from the new pods for good.
    let keeps_pods = kind.is(&kinds::STATEFUL_SET) && wanted["spec"]["selector"] == live["spec"]["selector"];
    let (additions, attempt) = (additions(root, &object), certain.is_none().then_some(update));
    Fate::Recreate(Recreation { attempt, field, object, additions, keeps_pods }.into())
}

fn immutable_change(kind: &Kind, wanted: &Value, live: &Value) -> Option<String> {
    let listed =
        IMMUTABLE.iter().filter(|(names, _)| !kind.is_custom() && names.contains(&kind.name.as_str()));
    let frozen = ["/data", "/binaryData"].iter().filter(|_| !kind.is_custom() && live["immutable"] == true);
    let headless = kind.is(&kinds::SERVICE) && wanted["spec"]["clusterIP"] == "None";
    let mut pointers =
        listed.flat_map(|(_, it)| *it).chain(frozen).chain(headless.then_some(&"/spec/clusterIP"));
    let differs = |pointer: &&&str| match (wanted.pointer(pointer), live.pointer(pointer)) {
        (Some(wanted), Some(live)) => {
            !covers(wanted, live) || **pointer == "/spec/selector" && !covers(live, wanted)
        }
        _ => false,
    };
    pointers.find(differs).map(|pointer| pointer[1..].replace('/', "."))
}

/// The labels and annotations that people and their tools have added. Kubernetes' own describe the old object.
fn additions(root: &Field, object: &Value) -> Option<Value> {
    let mut metadata = json!({});
    for map in ["labels", "annotations"] {
        for (key, field) in root.at(&["metadata", map]).children() {
            let is_added = |it: Manager| !it.is_installer() && it.name() != "kube-controller-manager";
            if object["metadata"][map][key].is_null()
                && field.previous.is_null()
                && field.others().any(is_added)
            {
                set(&mut metadata, &[map], key, field.live.clone());
            }
        }
    }
    (metadata != json!({})).then(|| json!({"metadata": metadata}))
}
