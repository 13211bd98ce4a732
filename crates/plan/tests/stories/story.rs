//! A cluster with one extension and one catalog, which answers [`Reads`] from values.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use kube::core::Status;
use olm_api::object_set::{Account, LifecycleState};
use olm_api::revision::Amendment;
use olm_api::{ClusterExtension, ClusterObjectSet, keys};
use olm_bundle::permissions::Rule;
use olm_cluster::{Apis, Definition, Error, Kind, List, Objects, Page, Target, kinds};
use olm_image::{ImageRef, Limits, Puller, PullerOptions, SettingsFile};
use olm_plan::{Draft, Family, Fetched, Packed, Plan, PullSecrets, Reads, Settings, Snapshot, Step, Stop};
use olm_resolve::{Answer, Package, Query, Request, Resolution, World};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::kite::{CRD, Kite};

const HOME: &str = "olmv1-system";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

pub struct Story {
    /// Of the extension "kite", in the namespace "tools".
    pub spec: Value,
    /// Oldest first.
    pub revisions: Vec<ClusterObjectSet>,
    /// What the account in `actAs` may do.
    pub rules: Vec<Rule>,
    /// A kind whose requests fail, and the status that they get.
    pub outage: Option<(&'static str, u16)>,
    /// Versions whose images can't be pulled.
    pub unpullable: Vec<&'static str>,
    /// Each replaces the one before.
    bundles: Vec<Kite>,
    objects: HashMap<Target, Value>,
    pulls: Mutex<Vec<&'static str>>,
}

impl Story {
    /// The extension is pinned to the first bundle, and has no revision yet.
    pub fn new(bundles: impl Into<Vec<Kite>>) -> Self {
        let bundles = bundles.into();
        let filter = json!({"packageName": "kite", "version": bundles[0].version});
        let spec = json!({"namespace": "tools", "source": {"sourceType": "Catalog", "catalog": filter}});
        let (revisions, rules, outage, unpullable, objects, pulls) = Default::default();
        Self { spec, revisions, rules, outage, unpullable, bundles, objects, pulls }
    }

    /// With the first bundle rolled out.
    pub fn installed(bundles: impl Into<Vec<Kite>>) -> Self {
        let mut story = Self::new(bundles);
        story.roll_out();
        story
    }

    pub fn pin(&mut self, version: &str) -> &mut Self {
        self.spec["source"]["catalog"]["version"] = version.into();
        self
    }

    /// Asks for an earlier version, as the plugin's `rollback` does.
    pub fn return_to(&mut self, version: &str) -> &mut Self {
        self.spec["source"]["catalog"]["upgradeConstraintPolicy"] = "CatalogPath".into();
        self.pin(version)
    }

    pub fn put(&mut self, kind: &Arc<Kind>, object: Value) {
        self.objects.insert(kind.locate(&object), object);
    }

    /// Stores the Kite shop/red, at the version that the CRD stores now.
    pub fn fly(&mut self, spec: Value) {
        let crd = Definition::new(&self.objects[&kinds::CRD.object("", CRD)]);
        let kind = crd.kind(crd.storage());
        self.put(
            &kind,
            json!({"kind": "Kite", "metadata": {"namespace": "shop", "name": "red"}, "spec": spec}),
        );
    }

    /// The versions that were pulled since this was last asked, or since the last rollout.
    pub fn pulls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.pulls.lock().expect("no pull panics"))
    }

    pub fn extension(&self) -> ClusterExtension {
        ClusterExtension::new("kite", serde_json::from_value(self.spec.clone()).expect("a spec"))
    }

    pub fn snapshot(&self) -> Snapshot {
        let history = self.revisions.iter().cloned().collect();
        let family = Family { name: "kite".into(), extension: Some(self.extension().into()), history };
        let serving = json!({"type": "Serving", "status": "True", "reason": "Available", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let catalog = json!({
            "metadata": {"name": "main"}, "spec": {"source": {"type": "Image"}}, "status": {"conditions": [serving]},
        });
        Snapshot {
            members: Arc::new(olm_plan::member(&family, None, None).into_iter().collect()),
            family,
            catalogs: vec![Arc::new(serde_json::from_value(catalog).expect("a catalog"))],
            apis: Arc::new(Apis::new("1.34.1".parse().expect("a version"), served(), |_| false)),
            settings: Arc::new(Settings::from_config_map(HOME, &Value::Null)),
            compared: None,
            suspects: Vec::new(),
        }
    }

    pub fn plan_from(&self, seen: &Snapshot) -> Plan {
        RUNTIME.block_on(olm_plan::plan(&self.extension(), seen, self)).expect("a version is chosen")
    }

    pub fn plan(&self) -> Plan {
        self.plan_from(&self.snapshot())
    }

    pub fn is_current(&self) -> bool {
        matches!(self.plan().step, Ok(Step::Current { .. }))
    }

    #[track_caller]
    pub fn draft(&self) -> Draft {
        match self.plan().step {
            Ok(Step::Revise(draft)) => *draft,
            other => panic!("no revision is drafted: {other:?}"),
        }
    }

    #[track_caller]
    pub fn stop(&self) -> Stop {
        self.plan().step.expect_err("planning stops")
    }

    /// Does what the controller does with a draft: stores it, applies its CRD, and archives the other revisions.
    #[track_caller]
    pub fn roll_out(&mut self) -> &mut Self {
        let (draft, number) = (self.draft(), self.snapshot().family.next_number());
        assert!(draft.findings.are_clear(), "{}", draft.findings);
        let mut crd = object(&draft, "CustomResourceDefinition").clone();
        crd["metadata"]["labels"] = json!({keys::OWNER_NAME: "kite"});
        crd["metadata"]["annotations"] = json!({keys::REVISION: number.to_string()});
        let established = json!({"type": "Established", "status": "True"});
        crd["status"] =
            json!({"storedVersions": [Definition::new(&crd).storage()], "conditions": [established]});
        self.put(&kinds::CRD, crd);

        let (mut revision, secrets) = draft.pack(&self.extension(), number, HOME).expect("a revision");
        secrets.into_iter().for_each(|secret| self.put(&kinds::SECRET, json!(secret)));
        revision.metadata.uid = Some(format!("uid-{number}"));
        revision.metadata.annotations.get_or_insert_default().extend(Amendment::Succeeded.entries());
        self.revisions.iter_mut().for_each(|old| old.spec.lifecycle_state = LifecycleState::Archived);
        self.revisions.push(revision);
        self.pulls();
        self
    }

    fn reach(&self, kind: &Kind) -> Result<(), Error> {
        let Some((name, code)) = self.outage.filter(|(name, _)| *name == kind.name) else { return Ok(()) };
        let status = Status::failure("not now", "").with_code(code).boxed();
        Err(Error::new(format!("reading a {name}"), kube::Error::Api(status)))
    }

    fn answer(&self, request: &Request) -> Answer {
        assert_eq!(request.query, Query::Package("kite".into()));
        let (mut blobs, mut entries, mut previous) = (Vec::new(), Vec::new(), String::new());
        for bundle in &self.bundles {
            blobs.push(bundle.blob());
            entries.push(json!({"name": bundle.name(), "replaces": previous}));
            previous = bundle.name();
        }
        blobs.push(json!({"schema": "olm.package", "name": "kite", "defaultChannel": "stable"}));
        blobs.push(json!({"schema": "olm.channel", "package": "kite", "name": "stable", "entries": entries}));
        let lines: String = blobs.iter().map(|blob| format!("{blob}\n")).collect();
        let package = olm_fbc::Package::from_lines("kite", lines.as_bytes()).expect("a package");
        Answer::Package(Package::new(&request.catalog, &package).into())
    }
}

/// A draft's first object of a kind.
#[track_caller]
pub fn object<'a>(draft: &'a Draft, kind: &str) -> &'a Value {
    draft.objects.iter().find(|object| object.kind() == kind).expect("the draft has such an object")
}

fn served() -> Vec<Arc<Kind>> {
    let namespaced = |group: &str, name: &str, plural: &str| {
        let (group, name, plural) = (group.into(), name.into(), plural.into());
        Arc::new(Kind { group, version: "v1".into(), name, plural, namespaced: true })
    };
    let known = [&kinds::CRD, &kinds::CLUSTER_ROLE, &kinds::CLUSTER_ROLE_BINDING, &kinds::SERVICE_ACCOUNT];
    let others = [
        namespaced("apps", "Deployment", "deployments"),
        namespaced("policy", "PodDisruptionBudget", "poddisruptionbudgets"),
    ];
    known.into_iter().map(|kind| Arc::clone(kind)).chain(others).collect()
}

impl Objects for Story {
    async fn object(&self, target: &Target) -> Result<Option<Value>, Error> {
        self.reach(&target.kind)?;
        Ok(self.objects.get(target).cloned())
    }

    async fn page(&self, list: &List, _: &str) -> Result<Page, Error> {
        self.reach(&list.kind)?;
        let listed = self.objects.iter().filter(|(target, _)| target.kind.is(&list.kind));
        Ok(Page { objects: listed.map(|(_, object)| object.clone()).collect(), next: None })
    }
}

impl Reads for Story {
    async fn resolve(&self, name: &str, world: &World<'_>) -> Resolution {
        let mut fetched = olm_resolve::Fetched::new();
        loop {
            match olm_resolve::plan(name, world, &fetched) {
                olm_resolve::Step::Fetch(requests) => {
                    fetched.extend(requests.into_iter().map(|it| (it.clone(), self.answer(&it))));
                }
                olm_resolve::Step::Done(resolution) => return *resolution,
            }
        }
    }

    async fn named_object(&self, target: &Target, _: Option<&Account>) -> Result<Option<Value>, Error> {
        self.object(target).await
    }

    async fn rules(&self, _: &Account, _: Option<&str>) -> Result<Option<Vec<Rule>>, Error> {
        Ok(Some(self.rules.clone()))
    }

    /// It is asked only for its signature policy, and has none.
    async fn puller(&self, _: Option<&ImageRef>, _: PullSecrets<'_>) -> Result<Puller, Stop> {
        static PULLER: LazyLock<Puller> = LazyLock::new(|| {
            let none = || SettingsFile::IfPresent("no-such-file".into());
            let options = PullerOptions {
                policy: none(),
                registries_conf: none(),
                certs_dirs: Vec::new(),
                ..Default::default()
            };
            Puller::new(options).expect("a puller")
        });
        Ok(PULLER.clone())
    }

    async fn web_login(&self, secret: &str, _: &url::Url) -> Result<olm_image::WebLogin, Stop> {
        Err(Stop::Unavailable(format!("there is no Secret {secret}")))
    }

    fn helm(&self) -> &olm_helm::Helm {
        unreachable!("no story has a chart")
    }

    fn family(&self, name: &str) -> Family {
        Some(self.snapshot().family).filter(|it| it.name == name).unwrap_or_else(|| Family::empty(name))
    }

    async fn pull(&self, _: &Puller, image: &ImageRef, _: Limits) -> Result<Fetched, Stop> {
        let reference = image.to_string();
        let bundle =
            self.bundles.iter().find(|it| it.image() == reference && !self.unpullable.contains(&it.version));
        let bundle = bundle.ok_or_else(|| Stop::Unavailable(format!("{reference} can't be pulled")))?;
        self.pulls.lock().expect("no pull panics").push(bundle.version);
        Ok(Fetched { packed: Packed::Archive(bundle.tarball()), reference, terms: None })
    }
}
