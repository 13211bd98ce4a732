//! A serving certificate that can change while the server runs.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::RwLock;
use rustls::{
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::Error;

/// Polling sees every way of replacing a file, the kubelet's swap of a directory link included.
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// A certificate chain and its key. New connections get the latest.
#[derive(Debug)]
pub struct Identity(RwLock<Arc<CertifiedKey>>);

impl Identity {
    /// From a chain and a key in PEM.
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self(RwLock::new(parse(chain, key).map_err(Error::Tls)?))))
    }

    /// From two files, which are read again for as long as the identity is in use.
    pub async fn from_files(chain: &Path, key: &Path) -> Result<Arc<Self>, Error> {
        let files = Files { chain: chain.into(), key: key.into() };
        let pem = files.read().await.map_err(Error::Tls)?;
        let parsed =
            parse(&pem.0, &pem.1).map_err(|why| Error::Tls(format!("{}: {why}", chain.display())))?;
        let identity = Arc::new(Self(RwLock::new(parsed)));
        tokio::spawn(files.reload(Arc::downgrade(&identity), pem));
        Ok(identity)
    }

    /// Swaps the certificate. If the new pair is unusable, the old one stays.
    pub fn replace(&self, chain: &[u8], key: &[u8]) -> Result<(), Error> {
        *self.0.write() = parse(chain, key).map_err(Error::Tls)?;
        Ok(())
    }

    /// The certificates that are being shown, the server's own first.
    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.0.read().cert.clone()
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

struct Files {
    chain: PathBuf,
    key: PathBuf,
}

impl Files {
    async fn read(&self) -> Result<(Vec<u8>, Vec<u8>), String> {
        let failed = |path: &Path, error| format!("{}: {error}", path.display());
        let chain = tokio::fs::read(&self.chain).await.map_err(|error| failed(&self.chain, error))?;
        let key = tokio::fs::read(&self.key).await.map_err(|error| failed(&self.key, error))?;
        Ok((chain, key))
    }

    async fn reload(self, identity: Weak<Identity>, loaded: (Vec<u8>, Vec<u8>)) {
        let mut last = Ok(loaded);
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let Some(identity) = identity.upgrade() else { return };
            let current = self.read().await;
            if current == last {
                continue;
            }
            match current.clone().map_err(Error::Tls).and_then(|(chain, key)| identity.replace(&chain, &key))
            {
                Ok(()) => tracing::info!(file = %self.chain.display(), "reloaded the certificate"),
                Err(error) => tracing::warn!(%error, "keeping the previous certificate"),
            }
            last = current;
        }
    }
}

pub(crate) fn parse(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, String> {
    let chain = CertificateDer::pem_slice_iter(chain)
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| format!("the certificate is not valid PEM: {error}"))?;
    if chain.is_empty() {
        return Err("there is no PEM certificate".into());
    }
    let key =
        PrivateKeyDer::from_pem_slice(key).map_err(|error| format!("the key is unreadable: {error}"))?;
    CertifiedKey::from_der(chain, key, &default_provider())
        .map(Arc::new)
        .map_err(|error| format!("the certificate and the key are no usable pair: {error}"))
}
