//! Reads from a Job how its run goes, and what it leaves.

use std::fmt::Display;

use kube::ResourceExt;
use olm_api::ExtensionAction;
use olm_api::action::Files;
use olm_bundle::fields::{items, name, text};
use olm_cluster::{Error, Target, kinds};
use olm_plan::fate::Ownership;
use olm_plan::readiness::{pods_of, result_of_run};
use serde_json::{Map, Value};

use crate::context::Context;
use crate::diagnosis::Diagnosis;

/// What a run's status is to say.
#[derive(Debug, Default, PartialEq)]
pub struct Report {
    /// Whether it succeeded, once it has ended.
    pub result: Option<bool>,
    pub reason: &'static str,
    pub message: String,
    pub job: Option<String>,
    pub outputs: Option<Map<String, Value>>,
    pub files: Option<Files>,
}

impl Report {
    pub fn running(job: &str, trouble: Option<&str>) -> Self {
        let message =
            trouble.map_or_else(|| format!("Job {job} is running"), |it| format!("Job {job}: {it}"));
        Self { reason: "Running", message, job: Some(job.into()), ..Self::default() }
    }

    pub fn failed(reason: &'static str, message: impl Display) -> Self {
        Self { result: Some(false), reason, message: message.to_string(), ..Self::default() }
    }

    fn ended(job: &Value, succeeded: bool, mut pods: Vec<Value>) -> Self {
        pods.sort_by(|a, b| {
            text(&b["metadata"]["creationTimestamp"]).cmp(text(&a["metadata"]["creationTimestamp"]))
        });
        let last = pods.iter().find(|pod| result_of_run(pod) == Some(succeeded)).or(pods.first());
        let status = last.map_or(&Value::Null, |pod| &pod["status"]);
        let containers = [&status["containerStatuses"], &status["initContainerStatuses"]].map(items).concat();
        let mut endings = containers.iter().map(|it| (text(&it["name"]), &it["state"]["terminated"]));
        let failure = items(&job["status"]["conditions"]).iter().find(|it| it["type"] == "Failed");
        let (reason, message) = match failure.filter(|_| !succeeded) {
            None => ("Succeeded", format!("Job {} succeeded", name(job))),
            Some(failure) if failure["reason"] == "DeadlineExceeded" => (
                "TimedOut",
                format!("Job {} did not end within {}s", name(job), job["spec"]["activeDeadlineSeconds"]),
            ),
            Some(failure) => {
                let exit =
                    endings.clone().find(|(_, end)| end["exitCode"].as_i64().is_some_and(|code| code != 0));
                let exit = exit
                    .map(|(container, end)| format!("container {container} exited with {}", end["exitCode"]));
                let cause =
                    exit.unwrap_or_else(|| text(failure.get("message").unwrap_or(&failure["reason"])).into());
                ("JobFailed", format!("Job {} failed: {cause}", name(job)))
            }
        };
        let volume =
            items(&job["spec"]["template"]["spec"]["volumes"]).iter().find(|it| it["name"] == "olm-files");
        let claim = volume.and_then(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        Self {
            result: Some(succeeded),
            reason,
            message,
            job: Some(name(job).into()),
            outputs: endings.find_map(|(_, end)| serde_json::from_str(text(&end["message"])).ok()),
            files: claim.map(|claim| Files { claim: claim.into(), path: name(job).into() }),
        }
    }
}

/// A run's Job, while none of its pods is ready.
pub fn idle_job(run: &ExtensionAction, context: &Context) -> Option<Target> {
    let target = kinds::JOB.object(&run.namespace()?, run.job()?);
    let job = context.managed.get(&target).filter(|job| is_its_own(run, &job.ownership()))?.for_readiness();
    (result_of_run(&job).is_none() && job["status"]["ready"].as_i64().unwrap_or(0) == 0).then_some(target)
}

/// For a run that has been marked as started.
pub async fn observe(
    run: &ExtensionAction,
    context: &Context,
    diagnosis: &Diagnosis,
) -> Result<Report, Error> {
    let target = kinds::JOB.object(&run.namespace().unwrap_or_default(), run.job().unwrap_or_default());
    let running = Report::running(&target.name, diagnosis.cause(&target));
    context.managed.of(&kinds::JOB).listed().await;
    let cached = context.managed.get(&target).filter(|job| is_its_own(run, &job.ownership()));
    if cached.is_some_and(|job| result_of_run(&job.for_readiness()).is_none()) {
        return Ok(running);
    }
    let job = context.reader.get::<Value>(&target).await?.filter(|job| is_its_own(run, &Ownership::of(job)));
    let Some(job) = job else {
        let message = format!("Job {} is gone, so how it ended is unknown; it is not run again", target.name);
        return Ok(Report::failed("JobLost", message));
    };
    match result_of_run(&job) {
        Some(succeeded) => Ok(Report::ended(&job, succeeded, pods_of(&job, &context.reader).await?)),
        None => Ok(running),
    }
}

/// Whoever creates a run can annotate it with the name of any Job, and must not learn of that one.
fn is_its_own(run: &ExtensionAction, job: &Ownership) -> bool {
    job.owners.iter().any(|owner| Some(&owner.uid) == run.metadata.uid.as_ref())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ended(reason: &str, exit_code: i32, message: &str) -> Report {
        let failure = json!([{"type": "Failed", "status": "True", "reason": reason}]);
        let job = json!({"metadata": {"name": "j"}, "spec": {"activeDeadlineSeconds": 5}, "status": {"conditions": failure}});
        let container =
            json!({"name": "main", "state": {"terminated": {"exitCode": exit_code, "message": message}}});
        Report::ended(&job, reason.is_empty(), vec![json!({"status": {"containerStatuses": [container]}})])
    }

    #[test]
    fn only_a_json_object_becomes_outputs_and_no_message_is_quoted() {
        assert_eq!(json!(ended("", 0, "{\"size\": 3}\n").outputs), json!({"size": 3}));
        assert_eq!([ended("", 0, "7").outputs, ended("", 0, "done").outputs], [None, None]);
        assert_eq!(
            ended("BackoffLimitExceeded", 3, "a password").message,
            "Job j failed: container main exited with 3"
        );
        assert_eq!(ended("DeadlineExceeded", 137, "").message, "Job j did not end within 5s");
    }
}
