//! A cluster in memory, with just enough of a controller to carry plans out.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use olm_api::extension::{AvailableUpgrade, ClusterExtensionStatus};
use olm_api::{ClusterCatalog, ClusterExtension};
use olm_resolve::*;
use serde_json::{Value, json};

/// A bundle, and its channel entry.
#[derive(Clone, Debug)]
pub struct Bundle {
    package: String,
    version: String,
    channel: String,
    entry: Value,
    properties: Vec<Value>,
    deprecated: bool,
    registry: &'static str,
}

/// From "package version".
pub fn bundle(text: &str) -> Bundle {
    let (package, version) = text.split_once(' ').expect("a package and a version");
    Bundle {
        package: package.into(),
        version: version.into(),
        channel: "stable".into(),
        entry: json!({"name": format!("{package}.v{version}")}),
        properties: vec![
            json!({"type": "olm.package", "value": {"packageName": package, "version": version}}),
        ],
        deprecated: false,
        registry: "registry.test",
    }
}

/// Each replaces the one before.
pub fn chain(package: &str, versions: &str) -> Vec<Bundle> {
    let versions: Vec<_> = versions.split(' ').collect();
    let link = |(place, version): (usize, &&str)| {
        let bundle = bundle(&format!("{package} {version}"));
        if place == 0 { bundle } else { bundle.replaces(versions[place - 1]) }
    };
    versions.iter().enumerate().map(link).collect()
}

pub fn gvk(kind: &str) -> Value {
    json!({"group": "example.com", "version": "v1", "kind": kind})
}

impl Bundle {
    pub fn replaces(self, version: &str) -> Self {
        let name = format!("{}.v{version}", self.package);
        self.edge("replaces", json!(name))
    }

    pub fn edge(mut self, key: &str, value: Value) -> Self {
        self.entry[key] = value;
        self
    }

    pub fn channel(self, channel: &str) -> Self {
        Self { channel: channel.into(), ..self }
    }

    pub fn deprecated(self) -> Self {
        Self { deprecated: true, ..self }
    }

    /// Another publisher's build.
    pub fn foreign(self) -> Self {
        Self { registry: "stranger.test", ..self }
    }

    pub fn with(mut self, kind: &str, value: Value) -> Self {
        self.properties.push(json!({"type": kind, "value": value}));
        self
    }

    /// From "package range".
    pub fn needs(self, text: &str) -> Self {
        let (package, range) = text.split_once(' ').expect("a package and a range");
        self.with("olm.package.required", json!({"packageName": package, "versionRange": range}))
    }

    pub fn provides(self, kind: &str) -> Self {
        self.with("olm.gvk", gvk(kind))
    }

    pub fn needs_api(self, kind: &str) -> Self {
        self.with("olm.gvk.required", gvk(kind))
    }

    pub fn modes(self, modes: &[&str]) -> Self {
        let modes: Vec<_> = modes.iter().map(|mode| json!({"type": mode, "supported": true})).collect();
        self.with("olm.csv.metadata", json!({"installModes": modes}))
    }

    fn has(&self, wanted: &Trait) -> bool {
        self.properties.iter().any(|property| match wanted {
            Trait::Api(api) => *property == json!({"type": "olm.gvk", "value": gvk(api.parts().2)}),
            Trait::Label(label) => *property == json!({"type": "olm.label", "value": {"label": label}}),
            Trait::Property(kind) => property["type"] == **kind,
        })
    }
}

pub struct Story {
    pub members: BTreeMap<String, Member>,
    pub catalogs: Vec<Arc<ClusterCatalog>>,
    pub platform: Platform,
    /// Catalogs that don't answer.
    pub down: BTreeSet<&'static str>,
    /// Releases, as "package version", that never finish rolling out.
    pub stuck: BTreeSet<&'static str>,
    /// Entries for every package's deprecations.
    pub deprecations: Vec<Value>,
    /// The releases that were rolled out.
    pub history: Vec<String>,
    content: BTreeMap<String, Vec<Bundle>>,
    answers: RefCell<Fetched>,
}

impl Story {
    /// With one catalog, "main".
    pub fn new(bundles: impl IntoIterator<Item = Bundle>) -> Self {
        let platform = Platform {
            kubernetes: semver::Version::new(1, 34, 1),
            openshift: None,
            apis: Arc::default(),
            now: "2026-03-04T12:00:00Z".parse().expect("a time"),
        };
        let (members, catalogs, down, stuck, deprecations, history, content, answers) = Default::default();
        let mut story =
            Self { members, catalogs, platform, down, stuck, deprecations, history, content, answers };
        story.publish("main", 0, bundles);
        story
    }

    pub fn publish(&mut self, name: &str, priority: i32, bundles: impl IntoIterator<Item = Bundle>) {
        let serving = json!({"type": "Serving", "status": "True", "reason": "Available", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let catalog = json!({
            "metadata": {"name": name, "labels": {"name": name}},
            "spec": {"priority": priority, "source": {"type": "Image"}},
            "status": {"conditions": [serving]},
        });
        self.catalogs.retain(|catalog| catalog.metadata.name.as_deref() != Some(name));
        self.catalogs.push(Arc::new(serde_json::from_value(catalog).expect("a catalog")));
        self.answers.take();
        self.content.insert(name.into(), bundles.into_iter().collect());
    }

    /// Declares an extension named after its package, or changes it. Top-level keys of the catalog filter
    /// go where they belong.
    pub fn apply(&mut self, name: &str, fields: Value) -> &mut Self {
        let blank =
            json!({"namespace": name, "source": {"sourceType": "Catalog", "catalog": {"packageName": name}}});
        let mut spec = self.members.get(name).map_or(blank, |member| json!(member.extension.spec));
        for (key, value) in fields.as_object().expect("an object") {
            match key.as_str() {
                "packageName" | "version" | "channels" | "selector" | "upgradeConstraintPolicy" => {
                    spec["source"]["catalog"][key] = value.clone();
                }
                _ => spec[key] = value.clone(),
            }
        }
        let extension = ClusterExtension::new(name, serde_json::from_value(spec).expect("a spec"));
        self.admit(extension.clone());
        self.extension(name).spec = extension.spec;
        self
    }

    fn admit(&mut self, extension: ClusterExtension) {
        let name = extension.metadata.name.clone().expect("a name");
        self.members
            .entry(name)
            .or_insert_with(|| Member::new(extension.into(), &olm_api::History::default()));
    }

    /// The members as the controller has them.
    pub fn roster(&self) -> Members {
        self.members.values().cloned().collect()
    }

    /// Installs the version, and then lifts the pin.
    pub fn start_at(&mut self, name: &str, version: &str) -> &mut Self {
        self.apply(name, json!({"version": version})).settle();
        assert_eq!(self.version(name).as_deref(), Some(version), "{:?}", self.resolve(name).result);
        self.apply(name, json!({"version": null}))
    }

    pub fn member(&mut self, name: &str) -> &mut Member {
        self.members.get_mut(name).expect("a known extension")
    }

    pub fn extension(&mut self, name: &str) -> &mut ClusterExtension {
        Arc::make_mut(&mut self.member(name).extension)
    }

    pub fn status(&mut self, name: &str) -> &mut ClusterExtensionStatus {
        self.extension(name).status.get_or_insert_default()
    }

    pub fn delete(&mut self, name: &str) {
        let time = serde_json::from_value(json!(self.platform.now)).expect("a time");
        self.extension(name).metadata.deletion_timestamp = Some(time);
    }

    pub fn version(&self, name: &str) -> Option<String> {
        Some(self.members.get(name)?.installed.as_ref()?.version.to_string())
    }

    /// What is installed, as "package version, ...".
    pub fn running(&self) -> String {
        let installed = self.members.values().filter_map(|member| member.installed.as_ref());
        installed.map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    pub fn resolve(&self, name: &str) -> Resolution {
        let world = World { members: &self.roster(), catalogs: &self.catalogs, platform: &self.platform };
        let mut fetched = Fetched::new();
        loop {
            match plan(name, &world, &fetched) {
                Step::Fetch(requests) => {
                    fetched.extend(requests.into_iter().map(|it| (it.clone(), self.answer(&it))))
                }
                Step::Done(resolution) => return *resolution,
            }
        }
    }

    #[track_caller]
    pub fn plan(&self, name: &str) -> Decision {
        self.resolve(name).result.expect("a plan")
    }

    #[track_caller]
    pub fn failure(&self, name: &str) -> Failure {
        self.resolve(name).result.map(|plan| plan.release.to_string()).expect_err("a failure")
    }

    /// The offered version, and what holds it.
    #[track_caller]
    pub fn offer(&self, name: &str) -> (String, Hold) {
        let offer = self.plan(name).offer.expect("an offer");
        (offer.release.version.to_string(), offer.hold)
    }

    /// Reconciles everyone until nothing changes. A rollout takes one pass, so others see it under way.
    pub fn settle(&mut self) -> &mut Self {
        for _ in 0..100 {
            let names: Vec<_> = self.members.keys().cloned().collect();
            if names.iter().filter(|name| self.reconcile(name)).count() == 0 {
                return self;
            }
        }
        panic!("the cluster never settles: {:?}", self.history);
    }

    /// Whether anything changed.
    pub fn reconcile(&mut self, name: &str) -> bool {
        let rolling = self.members[name].rolling.clone();
        if let Some(release) = rolling.filter(|release| !self.stuck.contains(release.to_string().as_str())) {
            self.history.push(release.to_string());
            let member = self.member(name);
            member.retained.splice(..0, member.installed.replace(release));
            (member.rolling, member.ready) = (None, true);
            return true;
        }
        let Ok(plan) = self.resolve(name).result else { return false };
        let before = (self.members.len(), self.status(name).clone());
        plan.create.into_iter().for_each(|new| self.admit(new.extension));
        let status = self.status(name);
        status.dependencies = plan.dependencies;
        status.available_upgrade = plan.offer.map(|Offer { release, catalog, hold, .. }| AvailableUpgrade {
            approved: hold == olm_resolve::Hold::Cleared,
            catalog,
            name: release.name.clone(),
            version: release.version.to_string(),
            // By this story's convention, a new major version asks for more.
            added_permissions: (release.version.number().major > 1)
                .then(|| "get secrets".into())
                .into_iter()
                .collect(),
            message: String::new(),
        });
        let member = self.member(name);
        let newest = member.rolling.as_ref().or(member.installed.as_ref());
        let starts =
            plan.wait_for.is_empty() && newest.is_none_or(|newest| !newest.same_bundle(&plan.release));
        let record = Release::from_annotations(&plan.release.annotations()).map(Arc::new);
        if starts {
            (member.rolling, member.ready) = (record, false);
        } else if member.rolling.is_none() && newest.is_some_and(|it| it.same_bundle(&plan.release)) {
            member.installed = record;
        }
        starts || before != (self.members.len(), self.status(name).clone())
    }

    fn answer(&self, request: &Request) -> Answer {
        if self.down.contains(request.catalog.as_str()) {
            return Answer::Down("connection refused".into());
        }
        self.answers.borrow_mut().entry(request.clone()).or_insert_with(|| self.look_up(request)).clone()
    }

    fn look_up(&self, Request { catalog, query }: &Request) -> Answer {
        let bundles = self.content[catalog].iter();
        match query {
            Query::Providers(wanted) => {
                Answer::Providers(bundles.filter(|it| it.has(wanted)).map(|it| it.package.clone()).collect())
            }
            Query::Package(name) => match bundles.filter(|it| it.package == *name).collect::<Vec<_>>() {
                bundles if bundles.is_empty() => Answer::Absent,
                bundles => Answer::Package(Package::new(catalog, &self.package(name, &bundles)).into()),
            },
        }
    }

    fn package(&self, name: &str, bundles: &[&Bundle]) -> olm_fbc::Package {
        let mut blobs = vec![json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"})];
        let (mut channels, mut deprecations) = (BTreeMap::<_, Vec<_>>::new(), self.deprecations.clone());
        for Bundle { version, channel, entry, properties, deprecated, registry, .. } in bundles {
            channels.entry(channel).or_default().push(entry);
            blobs.push(json!({"schema": "olm.bundle", "package": name, "name": entry["name"],
                "image": format!("{registry}/{name}:{version}"), "properties": properties}));
            let reference = json!({"schema": "olm.bundle", "name": entry["name"]});
            deprecations.extend(deprecated.then(|| json!({"reference": reference, "message": "withdrawn"})));
        }
        for (channel, entries) in channels {
            blobs
                .push(json!({"schema": "olm.channel", "package": name, "name": channel, "entries": entries}));
        }
        blobs.push(json!({"schema": "olm.deprecations", "package": name, "entries": deprecations}));
        let lines: String = blobs.iter().map(|blob| format!("{blob}\n")).collect();
        olm_fbc::Package::from_lines(name, lines.as_bytes()).expect("a package")
    }
}
