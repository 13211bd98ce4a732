//! What a release holds, and the resources that it comes to on one cluster.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use k8s_openapi::ByteString;
use kube::ResourceExt;
use olm_api::catalog::ClusterCatalogSpec;
use olm_api::extension::{ClusterExtensionSpec, ConfigSourceKind, DirectSource};
use olm_api::model::{ModelExtension, Override, Pin};
use olm_api::{ClusterCatalog, ClusterExtension, keys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fleet::{Labels, selector};

/// Secrets of the hub, by name.
pub type Secrets = BTreeMap<String, SecretCopy>;

/// All that decides what the clusters run. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Content {
    /// By their names on the hub.
    pub catalogs: BTreeMap<String, ClusterCatalogSpec>,
    /// Each pinned to a version, and after those that it depends on.
    pub extensions: Vec<ModelExtension>,
    /// The `source` in a patch is whole and pinned, and replaces the extension's.
    pub overrides: Vec<Override>,
    /// What each extension and dependency has resolved to. An override's is under `<extension>[<index>]`.
    pub pins: BTreeMap<String, Pin>,
    /// The Secrets that hold settings or content. Logins are not among them, since a stale one is of no use.
    pub secrets: Secrets,
}

/// What is copied of a Secret.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct SecretCopy {
    /// Its type.
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// Its keys and values.
    pub data: BTreeMap<String, ByteString>,
}

impl std::fmt::Debug for SecretCopy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.data.keys()).finish()
    }
}

/// What one cluster is to have.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// The pinned copies, which only these extensions use.
    pub catalogs: Vec<ClusterCatalog>,
    /// In the order in which to write them.
    pub extensions: Vec<ClusterExtension>,
}

impl Content {
    /// The resources for a cluster with these labels. It fails if its overrides don't go together.
    pub fn render(&self, model: &str, labels: &Labels) -> Result<Resources, String> {
        let applies = |it: &&Override| selector(&it.selector, "").is_ok_and(|it| it.matches(labels));
        let overrides = self.overrides.iter().filter(applies).into_group_map_by(|it| &it.extension);
        let extension = |ModelExtension { name, spec }: &ModelExtension| {
            let Some(overrides) = overrides.get(name) else {
                return Ok(ClusterExtension::new(name, spec.clone()));
            };
            let mut spec = json!(spec);
            for Override { patch, .. } in overrides {
                json_patch::merge(&mut spec, &json!(patch));
                patch.get("source").inspect(|source| spec["source"] = (*source).clone());
            }
            let spec = checked(spec).map_err(|fault| format!("{name}, with its overrides: {fault}"))?;
            Ok::<_, String>(ClusterExtension::new(name, spec))
        };
        let catalog = |(name, spec): (&String, &ClusterCatalogSpec)| {
            let mut copy = ClusterCatalog::new(&copy_name(model, name), spec.clone());
            let labels =
                [(keys::METADATA_NAME.into(), copy.name_any()), (keys::OPT_IN.into(), "true".into())];
            copy.labels_mut().extend(labels);
            copy
        };
        Ok(Resources {
            catalogs: self.catalogs.iter().map(catalog).collect(),
            extensions: self.extensions.iter().map(extension).try_collect()?,
        })
    }

    /// Every spec that a cluster with at most one override would have. Between them they name every Secret.
    fn variants(&self) -> impl Iterator<Item = ClusterExtensionSpec> {
        let patched = self.overrides.iter().filter_map(|change| {
            let mut spec = json!(self.extensions.iter().find(|it| it.name == change.extension)?.spec);
            json_patch::merge(&mut spec, &json!(change.patch));
            serde_json::from_value(spec).ok()
        });
        self.extensions.iter().map(|it| it.spec.clone()).chain(patched)
    }

    /// The names of the Secrets that belong in [`secrets`](Self::secrets).
    pub fn setting_names(&self) -> Vec<String> {
        self.variants().flat_map(|spec| settings(&spec).cloned().collect_vec()).unique().collect()
    }

    /// The names of the extensions' own pull secrets.
    pub fn pull_secret_names(&self) -> Vec<String> {
        self.variants().filter_map(|spec| pull_secret(&spec).cloned()).unique().collect()
    }

    /// The names of the catalogs' logins.
    pub fn login_names(&self) -> Vec<String> {
        self.catalogs.values().filter_map(login).unique().cloned().collect()
    }

    /// Whether the two differ in no more than what catalogs hold besides the pinned versions.
    pub fn is_same_release(&self, other: &Self) -> bool {
        let unpinned = |content: &Self| {
            let mut content = content.clone();
            for image in content.catalogs.values_mut().filter_map(|it| it.source.image.as_mut()) {
                image.ref_.truncate(image.ref_.find('@').unwrap_or(image.ref_.len()));
            }
            content
        };
        unpinned(self) == unpinned(other)
    }
}

impl Resources {
    /// The namespaces of the extensions.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.extensions.iter().map(|it| it.spec.namespace.as_str()).unique()
    }

    /// The namespace and name of each Secret with settings or content.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &String)> {
        let specs = self.extensions.iter().map(|it| &it.spec);
        specs.flat_map(|spec| settings(spec).map(|name| (spec.namespace.as_str(), name))).unique()
    }

    /// The same for each login, on a cluster whose olm-rs is in the namespace `system`.
    pub fn logins<'a>(&'a self, system: &'a str) -> impl Iterator<Item = (&'a str, &'a String)> {
        let own = self.extensions.iter().filter_map(|it| Some((&*it.spec.namespace, pull_secret(&it.spec)?)));
        self.catalogs.iter().filter_map(move |it| Some((system, login(&it.spec)?))).chain(own).unique()
    }
}

fn settings(spec: &ClusterExtensionSpec) -> impl Iterator<Item = &String> {
    let from = spec.config.iter().flat_map(|it| &it.from).filter(|it| it.kind == ConfigSourceKind::Secret);
    let archive = spec.source.direct().and_then(|it| it.archive.as_ref());
    let pieces =
        archive.filter(|it| it.kind == ConfigSourceKind::Secret).into_iter().flat_map(|it| &it.names);
    let own = spec.customization.integrations.iter().filter(|it| it.extension.is_none());
    from.map(|it| &it.name).chain(pieces).chain(own.filter_map(|it| it.secret.as_ref()))
}

fn pull_secret(spec: &ClusterExtensionSpec) -> Option<&String> {
    spec.source.direct().and_then(|DirectSource { image, .. }| image.as_ref()?.pull_secret.as_ref())
}

fn login(spec: &ClusterCatalogSpec) -> Option<&String> {
    spec.source.pull_secret().or_else(|| spec.source.http.as_ref()?.secret.as_ref())
}

/// The name of a catalog's copy, which must fit a label's value. It differs from the hub's own, which goes on polling.
pub(crate) fn copy_name(model: &str, catalog: &str) -> String {
    match format!("{model}.{catalog}") {
        plain if plain.len() <= 63 => plain,
        _ => format!("{model}.{}", crate::digest(&catalog)),
    }
}

/// The spec, if the API server would take it as a ClusterExtension's.
pub fn checked(spec: Value) -> Result<ClusterExtensionSpec, String> {
    static CRD: LazyLock<Value> = LazyLock::new(|| {
        json!(olm_api::crds().into_iter().find(|crd| crd.spec.names.kind == "ClusterExtension"))
    });
    let mut object = json!(ClusterExtension::new("any", ClusterExtensionSpec::default()));
    object["spec"] = spec;
    match olm_bundle::crd::validate(&CRD, &object) {
        faults if faults.is_empty() => {
            serde_json::from_value(object["spec"].take()).map_err(|it| it.to_string())
        }
        faults => Err(olm_bundle::summarize(faults, 1024)),
    }
}
