//! What the controller remembers of a managed object: a digest, whose it is, and what readiness is judged by.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use kube::core::{ApiResource, DynamicResourceScope};
use olm_api::keys;
use olm_plan::fate::Ownership;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The labels and annotations that say whose an object is, and which copy of a Secret.
const KEPT: [&str; 6] =
    [keys::OWNER_NAME, keys::PACKAGE_NAME, keys::REVISION, keys::ADOPTED, keys::HAND_OVER_TO, keys::BINDING];

/// A managed object, boiled down to a few hundred bytes however large it is.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Identity, versions, owners, finalizers and the keys in [`KEPT`]. Other labels and annotations only count in the digest.
    pub metadata: ObjectMeta,
    /// Changes with anything that an apply could have set. It is comparable within this process only.
    pub digest: u64,
    /// The status as JSON, with its conditions and scalars but no other lists or objects.
    status: Box<str>,
    /// As JSON.
    workload: Box<str>,
}

/// The part of a workload's spec that its readiness depends on.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Workload {
    #[serde(skip_serializing_if = "Value::is_null")]
    replicas: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    update_strategy: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    suspend: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<Time>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    owner_references: Option<Vec<OwnerReference>>,
    finalizers: Option<Vec<String>>,
}

impl Summary {
    pub fn ownership(&self) -> Ownership {
        Ownership::from(&self.metadata)
    }

    /// The family of revisions that the object belongs to.
    pub fn family(&self) -> Option<String> {
        self.metadata.annotations.as_ref()?.get(keys::OWNER_NAME).cloned()
    }

    /// The digest of its content, if it was made for an integration.
    pub fn binding(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(keys::BINDING).map(String::as_str)
    }

    /// As much of the object as its readiness usually depends on.
    pub fn for_readiness(&self) -> Value {
        let [spec, status] =
            [&self.workload, &self.status].map(|it| serde_json::from_str::<Value>(it).unwrap_or_default());
        serde_json::json!({"metadata": {"generation": self.metadata.generation}, "spec": spec, "status": status})
    }

    /// Whether it is the CRD of this kind.
    pub fn defines(&self, group: &str, kind: &str) -> bool {
        let own_group = self.metadata.name.as_deref().and_then(|name| name.split_once('.')).map(|it| it.1);
        own_group == Some(group) && self.for_readiness()["status"]["acceptedKind"] == kind
    }

    /// Whether it is a CRD that is not served, because another has one of its names.
    pub fn lacks_its_names(&self) -> bool {
        olm_cluster::Definition::new(&self.for_readiness()).was_never_served()
    }

    /// Whether anything differs that a reconcile would look at.
    pub fn differs(&self, other: &Self) -> bool {
        self.digest != other.digest || self.status != other.status
    }

    fn from_fields(mut fields: BTreeMap<String, Box<RawValue>>) -> serde_json::Result<Self> {
        let mut take = |name| fields.remove(name);
        // The items of a list of a built-in kind lack these two.
        let (_, _, metadata, status) = (take("apiVersion"), take("kind"), take("metadata"), take("status"));
        let metadata: Metadata = serde_json::from_str(metadata.as_ref().map_or("{}", |raw| raw.get()))?;
        let status: Value = serde_json::from_str(status.as_ref().map_or("{}", |raw| raw.get()))?;

        let workload = fields.get("spec").filter(|_| status["acceptedNames"].is_null());
        let workload: Workload =
            workload.and_then(|spec| serde_json::from_str(spec.get()).ok()).unwrap_or_default();

        let mut hasher = DefaultHasher::new();
        fields.iter().for_each(|(name, value)| (name, value.get()).hash(&mut hasher));
        (&metadata.uid, &metadata.labels, &metadata.annotations).hash(&mut hasher);
        metadata.deletion_timestamp.is_some().hash(&mut hasher);
        metadata
            .owner_references
            .iter()
            .flatten()
            .for_each(|owner| (&owner.uid, owner.controller).hash(&mut hasher));

        let is_kept = |key: &String| KEPT.contains(&key.as_str()) || key.starts_with(keys::SHARED_WITH);
        let kept = metadata.annotations.into_iter().chain(metadata.labels).filter(|(key, _)| is_kept(key));
        let metadata = ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            deletion_timestamp: metadata.deletion_timestamp,
            owner_references: metadata.owner_references,
            annotations: Some(kept.collect()),
            finalizers: metadata.finalizers,
            ..ObjectMeta::default()
        };
        let (status, workload) =
            (abridge(status).to_string().into(), serde_json::to_string(&workload)?.into());
        Ok(Self { metadata, digest: hasher.finish(), status, workload })
    }
}

fn abridge(status: Value) -> Value {
    let Value::Object(mut status) = status else { return Value::Object(Map::new()) };
    let accepted = status.get("acceptedNames").map(|names| names["kind"].clone());
    status.extend(accepted.map(|kind| ("acceptedKind".to_owned(), kind)));
    status.retain(|name, value| name == "conditions" || !(value.is_array() || value.is_object()));
    let conditions = status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
    for condition in conditions.filter_map(Value::as_object_mut) {
        let healthy = condition.get("status").is_some_and(|status| status == "True")
            && condition.get("type").is_none_or(|type_| type_ != "ReplicaFailure" && type_ != "Failed");
        condition.retain(|name, _| match name.as_str() {
            "type" | "status" | "observedGeneration" => true,
            "message" | "reason" => !healthy,
            _ => false,
        });
    }
    Value::Object(status)
}

impl<'de> Deserialize<'de> for Summary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_fields(BTreeMap::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl kube::Resource for Summary {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn summary(object: Value) -> Summary {
        serde_json::from_str(&object.to_string()).unwrap()
    }

    #[test]
    fn the_digest_follows_content_but_not_status_or_bookkeeping() {
        let base = summary(json!({"kind": "A", "metadata": {"resourceVersion": "1"}, "spec": {"a": 1}}));
        let same =
            summary(json!({"metadata": {"resourceVersion": "2"}, "spec": {"a": 1}, "status": {"b": 2}}));
        let edited = summary(json!({"metadata": {}, "spec": {"a": 2}}));
        let labelled = summary(json!({"metadata": {"labels": {"a": "b"}}, "spec": {"a": 1}}));
        assert_eq!(base.digest, same.digest);
        assert!(base.digest != edited.digest && base.digest != labelled.digest);
    }
}
