//! TLS for clients. It takes two kinds of certificate that Go takes and rustls alone refuses: a server's that
//! is its own CA, as `openssl req -x509` makes, and a client's of X.509 version 1, as MicroK8s issues.

use std::sync::{Arc, LazyLock};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureAlgorithm, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{CryptoProvider, KeyProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::ParsedCertificate,
    sign::{Signer, SigningKey},
};
use rustls_platform_verifier::Verifier;
use x509_parser::parse_x509_certificate;

/// Those of the system's roots that name a server. Public CAs name none, so there are few.
static SYSTEM_SERVERS: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
    let names_a_server = |der: &CertificateDer| {
        parse_x509_certificate(der).is_ok_and(|(_, it)| matches!(it.subject_alternative_name(), Ok(Some(_))))
    };
    rustls_native_certs::load_native_certs().certs.into_iter().filter(names_a_server).collect()
});

/// A client's certificate chain and its key.
pub type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// Which servers a client believes.
#[derive(Debug)]
pub enum Trust {
    /// Those that the system's roots vouch for, or these.
    SystemAnd(Vec<CertificateDer<'static>>),
    /// Any, whatever its certificate says.
    Anyone,
}

/// The settings for a client that offers HTTP/1.1, unless its `alpn_protocols` are changed. Blocks.
pub fn client(trust: Trust, identity: Option<Identity>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(provider());
    let roots = match trust {
        Trust::SystemAnd(mut trusted) => {
            let platform = Verifier::new_with_extra_roots(trusted.clone(), provider.clone())?;
            trusted.extend(SYSTEM_SERVERS.iter().cloned());
            Some((platform, trusted))
        }
        Trust::Anyone => None,
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(ServerVerifier { provider, roots }));
    let mut config = match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// The usual cryptography, for clients whose certificate may be of any version.
///
/// rustls parses a client's own certificate only to compare it with the key, and that parser refuses version 1.
/// It skips the comparison for a key that doesn't tell its public half. The server still checks the pair.
pub(crate) fn provider() -> CryptoProvider {
    CryptoProvider { key_provider: &OpaqueKeys, ..aws_lc_rs::default_provider() }
}

#[derive(Debug)]
struct OpaqueKeys;

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl KeyProvider for OpaqueKeys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        Ok(Arc::new(OpaqueKey(aws_lc_rs::sign::any_supported_type(&der)?)))
    }
}

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

#[derive(Debug)]
struct ServerVerifier {
    provider: Arc<CryptoProvider>,
    /// The verifier of chains, and the certificates that need no chain. None trusts anyone.
    roots: Option<(Verifier, Vec<CertificateDer<'static>>)>,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.roots {
            Some((_, trusted)) if trusted.iter().any(|it| it[..] == leaf[..]) => {
                verify_alone(leaf, name, now)
            }
            Some((platform, _)) => platform.verify_server_cert(leaf, intermediates, name, ocsp, now),
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.roots.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let algorithms = &self.provider.signature_verification_algorithms;
        rustls::crypto::verify_tls12_signature(message, leaf, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.roots.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let algorithms = &self.provider.signature_verification_algorithms;
        rustls::crypto::verify_tls13_signature(message, leaf, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// A certificate that is itself trusted needs no issuer. Its dates, its purpose and its names still count.
fn verify_alone(
    leaf: &CertificateDer,
    name: &ServerName,
    now: UnixTime,
) -> Result<ServerCertVerified, Error> {
    let (_, parsed) = parse_x509_certificate(leaf).map_err(|_| CertificateError::BadEncoding)?;
    let (now, validity) = (now.as_secs().cast_signed(), parsed.validity());
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now > validity.not_after.timestamp() {
        return Err(CertificateError::Expired.into());
    }
    let purposes = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    if purposes.is_some_and(|it| !it.value.server_auth && !it.value.any) {
        return Err(CertificateError::InvalidPurpose.into());
    }
    verify_server_name(&ParsedCertificate::try_from(leaf)?, name).map(|()| ServerCertVerified::assertion())
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd};
    use rustls::{ClientConnection, Connection, ServerConfig, ServerConnection};

    use super::*;

    fn own_ca(edit: impl FnOnce(&mut CertificateParams)) -> Identity {
        let mut params = CertificateParams::new(["registry.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        edit(&mut params);
        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap().der().clone();
        (vec![certificate], PrivateKeyDer::try_from(key.serialize_der()).unwrap())
    }

    /// Shakes hands in memory.
    fn connect(trust: Trust, (chain, key): Identity, name: &'static str) -> Result<(), Error> {
        let server = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        let ours = ClientConnection::new(client(trust, None)?.into(), name.try_into().unwrap())?;
        let mut ends = [Connection::from(ours), ServerConnection::new(server.into())?.into()];
        while ends.iter().any(|end| end.is_handshaking()) {
            let mut bytes = Vec::new();
            ends[0].write_tls(&mut bytes).unwrap();
            ends.reverse();
            ends[0].read_tls(&mut &bytes[..]).unwrap();
            ends[0].process_new_packets()?;
        }
        Ok(())
    }

    #[test]
    fn a_certificate_that_is_its_own_ca_is_taken_only_if_trusted_and_fit() {
        let trusting = |it: Identity, name| connect(Trust::SystemAnd(it.0.clone()), it, name);
        let refusal = |it, name| trusting(it, name).unwrap_err().to_string();
        trusting(own_ca(|_| ()), "registry.test").unwrap();
        assert!(refusal(own_ca(|_| ()), "other.test").contains("not valid for name"));
        let expired = own_ca(|it| it.not_after = date_time_ymd(2001, 1, 1));
        assert!(refusal(expired, "registry.test").contains("Expired"));
        let early = own_ca(|it| it.not_before = date_time_ymd(4000, 1, 1));
        assert!(refusal(early, "registry.test").contains("NotValidYet"));
        let for_clients = own_ca(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]);
        assert!(refusal(for_clients, "registry.test").contains("InvalidPurpose"));

        let (trusted, other) = (own_ca(|_| ()), own_ca(|_| ()));
        let without_its_key = (trusted.0.clone(), other.1.clone_key());
        assert!(refusal(without_its_key, "registry.test").contains("BadSignature"));
        assert!(connect(Trust::SystemAnd(trusted.0), other, "registry.test").is_err());
        connect(Trust::Anyone, own_ca(|_| ()), "other.test").unwrap();
    }

    #[test]
    fn a_client_certificate_may_be_of_version_1() {
        let (chain, key) = own_ca(|_| ());
        let mut der = chain[0].to_vec();
        let version = der.windows(5).position(|it| it == [0xa0, 3, 2, 1, 2]).unwrap();
        der[version + 4] = 0;
        let chain = vec![CertificateDer::from(der)];
        let usual = aws_lc_rs::default_provider();
        let refusal =
            rustls::sign::CertifiedKey::from_der(chain.clone(), key.clone_key(), &usual).unwrap_err();
        assert!(refusal.to_string().contains("UnsupportedCertVersion"));
        assert!(client(Trust::Anyone, Some((chain, key))).unwrap().client_auth_cert_resolver.has_certs());
    }
}
