//! Carries a bundle's files into the cluster: a tarball, cut into Secrets.

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use olm_api::extension::{self, ConfigSourceKind};
use olm_api::{ClusterExtension, keys};
use olm_image::Files;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::connection::{Connection, MANAGER};

/// Marks a piece with the package that it is of.
const PIECE_OF: &str = "olm.operatorframework.io/bundle-of";
/// A Secret holds at most 1 MiB.
const PIECE_BYTES: usize = 1_000_000;
const MAX_PIECES: usize = 64;

/// A bundle's tarball, and where it goes. Secrets, because a bundle may ship some.
pub struct Archive {
    secrets: Api<Secret>,
    label: String,
    bytes: Vec<u8>,
    digest: String,
}

impl Archive {
    /// The same files always give the same archive, so running an unchanged bundle changes nothing.
    pub fn new(cluster: &Connection, namespace: &str, package: &str, files: &Files) -> Result<Self> {
        let mut tarball = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            tarball.append_data(&mut header, path, content.as_slice())?;
        }
        let bytes = tarball.into_inner()?.finish()?;
        ensure!(
            bytes.len() <= MAX_PIECES * PIECE_BYTES,
            "compressed, the bundle is over the {MAX_PIECES} MB that can be carried: push it, and run its image"
        );
        Ok(Self {
            secrets: Api::namespaced(cluster.client.clone(), namespace),
            label: keys::label_value(package),
            digest: hex::encode(Sha256::digest(&bytes)),
            bytes,
        })
    }

    fn names(&self) -> Vec<String> {
        self.reference().names
    }

    /// The extension's `spec.source.bundle.archive`.
    pub fn reference(&self) -> extension::Archive {
        reference(&self.digest, self.bytes.len().div_ceil(PIECE_BYTES))
    }

    pub async fn store(&self) -> Result<()> {
        for (name, piece) in self.names().into_iter().zip(self.bytes.chunks(PIECE_BYTES)) {
            let labels = Some([(PIECE_OF.to_owned(), self.label.clone())].into());
            let secret = Secret {
                metadata: ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() },
                immutable: Some(true),
                data: Some([(extension::Archive::KEY.to_owned(), ByteString(piece.to_vec()))].into()),
                ..Secret::default()
            };
            let stored = self.secrets.patch(&name, &PatchParams::apply(MANAGER), &Patch::Apply(secret)).await;
            stored.with_context(|| format!("cannot store the bundle in Secret {name}"))?;
        }
        Ok(())
    }

    /// Makes the pieces go when the extension does.
    pub async fn tie_to(&self, extension: &ClusterExtension) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"ownerReferences": [extension.owner_ref(&())]}}));
        for name in self.names() {
            self.secrets.patch_metadata(&name, &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }
}

fn reference(hash: &str, pieces: usize) -> extension::Archive {
    let names = (0..pieces).map(|index| format!("bundle-{hash:.16}-{index}")).collect();
    extension::Archive { kind: ConfigSourceKind::Secret, names, digest: format!("sha256:{hash}") }
}

/// Each way in which `run` may have stored the archive with this digest.
pub fn possible_archives(digest: &str) -> impl Iterator<Item = extension::Archive> {
    (1..=MAX_PIECES).map(|pieces| reference(digest.trim_start_matches("sha256:"), pieces))
}

/// Deletes the pieces of the package's earlier archives. A revision keeps its own copy of what it installs.
pub async fn sweep(cluster: &Connection, extension: &ClusterExtension) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(cluster.client.clone(), &extension.spec.namespace);
    let ours =
        ListParams::default().labels(&format!("{PIECE_OF}={}", keys::label_value(extension.spec.package())));
    let in_use = extension.spec.source.direct().and_then(|source| source.archive.as_ref());
    for name in secrets.list_metadata(&ours).await?.iter().map(ResourceExt::name_any) {
        if in_use.is_none_or(|archive| !archive.names.contains(&name)) {
            secrets.delete(&name, &DeleteParams::default()).await?;
        }
    }
    Ok(())
}
