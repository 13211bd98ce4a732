//! Helm's charts as catalog content: a package for each chart, and a bundle for each version.

mod index;

use base64::prelude::{BASE64_STANDARD, Engine};
use semver::Version;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::index::{InvalidIndex, OPENING_BYTES, is_index, read_index};
use crate::{Bundle, Channel, ChannelEntry, Icon, Package, Property, lenient_version, schema};

/// The value of [`Property::MEDIA_TYPE`] for a chart.
pub const MEDIA_TYPE: &str = "helm";
/// The annotation of a chart's bundle that gives the version of the application in it.
pub const APP_VERSION: &str = "appVersion";
const STABLE: &str = "stable";
const PRERELEASE: &str = "prerelease";

/// One version of a chart.
#[derive(Clone, Debug)]
pub struct ChartVersion {
    /// Without a leading `v`.
    pub version: Version,
    /// Its Chart.yaml, or its entry in an index, which has the same fields.
    pub metadata: Value,
}

/// Where a chart is.
pub struct Location {
    /// For the bundle's `image`.
    pub image: String,
    /// For [`Property::CHART_DIGEST`].
    pub digest: Option<String>,
}

impl ChartVersion {
    /// `None` for what Helm wouldn't install: a library, a removed entry, or one without a valid version.
    pub fn new(metadata: Value) -> Option<Self> {
        let version = lenient_version(&scalar(&metadata["version"]))?;
        (metadata["type"] != "library" && metadata["removed"] != true).then_some(Self { version, metadata })
    }

    /// A field, even if YAML made a number of it. Empty if it is missing.
    pub fn field(&self, name: &str) -> String {
        scalar(&self.metadata[name])
    }

    /// Its entry in a catalog.
    pub fn bundle(&self, package: &str, Location { image, digest }: Location) -> Bundle {
        let (version, kubernetes) = (self.version.to_string(), self.field("kubeVersion"));
        let properties = [
            (Property::PACKAGE, Some(json!({"packageName": package, "version": version}))),
            (Property::MEDIA_TYPE, Some(json!(MEDIA_TYPE))),
            (Property::KUBE_VERSION, (!kubernetes.is_empty()).then(|| json!(kubernetes))),
            (Property::CHART_DIGEST, digest.map(Value::from)),
            (Property::CSV_METADATA, Some(self.display())),
        ];
        let properties = properties.into_iter().filter_map(|(kind, value)| Property::new(kind, &value?).ok());
        let (name, package) = (format!("{package}.v{version}"), package.to_owned());
        Bundle { name, package, image, properties: properties.collect(), related_images: Vec::new() }
    }

    fn display(&self) -> Value {
        let metadata = &self.metadata;
        let mut display = json!({"annotations": {APP_VERSION: self.field("appVersion")}});
        let sources = metadata["sources"].as_array().into_iter().flatten().map(|url| ("Source", url));
        let links = [("Home", &metadata["home"])].into_iter().chain(sources).filter(|(_, it)| it.is_string());
        let links: Vec<_> = links.map(|(name, url)| json!({"name": name, "url": url})).collect();
        if !links.is_empty() {
            display["links"] = links.into();
        }
        for key in ["description", "keywords", "maintainers"].into_iter().filter(|it| !metadata[it].is_null())
        {
            display[key] = metadata[key].clone();
        }
        if let Some(category) = metadata["annotations"]["category"].as_str() {
            display["annotations"]["categories"] = category.into();
        }
        display
    }

    /// An icon at a URL is not fetched, since a catalog must not steer requests.
    fn icon(&self) -> Option<Icon> {
        let (header, data) = self.metadata["icon"].as_str()?.strip_prefix("data:")?.split_once(',')?;
        let base64data = match header.ends_with(";base64") {
            true => data.to_owned(),
            false => BASE64_STANDARD.encode(Vec::from_iter(percent_encoding::percent_decode_str(data))),
        };
        Some(Icon { base64data, mediatype: header.split(';').next()?.to_owned() })
    }
}

/// The package that stands for a chart. Helm allows more in a name than an extension's spec does.
pub fn package_name(chart: &str) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
    chart.chars().map(fit).collect::<String>().trim_matches(['-', '.']).to_owned()
}

/// A chart's blobs, as JSON lines. A version that `locate` can't place is left out, and so is a repeated one.
pub fn package(
    chart: &str,
    versions: &[ChartVersion],
    mut locate: impl FnMut(&ChartVersion) -> Option<Location>,
) -> Vec<u8> {
    let (name, mut lines) = (package_name(chart), Vec::new());
    let mut located: Vec<_> =
        versions.iter().filter_map(|it| Some((it, it.bundle(&name, locate(it)?)))).collect();
    located.sort_by(|a, b| a.0.version.cmp(&b.0.version));
    located.dedup_by(|a, b| a.0.version == b.0.version);
    let Some(head) = head(located.iter().map(|(it, _)| *it)).filter(|_| !name.is_empty()) else {
        return lines;
    };

    let all: Vec<_> = located.iter().map(|(it, bundle)| (&it.version, &bundle.name)).collect();
    let stable: Vec<_> = all.iter().copied().filter(|(version, _)| version.pre.is_empty()).collect();
    let default_channel = if stable.is_empty() { PRERELEASE } else { STABLE }.to_owned();
    let (description, icon) = (head.field("description"), head.icon());
    write(
        &Package { name: name.clone(), default_channel, description, icon, ..Package::default() },
        &mut lines,
    );
    for (channel, members, is_needed) in
        [(STABLE, &stable, !stable.is_empty()), (PRERELEASE, &all, all.len() > stable.len())]
    {
        if is_needed {
            let (package, entries) = (name.clone(), entries(members));
            write(&Channel { name: channel.into(), package, entries, ..Channel::default() }, &mut lines);
        }
    }
    located.iter().for_each(|(_, bundle)| write(bundle, &mut lines));
    // As in Helm, the newest version speaks for the chart.
    if head.metadata["deprecated"] == true {
        let entry = json!({"reference": {"schema": schema::PACKAGE}, "message": "the chart is deprecated"});
        write(&json!({"schema": schema::DEPRECATIONS, "package": name, "entries": [entry]}), &mut lines);
    }
    lines
}

/// The version that Helm would install: the newest that is no prerelease, if there is one.
fn head<'a>(versions: impl Iterator<Item = &'a ChartVersion>) -> Option<&'a ChartVersion> {
    versions.max_by_key(|it| (it.version.pre.is_empty(), &it.version))
}

/// Each version is reached from every older one of its own major version, or of the one before.
fn entries(oldest_first: &[(&Version, &String)]) -> Vec<ChannelEntry> {
    let (mut entries, mut floor, mut previous) = (Vec::new(), 0, None::<(&Version, &String)>);
    for &(version, name) in oldest_first {
        floor =
            previous.map_or(version.major, |(it, _)| if it.major < version.major { it.major } else { floor });
        // In a catalog's range, an `x` anywhere is a wildcard.
        let Version { major, minor, patch, pre, .. } = version;
        let suffix = if pre.is_empty() {
            ""
        } else if pre.contains('x') {
            "-0"
        } else {
            &format!("-{pre}")
        };
        entries.push(ChannelEntry {
            name: name.clone(),
            replaces: previous.map(|(_, name)| name.clone()),
            skip_range: previous.map(|_| format!(">={floor}.0.0-0 <{major}.{minor}.{patch}{suffix}")),
            skips: Vec::new(),
        });
        previous = Some((version, name));
    }
    entries
}

fn write(blob: &impl Serialize, lines: &mut Vec<u8>) {
    serde_json::to_writer(&mut *lines, blob).expect("a blob's keys are strings");
    lines.push(b'\n');
}

fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Limits;

    const INDEX: &str = "apiVersion: v1
entries:
  # A comment.
  Kite:
  - annotations:
      notes: |
        - version: 9.9.9
    appVersion: 2.0
    deprecated: true
    description: Flies
    icon: data:image/svg+xml,%3Csvg/%3E
    urls:
    - kite.tgz
    version: v3.0.0
  - {version: 2.1.0, urls: [kite.tgz], kubeVersion: '>=1.30'}
  - version: 3.1.0-rc.1
    urls: [kite.tgz]
  - version: latest
  - version: 1.0.0
    urls: [kite.tgz]
  common:
  - {type: library, version: 1.0.0, urls: [common.tgz]}
generated: '2030-01-01T00:00:00Z'
";

    fn served(index: &str) -> Vec<u8> {
        assert!(is_index(index.as_bytes()));
        let mut lines = Vec::new();
        let locate = |it: &ChartVersion| {
            Some(Location { image: it.metadata["urls"][0].as_str()?.into(), digest: None })
        };
        let add = |name: &str, versions: Vec<_>| {
            lines.extend(package(name, &versions, locate));
            std::io::Result::Ok(())
        };
        read_index(index.as_bytes(), Limits::default(), add).unwrap();
        lines
    }

    #[test]
    fn an_index_is_a_catalog_with_edges_from_the_major_version_before() {
        let kite = Package::from_lines("kite", &served(INDEX)).unwrap();
        assert_eq!((&*kite.description, &*kite.icon.as_ref().unwrap().base64data), ("Flies", "PHN2Zy8+"));
        assert!(kite.deprecation(schema::PACKAGE, "kite").is_some());
        let ranges: Vec<_> =
            kite.channel(STABLE).unwrap().entries.iter().map(|it| it.skip_range.as_deref()).collect();
        assert_eq!(ranges, [None, Some(">=1.0.0-0 <2.1.0"), Some(">=2.0.0-0 <3.0.0")]);
        assert_eq!(kite.channel(PRERELEASE).unwrap().entries.len(), 4);
        assert_eq!(kite.bundle("kite.v2.1.0").unwrap().kube_version().unwrap().as_deref(), Some(">=1.30"));
    }

    #[test]
    fn an_index_gives_the_same_however_large_it_is_and_however_it_was_saved() {
        let large = format!("{INDEX}{}", "# padding\n".repeat(30_000));
        let json = crate::documents(INDEX.as_bytes(), Limits::default()).unwrap().remove(0).1.to_string();
        let saved = [&large, INDEX].map(|it| format!("\u{feff}---\n{it}").replace('\n', "\r\n"));
        for index in saved.iter().chain([&large, &json, &format!("{json}{}", " ".repeat(300_000))]) {
            assert_eq!(String::from_utf8(served(index)), String::from_utf8(served(INDEX)));
        }
        assert!(!is_index(b"schema: olm.channel\nentries:\n- name: a\n"));
    }
}
