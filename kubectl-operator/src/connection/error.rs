//! Errors in the words that a user needs.

use std::error::Error;
use std::iter::successors;

const UNAUTHORIZED: &str = "the API server does not accept your credentials: log in again";

/// The error and its causes on one line, without the Kubernetes client's wrappers.
pub fn explain(error: &anyhow::Error) -> String {
    let mut message = String::new();
    for cause in error.chain() {
        if cause.downcast_ref::<olm_cluster::Error>().is_some_and(|it| it.code() == Some(401)) {
            return UNAUTHORIZED.into();
        }
        let from_kube = cause.downcast_ref::<kube::Error>().map(of_kube);
        let part = from_kube.clone().unwrap_or_else(|| cause.to_string());
        // Many errors already quote their source.
        if !message.contains(&part) {
            message = if message.is_empty() { part } else { format!("{message}: {part}") };
        }
        if from_kube.is_some() {
            break;
        }
    }
    // This is how rustls reports a reply in plain HTTP, as from a registry on a laptop.
    if message.starts_with("image ") && message.ends_with("InvalidContentType") {
        message += "; if the registry has no TLS, give it `insecure = true` in --registries-conf";
    }
    message
}

fn of_kube(error: &kube::Error) -> String {
    let root = successors(Some(error as &dyn Error), |error| (*error).source()).last();
    let root = root.map(ToString::to_string).unwrap_or_default();
    match error {
        kube::Error::Api(status) if status.code == 401 => UNAUTHORIZED.into(),
        kube::Error::Api(status) => status.message.trim().to_owned(),
        kube::Error::Service(_) | kube::Error::HyperError(_) => {
            format!("cannot reach the API server: {root}; check --kubeconfig and --context")
        }
        kube::Error::Auth(cause) => format!("cannot get your credentials: {cause}"),
        other => other.to_string(),
    }
}

/// Turns the 404 for a missing CRD into advice.
pub fn unless_uninstalled(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if status.code == 404 => {
            anyhow::anyhow!("olm-rs is not installed in this cluster: run `kubectl operator olm install`")
        }
        _ => error,
    }
}
