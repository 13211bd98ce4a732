//! Tokens for catalogd. They have its audience alone, so they are worth nothing to anyone who intercepts them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, TokenRequest};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::PostParams;
use olm_catalog_client::TokenSource;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cluster::Error;

const LIFETIME: Duration = Duration::from_secs(3600);

/// Reads the file for every request, since the kubelet replaces it.
pub fn from_file(path: PathBuf) -> TokenSource {
    Arc::new(move || {
        let path = path.clone();
        async move {
            let token = tokio::fs::read_to_string(&path)
                .await
                .map_err(|e| format!("reading {}: {e}", path.display()))?;
            Ok(token.trim().to_owned())
        }
        .boxed()
    })
}

/// Mints tokens for the controller's own ServiceAccount, if it runs as one.
pub async fn minted(client: &kube::Client) -> Result<Option<TokenSource>, Error> {
    let review = Api::all(client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await;
    let review = review.map_err(|error| Error::new("asking the API server who the controller is", error))?;
    let user = review.status.and_then(|status| status.user_info?.username).unwrap_or_default();
    let Some((namespace, name)) =
        user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'))
    else {
        tracing::warn!(user, "not a ServiceAccount, so catalogd gets no token: set --catalogd-token-file");
        return Ok(None);
    };
    let minter = Arc::new(Minter {
        accounts: Api::namespaced(client.clone(), namespace),
        name: name.into(),
        current: None.into(),
    });
    Ok(Some(Arc::new(move || minter.clone().token().boxed())))
}

struct Minter {
    accounts: Api<ServiceAccount>,
    name: String,
    /// The token, and when to replace it.
    current: Mutex<Option<(String, Instant)>>,
}

impl Minter {
    async fn token(self: Arc<Self>) -> Result<String, String> {
        let mut current = self.current.lock().await;
        if let Some((token, _)) = current.as_ref().filter(|(_, renewal)| Instant::now() < *renewal) {
            return Ok(token.clone());
        }
        let request = json!({"spec": {"audiences": ["catalogd"], "expirationSeconds": LIFETIME.as_secs()}});
        let minted =
            self.accounts.create_subresource("token", &self.name, &PostParams::default(), &request).await;
        let minted: TokenRequest =
            minted.map_err(|error| Error::new("minting a token for catalogd", error).to_string())?;
        let token = minted.status.map(|status| status.token).unwrap_or_default();
        Ok(current.insert((token, Instant::now() + LIFETIME / 2)).0.clone())
    }
}
