//! A catalog in a ConfigMap, each key of which is a file.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;

use super::Opened;
use crate::{ingest::Intake, store::Digest};

/// Changes with the data, and not with labels or annotations.
pub(super) fn fingerprint(map: &ConfigMap) -> Digest {
    Digest::of(serde_json::json!([map.data, map.binary_data]).to_string())
}

pub(super) fn open(map: Arc<ConfigMap>) -> Opened {
    let feed = move |intake: &mut Intake| {
        let text = map.data.iter().flatten().map(|(key, value)| (key, value.as_bytes()));
        let binary = map.binary_data.iter().flatten().map(|(key, value)| (key, &value.0[..]));
        text.chain(binary)
            .try_for_each(|(key, bytes)| intake.stream(key.clone(), olm_image::decompress(bytes)?))
    };
    Opened { directory: String::new(), feed: Box::new(feed) }
}
