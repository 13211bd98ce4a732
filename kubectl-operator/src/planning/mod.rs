//! Runs the controller's planner on this machine, with the user's permissions.

mod manifests;
mod reads;
mod report;
mod unserved;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::{ClusterCatalog, ClusterExtension, ClusterObjectSet, Revision, keys};
use olm_bundle::Object;
use olm_cluster::{Apis, Error, Id, List, Objects, Reader, Target};
use olm_plan::fate::Ownership;
use olm_plan::{Family, Finding, Findings, Reads, Settings, Snapshot};
use olm_resolve::{Decision, Release};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::manifests::{manifests, unprunable_namespace};
pub use self::report::Report;
pub use self::unserved::UnservedCatalog;
use crate::connection::{self, Connection};
use crate::{catalogs, extensions};

const SETTINGS: &str = "the controller's settings";

/// The cluster at one moment, and the plugin's answers to what planning asks beyond that.
pub struct Planner {
    cluster: Connection,
    /// With a family of no extension.
    pub seen: Snapshot,
    families: HashMap<String, Family>,
    /// What the user may not read of all that.
    unchecked: Findings,
    /// Objects that are about to be written.
    assumed: HashMap<Id, Value>,
    /// Catalogs that are about to be added, by name.
    unserved: HashMap<String, UnservedCatalog>,
    /// Connections as the accounts in `actAs`, by username.
    accounts: Mutex<HashMap<String, Reader>>,
}

impl Planner {
    pub async fn new(cluster: &Connection) -> Result<Self> {
        let (reader, mut unchecked) = (&cluster.reader, Findings::default());
        let (families, catalogs, managed) =
            tokio::join!(families(cluster), catalogs::list(cluster, ""), Apis::managed(reader));
        let (families, catalogs) = (families?, catalogs?);
        let managed =
            unchecked.unless_inaccessible("which APIs extensions serve", managed)?.unwrap_or_default();
        let home = system_namespace(cluster, &catalogs);
        let config_map = Settings::config_map(&home);
        let is_managed = |target: &Target| managed.contains(&target.id());
        let (apis, settings) =
            tokio::join!(Apis::discover(reader, is_managed, None), reader.object(&config_map));
        let (apis, settings) = (apis?, unchecked.unless_inaccessible(SETTINGS, settings)?);
        if let Some(None) = settings {
            let because = format!("{config_map} doesn't exist, so the defaults are assumed");
            unchecked.all.push(Finding::NotChecked { what: SETTINGS, because });
        }
        let refusals = upgrade_refusals(&apis, reader).await;
        let mut refusals =
            unchecked.unless_inaccessible("whether operators allow upgrades", refusals)?.unwrap_or_default();
        let members =
            families.values().filter_map(|it| olm_plan::member(it, refusals.remove(&it.name), None));
        let seen = Snapshot {
            family: Family::empty(""),
            members: Arc::new(members.collect()),
            catalogs: catalogs.into_iter().map(Arc::new).collect(),
            apis: apis.into(),
            settings: Settings::from_config_map(&home, &settings.flatten().unwrap_or_default()).into(),
            compared: None,
            suspects: Vec::new(),
        };
        let (assumed, unserved, accounts) = Default::default();
        Ok(Self { cluster: cluster.clone(), seen, families, unchecked, assumed, unserved, accounts })
    }

    /// The cluster as the extension of this name sees it, whether or not that exists.
    pub fn snapshot(&self, name: &str) -> Snapshot {
        Snapshot { family: self.family(&keys::label_value(name)), ..self.seen.clone() }
    }

    /// Lets plans count on a Namespace, a Secret, a ConfigMap or a binding that is written together with them.
    pub fn assume(&mut self, object: Value) {
        if let Some(target) = self.seen.apis.locate(&object) {
            self.assumed.insert(target.id(), object);
        }
    }

    /// The same for an extension's namespace, which `install` creates.
    pub fn assume_namespace(&mut self, extension: &ClusterExtension) {
        self.assume(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": extension.spec.namespace}}),
        );
    }

    /// Lets the plans of other extensions count on this one. If its content can't be read, its own plan says so.
    pub async fn propose(&mut self, desired: &ClusterExtension) {
        let seen = self.snapshot(&desired.name_any());
        let proposed = olm_plan::propose(desired, &seen, self).await;
        self.seen.members = proposed.unwrap_or_else(|_| seen.proposing(&desired.clone().into())).members;
    }

    /// The version that an extension leads to, once its approval, window and pause allow.
    pub async fn destination(&self, desired: &ClusterExtension) -> Result<Decision> {
        Ok(olm_plan::destination(desired, &self.snapshot(&desired.name_any()), self).await?)
    }

    /// The objects that an extension would have at a release.
    pub async fn render(&self, extension: &ClusterExtension, release: &Release) -> Result<Vec<Object>> {
        let seen = self.snapshot(&extension.name_any()).proposing(&extension.clone().into());
        let draft = olm_plan::render(release, &extension.spec, &seen, self).await?;
        Ok(olm_plan::selection::expanded(&draft.objects, self).await?)
    }

    /// The objects of an extension's installed revision, or none if it has none.
    pub async fn installed_objects(&self, name: &str) -> Result<Vec<Object>> {
        let seen = self.snapshot(name);
        let Some(installed) = seen.family.history.installed() else { return Ok(Vec::new()) };
        Ok(olm_plan::objects_of(installed, &seen, self).await?)
    }
}

/// By name.
async fn families(cluster: &Connection) -> Result<HashMap<String, Family>> {
    let api = cluster.api::<ClusterObjectSet>();
    let (extensions, sets) = tokio::join!(extensions::list(cluster, ""), connection::list(&api, ""));
    let (extensions, sets) = (extensions?, sets?.into_iter().into_group_map_by(Revision::family_of));
    let family = |(name, sets): (String, Vec<_>)| {
        (name.clone(), Family { name, extension: None, history: sets.into_iter().collect() })
    };
    let mut families: HashMap<_, _> = sets.into_iter().map(family).collect();
    for extension in extensions {
        let family =
            families.entry(Family::name_of(&extension)).or_insert_with_key(|name| Family::empty(name));
        family.extension = Some(extension.into());
    }
    Ok(families)
}

fn system_namespace(cluster: &Connection, catalogs: &[ClusterCatalog]) -> String {
    let mut addresses = catalogs.iter().filter_map(|it| Some(&it.status.as_ref()?.urls.as_ref()?.base));
    let service = addresses.find_map(|address| cluster.gateway.service(address).ok());
    service.map_or_else(|| cluster.flags.system_namespace().into(), |service| service.namespace)
}

/// The messages of the operators that say `Upgradeable=False`, by family.
async fn upgrade_refusals(apis: &Apis, reader: &Reader) -> Result<HashMap<String, String>, Error> {
    let Some(kind) = olm_plan::operator_conditions(apis) else { return Ok(HashMap::new()) };
    let all = List::of(kind).labelled(keys::OWNER_NAME).all(reader).await?;
    let owned = all.iter().map(|object| (Ownership::of(object), object));
    let oldest =
        owned.sorted_by_key(|(owner, _)| owner.revision).unique_by(|(owner, _)| owner.family.clone());
    Ok(oldest.filter_map(|(owner, object)| owner.family.zip(olm_plan::upgrade_refusal(object))).collect())
}
