//! Versions that are not quite semantic.

/// Reads a version as people and clusters write it: `v1.34`, `1.19.0-0`, `v1.30.4+k3s1`.
pub fn lenient_version(text: &str) -> Option<semver::Version> {
    let text = text.trim().trim_start_matches('v');
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut parts: Vec<u64> = numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    parts.resize(parts.len().max(3), 0);
    let [major, minor, patch] = parts[..] else { return None };
    semver::Version::parse(&format!("{major}.{minor}.{patch}{suffix}")).ok()
}
