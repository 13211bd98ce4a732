//! Reads the older package manifests format, a package file beside folders of versions, as bundles.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use olm_image::Files;
use semver::Version;
use serde_json::{Value, json};

use super::fields::{items, name, text, texts};
use super::input::{documents, is_manifest, read_files};
use super::{annotations, names, write};

pub struct Package {
    pub name: String,
    pub default_channel: String,
    /// The names of each channel's ClusterServiceVersions.
    pub channels: BTreeMap<String, BTreeSet<String>>,
    pub bundles: BTreeMap<Version, Files>,
}

/// A document, and the path of its file.
type Document<'a> = (&'a str, Value);

impl Package {
    pub fn read(folder: &Path) -> Result<Self> {
        let files = read_files(folder, &[""])?;
        let mut all: Vec<Document> = Vec::new();
        for (path, bytes) in files.iter().filter(|(path, _)| is_manifest(path)) {
            let read =
                documents(bytes).map_err(|error| anyhow!("{}, {error}", folder.join(path).display()))?;
            all.extend(read.into_iter().map(|(_, document)| (path.as_str(), document)));
        }
        Self::of(&all).with_context(|| folder.display().to_string())
    }

    fn of(all: &[Document]) -> Result<Self> {
        let described = all.iter().filter(|(_, it)| it["packageName"].is_string() && it["kind"].is_null());
        let (_, described) = described.exactly_one().map_err(|found| {
            anyhow!(
                "package manifests need one file with a packageName and channels, and there are {}",
                found.count()
            )
        })?;
        let package = text(&described["packageName"]);
        ensure!(names::is_subdomain(package), "the packageName {package:?} is not a DNS subdomain");

        let csvs: Vec<&Document> =
            all.iter().filter(|(_, it)| it["kind"] == "ClusterServiceVersion").collect();
        let by_name: BTreeMap<&str, &Value> = csvs.iter().map(|(_, csv)| (name(csv), csv)).collect();
        let mut channels = BTreeMap::new();
        for channel in items(&described["channels"]) {
            let (channel, head) = (text(&channel["name"]), text(&channel["currentCSV"]));
            ensure!(!channel.is_empty(), "a channel has no name, or one that needs quotes");
            ensure!(
                by_name.contains_key(head),
                "the currentCSV of channel {channel:?}, {head:?}, is not there"
            );
            channels.insert(channel.to_owned(), ancestry(head, &by_name));
        }
        let default_channel = match text(&described["defaultChannel"]) {
            "" => channels.keys().exactly_one().ok().context("set defaultChannel to one of the channels")?,
            named => named,
        };
        ensure!(
            channels.contains_key(default_channel),
            "the defaultChannel {default_channel:?} is not a channel"
        );

        let mut bundles = BTreeMap::new();
        for (path, csv) in csvs {
            let written = &csv["spec"]["version"];
            let version =
                text(written).parse().with_context(|| format!("{path}: spec.version is {written}"))?;
            let member_of: Vec<String> =
                channels.iter().filter(|it| it.1.contains(name(csv))).map(|it| it.0.clone()).collect();
            let metadata =
                json!({"annotations": annotations::new(package, &member_of, Some(default_channel))});
            let mut files = Files::from([(annotations::FILE.to_owned(), write::yaml(&metadata)?.into())]);
            for object in [csv].into_iter().chain(companions(path, csv, all)) {
                let path = write::manifest_path(&files, text(&object["kind"]), name(object));
                files.insert(path, write::yaml(object)?.into());
            }
            ensure!(
                bundles.insert(version, files).is_none(),
                "{path}: another ClusterServiceVersion has version {written}"
            );
        }
        Ok(Self { name: package.to_owned(), default_channel: default_channel.to_owned(), channels, bundles })
    }
}

/// A channel holds its head, and whatever that replaces or skips, and so on.
fn ancestry(head: &str, csvs: &BTreeMap<&str, &Value>) -> BTreeSet<String> {
    let (mut members, mut next) = (BTreeSet::new(), vec![head]);
    while let Some(name) = next.pop() {
        if let Some(csv) = csvs.get(name)
            && members.insert(name.to_owned())
        {
            next.extend(texts(&csv["spec"]["skips"]).chain(csv["spec"]["replaces"].as_str()));
        }
    }
    members
}

/// The objects that go with the ClusterServiceVersion at `path`: those in its folder. Where versions share a
/// folder or their CRDs, each gets the CRDs that it owns.
fn companions<'a>(path: &str, csv: &Value, all: &'a [Document]) -> Vec<&'a Value> {
    let in_folder =
        |folder| all.iter().filter(move |(path, _)| Path::new(path).parent() == folder).map(|it| &it.1);
    let is_crd = |it: &&Value| it["kind"] == "CustomResourceDefinition";
    let (csvs, beside): (Vec<_>, Vec<_>) = in_folder(Path::new(path).parent())
        .filter(|it| it["kind"].is_string())
        .partition(|it| it["kind"] == "ClusterServiceVersion");
    let mut objects: Vec<&Value> =
        beside.iter().copied().filter(|it| csvs.len() == 1 || !is_crd(it)).collect();
    for owned in items(&csv["spec"]["customresourcedefinitions"]["owned"]) {
        let is_owned = |it: &&Value| is_crd(it) && owned["name"] == name(it);
        let has_version = |crd: &&Value| {
            let mut versions = items(&crd["spec"]["versions"]).iter().map(|it| &it["name"]);
            crd["spec"]["version"] == owned["version"] || versions.contains(&owned["version"])
        };
        if !objects.iter().any(is_owned) {
            let candidates = beside.iter().copied().chain(in_folder(Some(Path::new("")))).filter(is_owned);
            objects.extend(candidates.find_or_first(has_version));
        }
    }
    objects
}
