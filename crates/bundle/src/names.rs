//! The names of generated objects, which are upstream's, and Kubernetes' rules for names.

use sha2::{Digest, Sha224};

use crate::csv::Permission;
use crate::fields::go_json;

const LABEL_LENGTH: usize = 63;

/// `base-suffix`, with `base` cut to fit. Upstream forgets the hyphen when it tests the length, so a name
/// can have 64 characters.
pub fn join(base: &str, suffix: &str) -> String {
    if base.len() + suffix.len() > LABEL_LENGTH {
        shortened(base, suffix)
    } else {
        format!("{base}-{suffix}")
    }
}

fn shortened(base: &str, suffix: &str) -> String {
    let room = LABEL_LENGTH.saturating_sub(suffix.len() + 1);
    format!("{}-{suffix}", &base[..base.floor_char_boundary(room)])
}

/// The Service in front of a deployment. Unlike other names, this one may never have 64 characters.
pub fn service(deployment: &str) -> String {
    shortened(&deployment.replace('.', "-"), "service")
}

/// The serving certificate of a Service, and its Secret.
pub fn certificate(service: &str) -> String {
    join(service, "cert")
}

/// The role, and its binding, for one entry of a CSV's permissions.
pub fn role(csv: &str, permission: &Permission) -> String {
    let hash = base36(&mut Sha224::digest(go_json(permission) + "\n"));
    join(&format!("{csv}-{}", permission.service_account()), &hash)
}

/// Long division of a big-endian number.
fn base36(number: &mut [u8]) -> String {
    let mut digits = Vec::new();
    while number.iter().any(|&byte| byte != 0) {
        let mut remainder = 0;
        for byte in &mut *number {
            let dividend = remainder << 8 | u32::from(*byte);
            (*byte, remainder) = ((dividend / 36) as u8, dividend % 36);
        }
        digits.extend(char::from_digit(remainder, 36));
    }
    digits.iter().rev().collect()
}

fn is_segment(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('-')
        && !name.ends_with('-')
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Whether `name` is a DNS label, as a namespace's name must be.
pub fn is_label(name: &str) -> bool {
    name.len() <= LABEL_LENGTH && is_segment(name)
}

/// Whether `name` is a DNS subdomain, as most names must be.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_segment)
}
