//! What planning sees: one [`Snapshot`] of what is always needed, and [`Reads`] for the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use olm_api::extension::Customization;
use olm_api::object_set::Account;
use olm_api::{ClusterCatalog, ClusterExtension};
use olm_bundle::Certificates;
use olm_bundle::fields::items;
use olm_bundle::permissions::Rule;
use olm_cluster::{Apis, Error, Kind, Objects, Target, compute, kinds};
use olm_helm::Helm;
use olm_image::{Admitted, ImageRef, Puller, WebLogin};
use olm_resolve::{Member, Members, Release, Resolution, World};
use serde_json::Value;
use url::Url;

use crate::fate::Ownership;
use crate::{Comparison, Family, Fetched, Packed, Stop};

/// The controller's own settings, as far as they bear on a plan.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The system namespace, which holds the Secrets of revisions.
    pub namespace: String,
    /// Who issues serving certificates.
    pub certificates: Certificates,
    /// The cluster's images and patches, which come before each extension's own.
    pub defaults: Customization,
    /// For a bundle's files.
    pub bundle_limits: olm_image::Limits,
    /// For the documents in them.
    pub document_limits: olm_fbc::Limits,
}

impl Settings {
    /// The ConfigMap in which the controller publishes them, for previews.
    pub fn config_map(namespace: &str) -> Target {
        kinds::CONFIG_MAP.object(namespace, "olmv1-settings")
    }

    /// That ConfigMap's data.
    pub fn data(&self) -> BTreeMap<&'static str, String> {
        BTreeMap::from([
            ("certificateProvider", self.certificates.name().to_owned()),
            ("defaults", serde_json::json!(self.defaults).to_string()),
            ("maxBundleSize", self.bundle_limits.max_bytes.to_string()),
            ("maxBlobSize", self.document_limits.blob_bytes.to_string()),
            ("maxParsedSize", self.document_limits.parsed_bytes.to_string()),
            ("maxNesting", self.document_limits.nesting.to_string()),
        ])
    }

    /// Reads that ConfigMap. What it lacks has its default.
    pub fn from_config_map(namespace: &str, object: &Value) -> Self {
        fn number<T: std::str::FromStr>(value: &Value, default: T) -> T {
            value.as_str().and_then(|text| text.parse().ok()).unwrap_or(default)
        }
        let (data, limits) = (&object["data"], olm_fbc::Limits::default());
        let providers = [Certificates::CertManager, Certificates::ServiceCa];
        Self {
            namespace: namespace.into(),
            certificates: providers
                .into_iter()
                .find(|it| data["certificateProvider"] == it.name())
                .unwrap_or_default(),
            defaults: serde_json::from_str(data["defaults"].as_str().unwrap_or("{}")).unwrap_or_default(),
            bundle_limits: olm_image::Limits { max_bytes: number(&data["maxBundleSize"], 256 << 20) },
            document_limits: olm_fbc::Limits {
                blob_bytes: number(&data["maxBlobSize"], limits.blob_bytes),
                parsed_bytes: number(&data["maxParsedSize"], limits.parsed_bytes),
                nesting: number(&data["maxNesting"], limits.nesting),
            },
        }
    }
}

/// The cluster at one moment, for one extension. Cheap to clone.
#[derive(Clone)]
pub struct Snapshot {
    /// The extension's revisions.
    pub family: Family,
    /// Every extension, this one included.
    pub members: Arc<Members>,
    /// Every catalog.
    pub catalogs: Vec<Arc<ClusterCatalog>>,
    /// What the cluster serves.
    pub apis: Arc<Apis>,
    /// The controller's settings.
    pub settings: Arc<Settings>,
    /// What the last plan found out about an offered upgrade, which spares pulling it again.
    pub compared: Option<Arc<Comparison>>,
    /// The stored objects for which the last plan refused a change to a CRD, which spares listing all again.
    pub suspects: Vec<Target>,
}

impl Snapshot {
    /// The same cluster with one member replaced.
    #[must_use]
    pub fn with_member(&self, member: Member) -> Self {
        let mut seen = self.clone();
        Arc::make_mut(&mut seen.members).insert(member);
        seen
    }

    /// The same cluster, as it would be once `extension` has been written.
    #[must_use]
    pub fn proposing(&self, extension: &Arc<ClusterExtension>) -> Self {
        let family = Family { extension: Some(extension.clone()), ..self.family.clone() };
        let refusal = self.members.get(&extension.name_any()).and_then(|it| it.not_upgradeable.clone());
        let member = member(&family, refusal, None);
        Self { family, ..member.map_or_else(|| self.clone(), |member| self.with_member(member)) }
    }

    /// Chooses a version for an extension.
    pub async fn resolve(&self, name: &str, reads: &impl Reads) -> Resolution {
        let world =
            World { members: &self.members, catalogs: &self.catalogs, platform: &self.apis.platform() };
        reads.resolve(name, &world).await
    }
}

/// The pull secrets that a source names.
#[derive(Clone, Copy, Debug, Default)]
pub struct PullSecrets<'a> {
    /// A catalog's, by its name in the system namespace.
    pub catalog: Option<&'a str>,
    /// An extension's, with the account that must be able to read it.
    pub own: Option<(&'a Target, Option<&'a Account>)>,
}

/// What planning may ask. The controller answers from its caches, the plugin by request, and tests from values.
pub trait Reads: Objects {
    /// Chooses a version, with the help of catalogd.
    fn resolve(&self, name: &str, world: &World<'_>) -> impl Future<Output = Resolution> + Send;

    /// A Secret or a ConfigMap that an extension names, as its account may read it.
    fn named_object(
        &self,
        target: &Target,
        account: Option<&Account>,
    ) -> impl Future<Output = Result<Option<Value>, Error>> + Send;

    /// What an account may do, as [`Reader::rules`](olm_cluster::Reader::rules) gives it.
    fn rules(
        &self,
        account: &Account,
        namespace: Option<&str>,
    ) -> impl Future<Output = Result<Option<Vec<Rule>>, Error>> + Send;

    /// A puller with the logins for an image or, without one, only with the signature policy.
    fn puller(
        &self,
        image: Option<&ImageRef>,
        secrets: PullSecrets<'_>,
    ) -> impl Future<Output = Result<Puller, Stop>> + Send;

    /// The login for a web server that a catalog's Secret holds.
    fn web_login(&self, secret: &str, server: &Url) -> impl Future<Output = Result<WebLogin, Stop>> + Send;

    /// What renders charts.
    fn helm(&self) -> &Helm;

    /// Another family, which is empty if there is none of that name.
    fn family(&self, name: &str) -> Family;

    /// Whether a family has a revision in force.
    fn is_active(&self, family: &str) -> bool {
        self.family(family).history.newest().is_some()
    }

    /// Checks an image's signature, and downloads its layers.
    fn pull(
        &self,
        puller: &Puller,
        image: &ImageRef,
        limits: olm_image::Limits,
    ) -> impl Future<Output = Result<Fetched, Stop>> + Send {
        async move {
            let Admitted { reference, terms } = puller.admit(image).await?;
            let remote = puller.layers(&reference, limits).await?;
            self.make_room(remote.size().try_into().unwrap_or(usize::MAX)).await;
            let packed = Packed::Image(remote.download().await?);
            Ok(Fetched { packed, reference: reference.to_string(), terms: terms.map(|it| it.to_string()) })
        }
    }

    /// Waits until there is memory for a download of this size.
    fn make_room(&self, _bytes: usize) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Runs work that unpacks or parses, once there is memory for it. Its result holds `footprint` bytes.
    fn parse<T>(
        &self,
        work: impl FnOnce() -> Result<T, Stop> + Send,
        _footprint: fn(&T) -> usize,
    ) -> impl Future<Output = Result<T, Stop>> + Send {
        async { compute(work) }
    }

    /// Whose a CRD is, if it exists.
    fn owner_of(&self, crd: &Target) -> impl Future<Output = Result<Option<Ownership>, Error>> + Send {
        async { Ok(self.object(crd).await?.as_ref().map(Ownership::of)) }
    }
}

/// A family as resolution sees it, if it has an extension. `refusal` is its operator's [`upgrade_refusal`], and
/// `identified` what a source other than a catalog was last found to name.
pub fn member(family: &Family, refusal: Option<String>, identified: Option<&Arc<Release>>) -> Option<Member> {
    let mut extension = family.extension.clone()?;
    if let Some(version) = family.restored_version()
        && let Some(filter) = &mut Arc::make_mut(&mut extension).spec.source.catalog
    {
        (filter.version, filter.channels) = (Some(version.to_string()), Vec::new());
    } else if let Some(version) = family.starting_version()
        && let Some(filter) = &mut Arc::make_mut(&mut extension).spec.source.catalog
    {
        filter.version = Some(version.to_string());
    }
    let mut member = Member::new(extension, &family.history);
    member.not_upgradeable = refusal;
    identified.inspect(|release| member.supply(release));
    Some(member)
}

/// OLM v0's OperatorCondition, if the cluster serves it.
pub fn operator_conditions(apis: &Apis) -> Option<&Arc<Kind>> {
    apis.kind("operators.coreos.com/v2", "OperatorCondition")
}

/// Why an operator can't be upgraded now, if its OperatorCondition says so. An admin's override wins over what the
/// operator wrote. During an upgrade there is one for each version, and that of the lowest revision counts.
pub fn upgrade_refusal(operator_condition: &Value) -> Option<String> {
    let spec = &operator_condition["spec"];
    let condition = items(&spec["overrides"])
        .iter()
        .chain(items(&spec["conditions"]))
        .find(|it| it["type"] == "Upgradeable")?;
    let words = ["message", "reason"]
        .into_iter()
        .filter_map(|field| condition[field].as_str())
        .find(|it| !it.is_empty());
    (condition["status"] == "False").then(|| words.unwrap_or("no reason given").to_owned())
}
