//! The keys of `metadata/annotations.yaml`.

use std::collections::BTreeMap;

pub const FILE: &str = "metadata/annotations.yaml";
pub const PACKAGE: &str = "operators.operatorframework.io.bundle.package.v1";
pub const CHANNELS: &str = "operators.operatorframework.io.bundle.channels.v1";
pub const DEFAULT_CHANNEL: &str = "operators.operatorframework.io.bundle.channel.default.v1";

/// The annotations that are the same in every registry+v1 bundle.
pub const LAYOUT: [(&str, &str); 3] = [
    ("operators.operatorframework.io.bundle.mediatype.v1", "registry+v1"),
    ("operators.operatorframework.io.bundle.manifests.v1", "manifests/"),
    ("operators.operatorframework.io.bundle.metadata.v1", "metadata/"),
];

/// The annotations of a new bundle.
pub fn new(package: &str, channels: &[String], default_channel: Option<&str>) -> BTreeMap<String, String> {
    let channels = channels.join(",");
    let own =
        [(PACKAGE, package), (CHANNELS, &channels), (DEFAULT_CHANNEL, default_channel.unwrap_or_default())];
    let given = LAYOUT.into_iter().chain(own).filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
