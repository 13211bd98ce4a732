//! Everything that an extension's objects are rendered from.

use olm_api::extension::ClusterExtensionSpec;
use olm_bundle::Certificates;
use olm_resolve::Release;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

/// What a revision's objects depend on. The controller's own version is no part of it, so upgrading olm-rs
/// restarts no operator.
pub struct Inputs<'a> {
    /// The bundle.
    pub release: &'a Release,
    /// The extension's spec.
    pub spec: &'a ClusterExtensionSpec,
    /// Its merged configuration.
    pub config: &'a Map<String, Value>,
    /// Who issues serving certificates.
    pub certificates: Certificates,
}

impl Inputs<'_> {
    /// What a revision records. While it stays the same, no bundle needs to be read.
    ///
    /// It is a stored format: a change here gives every installed extension a new revision. A new input must
    /// be left out while it is unset.
    pub fn digest(&self) -> String {
        let Self { release, spec, config, certificates } = self;
        let certificates = match certificates {
            Certificates::BuiltIn => "BuiltIn",
            Certificates::CertManager => "CertManager",
            Certificates::ServiceCa => "ServiceCa",
        };
        let mut inputs = json!({
            "bundle": [release.name, release.version.to_string(), release.image],
            "namespace": spec.namespace,
            "config": config,
            "certificates": certificates,
            "adopt": spec.adopts(),
            "actAs": spec.act_as,
            "access": spec.access,
        });
        inputs.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        hex::encode(&Sha256::digest(inputs.to_string())[..16])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(mut spec: Value, config: Value, certificates: Certificates) -> String {
        let image = "registry.example/kite:1.2.0";
        let release = json!({"package": "kite", "name": "kite.v1.2.0", "version": "1.2.0", "image": image});
        (spec["namespace"], spec["source"]) = (json!("tools"), json!({"sourceType": "Catalog"}));
        let (release, spec) =
            (serde_json::from_value(release).unwrap(), serde_json::from_value(spec).unwrap());
        Inputs { release: &release, spec: &spec, config: config.as_object().unwrap(), certificates }.digest()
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
