//! A CRD, and the operations on its stored objects that make changing or leaving it safe.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ObjectMeta;
use olm_bundle::fields::{items, name, text, texts};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, Kind, Target, kinds};

const PAGE: usize = 250;
const PARALLEL_WRITES: usize = 4;
/// API servers pick up a new storage version from their own watch, and nothing tells when all have.
const STORAGE_SWITCH: Duration = Duration::from_secs(3);

/// A CustomResourceDefinition as JSON.
#[derive(Clone, Copy)]
pub struct Definition<'a>(&'a Value);

impl<'a> Definition<'a> {
    pub fn new(crd: &'a Value) -> Self {
        Self(crd)
    }

    pub fn target(self) -> Target {
        kinds::CRD.object("", name(self.0))
    }

    fn versions(self) -> &'a [Value] {
        items(&self.0["spec"]["versions"])
    }

    fn version(self, name: &str) -> Option<&'a Value> {
        self.versions().iter().find(|version| version["name"] == name)
    }

    pub fn has(self, version: &str) -> bool {
        self.version(version).is_some()
    }

    pub fn served(self) -> impl Iterator<Item = &'a str> {
        self.versions()
            .iter()
            .filter(|version| version["served"] == true)
            .map(|version| text(&version["name"]))
    }

    pub fn storage(self) -> &'a str {
        self.versions()
            .iter()
            .find(|version| version["storage"] == true)
            .map_or("", |version| text(&version["name"]))
    }

    /// The versions that objects may be stored at.
    pub fn stored_versions(self) -> impl Iterator<Item = &'a str> {
        texts(&self.0["status"]["storedVersions"])
    }

    /// Whether objects may be stored at a version that `next` drops, or that it would read without the
    /// conversion that it takes.
    pub fn must_migrate_for(self, next: &Definition) -> bool {
        let (loses_webhook, target) = (self.loses_webhook_to(next), self.migration_target(next));
        self.stored_versions().any(|version| !next.has(version) || loses_webhook && version != target)
    }

    fn loses_webhook_to(self, next: &Definition) -> bool {
        self.converts_by_webhook() && !next.converts_by_webhook()
    }

    pub fn converts_by_webhook(self) -> bool {
        self.0["spec"]["conversion"]["strategy"] == "Webhook"
    }

    /// The custom resources, at one version.
    pub fn kind(self, version: &str) -> Arc<Kind> {
        let spec = &self.0["spec"];
        Arc::new(Kind {
            group: text(&spec["group"]).into(),
            version: version.into(),
            name: text(&spec["names"]["kind"]).into(),
            plural: text(&spec["names"]["plural"]).into(),
            namespaced: spec["scope"] == "Namespaced",
        })
    }

    /// The custom resources at the version that needs the least conversion.
    pub fn readable(self) -> Result<Arc<Kind>, Error> {
        let version =
            self.served().find(|version| *version == self.storage()).or_else(|| self.served().next());
        let unserved =
            || Error::other(format!("listing the objects of {}", self.target()), "no version is served");
        version.map(|version| self.kind(version)).ok_or_else(unserved)
    }

    /// Up to `limit` of the custom resources.
    pub async fn some_instances(self, cluster: &Cluster, limit: usize) -> Result<Vec<ObjectMeta>, Error> {
        Ok(cluster.pages(&*self.readable()?, "", limit).metadata().await?.unwrap_or_default())
    }

    pub async fn has_instances(self, cluster: &Cluster) -> Result<bool, Error> {
        Ok(!self.some_instances(cluster, 1).await?.is_empty())
    }

    /// The version that objects are moved to before `next` can replace this definition: preferably the one
    /// they are stored at anyway, and one that the running operator's webhook knows, if it has one. A webhook
    /// that is about to go takes them to their new storage version.
    pub fn migration_target<'b>(self, next: &Definition<'b>) -> &'b str {
        let names = || next.versions().iter().map(|version| text(&version["name"]));
        if self.loses_webhook_to(next) && self.has(next.storage()) {
            return next.storage();
        }
        (names().find(|version| *version == self.storage()))
            .or_else(|| {
                Some(next.storage()).filter(|version| !self.converts_by_webhook() || self.has(version))
            })
            .or_else(|| names().find(|version| self.has(version)))
            .unwrap_or(next.storage())
    }

    /// Moves all objects to a version that suits `next`, and trims `storedVersions` accordingly.
    pub async fn migrate_for(
        self,
        next: &Definition<'_>,
        reader: &Cluster,
        writer: &Cluster,
    ) -> Result<(), Error> {
        let storage = self.migration_target(next);
        if storage != self.storage() {
            // Without a webhook, objects are pruned by the storage version's schema, and it is the next one's
            // that they were checked against.
            let added = next.version(storage).filter(|_| !self.converts_by_webhook() || !self.has(storage));
            let kept = self.versions().iter().filter(|version| added.is_none() || version["name"] != storage);
            let mut versions: Vec<_> = kept.chain(added).cloned().collect();
            versions.iter_mut().for_each(|version| version["storage"] = (version["name"] == storage).into());
            self.patch_spec(writer, json!({"versions": versions})).await?;
        }
        self.store_all_at(storage, reader, writer).await
    }

    /// Makes the objects readable without the conversion webhook, whose server is about to go.
    ///
    /// With conversion None, reading an object at another version would prune its fields, and a write would
    /// make that permanent. So all objects move to the storage version, and only that one stays served.
    pub async fn stop_converting(self, reader: &Cluster, writer: &Cluster) -> Result<(), Error> {
        if !self.converts_by_webhook() {
            return Ok(());
        }
        self.consolidate(reader, writer).await?;
        let mut versions = self.versions().to_vec();
        versions.iter_mut().for_each(|version| version["served"] = version["storage"].clone());
        self.patch_spec(
            writer,
            json!({"versions": versions, "conversion": {"strategy": "None", "webhook": null}}),
        )
        .await
    }

    /// Moves all objects to the storage version, if others may hold some and a webhook is needed to read those.
    pub async fn consolidate(self, reader: &Cluster, writer: &Cluster) -> Result<(), Error> {
        if self.converts_by_webhook() && self.stored_versions().any(|version| version != self.storage()) {
            self.store_all_at(self.storage(), reader, writer).await?;
        }
        Ok(())
    }

    async fn store_all_at(self, storage: &str, reader: &Cluster, writer: &Cluster) -> Result<(), Error> {
        tracing::info!(crd = self.target().name, storage, "migrating stored objects");
        if self.has_instances(reader).await? {
            tokio::time::sleep(STORAGE_SWITCH).await;
        }
        // Writing at the storage version takes an object through the fewest conversions.
        let kind = if self.served().any(|version| version == storage) {
            self.kind(storage)
        } else {
            self.readable()?
        };
        let unchanged = json!({});
        self.for_each_instance(&kind, reader, async |target, _| {
            // An empty patch is enough: the API server writes whenever the stored bytes would differ.
            match writer.patch::<IgnoredAny>(&target, &unchanged).await {
                Err(error) if !error.is_not_found() => Err(error.without_values()),
                _ => Ok(()),
            }
        })
        .await?;
        writer.patch_status(&self.target(), &json!({"status": {"storedVersions": [storage]}})).await.map(drop)
    }

    /// Starts the deletion of every custom resource.
    pub async fn delete_instances(self, reader: &Cluster, writer: &Cluster) -> Result<(), Error> {
        self.for_each_instance(&self.readable()?, reader, async |target, metadata| {
            if metadata.deletion_timestamp.is_none() {
                writer.delete(&target, &ObjectMeta { uid: metadata.uid, ..ObjectMeta::default() }).await?;
            }
            Ok(())
        })
        .await
    }

    async fn for_each_instance<F: Future<Output = Result<(), Error>>>(
        self,
        kind: &Arc<Kind>,
        reader: &Cluster,
        visit: impl Fn(Target, ObjectMeta) -> F,
    ) -> Result<(), Error> {
        let mut pages = reader.pages(kind, "", PAGE);
        while let Some(page) = pages.metadata().await? {
            let visits: Vec<_> =
                page.into_iter().map(|metadata| visit(kind.object_of(&metadata), metadata)).collect();
            stream::iter(visits).buffer_unordered(PARALLEL_WRITES).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn patch_spec(self, writer: &Cluster, spec: Value) -> Result<(), Error> {
        let patch = json!({"metadata": {"uid": self.0["metadata"]["uid"]}, "spec": spec});
        writer.patch::<IgnoredAny>(&self.target(), &patch).await.map(drop)
    }
}
