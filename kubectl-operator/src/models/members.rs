//! The hub's members: an account on each, and its kubeconfig in a Secret on the hub.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Config};
use olm_api::ClusterExtension;
use olm_cluster::{List, kinds};
use olm_model::{CLUSTER_NAME, KUBECONFIG_KEY, Labels, MEMBER_TYPE, member_name, member_secret};
use serde_json::{Value, json};

use crate::connection::{Connection, MANAGER, text, title};

/// The name of the account, and of its role, binding and token.
const ACCOUNT: &str = "olm-hub";
const RULES: &str = include_str!("hub-role.yaml");
const TOKEN_TIME: Duration = Duration::from_secs(30);

/// The members' names and labels. No credential is read.
pub async fn list(hub: &Connection, namespace: &str) -> Result<Vec<(String, ObjectMeta)>> {
    let secrets = List::metadata_of(&kinds::SECRET).within(namespace).labelled(CLUSTER_NAME);
    let member = |mut secret: Value| {
        let metadata = serde_json::from_value(secret["metadata"].take()).ok()?;
        Some((member_name(&metadata)?.to_owned(), metadata))
    };
    Ok(List { fields: format!("type={MEMBER_TYPE}"), ..secrets }.filter_map(&hub.reader, member).await?)
}

/// Makes the account on `member`, and registers it on the hub, which reaches it at `server`. Both can be repeated.
pub async fn add(
    (hub, namespace): (&Connection, &str),
    member: &Connection,
    name: &str,
    server: Option<&str>,
    mut labels: Labels,
) -> Result<()> {
    let (config, system) = (member.flags.config().await?, member.flags.system_namespace());
    let kubeconfig = |token: &str| kubeconfig(&config, server, system, token).to_string();
    let refused = olm_net::kubeconfig::confined(kubeconfig("").as_bytes(), &[]);
    refused.with_context(|| format!("the hub would not connect to {name}"))?;
    let apis = member.apis().await?;
    let is_installed = apis.find(olm_api::GROUP, &<ClusterExtension as kube::Resource>::kind(&())).is_some();
    ensure!(is_installed, "olm-rs is not installed on {name}: run `kubectl operator olm install` there");

    let (secrets, secret_name) =
        (Api::<Secret>::namespaced(hub.client.clone(), namespace), member_secret(name));
    let existing = secrets.get_metadata_opt(&secret_name).await?;
    ensure!(
        existing.is_none_or(|it| it.metadata.owner_references.is_none()),
        "Secret {namespace}/{secret_name} is another controller's, and makes {name} a member already: label it"
    );
    labels.insert(CLUSTER_NAME.into(), name.into());
    let metadata = json!({"name": secret_name, "labels": labels});
    let register = async |token: &str, dry_run| {
        let data = json!({KUBECONFIG_KEY: BASE64_STANDARD.encode(kubeconfig(token))});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": MEMBER_TYPE, "data": data});
        let params = PatchParams { dry_run, ..PatchParams::apply(MANAGER) };
        secrets
            .patch(&secret_name, &params, &Patch::Apply(secret))
            .await
            .context("cannot register it on the hub")
    };
    // So that a bad name or label leaves no account behind.
    register("", true).await?;
    for object in account(system)? {
        let params = PatchParams::apply(MANAGER).force();
        let applied = member.api_for(&apis, &object)?.patch(ACCOUNT, &params, &Patch::Apply(&object)).await;
        applied.with_context(|| format!("cannot apply {} on {name}", title(&object)))?;
    }
    let token = tokio::time::timeout(TOKEN_TIME, token(member, system)).await;
    let token =
        token.with_context(|| format!("{name} has put no token into Secret {system}/{ACCOUNT}"))??;
    register(&token, false).await.map(drop)
}

/// Removes the member's Secret. All that runs on it stays.
pub async fn remove(hub: &Connection, namespace: &str, name: &str) -> Result<()> {
    let known = list(hub, namespace).await?;
    ensure!(known.iter().any(|(it, _)| it == name), "there is no member {name:?} in namespace {namespace}");
    let secrets = Api::<Secret>::namespaced(hub.client.clone(), namespace);
    Ok(secrets.delete(&member_secret(name), &DeleteParams::default()).await.map(drop)?)
}

/// Deletes the hub's account on a member, which ends its token.
pub async fn revoke(member: &Connection) -> Result<()> {
    let apis = member.apis().await?;
    for object in account(member.flags.system_namespace())? {
        let name = text(&object["metadata"]["name"]);
        let deleted = member.api_for(&apis, &object)?.delete_opt(name, &DeleteParams::default()).await;
        deleted.with_context(|| format!("cannot delete {}", title(&object)))?;
    }
    Ok(())
}

/// A requested token would expire, and the hub has no way to renew one. So the token is a Secret's.
fn account(namespace: &str) -> Result<[Value; 4]> {
    let (rbac, rules) = ("rbac.authorization.k8s.io/v1", serde_saphyr::from_str::<Value>(RULES)?);
    let (named, placed) = (json!({"name": ACCOUNT}), json!({"name": ACCOUNT, "namespace": namespace}));
    let of_account = json!({"kubernetes.io/service-account.name": ACCOUNT});
    Ok([
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": placed, "automountServiceAccountToken": false}),
        json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": named, "rules": rules}),
        json!({
            "apiVersion": rbac,
            "kind": "ClusterRoleBinding",
            "metadata": named,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": ACCOUNT},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace}],
        }),
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/service-account-token",
            "metadata": {"name": ACCOUNT, "namespace": namespace, "annotations": of_account},
        }),
    ])
}

async fn token(member: &Connection, namespace: &str) -> Result<String> {
    let secrets = Api::<Secret>::namespaced(member.client.clone(), namespace);
    loop {
        match secrets.get(ACCOUNT).await?.data.unwrap_or_default().remove("token") {
            Some(token) => return Ok(String::from_utf8(token.0)?),
            None => tokio::time::sleep(Duration::from_millis(250)).await,
        }
    }
}

/// Nothing of the user's own credentials or proxy is in it.
fn kubeconfig(config: &Config, server: Option<&str>, namespace: &str, token: &str) -> Value {
    let pem = |der: &Vec<u8>| {
        let lines = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).join("\n");
        format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n")
    };
    let cluster = json!({
        "server": server.map_or_else(|| config.cluster_url.to_string(), Into::into),
        "certificate-authority-data": config.root_cert.as_ref().map(|all| BASE64_STANDARD.encode(all.iter().map(pem).join(""))),
        "tls-server-name": config.tls_server_name,
        "insecure-skip-tls-verify": config.accept_invalid_certs,
    });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "member", "cluster": cluster}],
        "users": [{"name": ACCOUNT, "user": {"token": token}}],
        "contexts": [{"name": "member", "context": {"cluster": "member", "user": ACCOUNT, "namespace": namespace}}],
        "current-context": "member",
    })
}
