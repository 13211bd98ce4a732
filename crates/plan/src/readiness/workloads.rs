//! When a workload has rolled out, as `kubectl rollout status` and kstatus have it.
//!
//! Two rules are stricter than theirs: where a pod is wanted one must be available, and a Job must have completed.

use olm_bundle::fields::text;
use serde_json::Value;

use super::condition;

pub fn failure(kind: &str, object: &Value) -> Option<String> {
    let unobserved =
        object["status"]["observedGeneration"].as_i64() < object["metadata"]["generation"].as_i64();
    match kind {
        "CronJob" => None,
        "Pod" if result_of_run(object).is_none() => {
            let is_ready = condition(object, "Ready").is_some_and(|it| it["status"] == "True");
            (!is_ready).then(|| "it is not ready".into())
        }
        "Job" | "Pod" => run(object),
        "PersistentVolumeClaim" => {
            let phase = object["status"]["phase"].as_str().unwrap_or("Pending");
            (phase != "Bound").then(|| format!("it is {phase}, and not bound to a volume"))
        }
        _ if unobserved => Some("its controller has not seen the latest change yet".into()),
        "Deployment" | "ReplicaSet" => deployment(kind, object),
        "StatefulSet" => stateful_set(object),
        _ => daemon_set(object),
    }
}

/// Whether a Job or a Pod succeeded, once it has ended.
pub fn result_of_run(object: &Value) -> Option<bool> {
    let has = |type_| condition(object, type_).is_some_and(|it| it["status"] == "True");
    let phase = &object["status"]["phase"];
    (has("Complete") || phase == "Succeeded")
        .then_some(true)
        .or((has("Failed") || phase == "Failed").then_some(false))
}

/// Kubernetes leaves out a counter that is zero.
fn count(object: &Value, counter: &str) -> i64 {
    object["status"][counter].as_i64().unwrap_or(0)
}

fn wanted(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn short(count: i64, wanted: i64, what: &str) -> Option<String> {
    (count < wanted).then(|| format!("{count} of {wanted} pods are {what}"))
}

fn surplus(count: i64, what: &str) -> Option<String> {
    (count > 0)
        .then(|| format!("{count} {what} pod{} still running", if count == 1 { " is" } else { "s are" }))
}

fn deployment(kind: &str, object: &Value) -> Option<String> {
    let (wanted, running) = (wanted(object), count(object, "replicas"));
    let updated = if kind == "Deployment" { count(object, "updatedReplicas") } else { running };
    let is_false = |type_| condition(object, type_).filter(|it| it["status"] == "False");
    let counts = (short(updated, wanted, "updated"))
        .or_else(|| short(count(object, "availableReplicas"), wanted, "available"))
        .or_else(|| {
            (running > updated).then(|| "its new pods are not available yet, or old ones are ending".into())
        })
        .or_else(|| surplus(running - wanted, "surplus"));
    let refused = condition(object, "ReplicaFailure").filter(|it| it["status"] == "True" && counts.is_some());
    if let Some(refused) = refused {
        return Some(format!("its pods are refused: {}", text(&refused["message"])));
    }
    let overdue = is_false("Progressing").filter(|it| it["reason"] == "ProgressDeadlineExceeded");
    counts
        .or(overdue.map(|_| "it has exceeded its progress deadline".into()))
        .or(is_false("Available").filter(|_| wanted > 0).map(|_| "it is not available".into()))
}

fn stateful_set(object: &Value) -> Option<String> {
    let (wanted, strategy) = (wanted(object), &object["spec"]["updateStrategy"]);
    let has_a_pod = || {
        (wanted > 0 && count(object, "availableReplicas") == 0)
            .then(|| format!("0 of {wanted} pods are available"))
    };
    // Pods stay at the old revision until someone deletes them.
    if strategy["type"] == "OnDelete" {
        return has_a_pod();
    }
    let partition = strategy["rollingUpdate"]["partition"].as_i64();
    let is_halfway =
        partition.is_none() && object["status"]["currentRevision"] != object["status"]["updateRevision"];
    short(count(object, "readyReplicas"), wanted, "ready")
        .or_else(has_a_pod)
        .or_else(|| surplus(count(object, "replicas") - wanted, "surplus"))
        .or_else(|| short(count(object, "updatedReplicas"), wanted - partition.unwrap_or(0), "updated"))
        .or_else(|| is_halfway.then(|| "its rolling update has not ended".into()))
}

fn daemon_set(object: &Value) -> Option<String> {
    let wanted = count(object, "desiredNumberScheduled");
    let rolls = object["spec"]["updateStrategy"]["type"] != "OnDelete";
    short(count(object, "currentNumberScheduled"), wanted, "scheduled")
        .or_else(|| short(count(object, "updatedNumberScheduled"), wanted, "updated").filter(|_| rolls))
        .or_else(|| short(count(object, "numberAvailable"), wanted, "available"))
}

/// Why a Job, or a Pod that must run to its end, has not succeeded.
pub fn run(object: &Value) -> Option<String> {
    match result_of_run(object) {
        Some(true) => None,
        Some(false) => {
            let reason = condition(object, "Failed").and_then(|it| it["reason"].as_str());
            Some(format!("it has failed{}", reason.map(|it| format!(" ({it})")).unwrap_or_default()))
        }
        None if object["spec"]["suspend"] == true => None,
        None => Some("it has not completed yet".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(kind: &str, spec: Value, mut status: Value) -> String {
        status.as_object_mut().unwrap().entry("observedGeneration").or_insert(json!(2));
        failure(kind, &json!({"metadata": {"generation": 2}, "spec": spec, "status": status}))
            .unwrap_or("ready".into())
    }

    #[test]
    fn a_deployment_is_ready_when_only_new_pods_run_and_all_are_available() {
        let counts = |running, updated, available| {
            let conditions = [json!({"type": "Available", "status": "True"})];
            json!({"replicas": running, "updatedReplicas": updated, "availableReplicas": available, "conditions": conditions})
        };
        let refused = json!({"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}]});
        for (replicas, status, wanted) in [
            (2, counts(2, 2, 2), "ready"),
            (0, json!({}), "ready"),
            (1, json!({"observedGeneration": 1}), "its controller has not seen the latest change yet"),
            (1, counts(1, 1, 0), "0 of 1 pods are available"),
            (3, counts(3, 3, 2), "2 of 3 pods are available"),
            (3, counts(3, 1, 3), "1 of 3 pods are updated"),
            (1, counts(2, 1, 1), "its new pods are not available yet, or old ones are ending"),
            (1, counts(2, 2, 2), "1 surplus pod is still running"),
            (1, refused, "its pods are refused: exceeded quota"),
        ] {
            assert_eq!(judge("Deployment", json!({"replicas": replicas}), status), wanted);
        }
    }

    #[test]
    fn a_stateful_set_waits_only_for_the_pods_that_its_strategy_replaces() {
        let partition = |at| json!({"type": "RollingUpdate", "rollingUpdate": {"partition": at}});
        for (strategy, ready, updated, wanted) in [
            (partition(0), 3, 3, "ready"),
            (partition(0), 3, 2, "2 of 3 pods are updated"),
            (partition(0), 2, 3, "2 of 3 pods are ready"),
            (partition(2), 3, 1, "ready"),
            (partition(2), 3, 0, "0 of 1 pods are updated"),
            (json!({"type": "OnDelete"}), 3, 0, "ready"),
            (json!({"type": "OnDelete"}), 0, 0, "0 of 3 pods are available"),
        ] {
            let status = json!({"replicas": 3, "readyReplicas": ready, "availableReplicas": ready, "updatedReplicas": updated});
            assert_eq!(
                judge("StatefulSet", json!({"replicas": 3, "updateStrategy": strategy}), status),
                wanted
            );
        }
    }

    #[test]
    fn a_daemon_set_needs_an_available_pod_on_each_of_its_nodes() {
        for (strategy, nodes, updated, available, wanted) in [
            ("RollingUpdate", 3, 3, 3, "ready"),
            ("RollingUpdate", 0, 0, 0, "ready"),
            ("RollingUpdate", 3, 3, 0, "0 of 3 pods are available"),
            ("RollingUpdate", 3, 1, 3, "1 of 3 pods are updated"),
            ("OnDelete", 3, 0, 3, "ready"),
        ] {
            let status = json!({
                "desiredNumberScheduled": nodes,
                "currentNumberScheduled": nodes,
                "updatedNumberScheduled": updated,
                "numberAvailable": available,
            });
            assert_eq!(judge("DaemonSet", json!({"updateStrategy": {"type": strategy}}), status), wanted);
        }
    }

    #[test]
    fn a_deployments_conditions_can_overrule_its_counters() {
        let with = |type_, reason| {
            let conditions = [json!({"type": type_, "status": "False", "reason": reason})];
            let status = json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1, "conditions": conditions});
            judge("Deployment", json!({}), status)
        };
        assert_eq!(with("Progressing", "ProgressDeadlineExceeded"), "it has exceeded its progress deadline");
        assert_eq!(with("Available", "MinimumReplicasUnavailable"), "it is not available");
        assert_eq!(judge("ReplicaSet", json!({}), json!({"replicas": 1, "availableReplicas": 1})), "ready");
    }

    #[test]
    fn a_stateful_set_without_a_partition_waits_for_its_revisions_to_match() {
        let set = |replicas, running, current| {
            let status = json!({
                "replicas": running,
                "readyReplicas": running,
                "availableReplicas": running,
                "updatedReplicas": running,
                "currentRevision": current,
                "updateRevision": "new",
            });
            judge(
                "StatefulSet",
                json!({"replicas": replicas, "updateStrategy": {"type": "RollingUpdate"}}),
                status,
            )
        };
        assert_eq!([set(2, 2, "new"), set(0, 0, "new")], ["ready"; 2]);
        assert_eq!(set(2, 2, "old"), "its rolling update has not ended");
        assert_eq!(set(0, 2, "new"), "2 surplus pods are still running");
    }

    #[test]
    fn a_workload_that_its_controller_has_never_seen_is_not_ready() {
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            let said = judge(kind, json!({"replicas": 0}), json!({"observedGeneration": null}));
            assert_eq!(said, "its controller has not seen the latest change yet");
        }
        assert_eq!(judge("CronJob", json!({}), json!({"observedGeneration": null})), "ready");
    }

    #[test]
    fn a_claim_must_be_bound_and_a_pod_ready_or_done() {
        let serving = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        for (kind, status, wanted) in [
            ("PersistentVolumeClaim", json!({"phase": "Bound"}), "ready"),
            ("PersistentVolumeClaim", json!({"phase": "Lost"}), "it is Lost, and not bound to a volume"),
            ("Pod", serving.clone(), "ready"),
            ("Pod", json!({"phase": "Running"}), "it is not ready"),
            ("Pod", json!({"phase": "Succeeded"}), "ready"),
            ("Pod", json!({"phase": "Failed"}), "it has failed"),
        ] {
            assert_eq!(judge(kind, json!({}), status), wanted);
        }
        assert_eq!(run(&json!({"status": serving})).unwrap(), "it has not completed yet");
    }

    #[test]
    fn a_job_is_ready_once_it_has_completed() {
        let ended = |type_| json!({"conditions": [{"type": type_, "status": "True", "reason": "BackoffLimitExceeded"}]});
        assert_eq!(judge("Job", json!({}), ended("Complete")), "ready");
        assert_eq!(judge("Job", json!({}), ended("Failed")), "it has failed (BackoffLimitExceeded)");
        assert_eq!(judge("Job", json!({}), json!({"active": 1})), "it has not completed yet");
        assert_eq!(judge("Job", json!({"suspend": true}), json!({})), "ready");
    }
}
