//! The ClusterExtension that is created for a missing dependency: its name, its namespace and what it watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use olm_api::extension::{CatalogFilter, ClusterExtensionSpec, Config, Source, SourceType, Upgrade};
use olm_api::{ClusterExtension, keys};
use serde_json::{Map, Value, json};

use crate::release::{InstallMode, short_digest};
use crate::{Format, Members, Release};

/// The longest DNS label, and so the longest name of a namespace.
const MAX_NAME: usize = 63;

/// A dependency to create.
#[derive(Clone, Debug)]
pub struct NewExtension {
    /// The complete object.
    pub extension: ClusterExtension,
    /// The release that it is expected to install.
    pub release: Arc<Release>,
    /// The extension that it inherits settings from: the planned one, or an earlier one in the plan's list.
    pub dependent: String,
    /// Whether its namespace is to be made for it, and is not shared with its dependent. If someone else has
    /// made a namespace of that name, whoever creates the extension must give it another.
    pub own_namespace: bool,
}

impl NewExtension {
    pub(crate) fn new(
        name: &str,
        release: &Arc<Release>,
        (dependent, inherited): (String, &ClusterExtensionSpec),
        required_by: String,
        now: Timestamp,
    ) -> Self {
        let filter = CatalogFilter {
            package_name: release.package.clone(),
            selector: inherited.source.catalog.as_ref().and_then(|filter| filter.selector.clone()),
            ..CatalogFilter::default()
        };
        let unapproved = |upgrade| Upgrade {
            approved_version: None,
            approved_catalog: None,
            approved_settings: None,
            ..upgrade
        };
        let spec = ClusterExtensionSpec {
            source: Source { source_type: SourceType::Catalog, catalog: Some(filter), ..Source::default() },
            upgrade: inherited.upgrade.clone().map(unapproved),
            act_as: inherited.act_as.clone(),
            ..ClusterExtensionSpec::default()
        };
        let mut extension = ClusterExtension::new(name, spec);
        let annotations =
            [(keys::REQUIRED_BY.into(), required_by), (keys::REQUIRED_AT.into(), format!("{now:.0}"))];
        extension.metadata.labels = Some(BTreeMap::from([(keys::AUTOMATIC.into(), "true".into())]));
        extension.metadata.annotations = Some(BTreeMap::from(annotations));
        let mut new = Self { extension, release: release.clone(), dependent, own_namespace: false };
        new.place(inherited);
        new
    }

    /// Whether the catalog leaves out the bundle's install modes. The plan then assumes that it can watch all
    /// namespaces, so read the bundle, and call [`set_install_modes`](Self::set_install_modes).
    pub fn lacks_install_modes(&self) -> bool {
        self.release.properties.install_modes.is_empty() && self.release.format() == Format::Bundle
    }

    /// Takes the names of the install modes that the bundle supports. Call [`place`](Self::place) afterwards.
    pub fn set_install_modes(&mut self, supported: &[&str]) {
        let modes = supported.iter().filter_map(|name| InstallMode::named(name));
        Arc::make_mut(&mut self.release).properties.install_modes = modes.collect();
    }

    /// Sets the namespace, and the configuration that has it watch what its dependent does. Planning has done so
    /// already: call it again once the install modes are known, or if the dependent's namespace has changed.
    pub fn place(&mut self, dependent: &ClusterExtensionSpec) {
        let modes = &self.release.properties.install_modes;
        let has = |mode| modes.contains(&mode);
        let watches_all = modes.is_empty() || has(InstallMode::AllNamespaces);
        let watches_others = has(InstallMode::SingleNamespace) || has(InstallMode::MultiNamespace);
        // It must share the namespace if the account in actAs lives there, or if it can watch no other.
        self.own_namespace = (watches_all || watches_others) && dependent.act_as.is_none();
        let spec = &mut self.extension.spec;
        spec.namespace = match format!("olm-{}", self.release.package) {
            _ if !self.own_namespace => dependent.namespace.clone(),
            plain if plain.len() <= MAX_NAME && !plain.contains('.') => plain,
            unfit => hashed_label(&unfit),
        };
        let inline = (!watches_all).then(|| watch(modes, &spec.namespace, dependent));
        spec.config = inline.map(|inline| Config { inline: Some(inline), ..Config::default() });
    }
}

/// The name for a package's new extension.
pub(crate) fn free_name(package: &str, members: &Members) -> String {
    if package.len() > MAX_NAME || members.contains_key(package) {
        hashed_label(package)
    } else {
        package.into()
    }
}

/// Whether `spec.source.catalog.packageName` could hold it.
pub(crate) fn is_package_name(name: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// A DNS label that stands for this name and no other.
fn hashed_label(name: &str) -> String {
    let digest = &short_digest(name)[..8];
    format!("{:.1$}-{digest}", name.replace('.', "-"), MAX_NAME - 1 - digest.len())
}

/// The namespaces that an inline configuration watches. An empty list stands for all.
pub(crate) fn watched(spec: &ClusterExtensionSpec) -> Vec<&str> {
    let setting = |key: &str| spec.config.as_ref()?.inline.as_ref()?.get(key);
    let several = setting("watchNamespaces").and_then(Value::as_array).into_iter().flatten();
    setting("watchNamespace").into_iter().chain(several).filter_map(Value::as_str).collect()
}

/// The configuration that has an operator in namespace `own` watch what its dependent does, as far as its
/// install modes allow. If the dependent watches all namespaces, that is the one that the dependent runs in.
fn watch(modes: &[InstallMode], own: &str, dependent: &ClusterExtensionSpec) -> Map<String, Value> {
    let has = |mode| modes.contains(&mode);
    let selector =
        dependent.config.as_ref().and_then(|it| it.inline.as_ref()?.get_key_value("watchNamespaceSelector"));
    if let Some((key, selector)) = selector.filter(|_| has(InstallMode::MultiNamespace)) {
        return Map::from_iter([(key.clone(), selector.clone())]);
    }
    let mut wanted = watched(dependent);
    if wanted.is_empty() {
        wanted.push(&dependent.namespace);
    }
    wanted.retain(|namespace| *namespace != own || has(InstallMode::OwnNamespace));
    let (key, value) = match wanted.as_slice() {
        [_, _, ..] if has(InstallMode::MultiNamespace) => ("watchNamespaces", json!(wanted)),
        [other, ..] if *other != own && has(InstallMode::SingleNamespace) => ("watchNamespace", json!(other)),
        [other] if *other != own && has(InstallMode::MultiNamespace) => ("watchNamespaces", json!([other])),
        _ => ("watchNamespace", json!(own)),
    };
    Map::from_iter([(key.to_owned(), value)])
}
