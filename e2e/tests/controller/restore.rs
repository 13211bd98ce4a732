//! A restore from backup: everything is copied to another cluster without UIDs, owners or status.

use olm_e2e::{Bundle, CATALOGS, CRDS, EXTENSIONS, OBJECT_SETS, Value, World, json, stays};

use crate::fixtures::*;

type Backup = Vec<(String, Value)>;

fn save(world: &World, collections: &[&str], package: &str) -> Backup {
    let mut backup = Vec::new();
    for collection in collections {
        let selector = if *collection == EXTENSIONS {
            format!("fieldSelector=metadata.name={package}")
        } else {
            format!("labelSelector={OWNER}={package}")
        };
        for mut object in world.list(&format!("{collection}?{selector}")) {
            let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
            object["metadata"]
                .as_object_mut()
                .expect("metadata")
                .retain(|field, _| kept.contains(&field.as_str()));
            object.as_object_mut().expect("an object").remove("status");
            let (root, plural) = collection.rsplit_once('/').expect("a path");
            let scope = object["metadata"]["namespace"]
                .as_str()
                .map(|name| format!("/namespaces/{name}"))
                .unwrap_or_default();
            backup.push((format!("{root}{scope}/{plural}"), object));
        }
    }
    backup
}

/// As Velero does, leaves alone what exists already.
fn load(world: &World, backup: &Backup) {
    for (collection, object) in backup {
        let reply = world.request("POST", collection).json(object).send();
        assert!([201, 409].contains(&reply.status), "{}", reply.text());
    }
}

#[test]
fn a_restore_in_any_order_keeps_versions_and_pod_templates() {
    let (source, target) = (World::shared(), World::private());
    let rbac = ["clusterroles", "clusterrolebindings"].map(|plural| format!("{RBAC}/{plural}"));
    let workload = [
        CRDS,
        "/api/v1/serviceaccounts",
        "/api/v1/configmaps",
        "/apis/apps/v1/deployments",
        &rbac[0],
        &rbac[1],
    ];
    let parts: [&[&str]; 4] = [&[EXTENSIONS], &[OBJECT_SETS], &["/api/v1/secrets"], &workload];
    for (package, order) in
        [("ab", [0, 1, 2, 3]), ("ba", [3, 2, 1, 0]), ("cd", [1, 3, 0, 2]), ("dc", [3, 0, 2, 1])]
    {
        let package = &format!("restored-{package}");
        let mut bundles = Bundle::chain(package, &["1.0.0", "2.0.0", "3.0.0"]);
        let env = json!([{"name": "manager", "image": "registry.invalid/second:2", "env": [{"name": "DROPPED", "value": "later"}]}]);
        bundles[1] = bundles[1].clone().deployment_spec(json!({"template": {"spec": {"containers": env}}}));
        let extension = installed(source, &bundles, json!({"upgrade": {"approval": "Manual"}}));
        source.patch(&extension, json!({"spec": {"source": {"catalog": {"version": null}}, "upgrade": {"approvedVersion": "2.0.0"}}}));
        source.reaches(&extension, "2.0.0");
        source.wait_says(&revision(package, 1), "Progressing", "archived");
        source.patch(&extension, json!({"spec": {"upgrade": {"approvedVersion": null}}}));
        let template = source.get(&deployment(package))["spec"]["template"].clone();

        target.namespace(package);
        target.create_catalog(
            package,
            text(&source.get(&format!("{CATALOGS}/{package}"))["spec"]["source"]["image"]["ref"]),
            json!({}),
        );
        target.wait_for(&format!("{CATALOGS}/{package}"), "Serving", "True");
        for part in order {
            load(&target, &save(source, parts[part], package));
            // The controller gets to act on each part before the next one arrives.
            if part == 0 {
                target.reaches(&extension, "2.0.0");
            }
        }
        target.reaches(&extension, "2.0.0");
        assert_eq!(target.get(&deployment(package))["spec"]["template"], template);
        stays("the pod template", || target.get(&deployment(package))["spec"]["template"] == template);
        assert!(!target.exists(&revision(package, 3)));

        target.patch(&extension, json!({"spec": {"upgrade": {"approvedVersion": "3.0.0"}}}));
        target.reaches(&extension, "3.0.0");
        assert!(
            container(&target.get(&deployment(package)))["env"].is_null(),
            "the restore must not hold on to fields"
        );
        target.remove(&extension);
        assert!(!target.exists(&deployment(package)));
    }
}

#[test]
fn an_extension_without_its_revisions_returns_to_its_version_and_crd_whatever_it_asks_for() {
    let world = World::shared();
    let (old, new) = pair("returning");
    let colour =
        json!({"type": "object", "properties": {"size": {"type": "integer"}, "colour": {"type": "string"}}});
    let new = new.widget_schema(colour);
    let mut newer_crd = new.crd.clone();
    newer_crd["metadata"]["labels"] = json!({OWNER: "returning"});
    newer_crd["metadata"]["annotations"] = json!({"olm.operatorframework.io/package-name": "returning"});
    let extension = installed(world, &[old, new], json!({"upgrade": {"approval": "Manual"}}));
    world.pin(&extension, "2.0.0");
    let backup = save(world, &[EXTENSIONS], "returning");
    world.remove(&extension);
    world.wait_gone(&crd("returning"));

    world.create(CRDS, newer_crd);
    load(world, &backup);
    let status = &world.wait_says(&extension, "Ready", "waiting for approval")["status"];
    assert_eq!(status["install"]["bundle"]["version"], "1.0.0");
    assert!(world.get(&crd("returning"))["spec"].to_string().contains("colour"));
}
