//! Whose an existing object is.

use olm_api::keys;
use olm_api::object_set::CollisionProtection::{IfNoController, None as Unprotected, Prevent};
use serde_json::json;

use super::story::*;

#[test]
fn claims_follow_labels_controllers_and_protection() {
    let (set, ours) = (|name| Some(("ClusterObjectSet", name)), ("app", "app"));
    let (nobodys, widget) = (("", ""), Some(("Widget", "w")));
    for (why, (family, package), number, controller, protection, wanted) in [
        ("an earlier revision's", ours, "0", set("app-0"), Prevent, "Update"),
        ("a later revision's", ours, "2", set("app-2"), Prevent, "Leave(NotOurs)"),
        ("restored without owners", ours, "2", None, Prevent, "Leave(NotOurs)"),
        ("kept by an uninstall", ours, "9", None, Prevent, "Update"),
        ("kept under another name", ("gone", "app"), "1", None, Prevent, "Update"),
        (
            "kept by another package",
            ("app", "other"),
            "1",
            None,
            Prevent,
            "Refuse: was left by package \"other\"",
        ),
        (
            "a second install's",
            ("running", "app"),
            "1",
            None,
            IfNoController,
            "Refuse: belongs to \"running\"",
        ),
        ("upstream's Helm release", ("app", ""), "", Some(("ClusterExtension", "app")), Prevent, "Update"),
        ("a stranger's", nobodys, "", None, Prevent, "Refuse: exists already: delete it, or set"),
        ("a stranger's, to be adopted", nobodys, "", None, IfNoController, "Update"),
        ("another controller's", nobodys, "", widget, IfNoController, "Refuse: is controlled by Widget w"),
        ("another controller's, unprotected", nobodys, "", widget, Unprotected, "Update"),
    ] {
        let given = |value: &'static str| Some(value).filter(|it| !it.is_empty());
        let owners = controller.map(|(kind, name)| {
            [json!({"apiVersion": "olm.operatorframework.io/v1", "kind": kind, "name": name, "uid": name, "controller": true})]
        });
        let metadata = json!({
            "labels": {keys::OWNER_NAME: given(family)},
            "annotations": {keys::PACKAGE_NAME: given(package), keys::REVISION: given(number)},
            "ownerReferences": owners,
        });
        let mut story = Story::adopting("someone", &object("v1", "Service", json!({"metadata": metadata})));
        (story.protection, story.neighbours) = (protection, vec!["running"]);
        story.add(service(json!({"type": "NodePort"})), json!({}));
        story.add(service(json!({"type": "NodePort"})), json!({}));
        let found = story.pass_of_oldest();
        assert!(found.starts_with(wanted), "{why}: {found}");
        if found == "Update" {
            let owners = story.live("/metadata/ownerReferences");
            let controllers = owners.as_array().unwrap().iter().filter(|it| it["controller"] == true);
            assert_eq!(Vec::from_iter(controllers.map(|it| &it["name"])), ["app-1"], "{why}");
        }
    }
}

#[test]
fn an_object_that_is_being_deleted_is_waited_for() {
    let mut story = Story::installed(config_map(json!({"a": "1"})));
    story.server.default_to(&json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    assert_eq!(story.pass(), "Leave(Terminating)");
}

#[test]
fn the_role_of_an_operator_condition_is_left_to_olm_v0_once_it_has_rewritten_it() {
    let role = object("rbac.authorization.k8s.io/v1", "Role", json!({"rules": [{"verbs": ["get"]}]}));
    let mut story = Story::installed(role.clone());
    let owner = json!({"apiVersion": "v2", "kind": "OperatorCondition", "name": "thing", "uid": "c", "controller": true});
    story.server.update("olm", &json!({"metadata": {"labels": null, "ownerReferences": null}}));
    story.server.update("olm", &json!({"metadata": {"ownerReferences": [owner]}, "rules": []}));
    assert_eq!(
        [story.pass(), story.ship(role), story.drop_it()],
        ["Leave(OlmV0)", "Leave(OlmV0)", "Leave(NotOurs)"]
    );
}

#[test]
fn an_object_that_is_promised_to_another_extension_stays_for_it() {
    let mut giver = Story::installed(service(json!({})));
    giver.server.update("olm-rs", &annotated(json!({}), keys::HAND_OVER_TO, "heir"));
    assert_eq!(giver.drop_it(), "Keep: another extension takes it over");
    giver.server.update("olm-rs", &json!({"metadata": {"ownerReferences": null}}));

    let mut heir = Story::of("heir");
    (heir.server, heir.neighbours, giver.neighbours) = (giver.server, vec!["app"], vec!["heir"]);
    assert_eq!(heir.ship(service(json!({}))), "Update");
    giver.server = heir.server;
    assert_eq!([giver.pass(), giver.drop_it()], ["Leave(NotOurs)"; 2]);
}
