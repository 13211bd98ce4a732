//! Deletes objects without the garbage collector taking the data that they own.

use std::time::Duration;

use olm_api::extension::DataPolicy;
use olm_bundle::fields::{items, text};
use olm_cluster::{Error, Propagation, Target, kinds};
use olm_plan::inventory::{Reach, claims_of, dependents};
use serde::de::IgnoredAny;
use serde_json::json;

use super::pass::Pass;
use super::settle::Found;

/// The StatefulSet controller ties claims to their set for as long as its cache has the old retention policy.
const POLICY_SWITCH: Duration = Duration::from_secs(1);

impl Pass<'_> {
    /// Deletes an object that is about to be made again, and tells whether it is gone already.
    pub async fn delete_for_recreation(
        &self,
        target: &Target,
        found: &Found,
        keeps_pods: bool,
    ) -> Result<bool, Error> {
        if keeps_pods {
            return self.writer.delete(target, &found.summary.metadata, Propagation::Orphan).await;
        }
        self.detach_data(&[(target, found)], &Reach::everything()).await?;
        self.delete(target, found).await
    }

    /// Readies workloads for their deletion: their data is detached or, if it is to be deleted, goes with them.
    pub async fn prepare_deletion(
        &self,
        workloads: &[(&Target, &Found)],
        reach: &Reach,
    ) -> Result<(), Error> {
        if self.family.data_policy() == DataPolicy::Keep {
            return self.detach_data(workloads, reach).await;
        }
        for (workload, found) in workloads {
            for (claim, object) in claims_of(workload, &found.object, &self.context.reader).await? {
                self.writer.delete_by_uid(&claim, text(&object["metadata"]["uid"])).await?;
            }
        }
        Ok(())
    }

    /// Anything but a workload goes only as it was read, since it may have gained data meanwhile.
    pub async fn delete(&self, target: &Target, found: &Found) -> Result<bool, Error> {
        match target.kind.is_workload() {
            true => self.writer.delete_by_uid(target, text(&found.object["metadata"]["uid"])).await,
            false => self.writer.delete(target, &found.summary.metadata, Propagation::Background).await,
        }
    }

    async fn detach_data(&self, owners: &[(&Target, &Found)], reach: &Reach) -> Result<(), Error> {
        for (target, found) in owners.iter().filter(|(target, _)| target.kind.is(&kinds::STATEFUL_SET)) {
            if found.object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" {
                let patch =
                    json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
                self.writer.patch::<IgnoredAny>(target, &patch).await?;
                tokio::time::sleep(POLICY_SWITCH).await;
            }
        }
        let owners: Vec<_> = owners.iter().map(|(target, found)| (*target, &found.object)).collect();
        for (target, dependent) in dependents(&owners, reach, &self.apis, &self.context.reader).await? {
            let metadata = &dependent["metadata"];
            let mut references = items(&metadata["ownerReferences"]).to_vec();
            references.retain(|it| owners.iter().all(|(_, owner)| owner["metadata"]["uid"] != it["uid"]));
            tracing::info!(%target, "keeping an object that may hold data, although its owner goes");
            // These are not the extension's objects, so its account need have no rights on them.
            let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "ownerReferences": references}});
            self.context.writer.patch::<IgnoredAny>(&target, &patch).await?;
        }
        Ok(())
    }
}
