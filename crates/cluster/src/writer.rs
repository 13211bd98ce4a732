//! Requests that change the cluster.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::request::{JSON, absent_is_none, send};
use crate::{Error, Kind, MANAGER, Target};

const MERGE_PATCH: &str = "application/merge-patch+json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// Writes to the API server, with one identity.
#[derive(Clone)]
pub struct Writer {
    client: kube::Client,
    dry_run: bool,
    accept: &'static str,
    manager: &'static str,
}

/// What must be so for an apply to go through. This keeps writes off objects that aren't ours.
#[derive(Clone, Copy)]
pub enum Precondition<'a> {
    /// The object doesn't exist.
    Absent,
    /// The object still has this resourceVersion.
    Unchanged(&'a str),
    /// Nothing: the name is ours alone.
    None,
}

/// What a deletion does to the objects that the deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Propagation {
    /// The garbage collector deletes them afterwards.
    Background,
    /// They stay.
    Orphan,
}

impl Writer {
    /// With the identity of `client`.
    pub fn new(client: kube::Client) -> Self {
        Self { client, dry_run: false, accept: JSON, manager: MANAGER }
    }

    /// The same identity, as another field manager.
    #[must_use]
    pub fn managed_by(&self, manager: &'static str) -> Self {
        Self { manager, ..self.clone() }
    }

    /// The same identity, whose applies and creates are only checked.
    #[must_use]
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// The same identity, whose writes are answered with the object's metadata alone.
    #[must_use]
    pub fn terse(&self) -> Self {
        Self { accept: METADATA_ONLY, ..self.clone() }
    }

    /// Creates an object.
    pub async fn create<T: DeserializeOwned>(
        &self,
        target: &Target,
        object: &impl Serialize,
    ) -> Result<T, Error> {
        let path = target.kind.path(&target.namespace);
        self.write(format!("creating {target}"), Method::POST, path, JSON, object).await
    }

    /// Server-side apply, taking over any field that another manager holds.
    pub async fn apply<T: DeserializeOwned>(
        &self,
        target: &Target,
        object: &mut Value,
        precondition: Precondition<'_>,
    ) -> Result<T, Error> {
        // An apply that creates ignores the resourceVersion, and no existing object has version 1.
        match precondition {
            Precondition::Absent => object["metadata"]["resourceVersion"] = "1".into(),
            Precondition::Unchanged(version) => object["metadata"]["resourceVersion"] = version.into(),
            Precondition::None => {}
        }
        let (doing, path) = (format!("applying {target}"), format!("{}?force=true", target.path()));
        let applied = self.write(doing, Method::PATCH, path, "application/apply-patch+yaml", object).await;
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        applied
    }

    /// A JSON merge patch. One that holds a `metadata.resourceVersion` applies to that version alone.
    pub async fn patch<T: DeserializeOwned>(&self, target: &Target, patch: &Value) -> Result<T, Error> {
        self.write(format!("updating {target}"), Method::PATCH, target.path(), MERGE_PATCH, patch).await
    }

    /// A JSON merge patch to the status subresource.
    pub async fn patch_status(&self, target: &Target, patch: &Value) -> Result<IgnoredAny, Error> {
        let path = format!("{}/status", target.path());
        self.write(format!("updating the status of {target}"), Method::PATCH, path, MERGE_PATCH, patch).await
    }

    /// Replaces the status of an object that hasn't changed since it was read.
    pub async fn put_status<T: Serialize + DeserializeOwned>(
        &self,
        target: &Target,
        object: &T,
    ) -> Result<T, Error> {
        let path = format!("{}/status", target.path());
        self.write(format!("updating the status of {target}"), Method::PUT, path, JSON, object).await
    }

    /// Deletes an object if it still has the UID and the resourceVersion in `read`, as far as those are set, and
    /// tells whether it is gone already.
    pub async fn delete(
        &self,
        target: &Target,
        read: &ObjectMeta,
        propagation: Propagation,
    ) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(default)]
            metadata: ObjectMeta,
        }
        let options = json!({
            "propagationPolicy": propagation,
            "preconditions": {"uid": read.uid, "resourceVersion": read.resource_version},
        });
        let request = Request::delete(target.path()).header(CONTENT_TYPE, JSON);
        let reply =
            send(&self.client, format!("deleting {target}"), request, options.to_string().into()).await;
        // The reply is a Status or the object, which has a deletionTimestamp if it lingers.
        let reply: Option<Reply> = absent_is_none(reply)?;
        Ok(reply.is_none_or(|reply| reply.metadata.deletion_timestamp.is_none()))
    }

    /// Deletes the object that has this UID, however it has changed.
    pub async fn delete_by_uid(&self, target: &Target, uid: &str) -> Result<bool, Error> {
        let identity = ObjectMeta { uid: Some(uid.into()), ..ObjectMeta::default() };
        self.delete(target, &identity, Propagation::Background).await
    }

    /// Deletes the objects of a namespace that have these labels.
    pub async fn delete_all(&self, kind: &Kind, namespace: &str, selector: &str) -> Result<(), Error> {
        let query =
            form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", selector).finish();
        let request = Request::delete(format!("{}?{query}", kind.path(namespace)));
        let doing = format!("deleting {} with {selector}", kind.plural);
        send::<IgnoredAny>(&self.client, doing, request, Vec::new()).await.map(drop)
    }

    async fn write<T: DeserializeOwned>(
        &self,
        doing: String,
        method: Method,
        mut path: String,
        content_type: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let dry_run = if self.dry_run { "&dryRun=All" } else { "" };
        // By default the API server parses each body a second time, for warnings that nobody here reads.
        path += &format!("{separator}fieldManager={}&fieldValidation=Ignore{dry_run}", self.manager);
        let body = serde_json::to_vec(body).map_err(|error| Error::other(&doing, error))?;
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, content_type)
            .header(ACCEPT, self.accept);
        send(&self.client, doing, request, body).await
    }
}
