//! The ClusterExtensions that are created for missing dependencies.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use olm_api::extension::{CatalogFilter, ClusterExtensionSpec, Config, Source, SourceType, Upgrade};
use olm_api::{ClusterExtension, keys};
use serde_json::{Map, Value, json};

use super::verdict::Verdict;
use crate::member::short_digest;
use crate::release::InstallMode;
use crate::solver::SlotId;
use crate::{NewExtension, Release};

/// The longest DNS label, and so the longest name of a namespace.
const MAX_NAME: usize = 63;

/// Whether `spec.source.catalog.packageName` could hold it.
pub(super) fn is_package_name(name: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// A DNS label that stands for this name and no other.
fn disguised(name: &str) -> String {
    let digest = &short_digest(name)[..8];
    format!("{:.1$}-{digest}", name.replace('.', "-"), MAX_NAME - 1 - digest.len())
}

impl Verdict<'_> {
    /// The name that the slot's extension has, or will have.
    pub fn name(&self, slot: SlotId) -> String {
        let slot = &self.universe.slots[slot];
        match slot.member() {
            Some(member) => member.name().to_owned(),
            None if slot.package.len() > MAX_NAME
                || self.universe.world.members.contains_key(slot.package) =>
            {
                disguised(slot.package)
            }
            None => slot.package.to_owned(),
        }
    }

    /// What the slot needs and no extension stands for, each after a dependent that it inherits settings from.
    pub fn new_extensions(&self, slot: SlotId, spec: &ClusterExtensionSpec) -> Vec<NewExtension> {
        let universe = &self.universe;
        let edges = (0..universe.slots.len())
            .flat_map(|from| self.dependencies(from).into_iter().map(move |to| (to, from)));
        let dependents = edges.into_group_map();
        let (mut created, mut order, mut seen) = (Vec::<NewExtension>::new(), vec![slot], HashSet::new());
        let mut next = 0_usize;
        while let Some(&dependent) = order.get(next) {
            for missing in self.dependencies(dependent) {
                let wanted = self.chosen(missing).filter(|_| universe.slots[missing].member.is_none());
                if let Some(id) = wanted.filter(|_| seen.insert(missing)) {
                    let inherited = next.checked_sub(1).map_or(spec, |place| &created[place].extension.spec);
                    let required_by =
                        dependents[&missing].iter().map(|&slot| self.name(slot)).sorted().join(",");
                    let mut new = new_extension(&self.name(missing), universe.release(id), inherited);
                    mark(&mut new.extension, required_by, universe.world.cluster.now);
                    created.push(new);
                    order.push(missing);
                }
            }
            next += 1;
        }
        created
    }
}

fn new_extension(name: &str, release: &Arc<Release>, dependent: &ClusterExtensionSpec) -> NewExtension {
    let modes = &release.properties.install_modes;
    let watches_all = modes.is_empty() || modes.contains(&InstallMode::AllNamespaces);
    // The account in actAs lives in the dependent's namespace.
    let own_namespace = watches_all && dependent.act_as.is_none();
    let namespace = match format!("olm-{}", release.package) {
        _ if !own_namespace => dependent.namespace.clone(),
        plain if plain.len() <= MAX_NAME && !plain.contains('.') => plain,
        unfit => disguised(&unfit),
    };
    let filter = CatalogFilter {
        package_name: release.package.clone(),
        selector: dependent.source.catalog.as_ref().and_then(|filter| filter.selector.clone()),
        ..CatalogFilter::default()
    };
    let spec = ClusterExtensionSpec {
        namespace,
        source: Source { source_type: SourceType::Catalog, catalog: Some(filter), ..Source::default() },
        config: (!watches_all).then(|| Config { inline: Some(watch(modes, dependent)), ..Config::default() }),
        upgrade: dependent.upgrade.clone().map(|upgrade| Upgrade { approved_version: None, ..upgrade }),
        act_as: dependent.act_as.clone(),
        ..ClusterExtensionSpec::default()
    };
    NewExtension { extension: ClusterExtension::new(name, spec), release: release.clone(), own_namespace }
}

/// The namespaces that an inline configuration watches. None stands for all.
pub(super) fn watched(spec: &ClusterExtensionSpec) -> Vec<&str> {
    let setting = |key: &str| spec.config.as_ref()?.inline.as_ref()?.get(key);
    let several = setting("watchNamespaces").and_then(Value::as_array).into_iter().flatten();
    setting("watchNamespace").into_iter().chain(several).filter_map(Value::as_str).collect()
}

/// The configuration that has a dependency watch what its dependent does, as far as its install modes allow.
fn watch(modes: &[InstallMode], dependent: &ClusterExtensionSpec) -> Map<String, Value> {
    let (watched, own) = (watched(dependent), dependent.namespace.as_str());
    let has = |mode| modes.contains(&mode);
    let (key, value) = match watched.as_slice() {
        [_, _, ..] if has(InstallMode::MultiNamespace) => ("watchNamespaces", json!(watched)),
        [other, ..] if *other != own && has(InstallMode::SingleNamespace) => ("watchNamespace", json!(other)),
        [other] if *other != own && has(InstallMode::MultiNamespace) => ("watchNamespaces", json!([other])),
        _ => ("watchNamespace", json!(own)),
    };
    Map::from_iter([(key.to_owned(), value)])
}

fn mark(extension: &mut ClusterExtension, required_by: String, now: Timestamp) {
    let annotations =
        [(keys::REQUIRED_BY.into(), required_by), (keys::REQUIRED_AT.into(), format!("{now:.0}"))];
    extension.metadata.labels = Some(BTreeMap::from([(keys::AUTOMATIC.into(), "true".into())]));
    extension.metadata.annotations = Some(BTreeMap::from(annotations));
}
