//! Resolves a model's ranges on the hub, and pins what comes out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::ResourceExt;
use olm_api::catalog::{CatalogSourceType, ClusterCatalogSpec};
use olm_api::conditions::{self, READY};
use olm_api::extension::{ClusterExtensionSpec, DirectSource, Source, UpgradeConstraintPolicy as Policy};
use olm_api::model::{ClusterExtensionModelSpec, ModelExtension, Override, Pin};
use olm_api::{ClusterCatalog, ClusterExtension, History, keys};
use olm_resolve::{Decision, FailureKind, Format, Member, Members, Resolution, Version};
use serde_json::json;

use crate::Content;
use crate::content::{checked, copy_name};
use crate::fleet::selector;

/// Why no release can be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Until the spec or a catalog changes.
    #[error("{0}")]
    Invalid(String),
    /// For now.
    #[error("{0}")]
    Unavailable(String),
}

/// The content for a spec, without its Secrets. `catalogs` are the hub's, and `earlier` are the newest release's pins.
///
/// `resolve` chooses a version for one of these extensions from these catalogs.
pub async fn pin<F: Future<Output = Resolution>>(
    (model, spec): (&str, &ClusterExtensionModelSpec),
    catalogs: &[Arc<ClusterCatalog>],
    earlier: &BTreeMap<String, Pin>,
    resolve: impl Fn(String, Arc<Members>, Vec<Arc<ClusterCatalog>>) -> F,
) -> Result<Content, Refusal> {
    let find = |name: &String| {
        let found = catalogs.iter().find(|it| it.name_any() == *name).cloned();
        found.ok_or_else(|| Refusal::Invalid(format!("spec.catalogs: there is no ClusterCatalog {name:?}")))
    };
    let catalogs: Vec<_> = spec.catalogs.iter().map(find).try_collect()?;
    let mut content = Content::default();
    for catalog in &catalogs {
        content.catalogs.insert(catalog.name_any(), pinned_catalog(catalog)?);
    }
    let mut extensions = spec.extensions.clone();
    for ModelExtension { name, spec: own } in &mut extensions {
        own.access = own.access.take().or_else(|| spec.access.clone());
        valid(json!(own)).map_err(|fault| Refusal::Invalid(format!("extension {name}: {fault}")))?;
    }
    let listed = extensions.iter().filter(|it| it.spec.source.catalog.is_some());
    let members: Arc<Members> =
        Arc::new(listed.map(|it| member(&it.name, &it.spec, earlier.get(&it.name))).collect());
    let decide = async |name: &str, members: Arc<Members>, place: &str| {
        let result = resolve(name.to_owned(), members, catalogs.clone()).await.result;
        result.map_err(|failure| match failure.kind {
            FailureKind::CatalogDown => Refusal::Unavailable(format!("{place}: {failure}")),
            _ => Refusal::Invalid(format!("{place}: {failure}")),
        })
    };

    for (index, change) in spec.overrides.iter().enumerate() {
        let place = format!("spec.overrides[{index}]");
        let (mut change, mut patched) = (change.clone(), patched(change, &extensions, &place)?);
        if change.patch.contains_key("source") {
            if patched.source.catalog.is_some() {
                let (key, mut members) = (format!("{}[{index}]", change.extension), Members::clone(&members));
                members.insert(member(&change.extension, &patched, earlier.get(&key)));
                let decision = decide(&change.extension, members.into(), &place).await?;
                pin_source(&mut patched.source, model, &decision);
                content.pins.insert(key, pin_of(&decision.release));
            }
            change.patch.insert("source".into(), json!(patched.source));
        }
        content.overrides.push(change);
    }
    let mut needs = HashMap::new();
    for ModelExtension { name, spec } in extensions.iter_mut().filter(|it| it.spec.source.catalog.is_some()) {
        let decision = decide(name, members.clone(), &format!("extension {name}")).await?;
        pin_source(&mut spec.source, model, &decision);
        content.pins.insert(name.clone(), pin_of(&decision.release));
        content
            .pins
            .extend(decision.create.iter().map(|new| (new.extension.name_any(), pin_of(&new.release))));
        needs.insert(name.clone(), decision.dependencies.into_iter().map(|it| it.name).collect_vec());
    }
    content.pins.extend(
        extensions.iter().filter_map(|it| Some((it.name.clone(), direct_pin(it.spec.source.direct()?)))),
    );
    content.extensions = dependencies_first(extensions, &needs);
    Ok(content)
}

fn pin_of(release: &olm_resolve::Release) -> Pin {
    Pin {
        package: release.package.clone(),
        version: release.version.to_string(),
        catalog: release.catalog.clone(),
        chart: release.format() == Format::Chart,
    }
}

fn direct_pin(source: &DirectSource) -> Pin {
    let digest = source.image.as_ref().map(|it| &it.ref_).or(source.archive.as_ref().map(|it| &it.digest));
    let version = format!("@{:.12}", digest.and_then(|it| it.rsplit(':').next()).unwrap_or_default());
    Pin { package: source.package_name.clone(), version, ..Pin::default() }
}

/// An image is pinned by its digest. A web server or a repository of tags keeps no earlier content to pin.
fn pinned_catalog(catalog: &ClusterCatalog) -> Result<ClusterCatalogSpec, Refusal> {
    let (name, mut spec) = (catalog.name_any(), catalog.spec.clone());
    if spec.source.type_ == CatalogSourceType::ConfigMap {
        return Err(Refusal::Invalid(format!(
            "catalog {name} is a ConfigMap, which can't be pinned: use an image"
        )));
    }
    let status =
        catalog.status.as_ref().filter(|it| Some(it.observed_generation) == catalog.metadata.generation);
    let ready = status.and_then(|status| conditions::find(&status.conditions, READY));
    let resolved = status.and_then(|status| status.resolved_source.as_ref());
    let Some(resolved) = resolved.filter(|_| ready.is_some_and(|it| it.status == "True")) else {
        let why = ready.map_or("it is being loaded", |it| &it.message);
        return Err(Refusal::Unavailable(format!("catalog {name} is not Ready: {why}")));
    };
    if let Some((image, resolved)) = spec.source.image.as_mut().zip(resolved.image.as_ref()) {
        (image.ref_, image.poll_interval_minutes) = (resolved.ref_.clone(), None);
    }
    Ok(spec)
}

fn valid(spec: serde_json::Value) -> Result<ClusterExtensionSpec, String> {
    let spec = checked(spec)?;
    match spec.source.direct().and_then(|direct| direct.image.as_ref()) {
        Some(image) if !image.ref_.contains('@') => Err(format!(
            "give {} by digest, or each cluster would look the tag up at its own time",
            image.ref_
        )),
        _ => Ok(spec),
    }
}

fn patched(
    change: &Override,
    extensions: &[ModelExtension],
    place: &str,
) -> Result<ClusterExtensionSpec, Refusal> {
    selector(&change.selector, place)?;
    let invalid = |fault| Refusal::Invalid(format!("{place}: {fault}"));
    let base = extensions.iter().find(|it| it.name == change.extension);
    let base = base.ok_or_else(|| invalid(format!("the model has no extension {:?}", change.extension)))?;
    let mut spec = json!(base.spec);
    json_patch::merge(&mut spec, &json!(change.patch));
    valid(spec).map_err(invalid)
}

/// An extension as if it were to be installed now, with two of the guards of one that is installed: it stays with its
/// catalog, and a chart with its major version, until the spec says otherwise.
fn member(name: &str, spec: &ClusterExtensionSpec, earlier: Option<&Pin>) -> Member {
    let spec = ClusterExtensionSpec { paused: false, dependencies: None, ..spec.clone() };
    let mut extension = ClusterExtension::new(name, spec);
    if let Some(pin) = earlier.filter(|pin| pin.package == extension.spec.package())
        && let Some(catalog) = &pin.catalog
    {
        let annotations = [(keys::INSTALLED_VERSION, &pin.version), (keys::INSTALLED_CATALOG, catalog)];
        extension.annotations_mut().extend(annotations.map(|(key, value)| (key.into(), value.clone())));
        let approved = extension.spec.upgrade.as_ref().and_then(|it| it.approved_version.as_ref());
        let versions = [&pin.version].into_iter().chain(approved);
        let major = versions
            .filter_map(|it| Some(it.trim_start_matches('v').parse::<Version>().ok()?.number().major));
        if let Some((filter, major)) = extension.spec.source.catalog.as_mut().zip(major.max())
            && pin.chart
            && !pin.version.contains('-')
        {
            filter.version.get_or_insert_with(|| format!("<={major}.x"));
        }
    }
    Member::new(extension.into(), &History::default())
}

/// A cluster may be several releases behind, or be rolled back, so it must be free to walk to the version.
fn pin_source(source: &mut Source, model: &str, decision: &Decision) {
    let Some(filter) = &mut source.catalog else { return };
    let releases = [&decision.release].into_iter().chain(decision.create.iter().map(|new| &new.release));
    let names: BTreeSet<_> = releases.filter_map(|it| Some(copy_name(model, it.catalog.as_ref()?))).collect();
    let by_name = LabelSelectorRequirement {
        key: keys::METADATA_NAME.into(),
        operator: "In".into(),
        values: Some(names.into_iter().collect()),
    };
    filter.selector = Some(LabelSelector { match_expressions: Some(vec![by_name]), match_labels: None });
    filter.version = Some(decision.release.version.number().to_string());
    if filter.upgrade_constraint_policy == Policy::CatalogProvided {
        filter.upgrade_constraint_policy = Policy::CatalogPath;
    }
}

/// A cluster that met a dependent first would install the dependency by itself, in another namespace.
fn dependencies_first(
    mut left: Vec<ModelExtension>,
    needs: &HashMap<String, Vec<String>>,
) -> Vec<ModelExtension> {
    left.sort_by(|a, b| a.name.cmp(&b.name));
    let mut ordered = Vec::new();
    while !left.is_empty() {
        let is_left = |name: &String| left.iter().any(|it| it.name == *name);
        let free = left.iter().position(|it| !needs.get(&it.name).is_some_and(|it| it.iter().any(is_left)));
        ordered.push(left.remove(free.unwrap_or(0)));
    }
    ordered
}
