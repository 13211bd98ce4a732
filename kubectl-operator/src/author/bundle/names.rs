//! Kubernetes' rules for names.

fn is_segment(name: &str) -> bool {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !name.is_empty() && !name.starts_with('-') && !name.ends_with('-') && name.bytes().all(allowed)
}

pub fn is_label(name: &str) -> bool {
    name.len() <= 63 && is_segment(name)
}

pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_segment)
}

/// Whether this can be a label's value, or the part of its key after the slash.
pub fn is_label_value(value: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    let allowed = |c: char| edge(c) || "-_.".contains(c);
    value.is_empty()
        || (value.len() <= 63
            && value.starts_with(edge)
            && value.ends_with(edge)
            && value.chars().all(allowed))
}

/// Whether this can be a label's key.
pub fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Parses a package's name on the command line.
pub fn package(name: &str) -> Result<String, &'static str> {
    is_subdomain(name).then(|| name.to_owned()).ok_or("use lowercase letters, digits, hyphens and dots")
}

/// Parses a namespace's name on the command line.
pub fn namespace(name: &str) -> Result<String, &'static str> {
    is_label(name).then(|| name.to_owned()).ok_or("use up to 63 lowercase letters, digits and hyphens")
}
