//! An object of a revision, as it is to be applied now.

use olm_api::object_set::CollisionProtection;
use olm_bundle::fields::set;
use olm_bundle::selection;
use olm_cluster::storage::Stored;
use olm_cluster::{Target, kinds};
use olm_plan::fate::Facts;
use olm_plan::webhooks::Exemptions;
use olm_plan::{Entry, Outline, access, integrations};
use serde_json::Value;

use super::certificates;
use super::pass::Pass;
use super::setback::Setback;
use crate::budget::Share;

/// An object that takes less than this once parsed never waits for memory.
const SMALL_BYTES: usize = 256 << 10;

/// An object that a revision wants.
pub struct Wanted {
    pub target: Target,
    /// Bytes, since each attempt consumes a parsed copy.
    pub manifest: Stored,
    pub protection: CollisionProtection,
    pub facts: Facts,
    /// The memory for its copies, and for the live object.
    pub _share: Option<Share>,
}

impl Pass<'_> {
    pub async fn wanted(
        &mut self,
        entry: &Entry,
        target: &Target,
        outline: &Outline,
    ) -> Result<Wanted, Setback> {
        let (phase, index) = entry.position;
        let mut manifest = self.content().await?.phases[phase][index].clone();
        let copies = if self.context.managed.get(target).is_some() { 3 } else { 2 };
        let _share = match entry.footprint > SMALL_BYTES {
            true => Some(self.context.budgets.objects.take(copies * entry.footprint).await),
            false => None,
        };
        // CRDs are most of the bytes, and need nothing else.
        if !target.kind.is(&kinds::CRD) || entry.trusts.is_some() {
            let mut object = manifest.decode()?;
            set(&mut object, &["metadata"], "name", target.name.as_str());
            if entry.lists_namespaces() {
                selection::set_targets(&mut object, &self.state.watched);
            } else if entry.follows {
                set(&mut object, &["metadata"], "namespace", target.namespace.as_str());
            }
            if let Some(issued) = entry.trusts.and_then(|index| self.state.certificates.get(&index)) {
                certificates::inject(&mut object, &issued.bundle);
            }
            if self.revision.is_generated() {
                self.fit_to_cluster(&mut object, target, outline).await?;
            }
            manifest = Stored::from(&object);
        }
        let facts = Facts { autoscaled: outline.is_autoscaled(target), ..Facts::default() };
        Ok(Wanted { target: target.clone(), manifest, protection: entry.protection, facts, _share })
    }

    /// What an extension's object needs beyond its manifest. None of it is stored, so it holds for older revisions.
    async fn fit_to_cluster(
        &self,
        object: &mut Value,
        target: &Target,
        outline: &Outline,
    ) -> Result<(), Setback> {
        let Self { context, family, revision, .. } = self;
        // Real bundles misspell fields of other operators' kinds. A create drops those, but an apply fails.
        // An admin is told instead.
        let definition = kinds::CRD.object("", &target.kind.resource_name());
        if context.managed.get(&definition).is_some()
            && !olm_bundle::is_added(object)
            && let Some(crd) = context.reader.get(&definition).await?
        {
            olm_bundle::crd::prune(&crd, object);
        }
        integrations::stamp(object, |name| self.state.bindings.digest(name));
        if target.kind.configures_webhooks() {
            let writer =
                &family.account(revision).map_or_else(|| context.username.clone(), |it| it.username());
            let (system_namespace, workloads) = (&context.settings.namespace, &outline.workloads);
            Exemptions { system_namespace, family: &family.name, writer, workloads }.add_to(object);
        }
        let extension = family.extension.as_ref().filter(|extension| access::concerns(target, extension));
        if let Some(revocation) = extension.and_then(|extension| access::revocation(object, extension)) {
            json_patch::merge(object, &revocation);
        }
        Ok(())
    }
}
