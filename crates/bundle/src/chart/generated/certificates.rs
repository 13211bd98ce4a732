//! Generated certificates, which stay only while they are good.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};

use super::Pair;
use super::pieces::pem_label;

/// One that is due within this time is renewed now. One that is due again in half of it is never renewed for its
/// age, which would go on without end.
const MARGIN: SignedDuration = SignedDuration::from_hours(1);

struct Certificate {
    issuer: Vec<u8>,
    names: HashSet<String>,
    public_key: Vec<u8>,
    /// After two thirds of its life.
    due: Timestamp,
}

/// Drops the earlier values of all certificates of an issuer, and of their keys, if any of them is due, missing or
/// for other names. Helm has discarded the CA's key, so none can be made alone. Returns when the next is due.
pub fn renew(pairs: &mut [Pair], now: Timestamp) -> Option<Timestamp> {
    let fresh =
        pairs.iter().enumerate().filter_map(|(at, pair)| Some((at, Certificate::parse(&pair.texts[0])?)));
    let fresh: Vec<_> = fresh.collect();
    let members = |(at, new): &(usize, Certificate)| {
        let keys = pairs.iter().enumerate().filter(|(_, pair)| new.belongs_to(&pair.texts[0]));
        keys.map(|(at, _)| at).chain([*at]).collect::<Vec<_>>()
    };
    let is_good = |member: &&(usize, Certificate)| {
        let old = pairs[member.0].earlier.as_deref().and_then(Certificate::parse);
        old.is_some_and(|old| old.due > now + MARGIN && old.names.is_superset(&member.1.names))
            && members(member).iter().all(|at| pairs[*at].earlier.is_some())
    };
    let issuers: HashSet<_> = fresh.iter().filter(|it| !is_good(it)).map(|(_, new)| &new.issuer).collect();
    let renewed: Vec<_> =
        fresh.iter().filter(|(_, new)| issuers.contains(&new.issuer)).flat_map(members).collect();
    renewed.into_iter().for_each(|at| pairs[at].earlier = None);
    let in_use = fresh.iter().filter_map(|(at, _)| Certificate::parse(pairs[*at].value()));
    in_use.map(|it| it.due).filter(|due| *due > now + MARGIN / 2).min()
}

impl Certificate {
    fn parse(text: &str) -> Option<Self> {
        let der = der(text, "CERTIFICATE")?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let [start, end] =
            [parsed.validity().not_before, parsed.validity().not_after].map(|it| it.timestamp());
        let names = parsed.subject_alternative_name().ok().flatten();
        Some(Self {
            issuer: parsed.issuer().as_raw().into(),
            names: names.iter().flat_map(|it| &it.value.general_names).map(ToString::to_string).collect(),
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            due: Timestamp::from_second(start + (end - start) / 3 * 2).ok()?,
        })
    }

    /// An RSA or ECDSA private key holds its public one. An Ed25519 key doesn't, and is told by its size.
    fn belongs_to(&self, key: &str) -> bool {
        der(key, "KEY").is_some_and(|key| match self.public_key.get(16..48) {
            Some(sample) => key.windows(sample.len()).any(|it| it == sample),
            None => key.len() == 48,
        })
    }
}

/// The block may be indented, or be part of a JSON string.
fn der(text: &str, label: &str) -> Option<Vec<u8>> {
    let body = text.split("-----").nth(2).filter(|_| pem_label(text) == Some(label))?;
    BASE64_STANDARD.decode(body.replace("\\n", "").replace(char::is_whitespace, "")).ok()
}
