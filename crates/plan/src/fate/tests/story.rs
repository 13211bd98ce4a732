//! One extension and one object: revisions ship it, others write to it, and each fate is carried out.

use std::sync::Arc;

use olm_api::object_set::CollisionProtection;
use olm_api::revision::Amendment;
use olm_api::{ClusterObjectSet, Revision, keys};
use olm_bundle::fields::text;
use olm_cluster::{Kind, MANAGER, Target};
use serde_json::{Value, json};

pub use super::server::{Server, object};
use crate::Family;
use crate::fate::{Facts, Fate, Situation, Update, fate};

pub struct Story {
    pub server: Server,
    pub facts: Facts,
    pub protection: CollisionProtection,
    /// The other families that have a revision in force.
    pub neighbours: Vec<&'static str>,
    pub extension: Value,
    name: &'static str,
    /// The revisions in force, oldest first, each with its manifest.
    revisions: Vec<(Revision, Value)>,
}

impl Story {
    pub fn of(name: &'static str) -> Self {
        let source = json!({"sourceType": "Catalog", "catalog": {"packageName": name}});
        Self {
            server: Server::default(),
            facts: Facts::default(),
            protection: CollisionProtection::Prevent,
            neighbours: Vec::new(),
            extension: json!({"metadata": {"name": name}, "spec": {"namespace": "home", "source": source}}),
            name,
            revisions: Vec::new(),
        }
    }

    pub fn installed(manifest: Value) -> Self {
        let mut story = Self::of("app");
        assert_eq!(story.ship(manifest), "Create");
        story
    }

    /// An extension that may adopt, and an object that `manager` has made.
    pub fn adopting(manager: &str, existing: &Value) -> Self {
        let mut story = Self { protection: CollisionProtection::IfNoController, ..Self::of("app") };
        story.server.update(manager, existing);
        story
    }

    /// As release 85e938c applied it: as shipped, and with an owner reference.
    pub fn inherited(mut manifest: Value) -> Self {
        let mut story = Self::of("app");
        story.add(manifest.clone(), json!({keys::OUTCOME: "Succeeded"}));
        manifest["metadata"]["labels"] = json!({keys::OWNER_NAME: "app"});
        manifest["metadata"]["annotations"] = json!({keys::REVISION: "1", keys::PACKAGE_NAME: "app"});
        manifest["metadata"]["ownerReferences"] = json!([story.revisions[0].0.as_owner()]);
        story.server.apply(MANAGER, &manifest);
        story
    }

    /// Rolls out a new revision, which succeeds unless it is refused.
    pub fn ship(&mut self, manifest: Value) -> String {
        self.add(manifest, json!({}));
        self.finish()
    }

    /// Adds a revision with these annotations, and does nothing yet.
    pub fn add(&mut self, manifest: Value, mut annotations: Value) {
        let number = self.revisions.last().map_or(1, |(it, _)| it.number() + 1);
        annotations[keys::PACKAGE_NAME] = self.name.into();
        let name = format!("{}-{number}", self.name);
        let labels = json!({keys::OWNER_KIND: "ClusterExtension"});
        let set = json!({
            "metadata": {"name": name, "uid": name, "labels": labels, "annotations": annotations},
            "spec": {"lifecycleState": "Active", "revision": number, "collisionProtection": "Prevent"},
        });
        self.revisions.push((serde_json::from_value::<ClusterObjectSet>(set).unwrap().into(), manifest));
    }

    /// A pass of the newest revision, which then replaces the others unless it was refused.
    pub fn finish(&mut self) -> String {
        let outcome = self.pass();
        if !outcome.starts_with("Refuse") {
            self.revisions.drain(..self.revisions.len() - 1);
            self.amend(&Amendment::Succeeded);
        }
        outcome
    }

    pub fn amend(&mut self, amendment: &Amendment) {
        let (revision, _) = self.revisions.last_mut().unwrap();
        let mut set = ClusterObjectSet::clone(revision);
        set.metadata.annotations.get_or_insert_default().extend(amendment.entries());
        *revision = set.into();
    }

    /// A pass of the newest revision.
    pub fn pass(&mut self) -> String {
        self.carry_out(self.next())
    }

    /// A pass of the oldest revision in force.
    pub fn pass_of_oldest(&mut self) -> String {
        self.carry_out(self.fate_in(0, true))
    }

    /// The newest revision is torn down.
    pub fn drop_it(&mut self) -> String {
        self.carry_out(self.fate_in(self.revisions.len() - 1, false))
    }

    pub fn uninstall_with_data(&mut self) {
        self.extension["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        self.extension["spec"]["uninstall"] = json!({"data": "Delete"});
    }

    /// What the next pass would do.
    pub fn next(&self) -> Fate {
        self.fate_in(self.revisions.len() - 1, true)
    }

    pub fn live(&self, pointer: &str) -> Value {
        self.server.get().and_then(|live| live.pointer(pointer).cloned()).unwrap_or_default()
    }

    #[track_caller]
    pub fn is_at_rest(&mut self) {
        assert_eq!(self.pass(), "Leave(Unchanged)");
    }

    fn fate_in(&self, index: usize, is_wanted: bool) -> Fate {
        let (revision, manifest) = &self.revisions[index];
        let family = Family {
            name: self.name.into(),
            extension: Some(Arc::new(serde_json::from_value(self.extension.clone()).unwrap())),
            history: self.revisions.iter().map(|(it, _)| it.clone()).collect(),
        };
        let situation = Situation {
            target: &target(manifest),
            revision,
            family: &family,
            protection: self.protection,
            earlier: &self.revisions[..index],
            is_active: &|other| self.neighbours.contains(&other),
            facts: &self.facts,
        };
        fate(is_wanted.then(|| manifest.clone()), self.server.get().as_ref(), &situation)
    }

    fn carry_out(&mut self, fate: Fate) -> String {
        use crate::fate::Refusal::Shared;
        if let Fate::Share { patch: Some(patch), .. } | Fate::Refuse(Shared { patch: Some(patch), .. }) =
            &fate
        {
            self.server.patch(patch);
        }
        match fate {
            Fate::Create(object) => {
                self.server.apply(MANAGER, &object);
                "Create".into()
            }
            Fate::Update(Update { object, preparation, .. }) => {
                preparation.inspect(|patch| self.server.patch(patch));
                self.server.apply(MANAGER, &object);
                "Update".into()
            }
            Fate::Recreate(recreation) => {
                self.server = Server::default();
                self.server.apply(MANAGER, &recreation.object);
                recreation.additions.inspect(|patch| self.server.patch(patch));
                format!("Recreate({})", recreation.field)
            }
            Fate::Share { with, patch } => {
                format!(
                    "Share({}){}",
                    with.unwrap_or_default(),
                    if patch.is_some() { ", patched" } else { "" }
                )
            }
            Fate::Refuse(refusal) => format!("Refuse: {refusal}"),
            Fate::Keep(data) => format!("Keep: {data}"),
            other => format!("{other:?}"),
        }
    }
}

fn target(manifest: &Value) -> Target {
    let (api_version, name) = (text(&manifest["apiVersion"]), text(&manifest["kind"]));
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let plural = format!("{}s", name.to_lowercase());
    Arc::new(Kind {
        group: group.into(),
        version: version.into(),
        name: name.into(),
        plural,
        namespaced: true,
    })
    .locate(manifest)
}

pub fn config_map(data: Value) -> Value {
    object("v1", "ConfigMap", json!({"data": data}))
}

pub fn secret(data: Value) -> Value {
    object("v1", "Secret", json!({"data": data}))
}

pub fn widget(spec: Value) -> Value {
    object("example.com/v1", "Widget", json!({"spec": spec}))
}

pub fn deployment(spec: Value) -> Value {
    object("apps/v1", "Deployment", json!({"spec": spec}))
}

pub fn service(spec: Value) -> Value {
    object("v1", "Service", json!({"spec": spec}))
}

pub fn role(fields: Value) -> Value {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", fields)
}

/// A Deployment whose one container has these fields, at [`CONTAINER`].
pub fn running(mut container: Value) -> Value {
    container["name"] = "main".into();
    deployment(json!({"template": {"spec": {"containers": [container]}}}))
}

pub const CONTAINER: &str = "/spec/template/spec/containers/0";

pub fn annotated(mut manifest: Value, key: &str, value: &str) -> Value {
    manifest["metadata"]["annotations"][key] = value.into();
    manifest
}
