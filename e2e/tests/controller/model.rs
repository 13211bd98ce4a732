//! Random interleavings of what an admin does, controller restarts, and the writes of someone else.
//!
//! Whatever the order, and whether or not a step waits for the one before: what the second writer stored is never
//! lost under `uninstall.data: Keep`, the extension ends up as it was asked for, and the controller's writes end.
//!
//! `OLM_MODEL_SEEDS=7,8,9` runs other seeds. A failure prints its seed and its steps.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::{panicking, scope, sleep};
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use olm_e2e::{Bundle, EXTENSIONS, Value, World, condition, json, until};
use parking_lot::Mutex;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use proptest::{collection, sample};

use crate::fixtures::*;

const SEEDS: &str = "1,2,3";
const STEPS: usize = 30;
const VERSIONS: [&str; 3] = ["1.0.0", "2.0.0", "3.0.0"];
/// Longer than the first delay between repairs, so that a fight can't pass for peace.
const QUIET: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
enum Step {
    Upgrade,
    Rollback,
    PauseOrResume,
    UninstallOrReinstall,
    Restart,
    Write(Edit),
}

/// What the second writer does.
#[derive(Clone, Copy, Debug)]
enum Edit {
    SecretKey,
    ShippedSecretValue,
    ConfigMapKey,
    /// In a ConfigMap that the second version doesn't ship.
    DroppedConfigMapKey,
    OwnResource,
    ShippedResourceField,
    ShippedResourceLabel,
    Replicas,
    DeploymentLabel,
}

/// Steps, each with whether it is awaited.
fn steps(seed: u64) -> Vec<(Step, bool)> {
    use {Edit::*, Step::*};
    let admin = [Upgrade, Upgrade, Upgrade, Rollback, Rollback, PauseOrResume, UninstallOrReinstall, Restart];
    let writer = [
        SecretKey,
        ShippedSecretValue,
        ConfigMapKey,
        DroppedConfigMapKey,
        OwnResource,
        ShippedResourceField,
        ShippedResourceLabel,
        Replicas,
        DeploymentLabel,
    ];
    let all: Vec<_> = admin.into_iter().chain(writer.map(Step::Write)).collect();
    let steps = collection::vec((sample::select(all), proptest::bool::weighted(0.4)), STEPS);
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    steps.new_tree(&mut runner).expect("it is valid").current()
}

/// Each version changes every object that the second writer touches. Only plain manifests can ship a custom resource.
fn bundle(package: &str, index: usize) -> Bundle {
    let version = VERSIONS[index];
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
        "stringData": {"password": format!("default-{version}"), format!("only-{version}"): "x"},
    });
    let widget = json!({
        "apiVersion": format!("{package}.example.com/v1"), "kind": "Widget",
        "metadata": {"name": "shipped", "namespace": package}, "spec": {"size": index},
    });
    let notes = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let fields = json!({"size": {"type": "integer"}, "notes": notes});
    let bundle = Bundle::new(package, version);
    let spec = &bundle.csv["spec"]["install"]["spec"]["deployments"][0]["spec"];
    let operator =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": package}, "spec": spec});
    let bundle = bundle
        .plain_manifests()
        .object(operator)
        .edges(json!({"skipRange": format!("<{version}")}))
        .widget_schema(json!({"type": "object", "description": version, "properties": fields}))
        .object(secret)
        .object(config_map("settings", json!({"version": version})))
        .object(widget);
    if index == 1 { bundle } else { bundle.object(config_map("extras", json!({"version": version}))) }
}

/// One extension, and what must be true of it.
struct Model<'a> {
    world: &'a World,
    /// Models run side by side, and take turns to restart the controller.
    restarts: &'a Mutex<()>,
    package: String,
    extension: String,
    is_installed: bool,
    is_paused: bool,
    /// As an index into [`VERSIONS`], like the next two.
    wanted: usize,
    /// The highest version that may be running.
    highest: usize,
    /// The versions that are known to have run since the last install, and so can be returned to.
    ran: BTreeSet<usize>,
    /// The second writer's values, by the object's path and a JSON pointer.
    stored: BTreeMap<(String, String), Value>,
    log: Vec<String>,
}

impl<'a> Model<'a> {
    fn new(world: &'a World, restarts: &'a Mutex<()>, seed: u64) -> Self {
        let package = format!("seed-{seed}");
        world.publish(&package, &[0, 1, 2].map(|index| bundle(&package, index)));
        let extension = format!("{EXTENSIONS}/{package}");
        let (is_installed, is_paused, wanted, highest, ran, stored, log) = Default::default();
        Self {
            world,
            restarts,
            package,
            extension,
            is_installed,
            is_paused,
            wanted,
            highest,
            ran,
            stored,
            log,
        }
    }

    fn run(&mut self, steps: Vec<(Step, bool)>) {
        self.install();
        self.settle();
        for (step, is_awaited) in steps {
            self.log.push(format!("{step:?}{}", if is_awaited { ", awaited" } else { "" }));
            self.take(step);
            if is_awaited {
                self.settle();
            }
            self.check();
        }
        self.log.push("the end: installed, resumed and awaited".into());
        if !self.is_installed {
            self.install();
        }
        self.pause(false);
        self.settle();
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Write(edit) => self.write(edit),
            Step::Restart => {
                let _turn = self.restarts.lock();
                self.world.controller().restart();
            }
            Step::Upgrade => self.ask_for((self.wanted + 1).min(VERSIONS.len() - 1)),
            Step::Rollback => self.ask_for(self.wanted.saturating_sub(1)),
            _ if !self.is_installed => self.install(),
            Step::PauseOrResume => self.pause(!self.is_paused),
            Step::UninstallOrReinstall => {
                self.world.delete(&self.extension);
                self.is_installed = false;
                // A Deployment is no data, so it goes with its labels and its replicas.
                self.stored.retain(|(path, _), _| *path != deployment(&self.package));
            }
        }
    }

    fn install(&mut self) {
        self.world.wait_gone(&self.extension);
        let spec = json!({"source": {"catalog": {"version": VERSIONS[self.wanted]}}});
        self.world.install(&self.package, &self.package, spec);
        (self.is_installed, self.is_paused, self.highest) = (true, false, self.wanted);
        self.ran.clear();
    }

    fn ask_for(&mut self, index: usize) {
        self.wanted = index;
        if !self.is_installed {
            return self.install();
        }
        // No edge leads down, so a version that may never have run takes the admin's word.
        let is_reachable = index >= self.highest || self.ran.contains(&index);
        let policy = if is_reachable { "CatalogPath" } else { "SelfCertified" };
        let catalog = json!({"version": VERSIONS[index], "upgradeConstraintPolicy": policy});
        self.world.patch(&self.extension, json!({"spec": {"source": {"catalog": catalog}}}));
        self.highest = self.highest.max(index);
    }

    fn pause(&mut self, is_paused: bool) {
        self.world.patch(&self.extension, json!({"spec": {"paused": is_paused}}));
        self.is_paused = is_paused;
    }

    fn widgets(&self) -> String {
        format!("/apis/{0}.example.com/v1/namespaces/{0}/widgets", self.package)
    }

    fn write(&mut self, edit: Edit) {
        let (package, number) = (&self.package, self.log.len());
        let (key, value) = (format!("step-{number}"), json!(format!("value-{number}")));
        let encoded = json!(BASE64_STANDARD.encode(text(&value)));
        let (secret, shipped) = (core(package, "secrets", "login"), format!("{}/shipped", self.widgets()));
        let (path, pointer, value) = match edit {
            Edit::SecretKey => (secret, format!("/data/{key}"), encoded),
            Edit::ShippedSecretValue => (secret, "/data/password".into(), encoded),
            Edit::ConfigMapKey => (core(package, "configmaps", "settings"), format!("/data/{key}"), value),
            Edit::DroppedConfigMapKey => {
                (core(package, "configmaps", "extras"), format!("/data/{key}"), value)
            }
            Edit::ShippedResourceField => (shipped, format!("/spec/notes/{key}"), value),
            Edit::ShippedResourceLabel => (shipped, format!("/metadata/labels/{key}"), value),
            Edit::OwnResource => {
                let path = self.world.create_widget(package, &key, json!({"size": number}));
                self.stored.insert((path, "/spec/size".into()), json!(number));
                return;
            }
            Edit::Replicas | Edit::DeploymentLabel if !self.is_installed => return,
            Edit::Replicas => (deployment(package), "/spec/replicas".into(), json!(number + 1)),
            Edit::DeploymentLabel => (deployment(package), format!("/metadata/labels/{key}"), value),
        };
        let patch = pointer
            .rsplit('/')
            .filter(|key| !key.is_empty())
            .fold(value.clone(), |inner, key| json!({key: inner}));
        let subresource = if matches!(edit, Edit::Replicas) { "/scale" } else { "" };
        let request = self.world.request("PATCH", &format!("{path}{subresource}?fieldManager=second-writer"));
        let reply = request.body("application/merge-patch+json", patch.to_string()).send();
        // The object may not be there now, and then nothing was stored.
        if reply.status != 404 {
            assert_eq!(reply.status, 200, "{}", reply.text());
            self.stored.insert((path, pointer), value);
        }
    }

    /// Waits until all that was asked for has happened.
    fn settle(&mut self) {
        let (world, package, version) = (self.world, &self.package, VERSIONS[self.wanted]);
        if !self.is_installed {
            world.wait_gone(&self.extension);
            world.wait_gone(&deployment(package));
        } else if self.is_paused {
            world.wait_until(&self.extension, "the pause", |it| !condition(it, "Progressing").is_null());
        } else {
            world.reaches(&self.extension, version);
            let image = container(&world.get(&deployment(package)))["image"].clone();
            assert_eq!(image, format!("registry.invalid/{package}:{version}"));
            assert_eq!(world.get(&core(package, "configmaps", "settings"))["data"]["version"], version);
            assert_eq!(world.get(&format!("{}/shipped", self.widgets()))["spec"]["size"], self.wanted);
            let secret = world.get(&core(package, "secrets", "login"));
            let has_key = VERSIONS.map(|it| !secret["data"][format!("only-{it}")].is_null());
            assert_eq!(has_key, VERSIONS.map(|it| it == version), "each version's key in the Secret");
            self.ran.insert(self.wanted);
            self.highest = self.wanted;
        }
    }

    fn check(&self) {
        let mut objects = BTreeMap::new();
        for ((path, pointer), value) in &self.stored {
            let object = objects.entry(path).or_insert_with(|| self.world.get(path));
            assert_eq!(object.pointer(pointer), Some(value), "{pointer} of {path} is lost: {object}");
            assert!(object["metadata"]["deletionTimestamp"].is_null(), "{path} is being deleted");
        }
    }
}

impl Drop for Model<'_> {
    fn drop(&mut self) {
        if panicking() {
            eprintln!("The steps of {}:\n  {}", self.package, self.log.join("\n  "));
        }
    }
}

#[test]
fn no_interleaving_loses_what_another_writer_stored_or_keeps_the_controller_writing() {
    let seeds = std::env::var("OLM_MODEL_SEEDS").unwrap_or_else(|_| SEEDS.into());
    let seeds = seeds.split(',').map(|seed| seed.parse().expect("OLM_MODEL_SEEDS lists numbers"));
    let (world, restarts) = (&World::private(), &Mutex::new(()));
    let run = |seed| {
        let mut model = Model::new(world, restarts, seed);
        model.run(steps(seed));
        model
    };
    let models: Vec<_> = scope(|threads| {
        let running: Vec<_> = seeds.map(|seed| threads.spawn(move || run(seed))).collect();
        running.into_iter().map(|thread| thread.join().expect("a seed failed")).collect()
    });
    until("the controller's writes to end", || {
        let before = writes(world, "");
        sleep(QUIET);
        writes(world, "") == before
    });
    models.iter().for_each(Model::check);
}
