//! Everything that an extension's objects are rendered from.

use olm_api::Revision;
use olm_api::extension::ClusterExtensionSpec;
use olm_bundle::{Certificates, Options};
use olm_resolve::Release;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Configuration, Settings, Snapshot, operator_conditions};

const SALTED: &str = "salted-";

/// What a revision's objects depend on. The controller's own version is no part of it, so upgrading olm-rs
/// restarts no operator.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The bundle.
    pub release: &'a Release,
    /// The extension's spec.
    pub spec: &'a ClusterExtensionSpec,
    /// Its merged configuration.
    pub configuration: &'a Configuration,
    /// The controller's settings, of which the certificate provider and the defaults count.
    pub settings: &'a Settings,
}

impl<'a> Inputs<'a> {
    /// With the controller's settings as they are.
    pub fn new(
        release: &'a Release,
        spec: &'a ClusterExtensionSpec,
        configuration: &'a Configuration,
        seen: &'a Snapshot,
    ) -> Self {
        Self { release, spec, configuration, settings: &seen.settings }
    }

    /// What a revision records. While it stays the same, no bundle needs to be read.
    ///
    /// It is a stored format: a change here gives every installed extension a new revision. A new input must
    /// be left out while it is unset.
    pub fn digest(&self) -> String {
        let Self { release, spec, configuration, settings } = self;
        let certificates = match settings.certificates {
            Certificates::BuiltIn => "BuiltIn",
            Certificates::CertManager => "CertManager",
            Certificates::ServiceCa => "ServiceCa",
        };
        let mut inputs = json!({
            "bundle": [release.name, release.version.to_string(), release.image],
            "namespace": spec.namespace,
            "config": configuration.values,
            "certificates": certificates,
            "adopt": spec.adopts(),
            "releaseName": spec.release_name(),
            "actAs": spec.act_as,
            "access": spec.access,
            "customization": Some(&spec.customization).filter(|it| !it.is_empty()),
            "defaults": Some(&settings.defaults).filter(|it| !it.is_empty()),
        });
        inputs.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let digest = hash(&inputs.to_string());
        configuration.salt.as_ref().map_or_else(|| digest.clone(), |salt| salted(salt, &digest))
    }

    /// Whether there is a revision, and it was rendered from these inputs.
    pub fn made(&self, revision: Option<&Revision>) -> bool {
        revision.and_then(Revision::inputs) == Some(&self.digest())
    }

    /// Whether a revision has a digest over a Secret's values that anyone could test a guess against.
    pub fn lacks_salt(revision: &Revision) -> bool {
        revision.is_confidential() && revision.inputs().is_some_and(|digest| !digest.starts_with(SALTED))
    }

    /// What such a revision's digest must become. It stays that of the same inputs if the extension still has its
    /// Secrets, and else matches none. `None` if it is over no Secret after all, since an optional one is missing.
    pub fn with_salt(&self, revision: &Revision) -> Option<String> {
        match &self.configuration.salt {
            Some(salt) => Some(salted(salt, revision.inputs()?)),
            None => (!self.made(Some(revision))).then(|| format!("{SALTED}unknown")),
        }
    }

    /// What rendering takes of them. The salt makes the hash of an object that holds a Secret's values as hard to
    /// guess as the digest.
    pub(crate) fn options(&self, seen: &Snapshot) -> Options {
        Options {
            namespace: self.spec.namespace.clone(),
            config: self.configuration.values.clone(),
            salt: self.configuration.salt.as_deref().map(hash),
            certificates: self.settings.certificates,
            operator_condition: operator_conditions(&seen.apis).is_some(),
        }
    }
}

fn salted(salt: &str, digest: &str) -> String {
    format!("{SALTED}{}", hash(&format!("{salt}{digest}")))
}

pub(crate) fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn digest(mut spec: Value, config: Value, certificates: Certificates) -> String {
        let image = "registry.example/kite:1.2.0";
        let release = json!({"package": "kite", "name": "kite.v1.2.0", "version": "1.2.0", "image": image});
        (spec["namespace"], spec["source"]) = (json!("tools"), json!({"sourceType": "Catalog"}));
        let (release, spec) =
            (serde_json::from_value(release).unwrap(), serde_json::from_value(spec).unwrap());
        let configuration =
            Configuration { values: serde_json::from_value(config).unwrap(), ..Default::default() };
        let settings = &Settings { certificates, ..Settings::from_config_map("", &Value::Null) };
        Inputs { release: &release, spec: &spec, configuration: &configuration, settings }.digest()
    }

    #[test]
    fn the_digest_is_the_one_that_stored_revisions_have() {
        for (certificates, stored) in [
            (Certificates::BuiltIn, "08c1c6d0d190be3ea6a0c89040b16434"),
            (Certificates::CertManager, "ca1b4e7ccf123bc36a1cb185aa4f9f37"),
            (Certificates::ServiceCa, "c756a99cb5b7a66f96e3c2112637b17d"),
        ] {
            assert_eq!(digest(json!({}), json!({}), certificates), stored);
        }
        let subjects = [json!({"kind": "Group", "name": "developers"})];
        let spec = json!({
            "install": {"adopt": true},
            "actAs": {"serviceAccount": "installer"},
            "access": {"aggregate": true, "grants": [{"role": "Edit", "subjects": subjects, "namespaces": ["shop"]}]},
        });
        let config = json!({"watchNamespace": "shop"});
        assert_eq!(digest(spec, config, Certificates::BuiltIn), "e7834c22633734609da938d769c08fe0");
    }
}
