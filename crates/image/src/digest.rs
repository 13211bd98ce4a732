//! Content addresses, and checking bytes against them.

use std::{
    fmt,
    io::{self, Read},
    str::FromStr,
};

use aws_lc_rs::digest::{Context, SHA256, SHA512};

/// A content address: `sha256:<hex>` or `sha512:<hex>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(String);

/// Text that is no [`Digest`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a digest: expected \"sha256:\" and 64 lowercase hex digits")]
pub struct InvalidDigest(String);

/// Bytes that have another digest than they should.
pub(crate) struct Mismatch {
    pub(crate) expected: Digest,
    pub(crate) found: Digest,
}

impl Digest {
    /// The SHA-256 digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self::of_hash(aws_lc_rs::digest::digest(&SHA256, bytes))
    }

    pub(crate) fn of_hash(sha256: aws_lc_rs::digest::Digest) -> Self {
        Self(format!("sha256:{}", hex::encode(sha256)))
    }

    /// Whether this is the digest of all that `content` gives.
    pub fn matches(&self, mut content: impl Read) -> io::Result<bool> {
        let (mut verifier, mut buffer) = (self.verifier(), vec![0; 256 << 10]);
        loop {
            match content.read(&mut buffer)? {
                0 => return Ok(verifier.finish().is_ok()),
                count => verifier.update(&buffer[..count]),
            }
        }
    }

    /// The whole digest, with its algorithm.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part after the colon, which is safe as a file name.
    pub fn hex(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, hex)| hex)
    }

    pub(crate) fn verifier(&self) -> Verifier {
        let algorithm = if self.0.starts_with("sha512:") { &SHA512 } else { &SHA256 };
        Verifier { expected: self.clone(), context: Context::new(algorithm) }
    }

    pub(crate) fn verify(&self, bytes: &[u8]) -> Result<(), Mismatch> {
        let mut verifier = self.verifier();
        verifier.update(bytes);
        verifier.finish()
    }
}

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        let is_hex = |hex: &str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        match text.split_once(':') {
            Some((algorithm, hex))
                if matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128)) && is_hex(hex) =>
            {
                Ok(Self(text.to_owned()))
            }
            _ => Err(InvalidDigest(text.chars().take(150).collect())),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Hashes a stream, and compares at its end.
#[derive(Clone)]
pub(crate) struct Verifier {
    expected: Digest,
    context: Context,
}

impl Verifier {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
    }

    pub(crate) fn finish(self) -> Result<(), Mismatch> {
        let found = hex::encode(self.context.finish());
        if found == self.expected.hex() {
            return Ok(());
        }
        let found = Digest(self.expected.0.replace(self.expected.hex(), &found));
        Err(Mismatch { expected: self.expected, found })
    }
}
