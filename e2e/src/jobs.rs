//! Stands in for the Job controller and the kubelet, since no pods run.

use serde_json::{Value, json};

use crate::{Cluster, until_some};

impl Cluster {
    /// The paths of the Jobs in a namespace that have not ended.
    #[track_caller]
    pub fn running_jobs(&self, namespace: &str) -> Vec<String> {
        let path = format!("/apis/batch/v1/namespaces/{namespace}/jobs");
        let jobs = self.list(&path).into_iter().filter(|job| job["status"]["startTime"].is_null());
        jobs.map(|job| format!("{path}/{}", job["metadata"]["name"].as_str().unwrap_or_default())).collect()
    }

    /// Waits for such a Job, and gives its path.
    #[track_caller]
    pub fn next_job(&self, namespace: &str) -> String {
        until_some(&format!("a Job in {namespace}"), || self.running_jobs(namespace).pop())
    }

    /// Ends a Job that is running, once there is one, and gives its UID.
    #[track_caller]
    pub fn end_job(&self, job: &str, succeeds: bool) -> Value {
        self.wait_until(job, "a run", |it| !it.is_null() && it["status"]["startTime"].is_null());
        let time = "2020-01-01T00:00:00Z";
        let (types, reason) = match succeeds {
            true => (["SuccessCriteriaMet", "Complete"], "CompletionsReached"),
            false => (["FailureTarget", "Failed"], "BackoffLimitExceeded"),
        };
        let conditions = types
            .map(|it| json!({"type": it, "status": "True", "reason": reason, "lastTransitionTime": time}));
        let status =
            json!({"startTime": time, "completionTime": succeeds.then_some(time), "conditions": conditions});
        self.patch(&format!("{job}/status"), json!({"status": status}))["metadata"]["uid"].take()
    }

    /// Completes the next Job in a namespace, with a pod that leaves this termination message.
    #[track_caller]
    pub fn complete_next_job(&self, namespace: &str, message: &Value) {
        let path = self.next_job(namespace);
        let job = self.get(&path);
        let container = &job["spec"]["template"]["spec"]["containers"][0];
        let (name, image) = (&container["name"], &container["image"]);
        let metadata =
            json!({"name": job["metadata"]["name"], "labels": job["spec"]["selector"]["matchLabels"]});
        let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": name, "image": image}]}});
        let pod = self.create(&format!("/api/v1/namespaces/{namespace}/pods"), pod);
        let state = json!({"terminated": {"exitCode": 0, "message": message.to_string()}});
        let ended = json!({"name": name, "image": image, "imageID": "", "ready": false, "restartCount": 0, "state": state});
        self.patch(
            &format!("{pod}/status"),
            json!({"status": {"phase": "Succeeded", "containerStatuses": [ended]}}),
        );
        self.end_job(&path, true);
    }
}
