//! A small operator for tests with real pods: all three kinds of webhook, and an API service.
//!
//! A Widget's `spec.size` defaults to 1 and may not be negative. Version v2 calls it `spec.length`.
//! With the argument `hook`, it ends at once. With `backup`, it writes its parameters to a file, and with `show`, it
//! prints files and variables. Flags are ignored.

use std::path::Path;

use axum::{
    Json, Router,
    extract::Path as Segment,
    http::StatusCode,
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use olm_service::{
    Error,
    flags::BindAddress,
    health::{self, Readiness},
    listener::Listener,
    shutdown,
    tls::{Identity, Profile},
};
use serde_json::{Value, json};

const CERTIFICATES: &str = "/tmp/k8s-webhook-server/serving-certs";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    if let Some(errand) = std::env::args().nth(1).filter(|word| !word.starts_with('-')) {
        run(&errand).unwrap_or_else(|error| panic!("{errand}: {error}"));
        return Ok(());
    }
    let (stop, readiness) = (shutdown::on_signal()?, Readiness::default());
    let directory = Path::new(CERTIFICATES);
    let identity = Identity::from_files(&directory.join("tls.crt"), &directory.join("tls.key")).await?;
    let api = Router::new()
        .route("/validate", post(validate))
        .route("/mutate", post(mutate))
        .route("/convert", post(convert))
        .route("/apis/{group}/v1", get(discover))
        .route("/apis/{group}/v1/echoes/{name}", get(echo));
    let secure = Listener::bind(&BindAddress::Any(9443)).await?.tls(Profile::default().server(identity)?);

    readiness.set(true);
    let probes = health::router(readiness.clone(), stop.clone()).route(
        "/ready/{value}",
        post(async move |Segment(ready): Segment<bool>| {
            readiness.set(ready);
            StatusCode::OK
        }),
    );
    let plain = Listener::bind(&BindAddress::Any(8081)).await?;
    tokio::join!(secure.serve(api, stop.clone()), plain.serve(probes, stop));
    Ok(())
}

fn run(errand: &str) -> Result<(), Box<dyn std::error::Error>> {
    use std::{env, fs};
    match errand {
        "backup" => {
            let (target, parameters) =
                (env::var("OLM_PARAMETER_TARGET")?, fs::read(env::var("OLM_PARAMETERS")?)?);
            println!("copying to {target}");
            fs::write(Path::new(&env::var("OLM_FILES")?).join("dump.json"), &parameters)?;
            fs::write("/dev/termination-log", json!({"target": target}).to_string())?;
        }
        "show" => {
            for name in env::args().skip(2) {
                println!(
                    "{}",
                    if name.starts_with('/') { fs::read_to_string(name)? } else { env::var(name)? }
                );
            }
        }
        _ => {}
    }
    Ok(())
}

fn answer(review: &Value, mut response: Value) -> Json<Value> {
    response["uid"] = review["request"]["uid"].clone();
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

async fn validate(Json(review): Json<Value>) -> Json<Value> {
    let allowed = review["request"]["object"]["spec"]["size"].is_u64();
    answer(&review, json!({"allowed": allowed, "status": {"message": "size must not be negative"}}))
}

async fn mutate(Json(review): Json<Value>) -> Json<Value> {
    let size = review["request"]["object"]["spec"]["size"].as_i64().unwrap_or(1);
    let patch = json!([{"op": "add", "path": "/spec", "value": {"size": size}}]).to_string();
    answer(
        &review,
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)}),
    )
}

async fn convert(Json(review): Json<Value>) -> Json<Value> {
    let version = review["request"]["desiredAPIVersion"].as_str().unwrap_or_default();
    let field = if version.ends_with("/v2") { "length" } else { "size" };
    let mut objects = review["request"]["objects"].as_array().cloned().unwrap_or_default();
    for object in &mut objects {
        if let Some(size) = object["spec"]["size"].as_i64().or(object["spec"]["length"].as_i64()) {
            object["spec"] = json!({field: size});
        }
        object["apiVersion"] = version.into();
    }
    answer(&review, json!({"result": {"status": "Success"}, "convertedObjects": objects}))
}

async fn discover(Segment(group): Segment<String>) -> Json<Value> {
    let echoes = json!({"name": "echoes", "singularName": "echo", "kind": "Echo", "namespaced": false, "verbs": ["get"]});
    Json(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{group}/v1"), "resources": [echoes]}),
    )
}

async fn echo(Segment((group, name)): Segment<(String, String)>) -> Json<Value> {
    Json(json!({"apiVersion": format!("{group}/v1"), "kind": "Echo", "metadata": {"name": name}}))
}
