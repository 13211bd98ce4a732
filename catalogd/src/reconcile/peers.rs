//! Copies content from another replica, for when the registry cannot give it.
//!
//! Peers are reached through the Service, which lists only replicas that are ready. They are trusted
//! for showing this replica's own certificate, and their content for having the digest in the status.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use http::{StatusCode, header};
use k8s_openapi::api::{
    authentication::v1::{SelfSubjectReview, TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, api::PostParams};
use olm_service::tls::{Identity, Profile};
use rustls::{
    CertificateError, DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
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
const TOKEN_SECONDS: i64 = 600;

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
        let mut request = self.client().await?.get(url).header(header::IF_MATCH, format!("\"{digest}\""));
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

    async fn client(&self) -> anyhow::Result<reqwest::Client> {
        let own = self.identity.chain().into_iter().next().context("this replica has no certificate")?;
        let verifier = SameCertificate {
            own,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        };
        let tls = self.profile.client()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.with_no_client_auth())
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
        let options = PostParams::default();
        let own = Api::all(client.clone()).create(&options, &SelfSubjectReview::default()).await?;
        let user = own.status.and_then(|status| status.user_info?.username).unwrap_or_default();
        let (namespace, account) =
            (user.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':')))
                .with_context(|| format!("{user:?} is no ServiceAccount: set --peer-token-file"))?;
        let spec = TokenRequestSpec {
            audiences: vec![(*audience).into()],
            expiration_seconds: Some(TOKEN_SECONDS),
            bound_object_ref: None,
        };
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
        let request = TokenRequest { spec, ..Default::default() };
        Ok(accounts
            .create_token_request(account, &options, &request)
            .await?
            .status
            .map(|status| status.token))
    }
}

/// Accepts exactly one certificate, from a server that proves that it holds the key.
#[derive(Debug)]
struct SameCertificate {
    own: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for SameCertificate {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        (*shown == self.own).then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
