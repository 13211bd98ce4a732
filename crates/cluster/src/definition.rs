//! A CRD: its versions, and the objects that are stored under it.

use std::sync::Arc;

use olm_bundle::fields::{items, name, text, texts};
use serde_json::Value;

use crate::{Error, Kind, List, Objects, Target, kinds};

/// A CustomResourceDefinition as JSON.
#[derive(Clone, Copy)]
pub struct Definition<'a>(&'a Value);

impl<'a> Definition<'a> {
    /// Reads one.
    pub fn new(crd: &'a Value) -> Self {
        Self(crd)
    }

    /// Where it is.
    pub fn target(self) -> Target {
        kinds::CRD.object("", name(self.0))
    }

    /// `spec.versions`.
    pub fn versions(self) -> &'a [Value] {
        items(&self.0["spec"]["versions"])
    }

    /// The version of that name.
    pub fn version(self, name: &str) -> Option<&'a Value> {
        self.versions().iter().find(|version| version["name"] == name)
    }

    /// Whether it lists a version, served or not.
    pub fn has(self, version: &str) -> bool {
        self.version(version).is_some()
    }

    /// The names of the served versions.
    pub fn served(self) -> impl Iterator<Item = &'a str> {
        self.versions()
            .iter()
            .filter(|version| version["served"] == true)
            .map(|version| text(&version["name"]))
    }

    /// The name of the storage version.
    pub fn storage(self) -> &'a str {
        self.versions()
            .iter()
            .find(|version| version["storage"] == true)
            .map_or("", |version| text(&version["name"]))
    }

    /// The versions that objects may be stored at.
    pub fn stored_versions(self) -> impl Iterator<Item = &'a str> {
        texts(&self.0["status"]["storedVersions"])
    }

    /// Whether objects may be stored at a version that `next` drops, or that it would read without the
    /// conversion that it takes.
    pub fn must_migrate_for(self, next: &Definition) -> bool {
        let (loses_webhook, target) = (self.loses_webhook_to(next), self.migration_target(next));
        self.stored_versions().any(|version| !next.has(version) || loses_webhook && version != target)
    }

    fn loses_webhook_to(self, next: &Definition) -> bool {
        self.converts_by_webhook() && !next.converts_by_webhook()
    }

    /// Whether reading an object at another version than its stored one takes the operator.
    pub fn converts_by_webhook(self) -> bool {
        self.0["spec"]["conversion"]["strategy"] == "Webhook"
    }

    /// The custom resources, at one version.
    pub fn kind(self, version: &str) -> Arc<Kind> {
        let spec = &self.0["spec"];
        Arc::new(Kind {
            group: text(&spec["group"]).into(),
            version: version.into(),
            name: text(&spec["names"]["kind"]).into(),
            plural: text(&spec["names"]["plural"]).into(),
            namespaced: spec["scope"] == "Namespaced",
        })
    }

    /// The custom resources at the version that needs the least conversion.
    pub fn readable(self) -> Result<Arc<Kind>, Error> {
        let version =
            self.served().find(|version| *version == self.storage()).or_else(|| self.served().next());
        let unserved =
            || Error::other(format!("listing the objects of {}", self.target()), "no version is served");
        version.map(|version| self.kind(version)).ok_or_else(unserved)
    }

    /// The metadata of the custom resources.
    pub fn instances(self) -> Result<List, Error> {
        Ok(List::metadata_of(&self.readable()?))
    }

    /// Whether any custom resource exists. None can while the CRD's names have never been accepted.
    pub async fn has_instances(self, objects: &impl Objects) -> Result<bool, Error> {
        Ok(!self.was_never_served() && !self.instances()?.first(1, objects).await?.is_empty())
    }

    /// Once a CRD is established, it stays so.
    pub fn was_never_served(self) -> bool {
        let conditions = items(&self.0["status"]["conditions"]);
        let is_false = |type_| conditions.iter().any(|it| it["type"] == type_ && it["status"] == "False");
        is_false("Established") && is_false("NamesAccepted")
    }

    /// Whether the API server would refuse one of the two a name, because the other has it.
    pub fn clashes_with(self, other: Definition) -> bool {
        fn claimed(crd: &Value) -> impl Iterator<Item = String> {
            let names = &crd["spec"]["names"];
            let singular = names["singular"].as_str().unwrap_or(text(&names["kind"])).to_lowercase();
            let words = ["kind", "listKind", "plural"].into_iter().filter_map(|field| names[field].as_str());
            words.chain(texts(&names["shortNames"])).map(str::to_owned).chain([singular])
        }
        self.0["spec"]["group"] == other.0["spec"]["group"]
            && claimed(self.0).any(|name| claimed(other.0).any(|taken| taken == name))
    }

    /// The version that objects are moved to before `next` can replace this definition: preferably the one
    /// they are stored at anyway, and one that the running operator's webhook knows, if it has one. A webhook
    /// that is about to go takes them to their new storage version.
    pub fn migration_target<'b>(self, next: &Definition<'b>) -> &'b str {
        let names = || next.versions().iter().map(|version| text(&version["name"]));
        if self.loses_webhook_to(next) && self.has(next.storage()) {
            return next.storage();
        }
        (names().find(|version| *version == self.storage()))
            .or_else(|| {
                Some(next.storage()).filter(|version| !self.converts_by_webhook() || self.has(version))
            })
            .or_else(|| names().find(|version| self.has(version)))
            .unwrap_or(next.storage())
    }
}
