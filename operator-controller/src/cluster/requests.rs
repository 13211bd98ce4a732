//! Requests for objects of any kind.

use std::fmt::Display;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ListMeta, ObjectMeta};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::form_urlencoded;

use super::{Error, Kind, MANAGER, Target};

/// Longer than the API server's own minute, so that its answer wins if it has one.
const TIMEOUT: Duration = Duration::from_secs(70);
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A connection to the API server, with one identity.
#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    dry_run: bool,
}

/// What must be so for an apply to go through. This keeps writes off objects that aren't ours.
#[derive(Clone, Copy)]
pub enum Precondition<'a> {
    /// The object doesn't exist.
    Absent,
    /// The object still has this resourceVersion.
    Unchanged(&'a str),
}

/// One page of a list.
#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

/// An object of which only the metadata matters.
#[derive(Deserialize)]
struct Partial {
    #[serde(default)]
    metadata: ObjectMeta,
}

/// A list that is read a page at a time.
pub struct Pages<'a> {
    cluster: &'a Cluster,
    kind: &'a Kind,
    query: String,
    /// The token for the next page: empty at first, and `None` after the last.
    position: Option<String>,
}

impl Cluster {
    pub fn new(client: kube::Client) -> Self {
        Self { client, dry_run: false }
    }

    /// The same connection, on which applies and creates are only checked.
    pub fn rehearsal(&self) -> Self {
        Self { client: self.client.clone(), dry_run: true }
    }

    pub async fn get<T: DeserializeOwned>(&self, target: &Target) -> Result<Option<T>, Error> {
        let request = Request::get(target.path());
        absent_is_none(self.send(format!("reading {target}"), request, Vec::new()).await)
    }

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
        object["metadata"]["resourceVersion"] = match precondition {
            Precondition::Absent => "1",
            Precondition::Unchanged(version) => version,
        }
        .into();
        let path = format!("{}?force=true", target.path());
        self.write(format!("applying {target}"), Method::PATCH, path, "application/apply-patch+yaml", object)
            .await
    }

    /// A JSON merge patch. One that holds a `metadata.resourceVersion` applies to that version alone.
    pub async fn patch<T: DeserializeOwned>(&self, target: &Target, patch: &Value) -> Result<T, Error> {
        self.write(format!("updating {target}"), Method::PATCH, target.path(), MERGE_PATCH, patch).await
    }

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

    /// Deletes an object if it is still the one that was read, and tells whether it is gone already.
    pub async fn delete(&self, target: &Target, read: &ObjectMeta) -> Result<bool, Error> {
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": {"uid": read.uid, "resourceVersion": read.resource_version},
        });
        let request = Request::delete(target.path()).header(CONTENT_TYPE, JSON);
        let reply = self.send(format!("deleting {target}"), request, options.to_string().into_bytes()).await;
        // The reply is a Status or the object, which has a deletionTimestamp if it lingers.
        let reply: Option<Partial> = absent_is_none(reply)?;
        Ok(reply.is_none_or(|reply| reply.metadata.deletion_timestamp.is_none()))
    }

    pub async fn delete_all(&self, kind: &Kind, namespace: &str, selector: &str) -> Result<(), Error> {
        let query =
            form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", selector).finish();
        let request = Request::delete(format!("{}?{query}", kind.path(namespace)));
        self.send::<IgnoredAny>(format!("deleting {} with {selector}", kind.plural), request, Vec::new())
            .await
            .map(drop)
    }

    /// Lists a kind across all namespaces. An empty selector selects everything.
    pub fn pages<'a>(&'a self, kind: &'a Kind, selector: &str, size: usize) -> Pages<'a> {
        let query = form_urlencoded::Serializer::new(format!("limit={size}"))
            .append_pair("labelSelector", selector)
            .finish();
        Pages { cluster: self, kind, query, position: Some(String::new()) }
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
        path += &format!("{separator}fieldManager={MANAGER}&fieldValidation=Ignore{dry_run}");
        let body = serde_json::to_vec(body).map_err(|error| Error::other(&doing, error))?;
        self.send(doing, Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type), body)
            .await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        doing: impl Display,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let request = request.body(body).map_err(|error| Error::other(&doing, error))?;
        // Not `Client::request`, which logs a reply that it can't decode, Secrets included.
        let reply = tokio::time::timeout(TIMEOUT, self.client.request_text(request))
            .await
            .map_err(|_| Error::other(&doing, "the API server did not answer in time"))?
            .map_err(|error| Error::new(&doing, error))?;
        serde_json::from_str(&reply).map_err(|error| Error::other(&doing, error))
    }
}

impl Pages<'_> {
    /// The next page of whole objects.
    pub async fn objects(&mut self) -> Result<Option<Vec<Value>>, Error> {
        self.next(JSON).await
    }

    /// The next page, with only each object's metadata.
    pub async fn metadata(&mut self) -> Result<Option<Vec<ObjectMeta>>, Error> {
        let page: Option<Vec<Partial>> = self.next(METADATA_ONLY).await?;
        Ok(page.map(|items| items.into_iter().map(|item| item.metadata).collect()))
    }

    async fn next<T: DeserializeOwned>(&mut self, accept: &str) -> Result<Option<Vec<T>>, Error> {
        let Some(position) = self.position.take() else { return Ok(None) };
        let query =
            form_urlencoded::Serializer::new(self.query.clone()).append_pair("continue", &position).finish();
        let request = Request::get(format!("{}?{query}", self.kind.path(""))).header(ACCEPT, accept);
        let doing = format!("listing {} in {}", self.kind.plural, self.kind.api_version());
        let page: Page<T> = self.cluster.send(doing, request, Vec::new()).await?;
        self.position = page.metadata.continue_.filter(|token| !token.is_empty());
        Ok(Some(page.items.unwrap_or_default()))
    }
}

fn absent_is_none<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
