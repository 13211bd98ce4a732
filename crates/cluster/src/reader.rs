//! Requests that change nothing.

use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use olm_bundle::fields::{items, set, text};
use olm_bundle::permissions::Rule;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::request::{JSON, absent_is_none, send};
use crate::{Error, List, Objects, Page, Target};

const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Reads from the API server, with one identity.
#[derive(Clone)]
pub struct Reader(pub(crate) kube::Client);

impl Reader {
    /// With the identity of `client`.
    pub fn new(client: kube::Client) -> Self {
        Self(client)
    }

    /// The object, if it exists.
    pub async fn get<T: DeserializeOwned>(&self, target: &Target) -> Result<Option<T>, Error> {
        let request = Request::get(target.path());
        absent_is_none(send(&self.0, format!("reading {target}"), request, Vec::new()).await)
    }

    /// The name by which the API server knows this identity.
    pub async fn username(&self) -> Result<String, Error> {
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let status = self.review("asking the API server who we are", path, json!({})).await?;
        Ok(text(&status["userInfo"]["username"]).to_owned())
    }

    /// What this identity may do in a namespace or, with `None`, everywhere. Only RBAC can list its rules, so a
    /// cluster without it gives no answer.
    pub async fn rules(&self, namespace: Option<&str>) -> Result<Option<Vec<Rule>>, Error> {
        let doing = "asking for the account's permissions";
        // A review covers one namespace. One that can't exist has no bindings, which leaves the cluster-wide rules.
        let review = json!({"spec": {"namespace": namespace.unwrap_or("_")}});
        let status =
            self.review(doing, "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review).await?;
        if status["incomplete"] == true && items(&status["resourceRules"]).is_empty() {
            return Ok(None);
        }
        let rules = [items(&status["resourceRules"]), items(&status["nonResourceRules"])].concat();
        serde_json::from_value(rules.into()).map(Some).map_err(|error| Error::other(doing, error))
    }

    /// A review is a POST that stores nothing.
    async fn review(&self, doing: &str, path: &str, review: Value) -> Result<Value, Error> {
        let request = Request::post(path).header(CONTENT_TYPE, JSON);
        Ok(send::<Value>(&self.0, doing, request, review.to_string().into()).await?["status"].take())
    }
}

impl Objects for Reader {
    async fn object(&self, target: &Target) -> Result<Option<Value>, Error> {
        self.get(target).await
    }

    async fn page(&self, list: &List, position: &str) -> Result<Page, Error> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(default)]
            metadata: ListMeta,
            items: Option<Vec<Value>>,
        }
        let List { kind, namespace, labels, fields, size, metadata_only } = list;
        let query = form_urlencoded::Serializer::new(format!("limit={size}"))
            .extend_pairs([
                ("labelSelector", labels.as_str()),
                ("fieldSelector", fields),
                ("continue", position),
            ])
            .finish();
        let request = Request::get(format!("{}?{query}", kind.path(namespace)))
            .header(ACCEPT, if *metadata_only { METADATA_ONLY } else { JSON });
        let doing = format!("listing {} in {}", kind.plural, kind.api_version());
        let reply: Reply = send(&self.0, doing, request, Vec::new()).await?;
        let mut objects = reply.items.unwrap_or_default();
        // The items of a built-in kind lack these, and bare metadata has those of its own type.
        for object in &mut objects {
            set(object, &[], "apiVersion", kind.api_version());
            set(object, &[], "kind", kind.name.as_str());
        }
        Ok(Page { objects, next: reply.metadata.continue_.filter(|token| !token.is_empty()) })
    }
}
