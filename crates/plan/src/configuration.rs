//! An extension's configuration: inline settings over those in Secrets and ConfigMaps.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use olm_api::extension::{ClusterExtensionSpec, ConfigSourceKind};
use olm_bundle::ConfigError;
use olm_bundle::fields::text;
use olm_cluster::{Target, kinds};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::inputs::hash;
use crate::{Reads, Stop};

/// The merged settings.
#[derive(Clone, Debug, Default)]
pub struct Configuration {
    /// By top-level key.
    pub values: Map<String, Value>,
    /// The UIDs of the Secrets that some come from. Only those who may read a Secret know its UID, so a digest
    /// that includes it lets nobody else test a guess at the values.
    pub salt: Option<String>,
    /// A salted digest of what the Secrets and ConfigMaps hold, if the spec names any.
    pub sourced: Option<String>,
}

impl Configuration {
    /// The Secrets and ConfigMaps in `spec.config.from`.
    pub fn sources(spec: &ClusterExtensionSpec) -> Vec<Target> {
        let from = spec.config.iter().flat_map(|config| &config.from);
        from.map(|source| locate(source.kind, &spec.namespace, &source.name)).collect()
    }

    /// Reads the sources as the extension's account.
    pub async fn read(spec: &ClusterExtensionSpec, reads: &impl Reads) -> Result<Self, Stop> {
        let config = spec.config.clone().unwrap_or_default();
        let (mut sources, mut salt) = (Vec::new(), None::<String>);
        for (source, target) in config.from.iter().zip(Self::sources(spec)) {
            match reads.named_object(&target, spec.account().as_ref()).await? {
                Some(object) => {
                    if source.kind == ConfigSourceKind::Secret {
                        salt.get_or_insert_default().push_str(text(&object["metadata"]["uid"]));
                    }
                    sources.push(olm_bundle::ConfigSource {
                        name: target.to_string(),
                        data: keys(source.kind, &object),
                    });
                }
                None if source.optional => {}
                None => return Err(Stop::Unavailable(format!("spec.config.from: {target} doesn't exist"))),
            }
        }
        let inline = config.inline.unwrap_or_default();
        if config.from.is_empty() {
            return Ok(Self { values: inline, ..Self::default() });
        }
        let merge = |inline: &Map<String, Value>| {
            olm_bundle::merge_config(&sources, inline)
                .map_err(|error| Stop::InvalidConfiguration(error.to_string()))
        };
        let sourced = Some(hash(&serde_json::json!([salt, merge(&Map::new())?]).to_string()));
        Ok(Self { values: merge(&inline)?, salt, sourced })
    }

    /// Whether some values come from a Secret, and so must not be quoted anywhere.
    pub fn is_confidential(&self) -> bool {
        self.salt.is_some()
    }

    pub(crate) fn refusal(&self, error: ConfigError) -> Stop {
        Stop::InvalidConfiguration(if self.is_confidential() { error.redacted() } else { error }.to_string())
    }
}

pub(crate) fn locate(kind: ConfigSourceKind, namespace: &str, name: &str) -> Target {
    match kind {
        ConfigSourceKind::Secret => kinds::SECRET.object(namespace, name),
        ConfigSourceKind::ConfigMap => kinds::CONFIG_MAP.object(namespace, name),
    }
}

/// The keys of a Secret or a ConfigMap, decoded.
pub(crate) fn keys(kind: ConfigSourceKind, object: &Value) -> BTreeMap<String, Vec<u8>> {
    let (encoded, plain) = match kind {
        ConfigSourceKind::Secret => (&object["data"], &Value::Null),
        ConfigSourceKind::ConfigMap => (&object["binaryData"], &object["data"]),
    };
    let encoded = BTreeMap::<String, ByteString>::deserialize(encoded).unwrap_or_default();
    let plain = BTreeMap::<String, String>::deserialize(plain).unwrap_or_default();
    let plain = plain.into_iter().map(|(key, value)| (key, value.into_bytes()));
    plain.chain(encoded.into_iter().map(|(key, value)| (key, value.0))).collect()
}
