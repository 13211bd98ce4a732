//! Copies content from another replica, for when the registry cannot give it.
//!
//! Peers are reached through the Service, which lists only replicas that are ready. They are trusted
//! for showing this replica's own certificate, and their content for having the digest in the status.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use http::{StatusCode, header};
use olm_service::{
    account,
    tls::{Identity, Profile},
};
use tokio::io::AsyncWriteExt;

use crate::{
    ingest::Intake,
    loader::Loader,
    source::Opened,
    store::{Digest, Draft},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The shortest life that the API server grants a token.
const TOKEN_LIFETIME: Duration = Duration::from_secs(600);

pub struct Peers {
    pub address: String,
    pub identity: Arc<Identity>,
    pub profile: Profile,
    pub credential: Credential,
}

/// How this replica proves itself to another.
pub enum Credential {
    None,
    File(PathBuf),
    /// A token of its own ServiceAccount, good only for this audience.
    Minted(kube::Client, &'static str),
}

#[derive(Debug, thiserror::Error)]
pub enum Miss {
    #[error("no other replica has it: {0}")]
    Nobody(String),
    #[error("cannot copy it from another replica: {0:#}")]
    Failed(#[from] anyhow::Error),
}

impl Peers {
    pub async fn fetch(&self, name: &str, digest: Digest, loader: &Loader) -> Result<Draft, Miss> {
        let url = format!("https://{}/catalogs/{name}/api/v1/all", self.address);
        let mut request = self.client()?.get(url).header(header::IF_MATCH, format!("\"{digest}\""));
        // Without a token it is still worth learning whether anyone is there.
        match self.credential.token().await {
            Ok(Some(token)) => request = request.bearer_auth(token),
            Ok(None) => {}
            Err(error) => tracing::warn!(error = format!("{error:#}"), "no token to show to other replicas"),
        }
        let response = request.send().await.map_err(|error| Miss::Nobody(olm_service::chain(&error)))?;
        match response.status() {
            StatusCode::OK => Ok(copy(response, digest, loader).await?),
            status @ (StatusCode::NOT_FOUND
            | StatusCode::PRECONDITION_FAILED
            | StatusCode::SERVICE_UNAVAILABLE) => {
                Err(Miss::Nobody(format!("{} answered {status}", self.address)))
            }
            status => Err(anyhow::anyhow!("{} answered {status}", self.address).into()),
        }
    }

    fn client(&self) -> anyhow::Result<reqwest::Client> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(self.profile.client_of_twin(&self.identity)?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(STALL_TIMEOUT);
        Ok(client.build()?)
    }
}

async fn copy(mut response: reqwest::Response, digest: Digest, loader: &Loader) -> anyhow::Result<Draft> {
    let fits = response.content_length().is_some_and(|length| length <= loader.max_catalog_size());
    ensure!(fits, "it is larger than --max-catalog-size");
    let scratch = loader.store.scratch().to_owned();
    let mut file =
        tokio::fs::File::from(tokio::task::spawn_blocking(|| tempfile::tempfile_in(scratch)).await??);
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    let file = file.into_std().await;
    let feed = Box::new(|intake: &mut Intake| intake.file("all".into(), file));
    let draft = loader.ingest(Opened { directory: String::new(), feed }, Default::default()).await?;
    ensure!(draft.digest() == digest, "it sent {}, and not {digest}", draft.digest());
    Ok(draft)
}

impl Credential {
    async fn token(&self) -> anyhow::Result<Option<String>> {
        let (client, audience) = match self {
            Self::None => return Ok(None),
            Self::File(path) => return Ok(Some(tokio::fs::read_to_string(path).await?.trim().into())),
            Self::Minted(client, audience) => (client, audience),
        };
        let own = account::own(client).await?.context("this is no ServiceAccount: set --peer-token-file")?;
        Ok(Some(account::token(client, &own, audience, TOKEN_LIFETIME).await?))
    }
}
