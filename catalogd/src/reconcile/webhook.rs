//! The admission webhook that labels a ClusterCatalog with its own name, before any selector sees it.

use axum::{Json, Router, routing::post};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::ObjectMeta;
use olm_api::keys::METADATA_NAME;
use serde::Deserialize;
use serde_json::{Value, json};

const LONGEST_LABEL: usize = 63;

pub fn router() -> Router {
    Router::new().route("/mutate-olm-operatorframework-io-v1-clustercatalog", post(mutate))
}

/// The value of the name label. A name may be longer than a label can, and such a catalog goes without.
pub fn name_label(name: &str) -> Option<&str> {
    Some(name).filter(|name| (1..=LONGEST_LABEL).contains(&name.len()))
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    object: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    metadata: ObjectMeta,
}

async fn mutate(Json(Review { request }): Json<Review>) -> Json<Value> {
    let mut response = json!({"uid": request.uid, "allowed": true});
    if let Some(Object { metadata }) = request.object {
        let mut labels = metadata.labels.unwrap_or_default();
        labels.remove(METADATA_NAME);
        // A generated name is not known yet. The reconciler labels those.
        let label = name_label(metadata.name.as_deref().unwrap_or_default());
        labels.extend(label.map(|name| (METADATA_NAME.to_owned(), name.to_owned())));
        let patch = json!([{"op": "add", "path": "/metadata/labels", "value": labels}]);
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
