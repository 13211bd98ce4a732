//! TLS profiles: Mozilla's three, and a custom one, as far as rustls speaks them.

use std::sync::Arc;

use clap::{Args, ValueEnum};
use rustls::{
    ClientConfig, ConfigBuilder, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion, WantsVerifier,
    crypto::{
        CryptoProvider, SupportedKxGroup,
        aws_lc_rs::{ALL_CIPHER_SUITES, default_provider, kx_group},
    },
    version::TLS13,
};

use super::Identity;
use crate::Error;

static ONLY_TLS13: &[&SupportedProtocolVersion] = &[&TLS13];

/// Flags that choose a [`Profile`].
#[derive(Args, Clone, Debug, Default)]
pub struct ProfileFlags {
    /// TLS settings of every listener and of the catalog client
    #[arg(long, value_name = "PROFILE", default_value = "intermediate")]
    tls_profile: Name,

    /// Lowest TLS version of the custom profile
    #[arg(long, value_name = "VERSION", default_value = "TLSv1.2")]
    #[arg(value_parser = ["TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3"])]
    tls_custom_version: String,

    /// TLS 1.2 ciphers of the custom profile, by their IANA names
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tls_custom_ciphers: Vec<String>,

    /// Key exchange groups of the custom profile, most preferred first
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tls_custom_curves: Vec<String>,
}

#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Name {
    Modern,
    #[default]
    Intermediate,
    Old,
    Custom,
}

/// Protocol versions, ciphers and curves. The default is `intermediate`.
#[derive(Clone, Debug)]
pub struct Profile {
    provider: Arc<CryptoProvider>,
    versions: &'static [&'static SupportedProtocolVersion],
}

impl Default for Profile {
    fn default() -> Self {
        Self { provider: Arc::new(default_provider()), versions: rustls::ALL_VERSIONS }
    }
}

impl ProfileFlags {
    /// The profile asked for. What rustls lacks is left out with a warning, unless nothing would remain.
    pub fn profile(&self) -> Result<Profile, Error> {
        let custom = self.tls_profile == Name::Custom;
        let lowest = if custom { self.tls_custom_version.as_str() } else { "" };
        if self.tls_profile == Name::Old || matches!(lowest, "TLSv1.0" | "TLSv1.1") {
            tracing::warn!(
                "TLS 1.0, TLS 1.1, CBC and RSA key exchange are not supported: using TLS 1.2 and up"
            );
        }
        let mut only_tls13 = self.tls_profile == Name::Modern || lowest == "TLSv1.3";
        let mut provider = default_provider();
        if custom && let Some(suites) = supported("--tls-custom-ciphers", &self.tls_custom_ciphers, cipher)? {
            // As in Go, the list does not restrict the ciphers of TLS 1.3.
            provider.cipher_suites.retain(|suite| suite.tls13().is_some() || suites.contains(suite));
            only_tls13 |= suites.iter().all(|suite| suite.tls13().is_some());
        }
        if custom && let Some(groups) = supported("--tls-custom-curves", &self.tls_custom_curves, curve)? {
            provider.kx_groups = groups;
        }
        let versions = if only_tls13 { ONLY_TLS13 } else { rustls::ALL_VERSIONS };
        Ok(Profile { provider: Arc::new(provider), versions })
    }
}

impl Profile {
    /// The configuration of a listener that offers HTTP/2 and HTTP/1.1.
    pub fn server(&self, identity: Arc<Identity>) -> Result<Arc<ServerConfig>, Error> {
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(self.versions)
            .map_err(|error| Error::Tls(error.to_string()))?
            .with_no_client_auth()
            .with_cert_resolver(identity);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }

    /// The start of a client's configuration, which still needs its roots.
    pub fn client(&self) -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
        ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(self.versions)
            .map_err(|error| Error::Tls(error.to_string()))
    }
}

/// `None` if the flag names nothing.
fn supported<T>(flag: &str, names: &[String], find: fn(&str) -> Option<T>) -> Result<Option<Vec<T>>, Error> {
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
        match find(name) {
            Some(item) => found.push(item),
            None => missing.push(name),
        }
    }
    match (found.is_empty(), missing.is_empty()) {
        (true, true) => return Ok(None),
        (true, false) => {
            return Err(Error::Tls(format!("{flag}: none of {} is supported", missing.join(", "))));
        }
        (false, false) => tracing::warn!("{flag}: leaving out {}: not supported", missing.join(", ")),
        (false, true) => {}
    }
    Ok(Some(found))
}

fn cipher(name: &str) -> Option<SupportedCipherSuite> {
    let iana = |suite: &SupportedCipherSuite| suite.suite().as_str().map(|own| own.replace("TLS13_", "TLS_"));
    // Go also accepts its ChaCha20 ciphers without the hash's name.
    let matches = |iana: String| iana == name || iana.replace("POLY1305_SHA256", "POLY1305") == name;
    ALL_CIPHER_SUITES.iter().copied().find(|suite| iana(suite).is_some_and(matches))
}

fn curve(name: &str) -> Option<&'static dyn SupportedKxGroup> {
    Some(match name {
        "X25519MLKEM768" => kx_group::X25519MLKEM768,
        "SecP256r1MLKEM768" => kx_group::SECP256R1MLKEM768,
        "SecP384r1MLKEM1024" => kx_group::SECP384R1MLKEM1024,
        "X25519" => kx_group::X25519,
        "prime256v1" | "secp256r1" => kx_group::SECP256R1,
        "secp384r1" => kx_group::SECP384R1,
        _ => return None,
    })
}
