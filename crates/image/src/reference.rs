//! Image references, in the grammar of the OCI distribution specification.
//!
//! oci-spec's parser is not used: it turns a short name into a Docker Hub one and a missing tag into
//! `latest`, and a cluster must refuse both.

use std::{fmt, net::Ipv6Addr, str::FromStr};

use crate::digest::Digest;

/// A fully qualified reference, with a tag or a digest but not both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageRef {
    registry: String,
    repository: String,
    version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Version {
    Tag(String),
    Digest(Digest),
}

/// A reference that no retry will make pullable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("image reference {reference:?} is unusable: {reason}")]
pub struct UnusableRef {
    reference: String,
    reason: &'static str,
}

impl ImageRef {
    /// Reads a reference as a container runtime does, which is more leniently than [`FromStr`].
    ///
    /// A name without a registry is Docker Hub's, no tag means `latest`, and a digest wins over a tag.
    pub fn of_container(text: &str) -> Result<Self, UnusableRef> {
        let (registry, rest) = match text.split_once('/') {
            Some(("index.docker.io", rest)) => ("docker.io", rest),
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
            _ => ("docker.io", text),
        };
        let (name, digest) = rest.split_once('@').map_or((rest, None), |(name, digest)| (name, Some(digest)));
        let (repository, tag) = name.split_once(':').unwrap_or((name, "latest"));
        let library = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
        let tagged = format!("{registry}/{library}{repository}:{tag}").parse();
        match digest {
            Some(digest) => tagged.and(format!("{registry}/{library}{repository}@{digest}").parse()),
            None => tagged,
        }
    }

    /// The host, with its port if one was given.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// The path within the registry.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The tag, unless the reference is by digest.
    pub fn tag(&self) -> Option<&str> {
        match &self.version {
            Version::Tag(tag) => Some(tag),
            Version::Digest(_) => None,
        }
    }

    /// The digest, unless the reference is by tag.
    pub fn digest(&self) -> Option<&Digest> {
        match &self.version {
            Version::Tag(_) => None,
            Version::Digest(digest) => Some(digest),
        }
    }

    /// The same repository, at `digest`.
    #[must_use]
    pub fn with_digest(&self, digest: Digest) -> Self {
        Self { version: Version::Digest(digest), ..self.clone() }
    }

    /// The tag under which cosign, and registries without the referrers API, keep things about `digest`.
    pub(crate) fn about(&self, digest: &Digest, suffix: &str) -> Self {
        // A tag has at most 128 characters, so the distribution specification cuts the hash to 64.
        let name: String = digest.as_str().replace(':', "-").chars().take("sha256-".len() + 64).collect();
        Self { version: Version::Tag(name + suffix), ..self.clone() }
    }

    /// The host and the repository under the one name that each has. Docker Hub has several.
    pub(crate) fn location(&self) -> (String, String) {
        let host = canonical_host(&self.registry);
        let official = host == "docker.io" && !self.repository.contains('/');
        (host, format!("{}{}", if official { "library/" } else { "" }, self.repository))
    }

    pub(crate) fn canonical(&self) -> String {
        let (registry, repository) = self.location();
        Self { registry, repository, version: self.version.clone() }.to_string()
    }

    /// What a configuration may call the image, closest first: itself, each path above it, and `*.domain`.
    pub(crate) fn scopes(&self) -> Vec<String> {
        let (host, repository) = self.location();
        let name = format!("{host}/{repository}");
        let paths = name.rmatch_indices('/').map(|(at, _)| name[..at].to_owned());
        let bare = host.split(':').next().unwrap_or(&host);
        let domains =
            [&*host, bare].into_iter().flat_map(|it| it.match_indices('.').map(|(at, _)| &it[at..]));
        let domains = domains.map(|domain| format!("*{domain}"));
        [self.canonical(), name.clone()].into_iter().chain(paths).chain(domains).collect()
    }

    /// The tag or the digest, as a manifest's URL ends.
    pub(crate) fn version(&self) -> &str {
        match &self.version {
            Version::Tag(tag) => tag,
            Version::Digest(digest) => digest.as_str(),
        }
    }
}

impl FromStr for ImageRef {
    type Err = UnusableRef;

    fn from_str(text: &str) -> Result<Self, UnusableRef> {
        parse(text).map_err(|reason| UnusableRef { reference: text.chars().take(500).collect(), reason })
    }
}

impl fmt::Display for ImageRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.digest().is_some() { '@' } else { ':' };
        write!(formatter, "{}/{}{separator}{}", self.registry, self.repository, self.version())
    }
}

/// Other spellings of a host must not get around what is configured for it.
pub(crate) fn canonical_host(host: &str) -> String {
    match host.strip_suffix(":443").unwrap_or(host).to_ascii_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".into(),
        host => host.into(),
    }
}

/// A scope from a configuration file, as [`ImageRef::scopes`] would spell it.
pub(crate) fn canonical_scope(scope: &str) -> String {
    let (host, path) = scope.split_at(scope.find('/').unwrap_or(scope.len()));
    canonical_host(host) + path
}

fn parse(text: &str) -> Result<ImageRef, &'static str> {
    let (registry, rest) = text
        .split_once('/')
        .filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost")
        .ok_or("it must start with a registry, as in quay.io/team/image:tag")?;
    if !is_registry(registry) {
        return Err("its registry must be a host name or an IP address with an optional port, and no scheme");
    }
    let (repository, version) = match (rest.split_once('@'), rest.split_once(':')) {
        (Some((name, _)), _) if name.contains(':') => return Err("it has both a tag and a digest; keep one"),
        (Some((name, digest)), _) => {
            let invalid = "its digest must be \"sha256:\" and 64 lowercase hex digits";
            (name, Version::Digest(digest.parse().map_err(|_| invalid)?))
        }
        (None, Some((name, tag))) if is_tag(tag) => (name, Version::Tag(tag.to_owned())),
        (None, Some(_)) => return Err("its tag must be 1 to 128 letters, digits, '_', '.' or '-'"),
        (None, None) => return Err("it needs a tag or a digest"),
    };
    if repository.len() > 255 || !repository.split('/').all(is_path_component) {
        return Err("its repository must be at most 255 lowercase letters, digits and separators");
    }
    Ok(ImageRef { registry: registry.to_owned(), repository: repository.to_owned(), version })
}

fn is_registry(registry: &str) -> bool {
    let host = match registry.rsplit_once(':') {
        Some((host, port)) if !port.starts_with('+') && port.parse::<u16>().is_ok() => host,
        _ => registry,
    };
    if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        return address.parse::<Ipv6Addr>().is_ok();
    }
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    host.len() <= 253 && host.split('.').all(is_label)
}

fn is_path_component(component: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    component.starts_with(plain) && component.ends_with(plain) && component.split(plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualified_references_print_as_they_were_written() {
        let by_digest = format!("quay.io/a/b@{}", Digest::of(b""));
        for text in
            ["quay.io/a/b:v1.0_x-y", "localhost/a:1", "[::1]:5000/a__b/c--d.e:T", "r:5000/a:1", &by_digest]
        {
            assert_eq!(text.parse::<ImageRef>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_containers_short_name_is_completed_and_its_digest_wins() {
        let digest = Digest::of(b"");
        for (written, meant) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("team/tool:1", "docker.io/team/tool:1"),
            ("localhost:5000/tool", "localhost:5000/tool:latest"),
            (&format!("quay.io/a/b:1@{digest}"), &format!("quay.io/a/b@{digest}")),
        ] {
            assert_eq!(ImageRef::of_container(written).unwrap().to_string(), meant);
        }
        assert!(["", "quay.io/A", "a:b:c", "a@b"].iter().all(|text| ImageRef::of_container(text).is_err()));
    }

    #[test]
    fn an_unusable_reference_says_what_is_wrong() {
        let both = format!("quay.io/a:1@{}", Digest::of(b""));
        for (text, says) in [
            ("", "start with a registry"),
            ("team/image:1", "start with a registry"),
            ("https://quay.io/a:1", "no scheme"),
            ("user@quay.io/a:1", "host name"),
            ("quay.io/a", "needs a tag or a digest"),
            (&both, "both a tag and a digest"),
            ("quay.io/a@sha256:abc", "64 lowercase hex"),
            ("quay.io/a:", "its tag"),
            ("quay.io/a:1?x", "its tag"),
            ("quay.io/A:1", "its repository"),
            ("quay.io/a/../b:1", "its repository"),
            ("quay.io/a..b:1", "its repository"),
        ] {
            let message = text.parse::<ImageRef>().unwrap_err().to_string();
            assert!(message.contains(says), "{text}: {message}");
        }
    }
}
