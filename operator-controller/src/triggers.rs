//! Which change to the cluster calls for which reconcile.

use std::sync::Arc;

use kube::api::ObjectMeta;
use olm_api::conditions::{self, READY, SERVING};
use olm_api::{ClusterCatalog, ClusterExtension, ClusterObjectSet, ExtensionAction, Revision, keys};

use olm_cluster::{Apis, Kind, kinds};
use olm_plan::Family;

use crate::cache::Summary;
use crate::context::Context;
use crate::extension::helm_release;

/// An object before or after a change, if it existed then.
pub type Version<'a, K> = Option<&'a Arc<K>>;

impl Context {
    pub fn catalog_changed(&self, old: Version<ClusterCatalog>, new: Version<ClusterCatalog>) {
        let relevant = |catalog: &Arc<ClusterCatalog>| {
            let status = catalog.status.clone().unwrap_or_default();
            let serving = conditions::is_true(&status.conditions, SERVING);
            let spec = (catalog.spec.priority, catalog.spec.availability_mode);
            let pull_secret = catalog.spec.source.image.as_ref().and_then(|image| image.pull_secret.clone());
            let spec = (spec, pull_secret, catalog.spec.verify.clone());
            (spec, catalog.metadata.labels.clone(), serving, status.content_digest, status.urls)
        };
        if old.map(relevant) != new.map(relevant) {
            self.wake_all_extensions();
        }
    }

    pub fn extension_changed(&self, old: Version<ClusterExtension>, new: Version<ClusterExtension>) {
        let Some(extension) = new.or(old) else { return };
        let name = Family::name_of(extension);
        let published = |extension: &Arc<ClusterExtension>| {
            let status = extension.status.as_ref()?;
            // A dependent quotes the error of a dependency that isn't ready.
            let ready =
                conditions::find(&status.conditions, READY).map(|it| (it.status.clone(), it.message.clone()));
            Some((ready, status.dependencies.clone(), status.available_upgrade.clone()))
        };
        let edited = old.zip(new).is_none_or(|(old, new)| is_edited(&old.metadata, &new.metadata));
        let republished = old.and_then(published) != new.and_then(published);
        let linked = self.update_roster(extension);
        if edited {
            self.revision_queue.wake(&name);
            self.action_queue.wake(&name);
            self.relink_providers(&name, old, new);
        }
        if edited || republished {
            self.wake_consumers(&name);
            linked.iter().chain([&name]).for_each(|name| self.extension_queue.wake(name));
        }
    }

    pub fn set_changed(&self, old: Version<ClusterObjectSet>, new: Version<ClusterObjectSet>) {
        for name in [old, new].into_iter().flatten().map(|set| Revision::family_of(set)) {
            if old.zip(new).is_none_or(|(old, new)| is_edited(&old.metadata, &new.metadata)) {
                self.revision_queue.wake(&name);
                self.action_queue.wake(&name);
                self.wake_consumers(&name);
            }
            let Some(extension) = self.extensions.group(&name).pop() else { continue };
            let linked = self.update_roster(&extension);
            // The status that goes with a success follows at once, and the extension needs both.
            let half_reported =
                old.zip(new).is_some_and(|(old, new)| !has_succeeded(old) && has_succeeded(new));
            if !half_reported {
                linked.iter().chain([&name]).for_each(|name| self.extension_queue.wake(name));
            }
        }
    }

    pub fn run_changed(&self, old: Version<ExtensionAction>, new: Version<ExtensionAction>) {
        let Some(run) = new.or(old) else { return };
        let name = keys::label_value(&run.spec.extension);
        let has_ended = |run: &Arc<ExtensionAction>| run.ending().is_some();
        let is_news = old.map(has_ended) != new.map(has_ended);
        if is_news {
            self.action_queue.wake(&name);
        }
        // A step quotes its own run, and waits for the end of any other.
        if is_news || run.metadata.annotations.iter().any(|all| all.contains_key(keys::REVISION)) {
            self.extension_queue.wake(&name);
            self.revision_queue.wake(&name);
        }
    }

    pub fn helm_release_changed(&self, old: Version<Summary>, new: Version<Summary>) {
        new.or(old)
            .and_then(|index| helm_release::family_of(index))
            .inspect(|name| self.extension_queue.wake(name));
    }

    pub fn object_changed(&self, kind: &Kind, family: &str, came_or_went: bool) {
        self.revision_queue.wake(family);
        if kind.is(&kinds::JOB) {
            self.action_queue.wake(family);
        } else if kind.is_workload() {
            self.wake_consumers(family);
        }
        let may_be_a_copy = || {
            let is_bound = |it: &Arc<ClusterExtension>| !it.spec.customization.integrations.is_empty();
            (kind.is(&kinds::SECRET) || kind.is(&kinds::CONFIG_MAP))
                && self.extensions.group(family).iter().any(is_bound)
        };
        // Status lists what earlier revisions have left.
        let may_be_listed = || {
            let Some(extension) = self.extensions.group(family).pop() else { return false };
            let has_some = extension.status.as_ref().is_some_and(|status| !status.kept.is_empty());
            has_some && kind.is(&kinds::CRD)
                || self.family(family).kept_kinds().any(|it| it == (&kind.group, &kind.name))
        };
        if kind.name == "OperatorCondition" || came_or_went && may_be_listed() || may_be_a_copy() {
            self.extension_queue.wake(family);
        }
    }

    pub fn apis_changed(&self, old: &Apis, new: &Apis) {
        if !old.has_the_same_platform(new) {
            self.wake_all_extensions();
        }
        if !old.serves_the_same(new) {
            let waits = |set: &Arc<ClusterObjectSet>| {
                set.status.as_ref().is_none_or(|s| !s.omitted.is_empty()) || !has_succeeded(set)
            };
            let waiting = self.sets.all().into_iter().filter(waits);
            waiting.for_each(|set| self.revision_queue.wake(&Revision::family_of(&set)));
        }
    }

    /// New credentials may be what a pull was waiting for.
    pub async fn follow_pull_secrets(&self) {
        let mut changes = self.pull_secrets.changes();
        while changes.changed().await.is_ok() {
            self.wake_all_extensions();
        }
    }

    /// A provider that is on its way out may be waiting for this consumer.
    fn relink_providers(
        &self,
        consumer: &str,
        old: Version<ClusterExtension>,
        new: Version<ClusterExtension>,
    ) {
        let mut consumers = self.roster.consumers.lock();
        for provider in old.iter().flat_map(|old| old.spec.providers()).map(keys::label_value) {
            if consumers.get_mut(&provider).is_some_and(|all| all.remove(consumer) && all.is_empty()) {
                consumers.remove(&provider);
            }
            self.extension_queue.wake(&provider);
        }
        for provider in new.iter().flat_map(|new| new.spec.providers()) {
            consumers.entry(keys::label_value(provider)).or_default().insert(consumer.into());
        }
    }

    fn wake_consumers(&self, provider: &str) {
        let consumers = self.roster.consumers.lock();
        consumers.get(provider).into_iter().flatten().for_each(|name| self.extension_queue.wake(name));
    }

    fn wake_all_extensions(&self) {
        self.extensions
            .all()
            .iter()
            .for_each(|extension| self.extension_queue.wake(&Family::name_of(extension)));
    }
}

fn has_succeeded(set: &Arc<ClusterObjectSet>) -> bool {
    Revision::from(set.clone()).has_succeeded()
}

/// Whether more changed than status and finalizers. Reacting to our own status would defeat the backoff.
fn is_edited(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    let declared = || {
        new.labels.iter().any(|labels| labels.contains_key(keys::AUTOMATIC)) && {
            let managers = |metadata: &ObjectMeta| metadata.managed_fields.as_ref().map(Vec::len);
            managers(old) != managers(new)
        }
    };
    let is_orphaning =
        |metadata: &ObjectMeta| metadata.finalizers.iter().flatten().any(|name| name == "orphan");
    (&old.uid, old.generation, &old.deletion_timestamp) != (&new.uid, new.generation, &new.deletion_timestamp)
        || (&old.labels, &old.annotations, &old.owner_references)
            != (&new.labels, &new.annotations, &new.owner_references)
        || is_orphaning(old) != is_orphaning(new)
        || declared()
}
