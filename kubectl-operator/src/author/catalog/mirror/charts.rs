//! Readies charts for a mirror: each becomes an artifact in a registry, and lists the images that it runs.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use itertools::Itertools;
use olm_api::revision::Occasion;
use olm_bundle::chart::{Chart, Output};
use olm_fbc::{Blob, Bundle, schema};
use olm_helm::{Helm, Request};
use olm_image::publish::Built;
use olm_image::{FileRef, ImageRef, Limits, WebLogin, charts};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::registry::{PARALLEL_PULLS, Registries, progress};
use crate::terminal::note;

/// By the name of their bundle.
#[derive(Default)]
pub struct Charts(HashMap<String, Readied>);

struct Readied {
    /// What the mirrored catalog calls it.
    name: ImageRef,
    /// Its artifact, if it came from a web server.
    built: Option<Built>,
    /// Those that it runs with its default values.
    images: BTreeSet<String>,
}

impl Charts {
    /// Also gives why each of the others can't be had.
    pub async fn ready(
        bundles: &[&Bundle],
        login: Option<&WebLogin>,
        registries: &Registries,
    ) -> (Self, Vec<anyhow::Error>) {
        let (helm, progress) = (Helm::default(), progress(bundles.len(), "Reading charts"));
        let one = async |bundle: &&Bundle| {
            let readied = ready(bundle, login, registries, &helm).await.inspect(|_| progress.inc(1));
            Ok((bundle.name.clone(), readied.with_context(|| format!("cannot read {}", bundle.name))?))
        };
        let all: Vec<Result<_>> =
            stream::iter(bundles).map(one).buffer_unordered(PARALLEL_PULLS).collect().await;
        let (readied, errors) = all.into_iter().partition_result();
        (Self(readied), errors)
    }

    /// The charts and their images.
    pub fn images(&self) -> impl Iterator<Item = String> {
        self.0.values().flat_map(|it| it.images.iter().cloned().chain([it.name.to_string()]))
    }

    /// The artifacts that exist only on this machine, by name.
    pub fn built(&self) -> HashMap<&ImageRef, &Built> {
        self.0.values().filter_map(|it| Some((&it.name, it.built.as_ref()?))).collect()
    }

    /// A blob, as the mirrored catalog has it.
    pub fn rewrite(&self, blob: Blob) -> Result<Blob> {
        let Some(chart) = self.0.get(&blob.name).filter(|_| blob.schema == schema::BUNDLE) else {
            return Ok(blob);
        };
        let mut bundle: Value = serde_json::from_slice(&blob.json)?;
        bundle["image"] = chart.name.to_string().into();
        bundle["relatedImages"] =
            chart.images.iter().map(|image| json!({"name": "", "image": image})).collect();
        Ok(Blob::of(&bundle)?)
    }
}

async fn ready(
    bundle: &Bundle,
    login: Option<&WebLogin>,
    registries: &Registries,
    helm: &Helm,
) -> Result<Readied> {
    let load = |files| block_in_place(|| Chart::load(files, olm_fbc::Limits::default()));
    let (chart, name, built) = if bundle.image.contains("://") {
        let file: FileRef = bundle.image.parse().map_err(anyhow::Error::msg)?;
        let tarball = registries.download(&file, login, Limits::default().max_bytes).await?;
        let chart = load(olm_image::unpack_files(tarball.clone(), Limits::default())?)?;
        let built = block_in_place(|| Built::chart(&tarball, &chart.metadata.metadata))?;
        let name = name_for(&file, &bundle.package, &chart.metadata.version.to_string())?;
        let name =
            built.place().image.digest().map_or(name.clone(), |digest| name.with_digest(digest.clone()));
        (chart, name, Some(built))
    } else {
        let name = bundle.image.parse()?;
        (load(registries.pull_files(&name).await?)?, name, None)
    };
    let images = images(&chart, &bundle.package, helm).await.unwrap_or_else(|error| {
        note!("warning: the images that {} runs are not mirrored: {error:#}", bundle.name);
        BTreeSet::new()
    });
    Ok(Readied { name, built, images })
}

/// No registry need have this name: the mirror's settings lead from it to the mirror.
fn name_for(file: &FileRef, package: &str, version: &str) -> Result<ImageRef> {
    let (host, port) = (file.url.host_str().unwrap_or_default(), file.url.port_or_known_default());
    let host = match file.url.port().or(port.filter(|_| !host.contains('.'))) {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    };
    Ok(format!("{host}/charts/{package}:{}", charts::tag(version)).parse()?)
}

async fn images(chart: &Chart, release: &str, helm: &Helm) -> Result<BTreeSet<String>> {
    let request = Request { release: release.into(), namespace: "default".into(), ..Request::default() };
    let output = helm.template(&chart.package()?, &request).await?;
    let output = block_in_place(|| Output::read(&output, &output, olm_fbc::Limits::default()))?;
    let (rendered, mut images) = (output.place("default", Occasion::Install, |_| true).0, BTreeSet::new());
    let is_test =
        |it: &Value| ["test", "test-success"].iter().any(|event| olm_bundle::hooks::has_event(it, event));
    let running = rendered.objects.iter().filter(|it| !it["spec"].is_null() && !is_test(it));
    running
        .filter(|it| it.kind() != "CustomResourceDefinition")
        .for_each(|it| collect("", &it["spec"], &mut images));
    Ok(images)
}

/// Operators learn their operands' images from flags and variables. There, only a name with a registry, a path and a
/// version counts, since `db.example:5432` is a valid image too.
fn collect(key: &str, value: &Value, images: &mut BTreeSet<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| collect(key, value, images)),
        Value::Array(list) => list.iter().for_each(|item| collect(key, item, images)),
        Value::String(text) => {
            let name = text.rsplit('=').next().unwrap_or_default();
            let is_full =
                name.split_once('/').is_some_and(|(host, rest)| host.contains('.') && rest.contains(':'));
            let is_meant = key == "image" || ["args", "command", "value"].contains(&key) && is_full;
            images.extend((is_meant && ImageRef::of_container(name).is_ok()).then(|| name.to_owned()));
        }
        _ => {}
    }
}
