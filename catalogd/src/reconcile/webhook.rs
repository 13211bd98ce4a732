//! The admission webhook that labels a ClusterCatalog with its own name, before any selector sees it.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json, RequestExt, Router,
    body::HttpBody,
    extract::{self, State},
    response::{IntoResponse, Response},
    routing::post,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use olm_api::keys::METADATA_NAME;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

const LONGEST_LABEL: usize = 63;
/// The port asks for no token, so requests larger than an ordinary ClusterCatalog's take turns in memory.
const ORDINARY_BODY: u64 = 32 << 10;
const LARGER_BODIES: usize = 4;
/// The reply repeats it. The API server sends a UUID.
const LONGEST_UID: usize = 128;

pub fn router() -> Router {
    Router::new()
        .route("/mutate-olm-operatorframework-io-v1-clustercatalog", post(admit))
        .with_state(Arc::new(Semaphore::new(LARGER_BODIES)))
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
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
    labels: Option<BTreeMap<String, IgnoredAny>>,
}

async fn admit(State(turns): State<Arc<Semaphore>>, request: extract::Request) -> Response {
    let is_ordinary = request.body().size_hint().upper().is_some_and(|length| length <= ORDINARY_BODY);
    let _turn = if is_ordinary { None } else { turns.acquire().await.ok() };
    match request.extract().await {
        Ok(Json(Review { request })) if request.uid.len() <= LONGEST_UID => {
            Json(mutate(request)).into_response()
        }
        Ok(_) => (StatusCode::BAD_REQUEST, "the request's uid is too long\n").into_response(),
        Err(rejection) => (rejection.status(), "the body is not an AdmissionReview\n").into_response(),
    }
}

fn mutate(request: Request) -> Value {
    let mut response = json!({"uid": request.uid, "allowed": true});
    if let Some(operation) = request.object.and_then(|object| relabel(object.metadata)) {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(json!([operation]).to_string()).into();
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// The JSON Patch operation that makes the label right, if one is needed.
fn relabel(Metadata { name, labels }: Metadata) -> Option<Value> {
    let path = format!("/metadata/labels/{}", METADATA_NAME.replace('/', "~1"));
    // A generated name is not known yet. The reconciler labels those.
    match (name_label(name.as_deref().unwrap_or_default()), labels.filter(|labels| !labels.is_empty())) {
        (Some(name), None) => {
            Some(json!({"op": "add", "path": "/metadata/labels", "value": {METADATA_NAME: name}}))
        }
        (Some(name), Some(_)) => Some(json!({"op": "add", "path": path, "value": name})),
        (None, labels) => labels?.contains_key(METADATA_NAME).then(|| json!({"op": "remove", "path": path})),
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_patch_touches_the_name_label_alone() {
        let path = "/metadata/labels/olm.operatorframework.io~1metadata.name";
        for (metadata, operation) in [
            (
                json!({"name": "a"}),
                json!({"op": "add", "path": "/metadata/labels", "value": {METADATA_NAME: "a"}}),
            ),
            (json!({"name": "a", "labels": {"x": "y"}}), json!({"op": "add", "path": path, "value": "a"})),
            (json!({"labels": {METADATA_NAME: "forged"}}), json!({"op": "remove", "path": path})),
            (json!({"labels": {"x": "y"}}), Value::Null),
        ] {
            assert_eq!(json!(relabel(serde_json::from_value(metadata).unwrap())), operation);
        }
    }

    #[test]
    fn only_a_large_request_waits_for_a_turn() {
        let status = |uid_bytes: usize, turns: usize| {
            let body = Body::from(json!({"request": {"uid": "u".repeat(uid_bytes)}}).to_string());
            let request =
                http::Request::builder().header("content-type", "application/json").body(body).unwrap();
            let reply = admit(State(Arc::new(Semaphore::new(turns))), request).now_or_never();
            reply.map(|reply| reply.status().as_u16())
        };
        assert_eq!([status(36, 0), status(100_000, 0), status(100_000, 1)], [Some(200), None, Some(400)]);
    }
}
