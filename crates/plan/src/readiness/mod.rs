//! Whether an object is ready, and if not, why.
//!
//! A set that a person wrote is judged by its [probes](probes) alone. An extension's workloads and claims are judged
//! by the rules here, which the probes' language can't express, whatever probes its revisions were stored with.

mod pods;
mod probes;
mod workloads;

use olm_api::Revision;
use olm_api::object_set::Probe;
use olm_bundle::fields::text;
use olm_cluster::{Error, Kind, Objects, Target, kinds};
pub use pods::{Trouble, pods_of, trouble};
pub use probes::standard as standard_probes;
use serde_json::Value;
pub use workloads::result_of_run;

use crate::fate::runs_once;

/// Whether the readiness of such an object is looked at.
pub fn is_judged(revision: &Revision, kind: &Kind) -> bool {
    has_own_rules(revision, kind) || probes(revision).iter().any(|probe| probes::may_select(probe, kind))
}

/// Whether that takes more of the object than its generation, its spec's replicas, `updateStrategy` and
/// `suspend`, and its status without lists or maps other than conditions.
pub fn needs_whole_object(revision: &Revision, kind: &Kind) -> bool {
    // Only its annotations tell whether a pod is a hook.
    has_own_rules(revision, kind) && kind.is(&kinds::POD) || probes::need_whole_object(probes(revision), kind)
}

/// Why the object is not ready, if it isn't, as the rest of a sentence about it.
pub fn failure(revision: &Revision, kind: &Kind, object: &Value) -> Option<String> {
    match has_own_rules(revision, kind) {
        true if runs_once(object, revision) => workloads::run(object),
        true => workloads::failure(&kind.name, object),
        false => probes::failure(probes(revision), kind, object),
    }
}

/// A line of the Available condition, in upstream's form.
pub fn describe(target: &Target, failure: &str) -> String {
    let Target { kind, namespace, name } = target;
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("Object {}.{} {namespace}{slash}{name}: {failure}", kind.name, kind.api_version())
}

/// Whether a claim is bound only once a pod uses it. Then it is that pod which tells whether all is well.
pub async fn waits_for_consumer(claim: &Target, objects: &impl Objects) -> Result<bool, Error> {
    let claim = objects.object(claim).await?.unwrap_or_default();
    let class = text(&claim["spec"]["storageClassName"]);
    if class.is_empty() || claim["status"]["phase"] != "Pending" {
        return Ok(false);
    }
    let class = objects.object(&kinds::STORAGE_CLASS.object("", class)).await?;
    Ok(class.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer"))
}

fn has_own_rules(revision: &Revision, kind: &Kind) -> bool {
    revision.is_generated() && (kind.is_workload() || kind.is(&kinds::VOLUME_CLAIM))
}

fn probes(revision: &Revision) -> &[Probe] {
    &revision.spec.progression_probes
}

fn condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == type_)
}
