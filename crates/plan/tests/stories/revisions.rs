//! When a revision is made, and from what.

use k8s_openapi::ByteString;
use olm_api::revision::{Amendment, Occasion};
use olm_api::{Revision, keys};
use olm_cluster::kinds;
use olm_plan::{Finding, Inputs, Stop};
use serde_json::{Value, json};

use crate::kite::Kite;
use crate::story::{Story, object};

fn level(level: &str) -> Value {
    json!({"env": [{"name": "LEVEL", "value": level}]})
}

fn inline(settings: Value) -> Value {
    json!({"configType": "Inline", "inline": {"deploymentConfig": settings}})
}

fn env(story: &Story) -> Value {
    object(&story.draft(), "Deployment")["spec"]["template"]["spec"]["containers"][0]["env"].clone()
}

/// Has the extension take its settings from a Secret with this UID.
fn confide(story: &mut Story, uid: &str, settings: &Value) {
    let data = json!({"deploymentConfig": ByteString(settings.to_string().into_bytes())});
    story.put(
        &kinds::SECRET,
        json!({"metadata": {"namespace": "tools", "name": "private", "uid": uid}, "data": data}),
    );
    story.spec["config"] = json!({"configType": "Inline", "from": [{"kind": "Secret", "name": "private"}]});
}

#[test]
fn a_first_install_drafts_the_bundles_objects() {
    let story = Story::new([Kite::new("1.0.0"), Kite::new("2.0.0")]);
    let draft = story.draft();
    let mut kinds: Vec<_> = draft.objects.iter().map(|object| object.kind()).collect();
    kinds.sort_unstable();
    assert_eq!(
        kinds,
        ["ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "Deployment", "ServiceAccount"]
    );
    assert_eq!(object(&draft, "Deployment")["metadata"]["namespace"], "tools");
    assert_eq!((draft.release.name.as_str(), draft.provenance.occasion), ("kite.v1.0.0", Occasion::Install));
    assert_eq!(draft.findings.all, []);
    assert_eq!(story.pulls(), ["1.0.0"]);
}

#[test]
fn unchanged_inputs_make_no_revision_and_pull_nothing() {
    let mut story = Story::installed([Kite::new("1.0.0")]);
    assert!(story.is_current() && story.plan().has_current_settings);
    story.pin("1.x").spec["progressDeadlineMinutes"] = json!(20);
    assert!(story.is_current(), "neither field bears on the objects");
    assert!(story.pulls().is_empty());
}

#[test]
fn changed_settings_make_a_revision_of_the_same_version() {
    let mut story = Story::installed([Kite::new("1.0.0")]);
    story.spec["config"] = inline(level("debug"));
    assert!(!story.plan().has_current_settings);
    assert_eq!(story.draft().provenance.occasion, Occasion::Upgrade);
    assert_eq!(env(&story), level("debug")["env"]);
    assert!(story.roll_out().is_current() && story.plan().has_current_settings);
}

#[test]
fn a_retained_revision_is_reused_without_a_pull() {
    let mut story = Story::new([Kite::new("1.0.0")]);
    let first = object(&story.draft(), "Deployment").clone();
    story.roll_out().spec["config"] = inline(level("debug"));
    story.roll_out().spec["config"] = Value::Null;
    assert_eq!(*object(&story.draft(), "Deployment"), first);
    assert!(story.pulls().is_empty());

    story.spec["config"] = inline(level("trace"));
    assert_eq!((env(&story), story.pulls()), (level("trace")["env"].take(), vec!["1.0.0"]));
}

#[test]
fn nothing_that_readers_see_depends_on_a_secrets_values_alone() {
    let mut story = Story::new([Kite::new("1.0.0")]);
    let [first, second] = ["uid-a", "uid-b"].map(|uid| {
        confide(&mut story, uid, &level("private"));
        story.draft()
    });
    assert!(first.provenance.confidential);
    assert_ne!(first.provenance.inputs, second.provenance.inputs);
    // A revision names each of its objects by a hash.
    assert_ne!(object(&first, "Deployment"), object(&second, "Deployment"));
    assert!(!object(&first, "Deployment").to_string().contains("uid-a"));

    assert!(story.roll_out().is_current());
    confide(&mut story, "uid-b", &level("changed"));
    assert_eq!(env(&story), level("changed")["env"]);
}

#[test]
fn a_digest_from_before_salting_is_migrated_and_still_tells_a_change() {
    for (now, is_current) in [("private", true), ("changed", false)] {
        // Such a digest is the one that the same settings have inline.
        let mut story = Story::new([Kite::new("1.0.0")]);
        story.spec["config"] = inline(level("private"));
        story.roll_out();
        let mut stored = story.revisions[0].clone();
        stored.metadata.annotations.get_or_insert_default().insert(keys::CONFIDENTIAL.into(), "true".into());
        let unsalted = Revision::from(stored.clone());
        assert!(Inputs::lacks_salt(&unsalted));

        confide(&mut story, "uid-a", &level(now));
        let (plan, spec) = (story.plan(), story.extension().spec);
        let configuration = plan.configuration.unwrap();
        let seen = story.snapshot();
        let inputs = Inputs::new(&plan.decision.release, &spec, &configuration, &seen);
        let digest = inputs.with_salt(&unsalted).unwrap();
        stored.metadata.annotations.get_or_insert_default().extend(Amendment::Inputs(&digest).entries());
        assert!(!Inputs::lacks_salt(&stored.clone().into()));
        story.revisions[0] = stored;
        assert_eq!(story.is_current(), is_current, "{now}");
    }
}

#[test]
fn a_refusal_quotes_no_value_from_a_secret() {
    let mut story = Story::new([Kite::new("1.0.0")]);
    confide(&mut story, "uid-a", &json!({"env": "hunter2"}));
    let stop = story.stop();
    assert!(matches!(stop.cause(), Stop::InvalidConfiguration(_)), "{stop:?}");
    assert!(!stop.to_string().contains("hunter2"), "{stop}");
}

#[test]
fn a_built_in_kind_that_is_not_served_blocks_but_another_operators_does_not() {
    let findings = |api_version, kind| {
        let mut story =
            Story::installed([Kite::new("1.0.0"), Kite::new("2.0.0").plain().shipping(api_version, kind)]);
        story.pin("2.0.0").draft().findings
    };
    let gone = findings("policy/v1beta1", "PodDisruptionBudget");
    assert!(!gone.are_clear());
    assert!(
        matches!(&gone.all[..], [Finding::Unserved { api_version, .. }] if api_version == "policy/v1beta1")
    );
    assert_eq!(findings("policy/v1", "PodDisruptionBudget").all, []);
    assert_eq!(findings("other.example.com/v1", "Gauge").all, []);
}

#[test]
fn a_passing_api_error_stays_a_failed_request() {
    let mut story = Story::installed([Kite::new("1.0.0"), Kite::new("2.0.0")]);
    confide(story.pin("2.0.0"), "uid-a", &level("private"));
    for kind in ["Secret", "CustomResourceDefinition"] {
        story.outage = Some((kind, 503));
        let stop = story.stop();
        assert!(
            matches!(stop.cause(), Stop::Request(error) if error.code() == Some(503)),
            "{kind}: {stop:?}"
        );
    }
    story.outage = None;
    assert!(story.roll_out().is_current());
}
