//! The sample catalog: the made-up operators that `e2e/samples` describes, each with its icon.

use std::{collections::BTreeMap, fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Bundle, Image, Layer, Registry, catalog_blobs, json_lines, tools::repository};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Sample {
    display_name: String,
    summary: String,
    description: String,
    categories: String,
    keywords: Vec<String>,
    /// The kind of its one custom resource.
    kind: String,
    releases: Vec<Release>,
    /// Ranges by package.
    #[serde(default)]
    requires: BTreeMap<String, String>,
    #[serde(default)]
    deprecations: Vec<Value>,
    /// Its `metadata/extension.yaml`.
    declares: Option<Value>,
    /// Further manifests.
    #[serde(default)]
    objects: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Release {
    version: String,
    channels: Vec<String>,
    replaces: Option<String>,
    skips: Option<Vec<String>>,
    skip_range: Option<String>,
}

/// Pushes the samples' bundles, and gives the image of their catalog.
pub fn sample_catalog(registry: &Registry) -> Image {
    let listing = fs::read_dir(repository().join("e2e/samples")).expect("e2e/samples exists");
    let files = listing.map(|entry| entry.expect("e2e/samples is readable").path());
    let packages =
        files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml")).map(|file| {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            (format!("configs/{name}/catalog.json"), json_lines(&package(registry, &name, &file)))
        });
    Image::catalog([Layer::of(packages.collect::<BTreeMap<_, _>>())])
}

fn package(registry: &Registry, name: &str, file: &Path) -> Vec<Value> {
    let yaml = fs::read(file).expect("a sample is readable");
    let (_, document) = olm_fbc::documents(&yaml, Default::default()).expect("a sample is YAML").remove(0);
    let sample = Sample::deserialize(document).expect("a sample has the right fields");
    let icon = fs::read(file.with_extension("svg")).expect("a sample has an icon");

    let bundles: Vec<_> = sample.releases.iter().map(|release| sample.bundle(name, release)).collect();
    let mut blobs = catalog_blobs(registry, &bundles);
    blobs[0]["description"] = sample.description.into();
    blobs[0]["icon"] = json!({"mediatype": "image/svg+xml", "base64data": BASE64_STANDARD.encode(icon)});
    if !sample.deprecations.is_empty() {
        blobs.push(json!({"schema": "olm.deprecations", "package": name, "entries": sample.deprecations}));
    }
    blobs
}

impl Sample {
    fn bundle(&self, package: &str, release: &Release) -> Bundle {
        let named = |version: &String| format!("{package}.v{version}");
        let mut bundle = Bundle::new(package, &release.version).edges(json!({
            "replaces": release.replaces.as_ref().map(named),
            "skips": release.skips.as_ref().map(|skips| skips.iter().map(named).collect::<Vec<_>>()),
            "skipRange": release.skip_range,
        }));
        bundle.channels.clone_from(&release.channels);
        bundle.objects.clone_from(&self.objects);
        bundle
            .files
            .extend(self.declares.iter().map(|it| ("metadata/extension.yaml".into(), it.to_string().into())));

        let plural = format!("{}s", self.kind.to_lowercase());
        let crd = format!("{plural}.{package}.example.com");
        bundle.crd["metadata"]["name"] = json!(crd);
        bundle.crd["spec"]["names"] = json!({"kind": self.kind, "plural": plural});
        let apis =
            json!({"owned": [{"name": crd, "version": "v1", "kind": self.kind, "displayName": self.kind}]});

        let annotations = json!({"categories": self.categories, "description": self.summary});
        let mut display = json!({
            "displayName": self.display_name,
            "description": self.description,
            "keywords": self.keywords,
            "provider": {"name": "olm-rs samples"},
            "installModes": bundle.csv["spec"]["installModes"],
        });
        bundle = bundle.csv_spec(display.clone()).csv_spec(json!({"customresourcedefinitions": apis}));
        bundle.csv["metadata"]["annotations"] = annotations.clone();
        json_patch::merge(&mut display, &json!({"annotations": annotations, "crdDescriptions": apis}));
        let bundle = bundle.property("olm.csv.metadata", display);
        self.requires.iter().fold(bundle, |bundle, (needed, range)| bundle.requires(needed, range))
    }
}
