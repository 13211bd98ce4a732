//! Objects that two extensions ship, and the install namespace.

use serde_json::{Value, json};

use super::story::*;
use crate::fate::with_suffix;

fn reader(verb: &str) -> Value {
    role(json!({"rules": [{"verbs": [verb]}]}))
}

/// The holder of an object, and an extension that is yet to ship it.
fn neighbours(manifest: Value) -> (Story, Story) {
    let (mut holder, mut guest) = (Story::installed(manifest), Story::of("guest"));
    (holder.neighbours, guest.neighbours) = (vec!["guest"], vec!["app"]);
    guest.server = holder.server.clone();
    (holder, guest)
}

#[test]
fn only_an_equal_object_is_shared() {
    let labelled =
        |key: &str| role(json!({"metadata": {"labels": {key: "true"}}, "rules": reader("get")["rules"]}));
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({}));
    let (shared, refused) = ("Share(app), patched", "Refuse: belongs to \"app\"");
    for (held, shipped, wanted) in [
        (reader("get"), labelled("made-by-guest"), shared),
        (reader("get"), labelled("example.com/aggregate-to-view"), refused),
        (reader("get"), reader("list"), refused),
        (config_map(json!({"a": "1", "b": "2"})), config_map(json!({"a": "1"})), refused),
        (crd.clone(), crd, refused),
    ] {
        assert_eq!(neighbours(held).1.ship(shipped.clone()), wanted, "{shipped}");
    }
}

#[test]
fn a_shared_object_goes_with_the_last_that_ships_it() {
    let (mut holder, mut guest) = neighbours(reader("get"));
    guest.ship(reader("get"));
    holder.server = guest.server.clone();
    holder.is_at_rest();
    assert_eq!([guest.drop_it(), guest.drop_it()], ["Share(app), patched", "Leave(NotOurs)"]);

    assert_eq!(holder.drop_it(), "Share(guest), patched");
    assert_eq!(holder.live("/metadata/ownerReferences"), json!([]));
    (guest.server, guest.neighbours) = (holder.server, Vec::new());
    assert_eq!([guest.pass(), guest.drop_it()], ["Update", "Delete"]);
}

#[test]
fn a_shared_object_changes_once_both_ship_the_change() {
    let (mut holder, mut guest) = neighbours(reader("get"));
    guest.ship(reader("get"));
    holder.server = guest.server.clone();
    assert_eq!(holder.ship(reader("get")), "Update");
    assert!(holder.ship(reader("list")).starts_with("Refuse: is shared with \"guest\""));

    guest.server = holder.server;
    assert!(guest.ship(reader("list")).starts_with("Refuse: is shared with \"app\""));
    assert_eq!(guest.pass_of_oldest(), "Share(app)", "the installed revision takes the request back");
    holder.server = guest.server;
    assert_eq!(holder.finish(), "Update");
    guest.server = holder.server;
    assert_eq!([guest.pass_of_oldest(), guest.finish()], ["Share(app)"; 2]);
}

#[test]
fn what_others_write_to_a_shared_object_stops_neither_extension() {
    let manifest = config_map(json!({"id": "", "mode": "fast"}));
    let (_, mut guest) = neighbours(manifest.clone());
    guest.server.update("operator", &json!({"data": {"id": "7"}}));
    assert_eq!(guest.ship(manifest), "Share(app), patched");
    guest.server.update("kubectl-edit", &json!({"data": {"mode": "slow"}}));
    assert_eq!(guest.pass(), "Share(app)");
}

#[test]
fn the_install_namespace_gets_the_shipped_labels_and_keeps_the_admins() {
    let home = |labels| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "home", "labels": labels}});
    let mut story = Story::of("app");
    story.server.update("admin", &home(json!({"team": "blue"})));
    assert_eq!(story.ship(home(json!({"old": "1", "changed": "1"}))), "Share(), patched");
    story.server.update("admin", &home(json!({"changed": "mine"})));
    story.ship(home(json!({"new": "1"})));
    assert_eq!(story.live("/metadata/labels"), json!({"team": "blue", "changed": "mine", "new": "1"}));
    assert_eq!([story.pass(), story.drop_it()], ["Share()", "Leave(NotOurs)"]);
}

#[test]
fn only_a_generated_name_gets_a_suffix() {
    let renamed = |name| {
        with_suffix(&olm_cluster::kinds::CLUSTER_ROLE_BINDING.object("", name), "app").map(|it| it.name)
    };
    assert_eq!(renamed("api-system:auth-delegator").unwrap(), "api-system:auth-delegator-app");
    assert_eq!(renamed("reader"), None);
}
