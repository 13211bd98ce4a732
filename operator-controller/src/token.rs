//! Tokens for catalogd. They have its audience alone, so they are worth nothing to anyone who intercepts them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use olm_catalog_client::TokenSource;
use olm_cluster::Error;
use olm_service::account;
use olm_service::flags::NamespacedName;
use tokio::sync::Mutex;
use tokio::time::Instant;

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
    let own = account::own(client).await;
    let Some(account) =
        own.map_err(|error| Error::new("asking the API server who the controller is", error))?
    else {
        tracing::warn!("not a ServiceAccount, so catalogd gets no token: set --catalogd-token-file");
        return Ok(None);
    };
    let minter = Arc::new(Minter { client: client.clone(), account, current: None.into() });
    Ok(Some(Arc::new(move || minter.clone().token().boxed())))
}

struct Minter {
    client: kube::Client,
    account: NamespacedName,
    /// The token, and when to replace it.
    current: Mutex<Option<(String, Instant)>>,
}

impl Minter {
    async fn token(self: Arc<Self>) -> Result<String, String> {
        let mut current = self.current.lock().await;
        if let Some((token, _)) = current.as_ref().filter(|(_, renewal)| Instant::now() < *renewal) {
            return Ok(token.clone());
        }
        let token = account::token(&self.client, &self.account, "catalogd", LIFETIME).await;
        let token = token.map_err(|error| Error::new("minting a token for catalogd", error).to_string())?;
        Ok(current.insert((token, Instant::now() + LIFETIME / 2)).0.clone())
    }
}
