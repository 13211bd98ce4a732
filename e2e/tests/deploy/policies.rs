//! Admission policies: the chart's, and one that an administrator might write.

use olm_e2e::{EXTENSIONS, OBJECT_SETS, Reply, Value, json, until};

use crate::fixtures::*;

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
const GROUP: &str = "olm.operatorframework.io";

/// Someone who may write extensions and object sets, and has these rules besides.
fn writer(name: &str, more: &[Value]) -> String {
    let resources = ["clusterextensions", "clusterobjectsets"];
    let write = json!({"apiGroups": [GROUP], "resources": resources, "verbs": ["create", "patch", "delete"]});
    installed().account("writers", name, &[&[write], more].concat());
    format!("system:serviceaccount:writers:{name}")
}

fn administer() -> Value {
    json!({"apiGroups": [GROUP], "resources": ["clusterextensions"], "verbs": ["administer"]})
}

fn try_create(user: &str, collection: &str, object: &Value) -> Reply {
    by(user, "POST", &format!("{collection}?dryRun=All")).json(object).send()
}

fn patch(user: &str, path: &str, patch: Value) -> Reply {
    by(user, "PATCH", path).body("application/merge-patch+json", patch.to_string()).send()
}

#[track_caller]
fn assert_refused(reply: &Reply, words: &str) {
    assert!(reply.status >= 400 && reply.text().contains(words), "{}: {}", reply.status, reply.text());
}

#[test]
fn the_deprecated_service_account_is_warned_of_until_it_is_removed() {
    let user = writer("old-timer", &[administer()]);
    let old = extension("old", json!({"serviceAccount": {"name": "installer"}}));
    until("the warning", || {
        try_create(&user, EXTENSIONS, &old).header("warning").contains("spec.serviceAccount is deprecated")
    });
    let reply = patch(&user, &installed().create(EXTENSIONS, old), json!({"spec": {"serviceAccount": null}}));
    assert_eq!((reply.status, reply.header("warning")), (200, ""));
}

#[test]
fn an_extension_gets_no_rights_that_its_writer_lacks() {
    let own = json!({"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": ["own"], "verbs": ["impersonate"]});
    let (tenant, admin) = (writer("tenant", &[own]), writer("admin", &[administer()]));
    let acting = |name, account| extension(name, json!({"actAs": {"serviceAccount": account}}));
    let unlimited = extension("unlimited", json!({}));
    until("the policy", || try_create(&tenant, EXTENSIONS, &unlimited).status == 403);

    assert_refused(&try_create(&tenant, EXTENSIONS, &unlimited), "administer");
    assert_refused(&try_create(&tenant, EXTENSIONS, &acting("a", "other")), "ServiceAccount nest/other");
    assert_refused(&try_create(&admin, EXTENSIONS, &acting("a", "other")), "impersonate");
    assert_eq!(try_create(&tenant, EXTENSIONS, &acting("a", "own")).status, 201);
    assert_eq!(try_create(&admin, EXTENSIONS, &unlimited).status, 201);

    let [own, others, admins] = [acting("own", "own"), acting("others", "other"), unlimited]
        .map(|extension| installed().create(EXTENSIONS, extension));
    let pause = || json!({"spec": {"paused": true}});
    assert_eq!(patch(&tenant, &own, pause()).status, 200);
    assert_refused(&patch(&tenant, &own, json!({"spec": {"actAs": null}})), "administer");
    let claim = json!({"metadata": {"annotations": {"olm.operatorframework.io/required-by": "others"}}});
    assert_refused(&patch(&tenant, &own, claim), "dependents");
    for path in [&others, &admins] {
        assert_eq!(patch(&tenant, path, pause()).status, 403);
        assert_refused(
            &patch(&tenant, path, json!({"spec": {"actAs": {"serviceAccount": "own"}}})),
            "has now",
        );
        assert_eq!(patch(&tenant, path, json!({"metadata": {"labels": {"seen": "yes"}}})).status, 200);
    }
}

#[test]
fn object_sets_are_for_administrators_and_the_controller() {
    let tenant = writer("set-writer", &[]);
    let set = json!({
        "apiVersion": "olm.operatorframework.io/v1",
        "kind": "ClusterObjectSet",
        "metadata": {"name": "by-hand"},
        "spec": {"revision": 1, "lifecycleState": "Active", "collisionProtection": "Prevent"},
    });
    until("the policy", || try_create(&tenant, OBJECT_SETS, &set).status == 403);
    assert_refused(&try_create(&tenant, OBJECT_SETS, &set), "administer");

    let controller = "system:serviceaccount:olmv1-system:operator-controller-controller-manager";
    let dependencies =
        [json!({}), json!({"actAs": {"serviceAccount": "any"}})].map(|spec| extension("needed", spec));
    assert_eq!(try_create(controller, OBJECT_SETS, &set).status, 201);
    assert_eq!(dependencies.map(|it| try_create(controller, EXTENSIONS, &it).status), [201, 201]);

    let path = installed().create(OBJECT_SETS, set);
    assert_refused(&patch(&tenant, &path, json!({"metadata": {"labels": {"a": "b"}}})), "administer");
    assert_refused(&by(&tenant, "DELETE", &path).send(), "administer");
    // The garbage collector must still get to remove its finalizer.
    installed().delete(&format!("{path}?propagationPolicy=Foreground"));
    installed().wait_gone(&path);
}

#[test]
fn an_administrators_policy_can_limit_every_risky_field() {
    let user = writer("team", &[administer()]);
    let rules = [
        ("package", "object.spec.source.catalog.packageName == 'wren'"),
        ("namespace", "object.spec.namespace.startsWith('nest')"),
        ("selector", "object.spec.source.catalog.?selector.?matchLabels.?vetted.orValue('') == 'yes'"),
        ("edges", "object.spec.source.catalog.?upgradeConstraintPolicy.orValue('') != 'SelfCertified'"),
        ("safety", "object.spec.?install.?preflight.?crdUpgradeSafety.?enforcement.orValue('') != 'None'"),
    ];
    let spec = json!({
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [GROUP], "apiVersions": ["v1"], "resources": ["clusterextensions"], "operations": ["CREATE"]},
        ]},
        "matchConditions": [{"name": "team", "expression": format!("request.userInfo.username == '{user}'")}],
        "validations": rules.map(|(name, rule)| json!({"expression": rule, "message": format!("bad {name}")})),
    });
    let binding = json!({"policyName": "team", "validationActions": ["Deny"]});
    for (kind, spec) in
        [("validatingadmissionpolicies", spec), ("validatingadmissionpolicybindings", binding)]
    {
        installed()
            .create(&format!("{ADMISSION}/{kind}"), json!({"metadata": {"name": "team"}, "spec": spec}));
    }
    let attempt = |change: Value| {
        let mut spec = json!({"source": {"catalog": {"selector": {"matchLabels": {"vetted": "yes"}}}}});
        json_patch::merge(&mut spec, &change);
        try_create(&user, EXTENSIONS, &extension("teams", spec))
    };
    let catalog = |fields: Value| json!({"source": {"catalog": fields}});
    until("the policy", || attempt(catalog(json!({"packageName": "crow"}))).text().contains("bad package"));
    assert_eq!(attempt(json!({})).status, 201);
    assert_refused(&attempt(json!({"namespace": "kube-system"})), "bad namespace");
    assert_refused(&attempt(catalog(json!({"selector": {"matchLabels": {"vetted": "no"}}}))), "bad selector");
    assert_refused(&attempt(catalog(json!({"upgradeConstraintPolicy": "SelfCertified"}))), "bad edges");
    let unsafe_crds = json!({"install": {"preflight": {"crdUpgradeSafety": {"enforcement": "None"}}}});
    assert_refused(&attempt(unsafe_crds), "bad safety");
}

#[test]
fn catalogd_cannot_widen_its_own_webhook() {
    let catalogd = format!("system:serviceaccount:olmv1-system:{CATALOGD}");
    until("the policy", || {
        let mut widened = installed().get(WEBHOOKS);
        widened["webhooks"][0]["rules"][0]["resources"] = json!(["clusterextensions"]);
        let reply = by(&catalogd, "PUT", &format!("{WEBHOOKS}?dryRun=All")).json(&widened).send();
        reply.text().contains("may not change what its webhook is called for")
    });
}
