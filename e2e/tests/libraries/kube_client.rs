//! The servers' Kubernetes client, and their `/metrics`.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{Router, http::StatusCode, response::IntoResponse};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use olm_e2e::{Cluster, Request, block_on, json};
use olm_service::{api_server::ApiServer, auth::Authorizer, listener::Limits, metrics};
use prometheus_client::registry::Registry;

use crate::listener::serve;

#[test]
fn an_impersonating_client_has_the_accounts_rights_and_requests_are_counted() {
    let real = Cluster::shared();
    real.account(
        "acting",
        "lister",
        &[json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]})],
    );
    let mut registry = Registry::default();
    let cluster = block_on(ApiServer::connect(Some(&real.admin_kubeconfig), &mut registry)).unwrap();
    let list_as = |account| {
        block_on(async {
            Api::<ConfigMap>::all(cluster.impersonate("acting", account).unwrap())
                .list(&Default::default())
                .await
        })
    };
    list_as("lister").unwrap();
    assert!(matches!(list_as("nobody"), Err(kube::Error::Api(status)) if status.code == 403));

    let authorizer = Authorizer::kubernetes(cluster.client(), None, &mut Registry::default());
    let server = serve(metrics::router(registry, authorizer), Limits::default());
    let scrape = || Request::get(&format!("{}/metrics", server.url));
    assert_eq!(scrape().send().status, 401);
    assert_eq!(scrape().token(&real.token("acting", "lister", &[])).send().status, 403);
    let scraper =
        real.account("acting", "scraper", &[json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]})]);
    let host = real.url.trim_start_matches("https://");
    let expected = format!(r#"rest_client_requests_total{{code="403",host="{host}",method="GET"}} 1"#);
    crate::assert_says(&scrape().token(&scraper).send().text(), &expected);
}

/// A real API server cannot be made to throttle one request on cue, so a stand-in echoes the second.
#[test]
fn a_throttled_request_is_sent_again_with_its_body() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let throttle_once = async move |body: String| match counted.fetch_add(1, Ordering::Relaxed) {
        0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response(),
        _ => body.into_response(),
    };
    let server = serve(Router::new().fallback(throttle_once), Limits::default());
    let mut config = kube::Config::new(server.url.parse().unwrap());
    config.root_cert_file = Some(olm_e2e::certificates().ca.clone());
    let sent = ConfigMap { immutable: Some(true), ..ConfigMap::default() };
    let echoed = block_on(async {
        let client = ApiServer::new(config, &mut Registry::default()).unwrap().client();
        Api::<ConfigMap>::default_namespaced(client).create(&Default::default(), &sent).await
    });
    assert_eq!(echoed.unwrap(), sent);
    assert_eq!(calls.load(Ordering::Relaxed), 2);
}
