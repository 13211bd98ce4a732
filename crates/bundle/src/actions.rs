//! Checks an action and its parameters, and makes the spec of its Job.

use itertools::Itertools;
use olm_api::extension::{Action, ImageOverride};
use olm_api::keys;
use serde_json::{Map, Value, json};

use crate::customize::{images, put_named};
use crate::fields::{entries, items, items_mut, map_at, set, take};
use crate::{crd, summarize};

/// Where a run finds its parameters, as JSON.
pub const PARAMETERS_FILE: &str = "/var/run/olm/action/parameters.json";
/// Where it leaves its files.
pub const FILES_FOLDER: &str = "/var/run/olm/files";
/// Linux starts no program with a variable of 128 KiB, and a pod's annotations may have 256.
const PARAMETER_BYTES: usize = 32 << 10;
const DEFAULT_SECONDS: u64 = 3600;

/// Why an action can't run as it is declared.
pub fn fault(action: &Action) -> Option<String> {
    let job = json!(action.job);
    if job.is_null() {
        Some("it has no job".into())
    } else if items(&job["template"]["spec"]["containers"]).is_empty() {
        Some("job.template.spec.containers is missing".into())
    } else {
        fault_besides_job(action)
    }
}

/// The same for a test of a chart, which has its Job among the chart's objects.
pub fn fault_besides_job(action: &Action) -> Option<String> {
    let schema = schema(action);
    if schema["type"] != "object" {
        return Some("the type of its parameters must be object".into());
    }
    if let Some(variable) = entries(&schema["properties"]).map(|(name, _)| variable(name)).duplicates().next()
    {
        return Some(format!("two of its parameters would be the variable {variable}"));
    }
    if action.timeout.is_some() && action.time_limit().is_none_or(|limit| limit.as_secs() == 0) {
        return Some("its timeout must be a duration such as 10m or 1h30m".into());
    }
    if let Some(Err(fault)) = action.timetable() {
        return Some(fault);
    }
    let runs_by_itself = action.timetable().is_some()
        || action.before.iter().flatten().next().is_some()
        || action.after.iter().flatten().next().is_some();
    let fault = parameters(action, &Map::new()).err().filter(|_| runs_by_itself)?;
    Some(format!("it runs by itself, so its parameters need defaults: {fault}"))
}

/// The parameters with their defaults, if they suit the action. The error quotes no value.
pub fn parameters(action: &Action, given: &Map<String, Value>) -> Result<Map<String, Value>, String> {
    if json!(given).to_string().len() > PARAMETER_BYTES {
        return Err(format!("the parameters take more than {} KiB", PARAMETER_BYTES >> 10));
    }
    let schema = json!({"type": "object", "properties": {"parameters": schema(action)}});
    let mut completed =
        crd::complete(&schema, json!({"parameters": given})).map_err(|faults| summarize(faults, 2048))?;
    let completed = std::mem::take(map_at(&mut completed, &["parameters"]));
    match completed.iter().find(|(_, value)| value.as_str().is_some_and(|text| text.contains('\0'))) {
        Some((name, _)) => Err(format!("parameters.{name} has a NUL, which no variable can hold")),
        None => Ok(completed),
    }
}

/// One run, with checked parameters.
pub struct Run<'a> {
    /// What is run.
    pub action: &'a Action,
    /// As [`parameters`] gives them.
    pub parameters: &'a Map<String, Value>,
    /// Its folder on the action's claim.
    pub folder: &'a str,
    /// The cluster's replacements for images, and the extension's.
    pub images: [&'a [ImageOverride]; 2],
}

impl Run<'_> {
    /// The spec of its Job. Parameters reach nothing but variables and a file.
    pub fn job_spec(&self) -> Value {
        let Self { action, parameters, folder, .. } = self;
        let mut spec = json!(action.job);
        images::replace(&mut spec, self.images);
        // The Job is the record of how the run ended, and goes with the run.
        take(&mut spec, "ttlSecondsAfterFinished");
        let fields = map_at(&mut spec, &[]);
        fields.entry("backoffLimit").or_insert(0.into());
        fields.entry("activeDeadlineSeconds").or_insert(DEFAULT_SECONDS.into());
        fields.extend(
            action.time_limit().map(|limit| ("activeDeadlineSeconds".into(), limit.as_secs().into())),
        );
        set(
            &mut spec,
            &["template", "metadata", "annotations"],
            keys::PARAMETERS,
            json!(parameters).to_string(),
        );
        let restarts = map_at(&mut spec, &["template", "spec"]).entry("restartPolicy").or_insert(Value::Null);
        if *restarts != "OnFailure" {
            *restarts = "Never".into();
        }

        let (directory, file) = PARAMETERS_FILE.rsplit_once('/').unwrap_or_default();
        let source = json!({"fieldPath": format!("metadata.annotations['{}']", keys::PARAMETERS)});
        let mut volumes = vec![
            json!({"name": "olm-action", "downwardAPI": {"items": [{"path": file, "fieldRef": source}]}}),
        ];
        let mut mounts = vec![json!({"name": "olm-action", "mountPath": directory, "readOnly": true})];
        let mut variables = vec![json!({"name": "OLM_PARAMETERS", "value": PARAMETERS_FILE})];
        if let Some(claim) = &action.claim {
            volumes.push(json!({"name": "olm-files", "persistentVolumeClaim": {"claimName": claim}}));
            mounts.push(json!({"name": "olm-files", "mountPath": FILES_FOLDER, "subPath": folder}));
            variables.push(json!({"name": "OLM_FILES", "value": FILES_FOLDER}));
        }
        variables.extend(parameters.iter().map(|(name, value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            // The kubelet would expand `$(NAME)`, perhaps to a password.
            json!({"name": variable(name), "value": text.replace('$', "$$")})
        }));

        let pod = &mut spec["template"]["spec"];
        put_named(pod, "volumes", &volumes);
        for list in ["/initContainers", "/containers"] {
            for container in items_mut(pod, list) {
                put_named(container, "volumeMounts", &mounts);
                put_named(container, "env", &variables);
            }
        }
        spec
    }
}

/// The spec of the Job that runs a test, be that a Job or a Pod.
pub fn job_of_test(test: &Value) -> Map<String, Value> {
    let metadata =
        json!({"labels": test["metadata"]["labels"], "annotations": test["metadata"]["annotations"]});
    let mut spec = match test["kind"] == "Pod" {
        true => json!({"template": {"metadata": metadata, "spec": test["spec"]}}),
        false => test["spec"].clone(),
    };
    std::mem::take(map_at(&mut spec, &[]))
}

fn schema(action: &Action) -> Value {
    action.parameters.clone().map_or_else(|| json!({"type": "object"}), Value::Object)
}

fn variable(parameter: &str) -> String {
    let name = parameter.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("OLM_PARAMETER_{name}")
}
