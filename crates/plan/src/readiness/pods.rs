//! Why a workload's pods don't run, in a user's words.
//!
//! Whoever may read an extension's status need not be allowed to read its logs. So nothing that a container wrote
//! is quoted: no termination message, and no output of a probe.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use olm_api::conditions::shorten;
use olm_bundle::fields::{items, name, text};
use olm_cluster::{Error, List, Objects, Target, kinds};
use serde::Deserialize;
use serde_json::Value;

use super::condition;

/// Of a large workload, only this many pods are looked at.
const PODS: usize = 100;
const MESSAGE_BYTES: usize = 512;
/// The reasons of Events that say why a pod isn't made, or its containers aren't started.
const OBSTACLES: [&str; 4] = ["FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"];

/// What is wrong with a workload's pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    /// The cause, as a sentence.
    pub message: String,
    /// Whether a container has failed to start or to keep running. Other troubles may well pass by themselves.
    pub is_failure: bool,
}

/// The worst trouble among the pods of a workload that is not ready.
pub async fn trouble(workload: &Target, objects: &impl Objects) -> Result<Option<Trouble>, Error> {
    let Some(object) = objects.object(workload).await? else { return Ok(None) };
    let mut pods = pods_of(&object, objects).await?;
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    // The newest first: during a rollout, those are the ones that hold it up.
    pods.sort_by(|a, b| {
        text(&b["metadata"]["creationTimestamp"]).cmp(text(&a["metadata"]["creationTimestamp"]))
    });
    if let Some(worst) = pods.iter().filter_map(of_pod).min_by_key(|trouble| !trouble.is_failure) {
        return Ok(Some(worst));
    }
    // Only Events tell why a pod is stuck before its first container, or why a Job or a StatefulSet makes none.
    let pending = pods.iter().find(|pod| pod["status"]["phase"] == "Pending");
    let about =
        format!("type=Warning,involvedObject.uid={}", text(&pending.unwrap_or(&object)["metadata"]["uid"]));
    let events = List { fields: about, ..List::of(&kinds::EVENT).within(&workload.namespace) };
    let events = events.first(PODS, objects).await?;
    let obstacle = events.iter().rfind(|event| OBSTACLES.contains(&text(&event["reason"])));
    Ok(obstacle.map(|event| {
        let subject =
            pending.map_or("its pods are refused".into(), |pod| format!("pod {} can't start", name(pod)));
        Trouble { message: format!("{subject}: {}", quote(&event["message"])), is_failure: false }
    }))
}

/// Some pods of a workload. Scaffolded operators have the same labels, so those of other owners are left out.
pub async fn pods_of(workload: &Value, objects: &impl Objects) -> Result<Vec<Value>, Error> {
    let selector = LabelSelector::deserialize(&workload["spec"]["selector"]).ok();
    let Some(selector) = selector.and_then(|it| Selector::try_from(it).ok()) else {
        return Ok(Vec::from_iter((workload["kind"] == "Pod").then(|| workload.clone())));
    };
    let list = List::of(&kinds::POD).within(text(&workload["metadata"]["namespace"]));
    let mut pods = list.labelled(selector.to_string()).first(PODS, objects).await?;
    pods.retain(|pod| {
        let replica_set =
            format!("{}-{}", name(workload), text(&pod["metadata"]["labels"]["pod-template-hash"]));
        let mut controllers =
            items(&pod["metadata"]["ownerReferences"]).iter().filter(|it| it["controller"] == true);
        controllers.all(|owner| owner["uid"] == workload["metadata"]["uid"] || owner["name"] == replica_set)
    });
    Ok(pods)
}

fn of_pod(pod: &Value) -> Option<Trouble> {
    let (status, name) = (&pod["status"], name(pod));
    let mut containers =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    if let Some(cause) = containers.clone().find_map(|container| of_container(container, pod)) {
        return Some(Trouble { message: format!("pod {name}: {cause}"), is_failure: true });
    }
    let message = match condition(pod, "PodScheduled").filter(|it| it["status"] == "False") {
        Some(it) => {
            format!("pod {name} can't be scheduled ({}): {}", text(&it["reason"]), quote(&it["message"]))
        }
        None if status["phase"] == "Failed" => {
            format!("pod {name} has failed ({}): {}", text(&status["reason"]), quote(&status["message"]))
        }
        None => {
            let unready = containers.find(|it| it["ready"] == false && it["state"]["running"].is_object())?;
            format!("pod {name}: container {} runs, but is not ready", text(&unready["name"]))
        }
    };
    Some(Trouble { message, is_failure: false })
}

/// The words stay the same all through a crash loop, in which a container waits, runs and ends by turns.
fn of_container(container: &Value, pod: &Value) -> Option<String> {
    let (name, state) = (text(&container["name"]), &container["state"]);
    // Status has the image as the runtime knows it, which may be a bare digest.
    let mut specs = items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]));
    let image = text(&specs.find(|it| it["name"] == name).unwrap_or(container)["image"]);
    let waiting = &state["waiting"];
    // A server that ends without an error is restarted too.
    let is_done =
        state["terminated"]["exitCode"] == 0 && container["lastState"]["terminated"]["exitCode"] != 0;
    match text(&waiting["reason"]) {
        _ if container["ready"] == true || is_done => return None,
        "" | "ContainerCreating" | "PodInitializing" | "CrashLoopBackOff" | "RunContainerError" => {}
        reason => {
            return Some(format!(
                "container {name} with image {image}: {reason}: {}",
                quote(&waiting["message"])
            ));
        }
    }
    let end = [state, &container["lastState"]].into_iter().find_map(|it| it.get("terminated"))?;
    let how = if pod["spec"]["restartPolicy"] == "Never" {
        "has failed"
    } else {
        "keeps ending (CrashLoopBackOff)"
    };
    Some(format!(
        "container {name} with image {image} {how}: exit code {} ({})",
        end["exitCode"],
        text(&end["reason"])
    ))
}

fn quote(message: &Value) -> String {
    shorten(text(message), MESSAGE_BYTES).replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn words(status: Value) -> Option<String> {
        let spec = json!({"containers": [{"name": "main", "image": "kite:2"}]});
        of_pod(&json!({"metadata": {"name": "p"}, "spec": spec, "status": status})).map(|it| it.message)
    }

    fn container(state: Value, last: Value) -> Value {
        json!({"containerStatuses": [{"name": "main", "ready": false, "state": state, "lastState": last}]})
    }

    #[test]
    fn a_crash_loop_reads_the_same_in_each_of_its_states_and_quotes_no_log() {
        let ended = json!({"terminated": {"exitCode": 3, "reason": "Error", "message": "password=hunter2"}});
        for state in
            [json!({"waiting": {"reason": "CrashLoopBackOff"}}), json!({"running": {}}), ended.clone()]
        {
            assert_eq!(
                words(container(state, ended.clone())).unwrap(),
                "pod p: container main with image kite:2 keeps ending (CrashLoopBackOff): exit code 3 (Error)",
            );
        }
    }

    #[test]
    fn a_container_that_ends_well_is_trouble_only_if_it_does_so_again() {
        let ended = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
        assert_eq!(words(container(ended.clone(), json!({}))), None);
        assert!(words(container(ended.clone(), ended)).unwrap().ends_with("exit code 0 (Completed)"));
    }

    #[test]
    fn an_evicted_pod_and_a_failing_probe_are_named() {
        let said = words(json!({"phase": "Failed", "reason": "Evicted", "message": "low on\nmemory"}));
        assert_eq!(said.unwrap(), "pod p has failed (Evicted): low on memory");
        let said = words(container(json!({"running": {}}), json!({})));
        assert_eq!(said.unwrap(), "pod p: container main runs, but is not ready");
    }

    #[test]
    fn a_missing_image_and_an_unschedulable_pod_are_named() {
        let pulling = json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}});
        let said = words(container(pulling, json!({})));
        assert_eq!(said.unwrap(), "pod p: container main with image kite:2: ErrImagePull: not found");
        let homeless = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes"});
        let said = words(json!({"conditions": [homeless]}));
        assert_eq!(said.unwrap(), "pod p can't be scheduled (Unschedulable): 0/1 nodes");
        assert_eq!(words(container(json!({"waiting": {"reason": "ContainerCreating"}}), json!({}))), None);
    }
}
