//! Installing with an account's rights, and giving tenants theirs.

use olm_e2e::{Bundle, EXTENSIONS, Value, World, json, until};

use crate::fixtures::*;

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

#[test]
fn every_write_uses_the_accounts_rights_and_what_it_lacks_is_listed_first() {
    let world = World::shared();
    let manage = ["get", "create", "patch", "delete"];
    let mut rules = vec![
        rule("", &["serviceaccounts"], &manage),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &manage),
        rule("rbac.authorization.k8s.io", &["clusterroles", "clusterrolebindings"], &manage),
    ];
    world.account("limited", "installer", &rules);
    let grant = |rules: &[Value]| {
        world.patch(&format!("{RBAC}/clusterroles/limited-installer"), json!({"rules": rules}))
    };
    let extension =
        start(world, &[Bundle::new("limited", "1.0.0")], json!({"actAs": {"serviceAccount": "installer"}}));
    let missing =
        world.wait_says(&extension, "Progressing", "limited/installer lacks")["status"]["missingPermissions"]
            .to_string();
    assert!(
        missing.contains("deployments")
            && missing.contains("configmaps")
            && !missing.contains("serviceaccounts"),
        "{missing}"
    );
    assert!(!world.exists(&revision("limited", 1)) && !world.exists(&crd("limited")));

    rules.extend([
        rule("", &["configmaps", "namespaces"], &["get", "list", "watch"]),
        rule("apps", &["deployments"], &manage),
    ]);
    grant(&rules);
    assert!(world.reaches(&extension, "1.0.0")["status"]["missingPermissions"].is_null());
    grant(&[]);
    let token = world.token("limited", "installer", &[]);
    until("the revocation", || {
        olm_e2e::Request::get(&format!("{}{}", world.url, deployment("limited"))).token(&token).send().status
            == 403
    });
    world.delete(&deployment("limited"));
    world.wait_says(&extension, "Progressing", "User \"system:serviceaccount:limited:installer\" cannot");
    world.delete(&extension);
    world.wait_says(&extension, "Progressing", "cannot delete");
    grant(&rules);
    world.wait_gone(&extension);
}

#[test]
fn certificates_migrations_and_deleting_data_are_among_what_an_account_may_lack() {
    let world = World::shared();
    let (old, new) = pair("thorough");
    let extension = installed(world, &[old, with_validation(with_versions(new, &["v2"]))], json!({}));
    world.account("thorough", "installer", &[]);
    let spec = json!({"actAs": {"serviceAccount": "installer"}, "uninstall": {"data": "Delete"}, "source": {"catalog": {"version": "2.0.0"}}});
    world.patch(&extension, json!({"spec": spec}));
    let status = &world.wait_says(&extension, "Progressing", "thorough/installer lacks")["status"];
    let missing = status["missingPermissions"].to_string();
    for right in ["thorough-service-cert", "apiextensions.k8s.io/status", "delete, patch widgets"] {
        assert!(missing.contains(right), "{right}: {missing}");
    }
}

#[test]
fn an_extension_cannot_claim_a_neighbours_account_by_calling_itself_its_dependency() {
    let world = World::shared();
    world.account("strong", "installer", &[rule("*", &["*"], &["*"])]);
    let neighbour = installed(
        world,
        &[Bundle::new("strong", "1.0.0")],
        json!({"actAs": {"serviceAccount": "installer"}}),
    );
    let mut claim = world.get(&neighbour);
    claim["metadata"] = json!({
        "name": "pretender",
        "labels": {"olm.operatorframework.io/automatic": "true"},
        "annotations": {"olm.operatorframework.io/required-by": "strong"},
    });
    claim["spec"]["paused"] = true.into();
    claim["spec"]["actAs"]["serviceAccount"] = "weak".into();
    claim["spec"]["source"]["catalog"]["packageName"] = "pretender".into();
    let pretender = world.create(EXTENSIONS, claim);
    assert_eq!(world.wait_for(&pretender, "Ready", "False")["spec"]["actAs"]["serviceAccount"], "weak");
}

#[test]
fn a_grant_waits_for_its_namespace_and_holds_nothing_else_up() {
    let world = World::shared();
    let grant =
        json!({"role": "View", "subjects": [{"kind": "User", "name": "guest"}], "namespaces": ["latecomer"]});
    let extension =
        installed(world, &[Bundle::new("hospitable", "1.0.0")], json!({"access": {"grants": [grant]}}));
    assert!(world.get(&extension)["status"]["omitted"].to_string().contains("latecomer"));
    world.namespace("latecomer");
    world.wait_exists(&format!("{RBAC}/namespaces/latecomer/rolebindings/olm:hospitable:view"));
}

#[test]
fn a_dependency_acts_as_its_dependent_does() {
    let world = World::shared();
    world.account("tenant-app", "installer", &[rule("*", &["*"], &["*"])]);
    let bundles = [
        Bundle::new("tenant-app", "1.0.0").requires("tenant-db", "1.0.0"),
        Bundle::new("tenant-db", "1.0.0"),
    ];
    installed(world, &bundles, json!({"actAs": {"serviceAccount": "installer"}}));
    let spec = world.get(&format!("{EXTENSIONS}/tenant-db"))["spec"].clone();
    assert_eq!(
        (&spec["namespace"], &spec["actAs"]["serviceAccount"]),
        (&json!("tenant-app"), &json!("installer"))
    );
    assert_eq!(world.get(&revision("tenant-db", 1))["spec"]["actAs"]["namespace"], "tenant-app");

    world.patch(
        &format!("{EXTENSIONS}/tenant-app"),
        json!({"spec": {"actAs": {"serviceAccount": "powerless"}}}),
    );
    world.wait_says(&format!("{EXTENSIONS}/tenant-db"), "Progressing", "tenant-app/powerless lacks");
}

#[test]
fn a_grant_gives_access_in_its_namespaces_until_it_is_removed() {
    let world = World::shared();
    let token = world.account("guests", "guest", &[]);
    let subjects = [json!({"kind": "ServiceAccount", "namespace": "guests", "name": "guest"})];
    let access = json!({"grants": [{"role": "View", "subjects": subjects, "namespaces": ["guests"]}]});
    let extension = installed(world, &[Bundle::new("shared", "1.0.0")], json!({"access": access}));
    let status = |method: &str, namespace: &str| {
        let url = format!("{}/apis/shared.example.com/v1/namespaces/{namespace}/widgets", world.url);
        olm_e2e::Request::new(method, &url).token(&token).send().status
    };
    until("access", || status("GET", "guests") == 200);
    assert_eq!((status("DELETE", "guests"), status("GET", "shared")), (403, 403));
    world.patch(&extension, json!({"spec": {"access": null}}));
    until("no access", || status("GET", "guests") == 403);
}
