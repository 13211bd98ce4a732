//! Reads what upstream's Helm runtime stored for an extension.

use std::collections::BTreeMap;
use std::io::Read;

use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use olm_bundle::Object;
use olm_cluster::{compute, kinds};
use olm_plan::Stop;
use serde::Deserialize;
use serde_json::Value;

use crate::cache::Summary;
use crate::context::Context;

/// Selects the first Secret of each release.
pub const SELECTOR: &str = "owner=operator-controller,type=index";

/// The part of a release that says what is installed.
#[derive(Deserialize)]
pub struct HelmRelease {
    manifest: String,
    /// The bundle's identity, under the keys that a revision has as annotations.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Whether a later release failed or is pending. Upstream never rolls back, so part of that may be live.
    #[serde(skip)]
    pub is_overtaken: bool,
}

/// The extension and the version in a Secret's name, `sh.helm.release.v1.<extension>.v<version>`.
fn parse_name(index: &Summary) -> Option<(&str, u64)> {
    let (name, version) =
        index.metadata.name.as_deref()?.strip_prefix("sh.helm.release.v1.")?.rsplit_once(".v")?;
    Some((name, version.parse().ok()?))
}

pub fn family_of(index: &Summary) -> Option<String> {
    parse_name(index).map(|(name, _)| name.to_owned())
}

impl HelmRelease {
    /// The extension's newest release that was deployed, if there is one.
    pub(super) async fn deployed(family: &str, context: &Context) -> Result<Option<Self>, Stop> {
        let mut indexes = context.helm_releases.group(family);
        indexes.sort_by_key(|index| parse_name(index).map(|(_, version)| version));
        for (later, index) in indexes.iter().rev().enumerate() {
            let index = secret(context, &index.name_any()).await?;
            if index.labels().get("status").is_some_and(|status| status == "deployed") {
                let release = Self::assemble(context, &index).await;
                return release.map(|release| Some(Self { is_overtaken: later > 0, ..release }));
            }
        }
        Ok(None)
    }

    async fn assemble(context: &Context, index: &Secret) -> Result<Self, Stop> {
        let unreadable =
            |cause: String| Stop::Takeover(format!("Helm release {}: {cause}", index.name_any()));
        let field = |secret: &Secret, key| {
            secret.data.as_ref().and_then(|data| data.get(key)).map(|bytes| bytes.0.clone())
        };
        let extra = field(index, "extraChunks").filter(|list| !list.is_empty());
        let extra: Option<Vec<String>> = serde_json::from_slice(extra.as_deref().unwrap_or(b"null"))
            .map_err(|error| unreadable(format!("its list of chunks is unreadable: {error}")))?;
        let mut compressed = field(index, "chunk").unwrap_or_default();
        for name in extra.unwrap_or_default() {
            compressed.extend(field(&secret(context, &name).await?, "chunk").unwrap_or_default());
        }
        let limit = context.settings.bundle_limits.max_bytes;
        compute(|| {
            let mut json = Vec::new();
            GzDecoder::new(&compressed[..])
                .take(limit)
                .read_to_end(&mut json)
                .map_err(|error| error.to_string())?;
            serde_json::from_slice(&json).map_err(|error| error.to_string())
        })
        .map_err(unreadable)
    }

    /// The objects as they were installed, each once.
    pub fn objects(&self, namespace: &str) -> Result<Vec<Object>, String> {
        let documents = olm_fbc::documents(self.manifest.as_bytes(), olm_fbc::Limits::default());
        let mut objects = BTreeMap::new();
        for (line, mut object) in
            documents.map_err(|error| format!("the Helm release's manifest, {error}"))?
        {
            let Some(Value::Object(metadata)) = object.get_mut("metadata") else {
                return Err(format!("the Helm release's manifest, line {line}: not a Kubernetes object"));
            };
            metadata
                .retain(|field, _| ["name", "namespace", "labels", "annotations"].contains(&field.as_str()));
            // As Helm did. A cluster-scoped object loses it again when it is applied.
            metadata.entry("namespace").or_insert_with(|| namespace.into());
            let object = Object::from(object);
            objects.insert(
                [object.group(), object.kind(), object.namespace().unwrap_or(""), object.name()].join("/"),
                object,
            );
        }
        Ok(objects.into_values().collect())
    }
}

async fn secret(context: &Context, name: &str) -> Result<Secret, Stop> {
    let target = kinds::SECRET.object(&context.settings.namespace, name);
    context.reader.get(&target).await?.ok_or_else(|| Stop::Takeover(format!("{target} doesn't exist")))
}
