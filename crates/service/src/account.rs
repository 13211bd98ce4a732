//! The ServiceAccount that a server runs as, and tokens of it.

use std::time::Duration;

use k8s_openapi::api::{
    authentication::v1::{SelfSubjectReview, TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, Client, api::PostParams};

use crate::flags::NamespacedName;

/// The account behind the client, or `None` if that is some other user.
pub async fn own(client: &Client) -> kube::Result<Option<NamespacedName>> {
    let review =
        Api::all(client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await?;
    let user = review.status.and_then(|status| status.user_info?.username).unwrap_or_default();
    let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    Ok(account.map(|(namespace, name)| NamespacedName { namespace: namespace.into(), name: name.into() }))
}

/// A token that is good only for `audience`. The API server grants none for less than ten minutes.
pub async fn token(
    client: &Client,
    account: &NamespacedName,
    audience: &str,
    lifetime: Duration,
) -> kube::Result<String> {
    let spec = TokenRequestSpec {
        audiences: vec![audience.into()],
        expiration_seconds: lifetime.as_secs().try_into().ok(),
        bound_object_ref: None,
    };
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &account.namespace);
    let request = TokenRequest { spec, ..Default::default() };
    let minted = accounts.create_token_request(&account.name, &PostParams::default(), &request).await?;
    Ok(minted.status.map(|status| status.token).unwrap_or_default())
}
