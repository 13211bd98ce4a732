//! Autoscalers, injectors, people and other extensions write to the same objects.

use olm_e2e::{Bundle, SYSTEM_NAMESPACE, Value, World, json, until};

use crate::{fixtures::*, manifests::*};

fn cluster_role(name: &str, fields: Value) -> Value {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", name, fields)
}

fn service(name: &str, mut spec: Value) -> Value {
    spec["ports"] = json!([{"port": 80}]);
    object("v1", "Service", name, json!({"spec": spec}))
}

fn with_container(mut container: Value) -> Value {
    (container["name"], container["image"]) = ("main".into(), "registry.invalid/main:1".into());
    json!({"template": {"spec": {"containers": [container]}}})
}

#[test]
fn what_others_own_is_neither_repaired_nor_lost_in_an_upgrade() {
    let world = World::shared();
    let class = json!({"metadata": {"name": "crowded"}, "provisioner": "example.com/disk", "allowVolumeExpansion": true});
    world.create("/apis/storage.k8s.io/v1/storageclasses", class);
    let objects = |version: u32| {
        let mut claim = claim_spec("1Gi");
        claim["storageClassName"] = "crowded".into();
        let webhook = json!({
            "name": "check.crowded.example.com",
            "clientConfig": {"caBundle": "Cg==", "service": {"namespace": "crowded", "name": "check"}},
            "namespaceSelector": {"matchExpressions": [{"key": format!("v{version}"), "operator": "Exists"}]},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });

        let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"aggregate-to-crowded": "true"}}]});
        let part = json!({"metadata": {"labels": {"aggregate-to-crowded": "true"}}, "rules": [{"nonResourceURLs": ["/x"], "verbs": ["get"]}]});
        [
            workload("Deployment", "busy", json!({"replicas": version})),
            workload("Deployment", "idle", json!({"replicas": version, "paused": false})),
            object("v1", "PersistentVolumeClaim", "disk", json!({"spec": claim})),
            object(
                "admissionregistration.k8s.io/v1",
                "ValidatingWebhookConfiguration",
                "crowded",
                json!({"webhooks": [webhook]}),
            ),
            cluster_role("crowded", json!({"aggregationRule": selectors, "rules": []})),
            cluster_role("crowded-part", part),
            config_map("identity", json!({"id": "", "version": version.to_string()})),
        ]
    };
    let extension = ship(world, "crowded", "1.0.0", &objects(1));
    let [busy, idle] = ["busy", "idle"].map(|name| apps("crowded", "deployments", name));
    let (disk, identity) =
        (core("crowded", "persistentvolumeclaims", "disk"), core("crowded", "configmaps", "identity"));
    let hooks = format!("{VALIDATING}/crowded");
    world.wait_exists(&disk);
    edit(world, "binder", &disk, json!({"spec": {"volumeName": "disk"}}));
    world.patch(
        &format!("{disk}/status"),
        json!({"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}}),
    );
    world.reaches(&extension, "1.0.0");

    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "idle"});
    let scaler = json!({"metadata": {"name": "keda"}, "spec": {"scaleTargetRef": target, "maxReplicas": 9}});
    world.create("/apis/autoscaling/v2/namespaces/crowded/horizontalpodautoscalers", scaler);
    let before = writes(world, "namespaces/crowded/");
    edit(world, "kube-controller-manager", &format!("{busy}/scale"), json!({"spec": {"replicas": 7}}));
    edit(world, "keda", &format!("{idle}/scale"), json!({"spec": {"replicas": 0}}));
    edit(world, "kubectl-patch", &disk, json!({"spec": claim_spec("5Gi")}));
    edit(world, "operator", &identity, json!({"data": {"id": "7"}}));
    let mut webhooks = world.get(&hooks)["webhooks"].take();
    webhooks[0]["clientConfig"]["caBundle"] = "Y2E=".into();
    let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
    webhooks[0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(term.clone());
    let injected = edit(world, "injector", &hooks, json!({"webhooks": webhooks}));
    comes_to_rest(world, "crowded");
    assert_eq!(world.get(&hooks), injected);
    assert_eq!(writes(world, "namespaces/crowded/"), before);

    shipped(world, "crowded", "2.0.0", &objects(2));
    assert_eq!([busy, idle].map(|it| world.get(&it)["spec"]["replicas"].clone()), [7, 0]);
    assert_eq!(world.get(&disk)["spec"]["resources"]["requests"]["storage"], "5Gi");
    assert_eq!(world.get(&identity)["data"], json!({"id": "7", "version": "2"}));
    assert_eq!(world.get(&format!("{RBAC}/clusterroles/crowded"))["rules"][0]["verbs"], json!(["get"]));
    let webhook = &world.get(&hooks)["webhooks"][0];
    assert_eq!(webhook["clientConfig"]["caBundle"], "Y2E=");
    assert_eq!(
        webhook["namespaceSelector"]["matchExpressions"],
        json!([{"key": "v2", "operator": "Exists"}, term])
    );
}

#[test]
fn an_upgrade_of_what_helm_made_and_people_edited_equals_a_fresh_install() {
    let world = World::shared();
    let mut pod = with_container(json!({
        "args": ["--old"],
        "env": [{"name": "LEVEL", "value": "1"}],
        "ports": [{"name": "web", "containerPort": 80}],
        "readinessProbe": {"httpGet": {"port": 80}},
    }));
    pod["template"]["spec"]["serviceAccountName"] = "old".into();
    let old = [
        ("deployments", workload("Deployment", "app", pod)),
        ("services", service("headless", json!({"clusterIP": "None"}))),
        (
            "services",
            service(
                "exposed",
                json!({"type": "NodePort", "externalTrafficPolicy": "Local", "sessionAffinity": "ClientIP"}),
            ),
        ),
        ("secrets", secret("login", json!({"stale": "1", "user": "app"}))),
    ];
    let mut pod = with_container(json!({
        "env": [{"name": "LEVEL", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "ports": [{"name": "web", "containerPort": 8080}],
        "readinessProbe": {"tcpSocket": {"port": 8080}},
    }));
    pod["strategy"] = json!({"type": "Recreate"});
    let new = [
        workload("Deployment", "app", pod),
        service("headless", json!({})),
        service("exposed", json!({})),
        secret("login", json!({"user": "app"})),
    ];
    let collection = |namespace: &str, plural: &str| {
        let api = if plural == "deployments" { "apis/apps" } else { "api" };
        format!("/{api}/v1/namespaces/{namespace}/{plural}")
    };
    let state = |namespace: &str| {
        old.each_ref().map(|(plural, object)| {
            let mut live = world.get(&format!(
                "{}/{}",
                collection(namespace, plural),
                text(&object["metadata"]["name"])
            ));
            let address = live["spec"]["clusterIP"].take();
            live["spec"]["clusterIPs"].take();
            json!([live["spec"], live["data"], address == "None"])
        })
    };
    shipped(world, "pristine", "2.0.0", &new);

    world.namespace("lived-in");
    for (plural, object) in &old {
        world.create(&format!("{}?fieldManager=helm", collection("lived-in", plural)), object.clone());
    }
    let extension = ship(world, "lived-in", "1.0.0", &old.clone().map(|(_, object)| object));
    world.patch(&extension, json!({"spec": {"install": {"adopt": true}}}));
    world.reaches(&extension, "1.0.0");
    world.kubectl(&["set", "env", "-n", "lived-in", "deployment/app", "LEVEL=9"]);
    shipped(world, "lived-in", "2.0.0", &new);
    assert_eq!(state("lived-in"), state("pristine"));
    comes_to_rest(world, "namespaces/lived-in/");
}

#[test]
fn no_immutable_field_holds_up_an_upgrade() {
    let world = World::shared();
    let objects = |is_new: bool| {
        let old = |value: Value| if is_new { Value::Null } else { value };
        let role =
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": is_new.to_string()});
        let mut frozen = config_map("frozen", json!({"stays": "1"}));
        json_patch::merge(&mut frozen, &json!({"immutable": true, "data": {"goes": old(json!("1"))}}));
        let mut class =
            object("storage.k8s.io/v1", "StorageClass", "rigid", json!({"provisioner": "example.com/disk"}));
        json_patch::merge(&mut class, &json!({"reclaimPolicy": old(json!("Retain"))}));
        let address = if is_new { json!({"clusterIP": "None"}) } else { json!({}) };
        [
            frozen,
            class,
            service("direct", address),
            object("rbac.authorization.k8s.io/v1", "RoleBinding", "grant", json!({"roleRef": role})),
            object("scheduling.k8s.io/v1", "PriorityClass", "rigid", json!({"value": 1 + u8::from(is_new)})),
            workload(
                "StatefulSet",
                "db",
                json!({"replicas": 0, "podManagementPolicy": old(json!("Parallel"))}),
            ),
        ]
    };
    let db = apps("rigid", "statefulsets", "db");
    for (version, is_new, policy) in [("1.0.0", false, "Parallel"), ("2.0.0", true, "OrderedReady")] {
        let extension = ship(world, "rigid", version, &objects(is_new));
        world.wait_until(&db, policy, |it| it["spec"]["podManagementPolicy"] == policy);
        report(world, &db, 1, pods(0, 0));
        world.reaches(&extension, version);
    }
    assert_eq!(world.get(&core("rigid", "configmaps", "frozen"))["data"], json!({"stays": "1"}));
    assert_eq!(world.get(&core("rigid", "services", "direct"))["spec"]["clusterIP"], "None");
    assert_eq!(world.get("/apis/storage.k8s.io/v1/storageclasses/rigid")["reclaimPolicy"], "Delete");
}

#[test]
fn a_writer_that_keeps_changing_a_field_back_is_named_and_holds_up_no_upgrade() {
    let world = World::shared();
    let extension = shipped(world, "stubborn", "1.0.0", &[config_map("settings", json!({"mode": "one"}))]);
    let settings = core("stubborn", "configmaps", "settings");
    let warned = world.wait_until(&extension, "a warning", |it| {
        edit(world, "enforcer", &settings, json!({"data": {"mode": "mine"}}));
        it["status"]["warnings"].to_string().contains(r#"\"enforcer\" keeps changing data.mode"#)
    });
    assert_eq!(olm_e2e::condition(&warned, "Ready")["status"], "True");
    assert!(writes(world, &settings) < 8);
    shipped(world, "stubborn", "2.0.0", &[config_map("settings", json!({"mode": "two"}))]);
    assert_eq!(world.get(&settings)["data"]["mode"], "two");
}

#[test]
fn a_shared_role_changes_when_both_extensions_do_and_goes_with_the_last() {
    let world = World::shared();
    let reader = |url| {
        [cluster_role("common-reader", json!({"rules": [{"nonResourceURLs": [url], "verbs": ["get"]}]}))]
    };
    let role = format!("{RBAC}/clusterroles/common-reader");
    let holder = shipped(world, "holder", "1.0.0", &reader("/old"));
    let guest = shipped(world, "guest", "1.0.0", &reader("/old"));
    shipped(world, "holder", "1.1.0", &reader("/old"));

    ship(world, "guest", "2.0.0", &[reader("/new")[0].clone(), cluster_role("guests-own", json!({}))]);
    world.wait_says(&guest, "Progressing", "is shared with \"holder\"");
    comes_to_rest(world, "common-reader");
    shipped(world, "holder", "2.0.0", &reader("/new"));
    world.reaches(&guest, "2.0.0");

    let uid = world.get(&role)["metadata"]["uid"].take();
    world.remove(&holder);
    let inherited =
        world.wait_until(&role, "its heir", |it| it["metadata"]["ownerReferences"][0]["name"] == "guest-2");
    assert_eq!(inherited["metadata"]["uid"], uid);
    world.remove(&guest);
    world.wait_gone(&role);
}

#[test]
fn a_webhook_without_a_server_admits_its_own_pods_and_the_upgrade_that_repairs_it() {
    let world = World::shared();
    let rule = json!({"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods", "deployments", "replicasets", "configmaps"]});
    let guard = |bundle: Bundle| {
        let settings = config_map("settings", json!({"version": bundle.version}));
        let hook = json!({"rules": [rule], "failurePolicy": "Fail", "objectSelector": {"matchLabels": {"checked-by": "gate"}}});
        let mut bundle = with_webhook(bundle, "ValidatingAdmissionWebhook", hook).object(settings);
        bundle.objects[0]["metadata"]["labels"] = json!({"checked-by": "gate"});
        bundle.csv["spec"]["install"]["spec"]["deployments"][0]["label"] = json!({"checked-by": "gate"});
        bundle
    };
    let (first, second) = pair("gate");
    let labels = json!({"app": "relabelled"});
    let second = second.deployment_spec(
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}),
    );
    let third = Bundle::new("gate", "3.0.0").replaces("2.0.0");
    let extension = installed(world, &[guard(first), guard(second.never_ready()), guard(third)], json!({}));
    let admits = |namespace: &str, mut metadata: Value| {
        (metadata["name"], metadata["labels"]["checked-by"]) = ("probe".into(), "gate".into());
        let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "main", "image": "main"}]}});
        let reply = world
            .request("POST", &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"))
            .json(&pod)
            .send();
        assert!(reply.status == 201 || reply.text().contains("failed calling webhook"), "{}", reply.text());
        reply.status == 201
    };
    let template = || world.get(&deployment("gate"))["spec"]["template"]["metadata"].take();
    until("the webhook to be called", || !admits("gate", json!({})));
    assert!(
        admits("gate", template()) && admits(SYSTEM_NAMESPACE, json!({})) && !admits("default", template())
    );

    world.pin(&extension, "2.0.0");
    until("the new Deployment", || template()["labels"]["app"] == "relabelled");
    assert!(admits("gate", template()));
    world.pin(&extension, "3.0.0");
    world.reaches(&extension, "3.0.0");
    world.remove(&extension);
}
