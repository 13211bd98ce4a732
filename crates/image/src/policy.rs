//! What containers-policy.json(5) requires of an image. Whatever is not understood refuses.

use std::{collections::BTreeMap, path::PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::Cause,
    key::PublicKey,
    reference::{ImageRef, canonical_scope},
    settings::{self, SettingsFile, unusable, without_bom},
};

/// A signature that an image must have.
#[derive(Clone, Debug, serde::Serialize)]
pub(crate) struct Requirement {
    /// Any one of them.
    pub(crate) keys: Vec<PublicKey>,
    pub(crate) identity: Identity,
}

/// How the name in a signature must relate to the name that was asked for.
#[derive(Clone, Debug, Default, Deserialize, serde::Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub(crate) enum Identity {
    /// As `cosign verify`, which looks at the digest alone.
    #[serde(skip_deserializing)]
    Any,
    #[default]
    MatchRepoDigestOrExact,
    MatchExact,
    MatchRepository,
    ExactReference {
        docker_reference: String,
    },
    ExactRepository {
        docker_repository: String,
    },
    #[serde(rename = "remapIdentity")]
    Remap {
        prefix: String,
        signed_prefix: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    default: Vec<Value>,
    #[serde(default)]
    transports: BTreeMap<String, BTreeMap<String, Vec<Value>>>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum Written {
    InsecureAcceptAnything {},
    Reject {},
    SigstoreSigned {
        key_path: Option<PathBuf>,
        #[serde(default)]
        key_paths: Vec<PathBuf>,
        key_data: Option<String>,
        #[serde(default)]
        key_datas: Vec<String>,
        #[serde(default)]
        signed_identity: Identity,
    },
}

/// All that the policy requires of an image, or of content from no registry. Blocks.
pub(crate) fn requirements(file: &SettingsFile, image: Option<&ImageRef>) -> Result<Vec<Requirement>, Cause> {
    let Some(bytes) = file.read()? else { return Ok(Vec::new()) };
    let policy: File =
        serde_json::from_slice(without_bom(&bytes)).map_err(|error| unusable(file.path(), &error))?;
    let (scope, written) = policy.rules_for(image);
    let refusal =
        |why: &dyn std::fmt::Display| Cause::Untrusted(format!("the signature policy for {scope} {why}"));
    if written.is_empty() {
        return Err(refusal(&"is an empty list"));
    }
    let mut requirements = Vec::new();
    for rule in written {
        match Written::deserialize(rule).map_err(|error| refusal(&format!("is not supported: {error}")))? {
            Written::InsecureAcceptAnything {} => {}
            Written::Reject {} => return Err(refusal(&"rejects it")),
            Written::SigstoreSigned { key_path, key_paths, key_data, key_datas, signed_identity } => {
                let mut keys = Vec::new();
                for path in key_path.iter().chain(&key_paths) {
                    keys.push(PublicKey::from_pem(&settings::read(path)?).map_err(|e| unusable(path, &e))?);
                }
                for data in key_data.iter().chain(&key_datas) {
                    let key = PublicKey::from_pem(&BASE64_STANDARD.decode(data).unwrap_or_default());
                    keys.push(key.map_err(|error| refusal(&format!("has keyData that is {error}")))?);
                }
                if keys.is_empty() {
                    return Err(refusal(&"names no key"));
                }
                requirements.push(Requirement { keys, identity: signed_identity });
            }
        }
    }
    Ok(requirements)
}

impl File {
    fn rules_for(&self, image: Option<&ImageRef>) -> (String, &[Value]) {
        let scoped: BTreeMap<_, _> = (self.transports.get("docker").into_iter().flatten())
            .map(|(scope, rules)| (canonical_scope(scope), rules))
            .collect();
        let mut scopes =
            image.into_iter().flat_map(|image| image.scopes().into_iter().chain([String::new()]));
        let closest = scopes.find_map(|scope| Some((format!("{scope:?}"), &scoped.get(&scope)?[..])));
        closest.unwrap_or(("\"default\"".into(), &self.default))
    }
}

impl Identity {
    /// Whether a signature that names `signed` is one for `asked`. cosign's bundle format names nothing, and
    /// its older one usually no tag, so only the rules that insist on a tag refuse those.
    pub(crate) fn accepts(&self, asked: &ImageRef, signed: Option<&str>) -> bool {
        let Some(signed) = signed.map(canonical_scope) else {
            return !matches!(self, Self::MatchExact | Self::ExactReference { .. });
        };
        let asked = asked.canonical();
        let fits = |asked: &str| {
            let ((name, version), (signed_name, signed_version)) = (split(asked), split(&signed));
            let both_tags = version.starts_with(':') && signed_version.starts_with(':');
            name == signed_name && (!both_tags || version == signed_version)
        };
        match self {
            Self::Any => true,
            Self::MatchRepoDigestOrExact => fits(&asked),
            Self::MatchExact => signed == asked,
            Self::MatchRepository => split(&signed).0 == split(&asked).0,
            Self::ExactReference { docker_reference } => signed == canonical_scope(docker_reference),
            Self::ExactRepository { docker_repository } => {
                split(&signed).0 == canonical_scope(docker_repository)
            }
            Self::Remap { prefix, signed_prefix } => {
                let rest = asked.strip_prefix(&canonical_scope(prefix));
                let whole = |rest: &&str| rest.starts_with('/') || *rest == split(&asked).1;
                fits(&rest.filter(whole).map_or(asked.clone(), |rest| canonical_scope(signed_prefix) + rest))
            }
        }
    }
}

/// A name, and its tag or digest with the separator.
fn split(reference: &str) -> (&str, &str) {
    let path = reference.find('/').unwrap_or(reference.len());
    reference.split_at(reference[path..].find([':', '@']).map_or(reference.len(), |at| path + at))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(policy: &str, image: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, policy).unwrap();
        let found = requirements(&SettingsFile::IfPresent(file.path().into()), image.parse().ok().as_ref());
        found.map_or_else(|cause| cause.to_string(), |all| format!("{} required", all.len()))
    }

    #[test]
    fn the_closest_scope_decides_and_what_is_not_supported_refuses_only_its_own() {
        let policy = json!({"default": [{"type": "reject"}], "transports": {"docker": {
            "a.test": [{"type": "insecureAcceptAnything"}],
            "a.test/gpg": [{"type": "insecureAcceptAnything"}, {"type": "signedBy", "keyType": "GPGKeys"}],
            "a.test/keyless": [{"type": "sigstoreSigned", "fulcio": {}}],
            "a.test/logged": [{"type": "sigstoreSigned", "keyPath": "k", "rekorPublicKeyPath": "r"}],
            "a.test/keys": [{"type": "sigstoreSigned"}],
            "a.test/empty": [],
            "a.test/app:bad": [{"type": "reject"}],
            "*.b.test": [{"type": "insecureAcceptAnything"}],
        }}});
        for (image, says) in [
            ("a.test/app:1", "0 required"),
            ("x.b.test/app:1", "0 required"),
            ("a.test/app:bad", "rejects it"),
            ("a.test:5000/app:1", "\"default\" rejects it"),
            ("no image", "\"default\" rejects it"),
            ("a.test/gpg/app:1", "signedBy"),
            ("a.test/keyless:1", "fulcio"),
            ("a.test/logged:1", "rekorPublicKeyPath"),
            ("a.test/keys:1", "names no key"),
            ("a.test/empty:1", "empty list"),
        ] {
            let found = verdict(&format!("\u{feff}{policy}"), image);
            assert!(found.contains(says), "{image}: {found}");
        }
    }

    #[test]
    fn an_invalid_policy_refuses_everything() {
        for policy in
            ["", "{}", "[]", r#"{"default": [{"type": "insecureAcceptAnything"}], "transport": {}}"#]
        {
            assert!(verdict(policy, "a.test/app:1").starts_with("cannot use"), "{policy}");
        }
    }

    #[test]
    fn a_signature_must_name_what_the_policy_says() {
        let remap = json!({"type": "remapIdentity", "prefix": "a.test:1", "signedPrefix": "b.test/x"});
        for (rule, signed, expected) in [
            (json!({"type": "matchRepoDigestOrExact"}), Some("a.test:1/app"), true),
            (json!({"type": "matchRepoDigestOrExact"}), Some("a.test:1/app:v2"), false),
            (json!({"type": "matchRepository"}), Some("a.test:1/app:v2"), true),
            (json!({"type": "matchRepository"}), Some("a.test:1/other"), false),
            (json!({"type": "matchRepository"}), None, true),
            (json!({"type": "matchExact"}), Some("a.test:1/app:v1"), true),
            (json!({"type": "matchExact"}), Some("a.test:1/app"), false),
            (json!({"type": "matchExact"}), None, false),
            (json!({"type": "exactRepository", "dockerRepository": "b.test/y"}), Some("b.test/y:1"), true),
            (json!({"type": "exactReference", "dockerReference": "b.test/y:2"}), Some("b.test/y:1"), false),
            (remap.clone(), Some("b.test/x/app"), true),
            (remap, Some("a.test:1/app"), false),
        ] {
            let accepted =
                Identity::deserialize(&rule).unwrap().accepts(&"a.test:1/app:v1".parse().unwrap(), signed);
            assert_eq!(accepted, expected, "{rule} {signed:?}");
        }
    }
}
