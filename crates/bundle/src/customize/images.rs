//! Replaces images in pod templates, and in the variables and arguments by which operators learn their operands'.

use olm_api::extension::ImageOverride;
use serde_json::Value;

use crate::fields::{items_mut, text};

/// The cluster's overrides, and then the extension's.
type Lists<'a> = [&'a [ImageOverride]; 2];

/// Covers every list of containers in the object, so the pod templates in custom resources too.
pub fn replace(value: &mut Value, lists: Lists) {
    for list in ["/containers", "/initContainers", "/ephemeralContainers"] {
        for container in items_mut(value, list) {
            in_container(container, lists);
        }
    }
    for volume in items_mut(value, "/volumes") {
        rewrite(volume.pointer_mut("/image/reference"), |image| replaced(image, lists));
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, lists)),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, lists)),
        _ => {}
    }
}

fn in_container(container: &mut Value, lists: Lists) {
    rewrite(container.get_mut("image"), |image| replaced(image, lists));
    for variable in items_mut(container, "/env") {
        let name = text(&variable["name"]).to_owned();
        rewrite(variable.get_mut("value"), |value| replaced_if_image(&name, value, lists));
    }
    for list in ["/command", "/args"] {
        let mut previous = String::new();
        for argument in items_mut(container, list) {
            let flag = std::mem::replace(&mut previous, text(argument).to_owned());
            rewrite(Some(argument), |argument| match argument.rsplit_once('=') {
                Some((flag, value)) => Some(format!("{flag}={}", replaced_if_image(flag, value, lists)?)),
                None => replaced_if_image(&flag, argument, lists),
            });
        }
    }
}

fn rewrite(place: Option<&mut Value>, new: impl FnOnce(&str) -> Option<String>) {
    if let Some(Value::String(old)) = place
        && let Some(new) = new(old)
    {
        *old = new;
    }
}

/// `postgres:5432` is a valid image, and so is `application/json`. Without a registry, a value counts as one only if
/// it has a tag or a digest, and either a path or a name that says so.
fn replaced_if_image(name: &str, value: &str, lists: Lists) -> Option<String> {
    let (repository, version) = split(value);
    let is_image = has_registry(repository)
        || !version.is_empty() && (repository.contains('/') || name.to_ascii_lowercase().contains("image"));
    let is_reference = value.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
        && repository.split('/').all(|segment| segment.starts_with(|c: char| c.is_ascii_alphanumeric()));
    replaced(value, lists).filter(|_| is_image && is_reference)
}

/// An extension's override may name an image as it is shipped, or as the cluster's has left it.
fn replaced(image: &str, lists: Lists) -> Option<String> {
    let (shipped, version) = split(image);
    let (mut repository, mut version) = (shipped.to_owned(), version.to_owned());
    for list in lists {
        let Some((rule, rest)) = best(list, &repository).or_else(|| best(list, shipped)) else { continue };
        if let Some(name) = &rule.new_name {
            repository = format!("{name}{rest}");
        }
        if rule.new_tag.is_some() || rule.digest.is_some() {
            let tag = rule.new_tag.iter().map(|tag| format!(":{tag}"));
            version = tag.chain(rule.digest.iter().map(|digest| format!("@{digest}"))).collect();
        }
    }
    Some(repository + &version).filter(|new| new != image)
}

/// The override that leaves the least of the repository, and what it leaves.
fn best<'a>(list: &'a [ImageOverride], repository: &str) -> Option<(&'a ImageOverride, String)> {
    let full = in_full(repository);
    let rest = |rule: &ImageOverride| {
        let spellings =
            [(repository, rule.name.clone()), (&full, rule.name.clone()), (&full, in_full(&rule.name))];
        let mut rests = spellings.into_iter().filter_map(|(whole, prefix)| whole.strip_prefix(&prefix));
        rests.find(|rest| rest.is_empty() || rest.starts_with('/')).map(str::to_owned)
    };
    list.iter().filter_map(|rule| Some((rule, rest(rule)?))).min_by_key(|(_, rest)| rest.len())
}

/// The repository, and the tag and the digest with their signs.
fn split(image: &str) -> (&str, &str) {
    let named = image.split('@').next().unwrap_or(image);
    let last_segment = named.rfind('/').unwrap_or(0);
    image.split_at(named[last_segment..].find(':').map_or(named.len(), |colon| last_segment + colon))
}

fn has_registry(repository: &str) -> bool {
    repository.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']) || first == "localhost")
}

/// As the kubelet reads a short name.
fn in_full(repository: &str) -> String {
    match repository.strip_prefix("docker.io/").or((!has_registry(repository)).then_some(repository)) {
        Some(path) if path.contains('/') => format!("docker.io/{path}"),
        Some(official) => format!("docker.io/library/{official}"),
        None => repository.to_owned(),
    }
}
