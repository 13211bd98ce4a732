//! What is data, and what becomes of it.

use serde_json::{Value, json};

use super::story::*;

const CRD: (&str, &str) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");

#[test]
fn data_has_no_owner_and_goes_only_on_request() {
    let bare = |(api_version, kind)| object(api_version, kind, json!({}));
    for (manifest, is_owned, wanted) in [
        (bare(CRD), false, "Keep: it has custom resources"),
        (bare(("v1", "Namespace")), false, "Keep: it may hold data"),
        (bare(("v1", "PersistentVolume")), false, "Keep: it may hold data"),
        (bare(("v1", "PersistentVolumeClaim")), false, "Keep: it may hold data"),
        (widget(json!({"size": 1})), false, "Keep: it is a custom resource"),
        (bare(("monitoring.coreos.com/v1", "Prometheus")), false, "Keep: it is a custom resource"),
        (bare(("monitoring.coreos.com/v1", "ServiceMonitor")), true, "Delete"),
        (secret(json!({"a": "MQ=="})), false, "Delete"),
        (config_map(json!({"a": "1"})), false, "Delete"),
        (bare(("apps/v1", "StatefulSet")), false, "Delete"),
        (bare(("apps/v1", "Deployment")), true, "Delete"),
    ] {
        let mut story = Story::installed(manifest.clone());
        assert_eq!(story.live("/metadata/ownerReferences").is_array(), is_owned, "{manifest}");
        assert_eq!(story.drop_it(), wanted, "{manifest}");
        story.uninstall_with_data();
        story.facts.empty = true;
        assert_eq!(story.drop_it(), "Delete", "{manifest}");
    }
}

#[test]
fn an_empty_crd_goes_unless_it_was_adopted() {
    let crd = object(CRD.0, CRD.1, json!({"spec": {"group": "example.com"}}));
    let (mut own, mut adopted) = (Story::installed(crd.clone()), Story::adopting("helm", &crd));
    adopted.ship(crd);
    (own.facts.empty, adopted.facts.empty) = (true, true);
    assert_eq!([own.drop_it(), adopted.drop_it()], ["Delete", "Keep: it was adopted"]);
}

#[test]
fn an_annotation_that_says_to_keep_outweighs_a_request_to_delete_all_but_storage() {
    for (key, value, stays) in [
        ("helm.sh/resource-policy", "keep", true),
        ("argocd.argoproj.io/sync-options", "Replace=true, Prune=false", true),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled", true),
        ("argocd.argoproj.io/sync-options", "Prune=true", false),
    ] {
        let mut story = Story::installed(annotated(service(json!({})), key, value));
        story.uninstall_with_data();
        assert_eq!(story.drop_it().contains(key), stays, "{value}");
        assert_eq!(story.live("/metadata/ownerReferences").is_null(), stays, "{value}");
        let mut claim =
            Story::installed(annotated(object("v1", "PersistentVolumeClaim", json!({})), key, value));
        claim.uninstall_with_data();
        assert_eq!(claim.drop_it(), "Delete");
    }
}

#[test]
fn a_key_that_someone_else_wrote_makes_its_object_data() {
    for (patch, wanted) in [
        (json!({"data": {"theirs": "x"}}), "Keep: someone else wrote its data.theirs"),
        (json!({"data": {"ours": "changed"}}), "Keep: someone else wrote its data.ours"),
        (json!({"binaryData": {"blob": "eA=="}}), "Keep: someone else wrote its binaryData.blob"),
        (json!({"metadata": {"labels": {"team": "blue"}}}), "Delete"),
    ] {
        let mut story = Story::installed(config_map(json!({"ours": "1"})));
        story.server.update("kubectl-edit", &patch);
        assert_eq!(story.drop_it(), wanted);
    }
    let mut token =
        Story::installed(object("v1", "Secret", json!({"type": "kubernetes.io/service-account-token"})));
    token.server.update("kube-controller-manager", &json!({"data": {"token": "eA=="}}));
    assert_eq!(token.drop_it(), "Delete");
}

#[test]
fn a_password_that_someone_changed_outlives_repairs_and_upgrades() {
    let changes: [fn(&mut Server); 2] = [
        |server| server.update("operator", &json!({"data": {"password": "bWluZQ=="}})),
        |server| server.apply("kubectl", &json!({"stringData": {"password": "mine"}})),
    ];
    for change in changes {
        let mut story = Story::installed(secret(json!({"password": "MQ==", "user": "MQ=="})));
        change(&mut story.server);
        story.is_at_rest();
        story.ship(secret(json!({"password": "Mg==", "user": "Mg=="})));
        story.ship(secret(json!({"user": "Mw=="})));
        assert_eq!(story.live("/data"), json!({"password": "bWluZQ==", "user": "Mw=="}));
        assert_eq!(story.drop_it(), "Keep: someone else wrote its data.password");
    }
}

#[test]
fn an_adopted_secret_keeps_its_values_however_they_were_written() {
    let mut applied = Story::adopting("kubectl", &json!({}));
    applied.server.apply("kubectl", &object("v1", "Secret", json!({"stringData": {"password": "mine"}})));
    let existing = secret(json!({"password": "bWluZQ=="}));
    for mut story in [Story::adopting("helm", &existing), Story::adopting("", &existing), applied] {
        assert_eq!(story.ship(secret(json!({"password": "MQ==", "user": "MQ=="}))), "Update");
        assert_eq!(story.live("/data"), json!({"password": "bWluZQ==", "user": "MQ=="}));
        assert_eq!(story.drop_it(), "Keep: it was adopted");
    }
}

#[test]
fn adoption_keeps_a_persons_values_and_replaces_a_package_managers() {
    for (make, at) in [(config_map as fn(Value) -> Value, "/data"), (widget, "/spec")] {
        for (manager, size) in [("kubectl-create", "mine"), ("", "mine"), ("helm", "shipped")] {
            let mut story = Story::adopting(manager, &make(json!({"size": "mine", "extra": "x"})));
            story.ship(make(json!({"size": "shipped", "new": "y"})));
            assert_eq!(story.live(at), json!({"size": size, "extra": "x", "new": "y"}), "{manager}");
        }
    }
}

#[test]
fn an_account_that_an_admin_prepared_keeps_what_it_had() {
    let account = |secret, identity| {
        let account = object("v1", "ServiceAccount", json!({"imagePullSecrets": [{"name": secret}]}));
        annotated(account, "example.com/identity", identity)
    };
    let mut story = Story::adopting("kubectl-create", &account("mine", "mine"));
    story.ship(account("shipped", "shipped"));
    story.is_at_rest();
    assert_eq!(story.live("/imagePullSecrets"), json!([{"name": "shipped"}, {"name": "mine"}]));
    assert_eq!(story.live("/metadata/annotations/example.com~1identity"), "mine");
    assert_eq!(story.drop_it(), "Keep: it was adopted");
}

#[test]
fn a_custom_resource_that_was_deleted_on_request_is_not_made_again() {
    let mut story = Story::installed(widget(json!({"size": 1})));
    story.server = Server::default();
    story.uninstall_with_data();
    assert_eq!([story.pass(), story.drop_it()], ["Leave(Uninstalling)", "Leave(Unchanged)"]);
}

#[test]
fn data_that_an_earlier_release_gave_an_owner_loses_it() {
    for manifest in [secret(json!({"a": "MQ=="})), config_map(json!({"a": "1"})), widget(json!({"size": 1}))]
    {
        let mut story = Story::inherited(manifest);
        assert_eq!(story.pass(), "Update");
        assert_eq!(story.live("/metadata/ownerReferences"), Value::Null);
        story.is_at_rest();
    }
}

#[test]
fn strings_that_an_earlier_release_applied_are_ours_until_someone_changes_them() {
    let strings = |data| object("v1", "Secret", json!({"stringData": data}));
    let mut story = Story::inherited(strings(json!({"stale": "1", "user": "1", "password": "1"})));
    assert_eq!(story.drop_it(), "Delete");
    story.server.update("operator", &json!({"data": {"password": "bWluZQ=="}}));
    story.ship(strings(json!({"user": "2", "password": "2"})));
    assert_eq!(story.live("/data"), json!({"user": "Mg==", "password": "bWluZQ=="}));
}
