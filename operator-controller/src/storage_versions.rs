//! The writes to a CRD's stored objects that make changing or leaving the CRD safe.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use olm_cluster::{Definition, Error, Kind, List, Reader, Target, Writer};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

const PARALLEL_WRITES: usize = 4;
/// API servers pick up a new storage version from their own watch, and nothing tells when all have.
const STORAGE_SWITCH: Duration = Duration::from_secs(3);

/// Moves all objects to a version that suits `next`, and trims `storedVersions` accordingly.
pub async fn migrate(live: &Value, next: &Value, reader: &Reader, writer: &Writer) -> Result<(), Error> {
    let (crd, next) = (Definition::new(live), Definition::new(next));
    let storage = crd.migration_target(&next);
    if storage != crd.storage() {
        // Without a webhook, objects are pruned by the storage version's schema, and it is the next one's
        // that they were checked against.
        let added = next.version(storage).filter(|_| !crd.converts_by_webhook() || !crd.has(storage));
        let kept = crd.versions().iter().filter(|version| added.is_none() || version["name"] != storage);
        let mut versions: Vec<_> = kept.chain(added).cloned().collect();
        versions.iter_mut().for_each(|version| version["storage"] = (version["name"] == storage).into());
        patch_spec(live, json!({"versions": versions}), writer).await?;
    }
    store_all_at(crd, storage, reader, writer).await
}

/// Makes the objects readable without the conversion webhook, whose server is about to go.
///
/// With conversion None, reading an object at another version would prune its fields, and a write would
/// make that permanent. So all objects move to the storage version, and only that one stays served.
pub async fn stop_converting(live: &Value, reader: &Reader, writer: &Writer) -> Result<(), Error> {
    let crd = Definition::new(live);
    if !crd.converts_by_webhook() {
        return Ok(());
    }
    consolidate(crd, reader, writer).await?;
    let mut versions = crd.versions().to_vec();
    versions.iter_mut().for_each(|version| version["served"] = version["storage"].clone());
    patch_spec(
        live,
        json!({"versions": versions, "conversion": {"strategy": "None", "webhook": null}}),
        writer,
    )
    .await
}

/// Moves all objects to the storage version, if others may hold some and a webhook is needed to read those.
pub async fn consolidate(crd: Definition<'_>, reader: &Reader, writer: &Writer) -> Result<(), Error> {
    if crd.converts_by_webhook() && crd.stored_versions().any(|version| version != crd.storage()) {
        store_all_at(crd, crd.storage(), reader, writer).await?;
    }
    Ok(())
}

async fn store_all_at(
    crd: Definition<'_>,
    storage: &str,
    reader: &Reader,
    writer: &Writer,
) -> Result<(), Error> {
    tracing::info!(crd = crd.target().name, storage, "migrating stored objects");
    if crd.has_instances(reader).await? {
        tokio::time::sleep(STORAGE_SWITCH).await;
    }
    // Writing at the storage version takes an object through the fewest conversions.
    let kind =
        if crd.served().any(|version| version == storage) { crd.kind(storage) } else { crd.readable()? };
    let unchanged = json!({});
    for_each_instance(&kind, reader, async |target, _| {
        // An empty patch is enough: the API server writes whenever the stored bytes would differ.
        match writer.patch::<IgnoredAny>(&target, &unchanged).await {
            Err(error) if !error.is_not_found() => Err(error.without_values()),
            _ => Ok(()),
        }
    })
    .await?;
    writer.patch_status(&crd.target(), &json!({"status": {"storedVersions": [storage]}})).await.map(drop)
}

/// Visits the metadata of each object of a kind, a few at a time.
pub async fn for_each_instance<F: Future<Output = Result<(), Error>>>(
    kind: &Arc<Kind>,
    reader: &Reader,
    visit: impl Fn(Target, Value) -> F,
) -> Result<(), Error> {
    let mut pages = List::metadata_of(kind).pages(reader);
    while let Some(page) = pages.next().await? {
        let visits: Vec<_> = page.into_iter().map(|object| visit(kind.locate(&object), object)).collect();
        stream::iter(visits).buffer_unordered(PARALLEL_WRITES).try_collect::<()>().await?;
    }
    Ok(())
}

async fn patch_spec(live: &Value, spec: Value, writer: &Writer) -> Result<(), Error> {
    let patch = json!({"metadata": {"uid": live["metadata"]["uid"]}, "spec": spec});
    writer.patch::<IgnoredAny>(&Definition::new(live).target(), &patch).await.map(drop)
}
