//! `bundle generate`.

use std::fs;

use olm_e2e::{Image, Layer, Registry, Value, json, tools};

use crate::project::{ANNOTATIONS, Project, items};

const GENERATE: &str = "bundle generate -f config --package yoyo --version 1.0.0";
const MANIFESTS: &str = "config/manifests.yaml";
const CSV: &str = "bundle/manifests/yoyo.clusterserviceversion.yaml";

fn project() -> Project {
    let project = Project::empty();
    project.write(MANIFESTS, include_str!("fixtures/manifests.yaml"));
    let conversion = "  conversion:\n    strategy: Webhook\n    webhook:\n      conversionReviewVersions: [v1]\n      \
                      clientConfig: {service: {name: hooks, namespace: system, path: /convert}}\n";
    project.write("config/crd.yml", format!("{}{conversion}", include_str!("fixtures/crd.yaml")));
    project
}

fn listing(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).expect("the folder is there").flatten();
    let mut names: Vec<String> = entries.map(|it| it.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

#[test]
fn a_kustomization_is_built_first() {
    let project = project();
    let kustomization = "resources: [manifests.yaml, crd.yml]\ncommonAnnotations: {built: by-kustomize}\n";
    project.write("config/kustomization.yaml", kustomization);
    let kubectl = tools::find("kubectl").expect("the tools are installed");
    let mut generate = project.command(&GENERATE.replace("-f", "-k"));
    let output =
        generate.env("PATH", kubectl.parent().expect("it is in a folder")).output().expect("it starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(project.read(CSV).contains("by-kustomize"));
}

#[test]
fn deployments_roles_webhooks_and_samples_go_into_the_csv() {
    let project = project();
    let warnings = project.exits(0, GENERATE).stderr;
    assert!(warnings.contains("Certificate serving"), "{warnings}");
    let shipped = [
        "delegate.clusterrolebinding.yaml",
        "widgets.clusterrole.yaml",
        "widgets.clusterrolebinding.yaml",
        "widgets.yoyo.example.com.customresourcedefinition.yaml",
        "yoyo.clusterserviceversion.yaml",
    ];
    assert_eq!(listing(&project, "bundle/manifests"), shipped);

    let csv = project.yaml(CSV);
    let strategy = &csv["spec"]["install"]["spec"];
    assert_eq!(strategy["permissions"][0]["rules"][0]["resources"], json!(["leases"]));
    assert_eq!(strategy["clusterPermissions"][0]["rules"][0]["resources"], json!(["widgets"]));
    assert_eq!(csv["spec"]["customresourcedefinitions"]["owned"][0]["kind"], "Widget");
    assert!(csv["metadata"]["annotations"]["alm-examples"].to_string().contains("small"));

    let list = project.json(0, "bundle render bundle -n toys -o json");
    let named = |name: &str| items(&list["items"]).iter().find(|it| it["metadata"]["name"] == name).unwrap();
    assert_eq!(named("delegate")["subjects"][0]["namespace"], "toys");
    assert_eq!(named("manager-service")["spec"]["ports"][0]["targetPort"], 9443);
    assert_eq!(
        named("default.yoyo.example.com")["webhooks"][0]["clientConfig"]["service"]["path"],
        "/default"
    );
    let conversion = &named("widgets.yoyo.example.com")["spec"]["conversion"]["webhook"];
    assert_eq!(conversion["clientConfig"]["service"]["namespace"], "toys");
    let pod = &named("manager")["spec"]["template"]["spec"];
    assert!(!pod.to_string().contains("from-cert-manager"));
    assert!(pod["containers"][0]["env"][0].to_string().contains("olm.targetNamespaces"));
    assert_eq!(pod["containers"][0]["env"][2]["value"], "on");
}

#[test]
fn manifests_that_would_mean_something_else_are_refused() {
    let role = "kind: Role\nmetadata: {name: leases, namespace: system}";
    let (selector, mount) = ("namespaceSelector: {}", "/tmp/k8s-webhook-server/serving-certs");
    let from_secret = "valueFrom: {secretKeyRef: {name: from-cert-manager, key: ca.crt}}";
    for (from, to, says) in [
        (selector, "namespaceSelector: {matchLabels: {toys: a}}", "would lose its namespaceSelector"),
        (selector, "matchConditions: [{name: a, expression: 'true'}]", "would lose its matchConditions"),
        (role, &role.replace("system", "kube-system"), "Role kube-system/leases is outside"),
        (
            role,
            "kind: ConfigMap\nmetadata: {name: board, namespace: charts}",
            "ConfigMap charts/board is outside",
        ),
        (mount, "/certs", "needs Secret from-cert-manager"),
        ("value: \"on\"", from_secret, "needs Secret from-cert-manager"),
    ] {
        let project = project();
        project.edit(MANIFESTS, from, to);
        let said = project.exits(1, GENERATE).stderr;
        assert!(said.contains(says) && said.contains("sourceType: Manifests"), "{said}");
        assert!(!project.path("bundle").exists());
    }
}

#[test]
fn a_kustomization_is_built_and_not_read() {
    let project = project();
    project.write(
        "config/kustomization.yaml",
        "resources: [manifests.yaml, crd.yml]\nreplicas: [{name: manager, count: 4}]\n",
    );
    project.refuses(GENERATE, "name its folder with -k");
    let mut command = project.command(&GENERATE.replace("-f", "-k"));
    let output = command.env("PATH", tools::find("kubectl").unwrap().parent().unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(project.yaml(CSV)["spec"]["install"]["spec"]["deployments"][0]["spec"]["replicas"], 4);
}

#[test]
fn pinned_images_are_listed_as_related() {
    let (project, registry) = (project(), Registry::shared());
    let [manager, helper] = ["manager", "helper"]
        .map(|name| registry.push(&format!("pinning/{name}:1"), &Image::new([Layer::of([("name", name)])])));
    project.edit(MANIFESTS, "example.com/manager:1", &manager.tagged);
    project.edit(MANIFESTS, "example.com/helper:1", &format!("{}-missing", helper.tagged));
    project.refuses(&format!("{GENERATE} --pin-images"), "cannot pin");
    project.edit(MANIFESTS, "-missing", "");
    project.ok(&format!("{GENERATE} --pin-images"));
    let related =
        json!([{"name": "main", "image": manager.pinned}, {"name": "helper", "image": helper.pinned}]);
    assert_eq!(project.yaml(CSV)["spec"]["relatedImages"], related);
    assert!(!project.read(CSV).contains(&manager.tagged) && !project.read(CSV).contains(&helper.tagged));
}

#[test]
fn only_what_was_generated_is_replaced_and_only_when_asked() {
    let project = project();
    project.ok(&format!("{GENERATE} --channels fast"));
    project.write(ANNOTATIONS, project.read(ANNOTATIONS) + "  example.com/team: toys\n");
    project.write("bundle/metadata/dependencies.yaml", "dependencies: []");
    project.write("bundle/manifests/stale.yaml", "");
    project.refuses(GENERATE, "--overwrite");
    project.ok(&format!("{GENERATE} --overwrite"));
    assert!(!project.path("bundle/manifests/stale.yaml").exists());
    assert_eq!(listing(&project, "bundle/metadata"), ["annotations.yaml", "dependencies.yaml"]);
    let annotations: Value = project.yaml(ANNOTATIONS)["annotations"].take();
    assert_eq!(annotations["example.com/team"], "toys");
    assert_eq!(annotations["operators.operatorframework.io.bundle.channels.v1"], "fast");

    project.write("manifests/mine.yaml", "");
    project.refuses(&format!("{GENERATE} --overwrite --output-dir ."), "not part of a bundle");
}

#[test]
fn faulty_manifests_leave_the_old_bundle_whole() {
    let project = project();
    project.ok(GENERATE);
    let before = project.read(CSV);
    let again = format!("{GENERATE} --overwrite");
    project.edit(MANIFESTS, "verbs: [update]", "verbs: []");
    project.refuses(&again, "the rule has no verbs");
    project.edit(MANIFESTS, "selector: {app: manager}", "selector: {app: other}");
    project.refuses(&again, "selects none of the Deployments");
    project.write("config/values.yaml", "\nreplicas: 3\n");
    project.refuses(&again, "config/values.yaml, line 2: not a Kubernetes object");
    assert_eq!(project.read(CSV), before);
}

#[test]
fn a_write_that_fails_midway_is_undone() {
    let project = project();
    project.write("bundle/metadata", "a file where the folder belongs");
    project.refuses(GENERATE, "cannot write");
    assert_eq!(listing(&project, "bundle"), ["metadata"]);
}
