//! Changes to an extension's settings, as `configure` and `install` make them.

use anyhow::{Context, Result, bail, ensure};
use olm_api::extension::{ClusterExtensionSpec, Config, ImageOverride, Integration, ObjectFilter, Patch};
use olm_bundle::fields::{items, map_at, text};
use serde_json::{Map, Value, json};

/// One change. With `None`, it takes the setting away.
#[derive(Clone, Debug)]
pub enum Edit {
    /// One of the publisher's values, by its path. The empty path is all of them.
    Value(Vec<String>, Option<Value>),
    /// A variable of every container.
    Env(String, Option<String>),
    /// The replicas of the Deployment with this name, or else of all.
    Replicas(Option<String>, Option<u32>),
    /// The override for the images of this name.
    Image(String, Option<ImageOverride>),
    /// The integration of this name.
    Integration(String, Option<Integration>),
    /// The patches for this target.
    Patches(ObjectFilter, Vec<Patch>),
}

impl Edit {
    /// Taking away what isn't set is an error, since it is most likely misspelt.
    pub fn apply(&self, spec: &mut ClusterExtensionSpec) -> Result<()> {
        let (images, patches) = (&mut spec.customization.images, &mut spec.customization.patches);
        match self {
            Self::Value(path, value) => {
                let path: Vec<_> = ["values"].into_iter().chain(path.iter().map(String::as_str)).collect();
                edit_inline(spec, |inline| put(inline, &path, value.clone()))
            }
            Self::Env(name, value) => edit_inline(spec, |inline| {
                let mut all = items(&inline["deploymentConfig"]["env"]).to_vec();
                let new = value.iter().map(|value| json!({"name": name, "value": value}));
                replace(&mut all, |it| it["name"] == *name, new, &format!("the variable {name}"))?;
                put(inline, &["deploymentConfig", "env"], (!all.is_empty()).then(|| all.into()))
            }),
            Self::Replicas(name, count) => {
                let (target, new) =
                    (Self::scale(name.clone(), 0).target, count.map(|it| Self::scale(name.clone(), it)));
                let is_meant = |it: &Patch| is_scale(it) && (it.target == target || name.is_none());
                replace(patches, is_meant, new, "a number of replicas")
            }
            Self::Image(name, new) => {
                replace(images, |it| it.name == *name, new.clone(), &format!("an image for {name}"))
            }
            Self::Integration(name, new) => {
                let all = &mut spec.customization.integrations;
                replace(all, |it| it.name == *name, new.clone(), &format!("the integration {name}"))
            }
            Self::Patches(target, new) => {
                let is_meant = |it: &Patch| match new.is_empty() {
                    true => {
                        it.target.kind == target.kind
                            && (target.name.is_none() || it.target.name == target.name)
                    }
                    false => it.target == *target && !is_scale(it),
                };
                replace(patches, is_meant, new.clone(), &format!("a patch for {target}"))
            }
        }
    }

    /// The patch that sets the replicas of one Deployment, or of all.
    pub fn scale(name: Option<String>, count: u32) -> Patch {
        let target = ObjectFilter { kind: Some("Deployment".into()), name, ..Default::default() };
        Patch { target, patch: json!({"spec": {"replicas": count}}).to_string(), optional: false }
    }

    /// From `KEY=VALUE`. The value is text, unless it is a plain number or boolean, or YAML in quotes or brackets.
    pub fn set(argument: &str) -> Result<Self> {
        let (key, text) = argument.split_once('=').context("expected KEY=VALUE")?;
        let value = match text.parse::<Value>() {
            _ if text.starts_with(['"', '\'', '[', '{']) => serde_saphyr::from_str(text)?,
            // `1.10` is a version.
            Ok(scalar @ (Value::Bool(_) | Value::Number(_))) if format!("{scalar}") == text => scalar,
            _ => text.into(),
        };
        Ok(Self::Value(path(key)?, Some(value)))
    }

    /// From `KEY`.
    pub fn unset(key: &str) -> Result<Self> {
        Ok(Self::Value(path(key)?, None))
    }

    /// From `NAME=VALUE`.
    pub fn env(argument: &str) -> Result<Self> {
        let (name, value) =
            argument.split_once('=').filter(|it| !it.0.is_empty()).context("expected NAME=VALUE")?;
        Ok(Self::Env(name.into(), Some(value.into())))
    }

    /// From `[DEPLOYMENT=]COUNT`.
    pub fn replicas(argument: &str) -> Result<Self> {
        let (name, count) =
            argument.split_once('=').map_or((None, argument), |(name, count)| (Some(name), count));
        Ok(Self::Replicas(
            name.map(Into::into),
            Some(count.parse().ok().context("expected [DEPLOYMENT=]COUNT")?),
        ))
    }

    /// From `NAME=[NEW_NAME][:TAG][@DIGEST]`.
    pub fn image(argument: &str) -> Result<Self> {
        let parts = argument.split_once('=').filter(|(name, new)| !name.is_empty() && !new.is_empty());
        let (name, new) = parts.context("expected NAME=[NEW_NAME][:TAG][@DIGEST]")?;
        let (new, digest) =
            new.split_once('@').map_or((new, None), |(new, digest)| (new, Some(digest.into())));
        // `mirror.example:5000` is a registry.
        let is_port = |(host, port): &(&str, &str)| {
            port.contains('/')
                || !host.is_empty()
                    && !host.contains('/')
                    && !name.contains('/')
                    && port.parse::<u16>().is_ok()
        };
        let (new, new_tag) = new
            .rsplit_once(':')
            .filter(|it| !is_port(it))
            .map_or((new, None), |it| (it.0, Some(it.1.into())));
        let new_name = (!new.is_empty()).then(|| new.into());
        Ok(Self::Image(name.into(), Some(ImageOverride { name: name.into(), new_name, new_tag, digest })))
    }

    /// From `NAME=PROVIDER:ENDPOINT`.
    pub fn integration(argument: &str) -> Result<Self> {
        let parts = argument.split_once('=').and_then(|(name, rest)| Some((name, rest.split_once(':')?)));
        let (name, (extension, endpoint)) = parts.context("expected NAME=PROVIDER:ENDPOINT")?;
        let (extension, endpoint) = (Some(extension.into()), Some(endpoint.into()));
        Ok(Self::Integration(
            name.into(),
            Some(Integration { name: name.into(), extension, endpoint, ..Default::default() }),
        ))
    }

    /// From `KIND[/NAME]`.
    pub fn unset_patch(argument: &str) -> Self {
        let (kind, name) =
            argument.split_once('/').map_or((argument, None), |(kind, name)| (kind, Some(name.into())));
        Self::Patches(ObjectFilter { kind: Some(kind.into()), name, ..Default::default() }, Vec::new())
    }

    /// From documents that are each an entry of `spec.patches`, a list of those, or part of an object with its kind.
    pub fn patch_list(documents: Vec<Value>) -> Result<Vec<Patch>> {
        let each =
            documents.iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let check =
            |patch: Patch| olm_bundle::check_patch(&patch.patch).map(|()| patch).map_err(anyhow::Error::msg);
        each.map(|document| check(read_patch(document)?)).collect()
    }

    /// The same, as an edit for each target.
    pub fn patches(documents: Vec<Value>) -> Result<Vec<Self>> {
        let mut edits: Vec<Self> = Vec::new();
        for patch in Self::patch_list(documents)? {
            match edits
                .iter_mut()
                .find(|it| matches!(it, Self::Patches(target, _) if *target == patch.target))
            {
                Some(Self::Patches(_, patches)) => patches.push(patch),
                _ => edits.push(Self::Patches(patch.target.clone(), vec![patch])),
            }
        }
        Ok(edits)
    }
}

fn read_patch(document: &Value) -> Result<Patch> {
    if !document["target"].is_null() {
        let mut entry = document.clone();
        if !entry["patch"].is_string() {
            entry["patch"] = entry["patch"].to_string().into();
        }
        let patch: Patch = serde_json::from_value(entry).context("it is no entry of spec.patches")?;
        ensure!(
            json!(patch.target) == document["target"],
            "a target has only a group, kind, name, namespace and labelSelector"
        );
        return Ok(patch);
    }
    ensure!(!text(&document["kind"]).is_empty(), "a patch needs a `kind`, or a `target` and a `patch`");
    let field = |value: &Value| value.as_str().map(str::to_owned);
    let (kind, name, namespace) = (
        field(&document["kind"]),
        field(&document["metadata"]["name"]),
        field(&document["metadata"]["namespace"]),
    );
    let target = ObjectFilter { kind, name, namespace, ..Default::default() };
    Ok(Patch { target, patch: serde_saphyr::to_string(document)?, optional: false })
}

/// Whether a patch does nothing but set replicas, in the form that `--replicas` writes.
pub fn is_scale(patch: &Patch) -> bool {
    let parsed = patch.patch.parse::<Value>().unwrap_or_default();
    parsed == json!({"spec": {"replicas": parsed["spec"]["replicas"]}})
}

/// `a.b`, where `\.` is a dot within a key.
fn path(key: &str) -> Result<Vec<String>> {
    let steps: Vec<_> = key.replace("\\.", "\0").split('.').map(|step| step.replace('\0', ".")).collect();
    ensure!(steps.iter().all(|step| !step.is_empty()), "expected a key such as storage.size");
    Ok(steps)
}

/// Puts `new` where the first of the items that it replaces was, since order can matter.
fn replace<T>(
    list: &mut Vec<T>,
    is_meant: impl Fn(&T) -> bool,
    new: impl IntoIterator<Item = T>,
    what: &str,
) -> Result<()> {
    let (place, new) = (list.iter().position(&is_meant), Vec::from_iter(new));
    ensure!(place.is_some() || !new.is_empty(), "the spec doesn't set {what}");
    list.retain(|item| !is_meant(item));
    let place = place.unwrap_or(list.len());
    list.splice(place..place, new);
    Ok(())
}

fn edit_inline(spec: &mut ClusterExtensionSpec, edit: impl FnOnce(&mut Value) -> Result<()>) -> Result<()> {
    let mut config = spec.config.clone().unwrap_or_default();
    let mut inline = Value::from(config.inline.take().unwrap_or_default());
    edit(&mut inline)?;
    config.inline = Some(std::mem::take(map_at(&mut inline, &[]))).filter(|it: &Map<_, _>| !it.is_empty());
    spec.config = Some(config).filter(|config| *config != Config::default());
    Ok(())
}

/// Sets a field, or removes it and the maps that it leaves empty.
fn put(root: &mut Value, path: &[&str], value: Option<Value>) -> Result<()> {
    let Some((key, parents)) = path.split_last() else { return Ok(()) };
    let parent = map_at(root, parents);
    match value {
        Some(value) => drop(parent.insert((*key).into(), value)),
        None if parent.remove(*key).is_none() => bail!("the spec doesn't set {}", path.join(".")),
        None if parent.is_empty() => put(root, parents, None)?,
        None => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(edits: impl IntoIterator<Item = Edit>) -> Result<Value> {
        let mut spec = ClusterExtensionSpec::default();
        edits.into_iter().try_for_each(|edit| edit.apply(&mut spec))?;
        Ok(json!(spec))
    }

    #[test]
    fn a_value_is_typed_only_where_that_loses_nothing() -> Result<()> {
        for (text, value) in [
            ("3", json!(3)),
            ("'3'", json!("3")),
            ("true", json!(true)),
            ("1.10", json!("1.10")),
            ("0123", json!("0123")),
            ("no", json!("no")),
            ("", json!("")),
            ("a: b", json!("a: b")),
            ("*a: b: c", json!("*a: b: c")),
            ("[1, a]", json!([1, "a"])),
        ] {
            let spec = edited([Edit::set(&format!(r"a.b\.c={text}"))?])?;
            assert_eq!(spec["config"]["inline"]["values"]["a"]["b.c"], value);
        }
        Ok(())
    }

    #[test]
    fn an_image_is_read_as_a_name_a_tag_and_a_digest() -> Result<()> {
        for (argument, wanted) in [
            ("quay.io=mirror.example:5000", json!({"name": "quay.io", "newName": "mirror.example:5000"})),
            ("a.io/b=m:5000/b:2", json!({"name": "a.io/b", "newName": "m:5000/b", "newTag": "2"})),
            ("a.io/b=:2", json!({"name": "a.io/b", "newTag": "2"})),
            ("a.io/b=@sha256:0", json!({"name": "a.io/b", "digest": "sha256:0"})),
        ] {
            assert_eq!(edited([Edit::image(argument)?])?["images"], json!([wanted]));
        }
        Ok(())
    }

    #[test]
    fn each_edit_replaces_its_own_setting_and_can_be_undone() -> Result<()> {
        let patch =
            |level| Edit::patches(vec![json!({"kind": "Deployment", "spec": {"minReadySeconds": level}})]);
        let mut edits = vec![Edit::set("a.b=1")?, Edit::env("A=1")?, Edit::env("A=2")?, Edit::image("a=b")?];
        edits.extend(
            [Edit::replicas("2")?, Edit::replicas("3")?].into_iter().chain(patch(1)?).chain(patch(2)?),
        );
        let spec = edited(edits.clone())?;
        assert_eq!(
            spec["config"]["inline"]["deploymentConfig"],
            json!({"env": [{"name": "A", "value": "2"}]})
        );
        let patches: Vec<_> = items(&spec["patches"]).iter().map(|it| text(&it["patch"])).collect();
        assert_eq!(
            patches,
            [r#"{"spec":{"replicas":3}}"#, "kind: Deployment\nspec:\n  minReadySeconds: 2\n"]
        );

        edits.extend([Edit::unset("a.b")?, Edit::Env("A".into(), None), Edit::Image("a".into(), None)]);
        edits.extend([Edit::Replicas(None, None), Edit::unset_patch("Deployment")]);
        assert_eq!(edited(edits)?, edited([])?);
        assert_eq!(edited([Edit::unset("a")?]).unwrap_err().to_string(), "the spec doesn't set values.a");
        Ok(())
    }
}
