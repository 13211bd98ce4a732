//! Helm repositories as catalogs: an index.yaml, or the tags of an OCI repository.

use std::io::{BufReader, Read};

use olm_fbc::helm;
use olm_image::{Admitted, ImageRef, Puller, charts};
use url::Url;

use super::Opened;
use crate::{
    failure::Failure,
    ingest::Intake,
    store::{CHUNK, Digest},
};

/// Each chart becomes a file, so that it is parsed while the next one is read.
pub(super) fn feed_index(index: impl Read, url: &Url, intake: &mut Intake) -> Result<(), Failure> {
    let limits = intake.limits().clone();
    let mut index = BufReader::with_capacity(CHUNK, index.take(limits.max_catalog_size.saturating_add(1)));
    let read = helm::read_index(&mut index, limits.of_documents(limits.max_blob_size), |name, versions| {
        let lines = helm::package(name, &versions, |chart| charts::locate(chart, url));
        intake.bytes(format!("{}.json", helm::package_name(name)), lines)
    });
    if index.get_ref().limit() == 0 { Err(limits.catalog_too_large()) } else { read }
}

/// Changes whenever a tag comes, goes or moves.
pub(super) fn fingerprint(tags: &[Admitted]) -> Digest {
    Digest::of(tags.iter().map(|tag| format!("{}\n", tag.reference)).collect::<String>())
}

pub(super) async fn open(
    puller: &Puller,
    repository: &ImageRef,
    tags: &[Admitted],
) -> Result<Opened, Failure> {
    let lines = puller.chart_package(repository, tags).await?;
    let feed = move |intake: &mut Intake| intake.bytes("chart.json".into(), lines);
    Ok(Opened { directory: String::new(), feed: Box::new(feed) })
}
