//! Reading releases and members back from revisions.

use std::sync::Arc;

use olm_api::{ClusterObjectSet, keys};
use olm_resolve::{Member, Release, request_digest};
use serde_json::json;

use crate::story::*;

#[test]
fn a_release_survives_its_annotations() {
    let rich =
        bundle("a 1.0.0+3").provides("Disk").needs("b 1.x").modes(&["OwnNamespace"]).with("tier", json!([1]));
    let rule = json!({"failureMessage": "why", "any": {"constraints": [{"cel": {"rule": "size(properties) == 1"}}]}});
    let mut story = Story::new([rich.with("olm.constraint", rule), bundle("b 1.0.0")]);
    let release = story.apply("a", json!({})).plan("a").release;
    let mut annotations = release.annotations();
    assert_eq!(Release::from_annotations(&annotations).as_ref(), Some(&*release));

    annotations.remove(keys::RESOLVED);
    let bare = Release::from_annotations(&annotations).unwrap();
    assert!(bare.same_bundle(&release) && bare.catalog.is_none());
}

#[test]
fn an_extension_that_upstream_installed_can_be_depended_on() {
    let mut story = Story::new([bundle("app 1.0.0").needs_api("Disk"), bundle("lib 1.0.0").provides("Disk")]);
    let mut annotations = story.start_at("lib", "1.0.0").plan("lib").release.annotations();
    annotations.remove(keys::RESOLVED);
    story.member("lib").installed = Release::from_annotations(&annotations).map(Arc::new);
    assert_eq!(story.apply("app", json!({})).settle().history, ["lib 1.0.0", "app 1.0.0"]);
    assert_eq!(olm_resolve::needed_by("lib", &story.roster(), &story.platform), ["app"]);
}

#[test]
fn a_member_is_read_from_its_revisions() {
    let mut story = Story::new(chain("a", "1.0.0 2.0.0 3.0.0 4.0.0 5.0.0"));
    let request = request_digest(&story.apply("a", json!({})).extension("a").spec);
    let table = [
        (5, "Active", None, ""),
        (1, "Archived", Some("Succeeded"), ""),
        (3, "Archived", Some("Failed"), "an earlier request"),
        (4, "Archived", Some("Failed"), request.as_str()),
        (2, "Active", Some("Succeeded"), ""),
    ];
    let revisions = table.map(|(number, state, outcome, request)| -> ClusterObjectSet {
        let mut annotations =
            story.apply("a", json!({"version": format!("{number}")})).plan("a").release.annotations();
        annotations.extend(outcome.map(|outcome| (keys::OUTCOME.into(), outcome.into())));
        annotations.insert(keys::FAILED_REQUEST.into(), request.into());
        let spec = json!({"revision": number, "lifecycleState": state, "collisionProtection": "Prevent"});
        serde_json::from_value(json!({"metadata": {"annotations": annotations}, "spec": spec})).unwrap()
    });
    let member = Member::new(
        story.apply("a", json!({"version": null})).extension("a").clone().into(),
        &revisions.into_iter().collect(),
    );
    let releases = member.installed.iter().chain(&member.rolling).chain(&member.retained);
    assert_eq!(releases.map(ToString::to_string).collect::<Vec<_>>(), ["a 2.0.0", "a 5.0.0", "a 1.0.0"]);
    assert_eq!(member.failed, ["4.0.0".parse().unwrap()]);
}
