//! Issues serving certificates, each with a CA of its own, and rotates them with no gap in trust.
//!
//! All state is the data of a `kubernetes.io/tls` Secret, and the time is an argument. A rotation:
//!
//! 1. After two thirds of the CA's life, a new CA joins it in `ca.crt`.
//! 2. A twelfth of a lifetime later, when clients have the new bundle, the new CA signs a new `tls.crt`.
//! 3. The old CA leaves `ca.crt` when it expires, so a server that is slow to reload stays trusted.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    client::verify_server_name,
    pki_types::{CertificateDer, ServerName},
    server::ParsedCertificate,
};
use x509_parser::pem::Pem;

/// The data of a Secret.
pub type Data = BTreeMap<String, Vec<u8>>;

/// The serving certificate.
pub const TLS_CRT: &str = "tls.crt";
/// Its key.
pub const TLS_KEY: &str = "tls.key";
/// Every CA that clients should trust.
pub const CA_CRT: &str = "ca.crt";
/// Kept so that names can be added without a new CA. No pod needs to mount it.
const CA_KEY: &str = "ca.key";
/// Present between the first two steps of a rotation.
const NEXT_CA_KEY: &str = "next-ca.key";

/// Certificates start this long ago, for clients whose clocks are behind.
const BACKDATE: Duration = Duration::from_secs(3600);

/// A name that no certificate can hold, or a failure to make a key.
#[derive(Debug, thiserror::Error)]
#[error("cannot issue a certificate: {0}")]
pub struct Error(String);

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self(error.to_string())
    }
}

/// What to do with a Secret.
#[derive(Debug)]
pub enum Verdict {
    /// Nothing, for now.
    Keep {
        /// When to look again.
        until: SystemTime,
    },
    /// Write this, publish its `ca.crt`, and review it to learn how long it lasts.
    Replace(Data),
}

/// A new CA and a certificate from it, for `names`: DNS names and IP addresses.
pub fn issue(names: &[String], lifetime: Duration, now: SystemTime) -> Result<Data, Error> {
    let authority = Authority::new(lifetime, now)?;
    let mut data = Data::from([(CA_CRT.into(), authority.certificate.pem.clone().into())]);
    authority.sign_into(&mut data, names, now)?;
    Ok(data)
}

/// Decides the next step for `data`, which may be empty, damaged, or the work of another issuer.
pub fn review(data: &Data, names: &[String], lifetime: Duration, now: SystemTime) -> Result<Verdict, Error> {
    let mut bundle = Certificate::all(data.get(CA_CRT));
    let listed = bundle.len();
    bundle.retain(|authority| now < authority.expires);
    let current = Authority::find(data.get(CA_KEY), &bundle);
    let staged = Authority::find(data.get(NEXT_CA_KEY), &bundle);
    let mut next = data.clone();

    let Some(leaf) = usable_leaf(data, &bundle, names, now) else {
        let signer = match current.or(staged) {
            Some(authority) => authority,
            None => Authority::new(lifetime, now)?,
        };
        if bundle.iter().all(|trusted| trusted.pem != signer.certificate.pem) {
            bundle.push(signer.certificate.clone());
        }
        signer.sign_into(&mut next, names, now)?;
        return Ok(replace(next, &bundle));
    };

    let due = match (&staged, &current) {
        // After a long absence there may be less time left than the usual wait.
        (Some(Authority { certificate: staged, .. }), _) => {
            staged.issued + (lifetime / 12).min(between(staged.issued, leaf.expires) / 2)
        }
        (None, Some(Authority { certificate: current, .. })) => {
            current.issued + between(current.issued, current.expires).min(lifetime) * 2 / 3
        }
        (None, None) => now,
    };
    if now < due {
        let until = bundle.iter().map(|authority| authority.expires).fold(due, SystemTime::min);
        return Ok(if bundle.len() == listed { Verdict::Keep { until } } else { replace(next, &bundle) });
    }
    if let Some(staged) = staged {
        staged.sign_into(&mut next, names, now)?;
    } else {
        let new = Authority::new(lifetime, now)?;
        next.insert(NEXT_CA_KEY.into(), new.key.serialize_pem().into());
        bundle.push(new.certificate);
    }
    Ok(replace(next, &bundle))
}

fn replace(mut data: Data, bundle: &[Certificate]) -> Verdict {
    data.insert(CA_CRT.into(), bundle.iter().flat_map(|certificate| certificate.pem.bytes()).collect());
    Verdict::Replace(data)
}

fn between(earlier: SystemTime, later: SystemTime) -> Duration {
    later.duration_since(earlier).unwrap_or_default()
}

/// The serving certificate, if it is current, has its key, covers `names` and comes from `bundle`.
fn usable_leaf(
    data: &Data,
    bundle: &[Certificate],
    names: &[String],
    now: SystemTime,
) -> Option<Certificate> {
    crate::tls::parse_pair(data.get(TLS_CRT)?, data.get(TLS_KEY)?).ok()?;
    let chain = Certificate::all(data.get(TLS_CRT));
    let leaf = chain.first()?;
    let der = CertificateDer::from(&leaf.der[..]);
    let parsed = ParsedCertificate::try_from(&der).ok()?;
    let covers = |name: &String| {
        // A wildcard is checked with a name that it stands for.
        let name = ServerName::try_from(name.replacen('*', "any", 1));
        name.is_ok_and(|name| verify_server_name(&parsed, &name).is_ok())
    };
    let trusted = chain.iter().any(|link| bundle.iter().any(|authority| authority.subject == link.issuer));
    (trusted && now < leaf.expires && names.iter().all(covers)).then(|| leaf.clone())
}

#[derive(Clone)]
struct Certificate {
    pem: String,
    der: Vec<u8>,
    subject: Vec<u8>,
    issuer: Vec<u8>,
    public_key: Vec<u8>,
    issued: SystemTime,
    expires: SystemTime,
}

impl Certificate {
    /// Those that can be read.
    fn all(pem: Option<&Vec<u8>>) -> Vec<Self> {
        let text = String::from_utf8_lossy(pem.map_or(&[], Vec::as_slice));
        text.split_inclusive("-----END CERTIFICATE-----").filter_map(Self::parse).collect()
    }

    fn parse(pem: &str) -> Option<Self> {
        let block = Pem::iter_from_buffer(pem.trim().as_bytes()).next()?.ok()?;
        let parsed = block.parse_x509().ok()?;
        let time = |time: x509_parser::time::ASN1Time| {
            UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0))
        };
        Some(Self {
            pem: format!("{}\n", pem.trim()),
            subject: parsed.subject().as_raw().to_vec(),
            issuer: parsed.issuer().as_raw().to_vec(),
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            issued: time(parsed.validity().not_before) + BACKDATE,
            expires: time(parsed.validity().not_after),
            der: block.contents.clone(),
        })
    }
}

struct Authority {
    certificate: Certificate,
    key: KeyPair,
}

impl Authority {
    fn new(lifetime: Duration, now: SystemTime) -> Result<Self, Error> {
        const SHORTEST: Duration = Duration::from_secs(3);
        const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
        if !(SHORTEST..=LONGEST).contains(&lifetime) {
            return Err(Error("its lifetime must be between 3 seconds and 100 years".into()));
        }
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::default();
        // Clients choose among the CAs of a bundle by name, so no two may share one.
        let unique: String =
            key.public_key_raw().iter().rev().take(8).map(|byte| format!("{byte:02x}")).collect();
        params.distinguished_name.push(DnType::CommonName, format!("olm-rs CA {unique}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        (params.not_before, params.not_after) = ((now - BACKDATE).into(), (now + lifetime).into());
        let certificate = Certificate::parse(&params.self_signed(&key)?.pem())
            .ok_or_else(|| Error("the new CA cannot be read back".into()))?;
        Ok(Self { certificate, key })
    }

    fn find(key: Option<&Vec<u8>>, bundle: &[Certificate]) -> Option<Self> {
        let key = KeyPair::from_pem(str::from_utf8(key?).ok()?).ok()?;
        let certificate = bundle.iter().find(|found| found.public_key == key.public_key_raw())?.clone();
        Some(Self { certificate, key })
    }

    /// Makes this the current CA of `data`, with a new serving certificate that lasts as long as it does.
    fn sign_into(&self, data: &mut Data, names: &[String], now: SystemTime) -> Result<(), Error> {
        // A name that could never be verified would have every review ask for another certificate.
        if let Some(name) =
            names.iter().find(|name| ServerName::try_from(name.replacen("*.", "any.", 1)).is_err())
        {
            return Err(Error(format!("{name:?} is neither a DNS name nor an IP address")));
        }
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, "olm-rs serving certificate");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        (params.not_before, params.not_after) = ((now - BACKDATE).into(), self.certificate.expires.into());
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &Issuer::from_ca_cert_pem(&self.certificate.pem, &self.key)?)?;

        let own_key = self.key.serialize_pem().into_bytes();
        data.retain(|name, value| name != NEXT_CA_KEY || *value != own_key);
        data.insert(CA_KEY.into(), own_key);
        data.insert(TLS_CRT.into(), leaf.pem().into());
        data.insert(TLS_KEY.into(), key.serialize_pem().into());
        Ok(())
    }
}
