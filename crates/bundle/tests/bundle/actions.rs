//! What a publisher declares, the parameters of a run, and its Job.

use olm_api::extension::Action;
use olm_bundle::actions::{Run, fault, job_of_test, parameters};
use olm_bundle::{Options, PlainManifests};
use serde_json::{Value, from_value, json};

fn action(mut more: Value) -> Action {
    let container =
        json!({"name": "main", "image": "origin.test/tool:1", "env": [{"name": "OLM_PARAMETER_TARGET"}]});
    let mut action = json!({
        "name": "backup",
        "job": {"ttlSecondsAfterFinished": 0, "template": {"spec": {"containers": [container]}}},
        "parameters": {"type": "object", "properties": {
            "target": {"type": "string", "default": "local"},
            "keep-days": {"type": "integer", "maximum": 9},
        }},
    });
    json_patch::merge(&mut action, &more.take());
    from_value(action).expect("an action")
}

#[test]
fn parameters_get_defaults_and_a_refusal_quotes_none() {
    let check = |given: Value| parameters(&action(json!({})), given.as_object().unwrap()).map(Value::from);
    assert_eq!(check(json!({"keep-days": 3})), Ok(json!({"keep-days": 3, "target": "local"})));
    for (given, cause) in [
        (json!({"keep-days": 77}), "parameters.keep-days must be at most 9"),
        (json!({"image": "77"}), "parameters.image is not in the schema"),
        (json!({"target": "77\0"}), "parameters.target has a NUL"),
        (json!({"target": "77".repeat(20_000)}), "more than 32 KiB"),
    ] {
        let refusal = check(given).unwrap_err();
        assert!(refusal.contains(cause) && !refusal.contains("77"), "{refusal}");
    }
}

#[test]
fn an_action_that_cannot_run_is_named_with_its_cause() {
    assert_eq!(fault(&action(json!({"schedule": "0 2 * * *", "timeZone": "Asia/Tokyo"}))), None);
    for (change, cause) in [
        (json!({"job": null}), "no job"),
        (json!({"schedule": "61 * * * *"}), "schedule \"61 * * * *\""),
        (json!({"schedule": "* * * * * *"}), "five cron fields"),
        (json!({"schedule": "0 0 30 2 *"}), "never occurs"),
        (json!({"schedule": "@daily", "timeZone": "Mars/Base"}), "not a known time zone"),
        (json!({"timeout": "soon"}), "its timeout"),
        (json!({"parameters": {"properties": {"keep_days": {}}}}), "OLM_PARAMETER_KEEP_DAYS"),
        (json!({"before": ["Upgrade"], "parameters": {"required": ["keep-days"]}}), "need defaults"),
    ] {
        let found = fault(&action(change)).unwrap_or_default();
        assert!(found.contains(cause), "{cause}: {found}");
    }
}

#[test]
fn a_job_runs_once_within_its_time_and_gets_its_parameters_as_text() {
    let action = &action(json!({"timeout": "90s", "claim": "dumps"}));
    let given = json!({"target": "$(PASSWORD) $$", "keep-days": 3});
    let mirror: Vec<_> = from_value(json!([{"name": "origin.test", "newName": "mirror.test"}])).unwrap();
    let spec =
        Run { action, parameters: given.as_object().unwrap(), folder: "run-1", images: [&[], &mirror] }
            .job_spec();
    let (pod, limits) =
        (&spec["template"]["spec"], ["backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"]);
    assert_eq!(json!([limits.map(|it| &spec[it]), pod["restartPolicy"]]), json!([[0, 90, null], "Never"]));
    let container = &pod["containers"][0];
    let variables =
        container["env"].as_array().unwrap().iter().map(|it| (it["name"].as_str().unwrap(), &it["value"]));
    assert_eq!(
        json!(variables.collect::<std::collections::BTreeMap<_, _>>()),
        json!({
            "OLM_PARAMETERS": "/var/run/olm/action/parameters.json",
            "OLM_FILES": "/var/run/olm/files",
            "OLM_PARAMETER_KEEP_DAYS": "3",
            "OLM_PARAMETER_TARGET": "$$(PASSWORD) $$$$",
        })
    );
    let file = spec["template"]["metadata"]["annotations"][olm_api::keys::PARAMETERS].as_str().unwrap();
    assert_eq!(file.parse::<Value>().unwrap(), given);
    assert_eq!(
        json!([container["image"], container["volumeMounts"][1]["subPath"]]),
        json!(["mirror.test/tool:1", "run-1"])
    );
}

#[test]
fn a_test_that_is_a_pod_becomes_a_job() {
    let pod = json!({"kind": "Pod", "metadata": {"labels": {"a": "b"}}, "spec": {"containers": []}});
    let job = json!(job_of_test(&pod));
    assert_eq!(
        (&job["template"]["spec"], &job["template"]["metadata"]["labels"]["a"]),
        (&pod["spec"], &json!("b"))
    );
}

fn load(declared: &str) -> Result<Value, String> {
    let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
    let files = [("a.yaml", manifest), ("metadata/extension.yaml", declared)]
        .map(|(path, text)| (path.into(), text.into()));
    let plain = PlainManifests::load(files.into()).map_err(|error| error.to_string())?;
    let options = Options { namespace: "ops".into(), ..Options::default() };
    Ok(json!(plain.render(&options, |_| true).expect("it renders").declarations))
}

#[test]
fn declarations_are_read_as_people_save_them_and_a_fault_names_its_field() {
    let provides = json!([{"name": "sql", "interface": "pg", "secret": "login"}]);
    let saved = "\u{feff}# Endpoints\r\n---\r\nprovides:\r\n- {name: sql, interface: pg, secret: login}\r\nactions:\r\n---\r\n";
    assert_eq!(load(saved), Ok(json!({"provides": provides})));
    let long = action(json!({"description": "a".repeat(40_000)}));
    for (declared, cause) in [
        (json!({"provides": [provides[0], provides[0]]}), "\"sql\" is there twice"),
        (
            json!({"provides": [{"name": "a", "interface": "b", "secret": "../c"}]}),
            "provides[0]: \"../c\" is not",
        ),
        (json!({"requires": [{"name": "A,b", "interface": "b"}]}), "requires[0]: its name"),
        (json!({"requires": {"name": "a"}}), "requires: it must be a list"),
        (json!({"actions": [action(json!({"schedule": "often"}))]}), "actions[0]: schedule \"often\""),
        (json!({"actions": [long]}), "more than 32 KiB"),
    ] {
        let refusal = load(&declared.to_string()).unwrap_err();
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
}
