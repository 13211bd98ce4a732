//! Pins a ClusterServiceVersion's images by digest, and lists them for mirroring.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use olm_image::ImageRef;
use serde_json::{Value, json};

use crate::author::bundle::fields::{items_mut, set, text};
use crate::registry::{PARALLEL_PULLS, Registries};

pub async fn pin(csv: &mut Value, registries: &Registries) -> Result<()> {
    let mut written = Vec::new();
    each_image(csv, |_, image| written.push(text(image).to_owned()));
    let resolve = |image: String| async move {
        let reference = ImageRef::of_container(&image).with_context(|| format!("cannot pin {image:?}"))?;
        let digest = registries.resolve(&reference).await.with_context(|| format!("cannot pin {image:?}"))?;
        anyhow::Ok((image, reference.with_digest(digest).to_string()))
    };
    let tagged = written.into_iter().unique().filter(|image| !image.contains('@'));
    let pinned: BTreeMap<_, _> =
        stream::iter(tagged).map(resolve).buffered(PARALLEL_PULLS).try_collect().await?;

    let mut related: Vec<Value> = Vec::new();
    each_image(csv, |name, image| {
        if let Some(pinned) = pinned.get(text(image)) {
            *image = pinned.as_str().into();
        }
        if !related.iter().any(|it| it["image"] == *image) {
            let is_taken = related.iter().any(|it| it["name"] == name);
            let name = if is_taken { format!("{name}-{}", related.len()) } else { name.to_owned() };
            related.push(json!({"name": name, "image": image}));
        }
    });
    set(csv, &["spec"], "relatedImages", related);
    Ok(())
}

/// Visits each field that holds an image, with a name for it.
fn each_image(csv: &mut Value, mut visit: impl FnMut(&str, &mut Value)) {
    let mut field = |name: String, parent: &mut Value, key: &str| {
        if let Some(image) = parent.get_mut(key).filter(|image| !text(image).is_empty()) {
            visit(&name, image);
        }
    };
    for related in items_mut(csv, "/spec/relatedImages") {
        field(text(&related["name"]).to_owned(), related, "image");
    }
    for deployment in items_mut(csv, "/spec/install/spec/deployments") {
        for list in ["containers", "initContainers"] {
            for container in items_mut(deployment, &format!("/spec/template/spec/{list}")) {
                field(text(&container["name"]).to_owned(), container, "image");
                for variable in items_mut(container, "/env") {
                    if let Some(name) = text(&variable["name"]).strip_prefix("RELATED_IMAGE_") {
                        field(name.to_lowercase().replace('_', "-"), variable, "value");
                    }
                }
            }
        }
    }
    if let Some(annotations) = csv.pointer_mut("/metadata/annotations") {
        field("operator".to_owned(), annotations, "containerImage");
    }
}
