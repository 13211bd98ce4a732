//! The public keys that cosign signs for.

use aws_lc_rs::signature::{self as algorithms, ParsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};

use crate::settings::without_bom;

/// cosign 2 hashes with SHA-256 whatever the key; cosign 3 goes by the curve. Ed25519 is left out: aws-lc-rs
/// cannot verify what cosign 3 signs with such a key.
static ALGORITHMS: [&dyn VerificationAlgorithm; 6] = [
    &algorithms::ECDSA_P256_SHA256_ASN1,
    &algorithms::ECDSA_P384_SHA384_ASN1,
    &algorithms::ECDSA_P384_SHA256_ASN1,
    &algorithms::ECDSA_P521_SHA512_ASN1,
    &algorithms::ECDSA_P521_SHA256_ASN1,
    &algorithms::RSA_PKCS1_2048_8192_SHA256,
];

/// An ECDSA or RSA public key.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct PublicKey(Vec<u8>);

/// Text that is no [`PublicKey`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("not one ECDSA or RSA public key in PEM, as in cosign.pub")]
pub struct InvalidKey;

impl PublicKey {
    /// Reads a file such as `cosign.pub`.
    pub fn from_pem(pem: &[u8]) -> Result<Self, InvalidKey> {
        let sections: Vec<_> = SubjectPublicKeyInfoDer::pem_slice_iter(without_bom(pem)).collect();
        let [Ok(der)] = &sections[..] else { return Err(InvalidKey) };
        let key = Self(der.to_vec());
        let usable = key.readings().next().is_some();
        usable.then_some(key).ok_or(InvalidKey)
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.readings().any(|key| key.verify_sig(message, signature).is_ok())
    }

    /// The encoding names the type of key, so only algorithms for that type accept it.
    fn readings(&self) -> impl Iterator<Item = ParsedPublicKey> {
        ALGORITHMS.iter().filter_map(|algorithm| ParsedPublicKey::new(*algorithm, &self.0).ok())
    }
}
