//! The pages and forms, over plain HTTP.

use olm_e2e::{Bundle, CATALOGS, EXTENSIONS, Fault, Image, catalog_blobs, json, until};

use crate::fixtures::{assert_says, confirm, installed, shared};

#[test]
fn the_catalog_is_paged_and_filtered() {
    let (world, console) = shared();
    let package = |number| json!({"schema": "olm.package", "name": format!("ant-{number:02}")});
    world.serve("ants", &Image::of_blobs(&(0..70).map(package).collect::<Vec<_>>()));
    let cards = |query: &str| {
        console.get(&format!("?catalog=ants&{query}")).send().text().matches("\"card\"").count()
    };
    assert_eq!(["", "page=2", "page=99", "q=ant-42"].map(cards), [60, 10, 10, 1]);
    assert_eq!(["state=installed", "state=available", "category=Database"].map(cards), [0, 60, 0]);
}

#[test]
fn the_graph_marks_the_installed_version_and_its_path() {
    let (_, console) = shared();
    installed("ladder");
    let page = console.get("package?name=ladder").send();
    assert_says(&page, 200, r#"<a class="installed" href="package?name=ladder"#);
    assert_says(&page, 200, r#"<path class="on-path""#);
    assert_says(&console.get("package?catalog=ladder&name=laddre").send(), 422, "did you mean");
}

#[test]
fn a_bad_value_gives_the_form_back_and_an_outdated_plan_installs_nothing() {
    let (world, console) = shared();
    world.publish("quills", &[Bundle::new("quill", "2.0.0")]);
    let refused =
        console.post("install", "package=quill&catalog=quills&namespace=desk&config=-+a+list").send();
    assert_says(&refused, 422, "one mapping of settings");
    assert_says(&refused, 422, r#"value="desk""#);
    assert_says(
        &console.post("install", "package=quill&catalog=quills&reviewed=1.0.0").send(),
        200,
        "Review it again",
    );
    assert!(!world.exists(&format!("{EXTENSIONS}/quill")));
}

#[test]
fn a_rollout_shows_its_phase_and_does_not_count_as_installed() {
    let (world, console) = shared();
    world.publish("snails", &[Bundle::new("snail", "1.0.0").never_ready()]);
    world.install("snails", "snail", json!({}));
    until("the phase that waits", || {
        console.get("progress?name=snail").send().text().contains(r#"<li class="current">deploy</li>"#)
    });
    assert_says(&console.get("?catalog=snails&state=installed").send(), 200, "Nothing matches");
}

#[test]
fn a_bundle_that_this_machine_cannot_pull_can_be_installed_without_a_preview() {
    let (world, console) = shared();
    world.publish("islands", &[Bundle::new("island", "1.0.0")]);
    world.registry.fail("bundles/island", Fault::Status(404));
    let page = console.post("install", "package=island&catalog=islands").send();
    assert_says(&page, 200, "Not checked:</strong> its objects and permissions");
    assert_says(&page, 200, r#"<button class="primary">Install</button>"#);
}

#[test]
fn an_upgrade_that_waits_is_no_failure_and_its_harmless_crd_findings_are_folded_away() {
    let (world, console) = shared();
    let size = json!({"type": "object", "properties": {"size": {"type": "integer", "maximum": 9}}});
    world.publish(
        "sieve",
        &[Bundle::new("sieve", "1.0.0"), Bundle::new("sieve", "1.1.0").replaces("1.0.0").widget_schema(size)],
    );
    let spec = json!({"upgrade": {"approval": "Manual"}, "source": {"catalog": {"version": "1.0.0"}}});
    let extension = world.install("sieve", "sieve", spec);
    world.reaches(&extension, "1.0.0");
    world.pin(&extension, "1.1.0");
    world.wait_says(&extension, "Ready", "waiting for approval");
    assert_says(&console.get("extension?name=sieve").send(), 200, r#"badge warn">Upgrade held"#);
    assert_says(&console.get("change?name=sieve&kind=approve").send(), 200, "<summary>1 allowed</summary>");
}

#[test]
fn a_change_of_settings_leaves_a_range_as_it_is() {
    let ((world, console), extension) = (shared(), installed("ladle"));
    world.pin(&extension, "1.0.x");
    let form = "name=ladle&approval=Manual";
    assert_eq!(confirm(console, "change", form).status, 200);
    let spec = &world.get(&extension)["spec"];
    assert!(
        spec["source"]["catalog"]["version"] == "1.0.x" && spec["upgrade"]["approval"] == "Manual",
        "{spec}"
    );
}

#[test]
fn an_upgrade_can_add_and_remove_settings() {
    let ((world, console), extension) = (shared(), installed("kettle"));
    let form = "name=kettle&version=1.1.0";
    let settings = "approval=Manual&config=deploymentConfig:+{nodeSelector:+{hob:+left}}";
    assert_eq!(confirm(console, "change", &format!("{form}&{settings}")).status, 200);
    world.reaches(&extension, "1.1.0");
    assert_says(&console.get("change?name=kettle").send(), 200, "hob=left");

    assert_eq!(confirm(console, "change", &format!("{form}&approval=Automatic&node_selector=")).status, 200);
    let spec = &world.get(&extension)["spec"];
    assert!(spec["config"].is_null() && spec["upgrade"]["approval"] != "Manual", "{spec}");
}

#[test]
fn an_uninstall_keeps_the_data_unless_told_otherwise() {
    let ((world, console), extension) = (shared(), installed("cellar"));
    let widget = world.create_widget("cellar", "wine", json!({"size": 1}));
    world.patch(&extension, json!({"spec": {"uninstall": {"data": "Delete"}}}));
    assert_says(&console.post("uninstall", "name=cellar&uid=older").send(), 422, "installed anew");
    let uid = world.get(&extension)["metadata"]["uid"].take();
    console.post("uninstall", &format!("name=cellar&uid={}", uid.as_str().unwrap())).send();
    world.wait_gone(&extension);
    assert!(world.exists(&widget));
}

#[test]
fn a_catalog_is_added_changed_and_removed() {
    let ((world, console), path) = (shared(), format!("{CATALOGS}/shelf"));
    let image = Image::of_blobs(&catalog_blobs(&world.registry, &[Bundle::new("jar", "1.0.0")]));
    let form = format!("name=shelf&image={}", world.registry.push("shelf:latest", &image).tagged);
    assert_says(&console.post("catalog", &format!("{form}&priority=high")).send(), 422, "The priority");
    assert_eq!(console.post("catalog", &form).send().status, 200);
    let digest = world.wait_for(&path, "Serving", "True")["status"]["contentDigest"].take();
    assert_says(&console.get("catalogs").send(), 200, digest.as_str().unwrap());

    console.post("catalog", &format!("{form}&exists=true&priority=-7&poll_interval=5")).send();
    let spec = &world.get(&path)["spec"];
    assert_eq!((&spec["priority"], &spec["source"]["image"]["pollIntervalMinutes"]), (&json!(-7), &json!(5)));
    console.post("remove-catalog", "name=shelf").send();
    world.wait_gone(&path);
}

#[test]
fn what_the_user_may_not_do_is_disabled_with_the_reason() {
    let (world, _) = shared();
    installed("museum");
    let rule =
        json!({"apiGroups": ["olm.operatorframework.io"], "resources": ["*"], "verbs": ["get", "list"]});
    let kubeconfig = world.kubeconfig("visitor", &world.account("visitors", "visitor", &[rule]));
    let console = world.plugin().with_kubeconfig(&kubeconfig).console();
    until("the account's role", || console.get("extension?name=museum").succeeds());
    let page = console.get("extension?name=museum").send();
    assert_says(&page, 200, r#"disabled title="Your account may not patch clusterextensions.">Uninstall"#);
    assert_says(&page, 200, "Your account may not list events.");
    assert!(!page.text().contains("is forbidden"), "{}", page.text());
    assert_says(&console.get("catalogs").send(), 200, "Your account may not create clustercatalogs.");
    assert_says(
        &console.post("pause", "name=museum&paused=true").send(),
        403,
        "Your account may not patch clusterextensions.",
    );
}

#[test]
fn a_rollback_is_offered_while_a_newer_field_is_in_use() {
    let (world, console) = shared();
    let schema =
        json!({"type": "object", "properties": {"size": {"type": "integer"}, "hue": {"type": "string"}}});
    let newer = Bundle::new("prism", "1.1.0").replaces("1.0.0").widget_schema(schema);
    world.publish("prism", &[Bundle::new("prism", "1.0.0"), newer]);
    let extension = world.install("prism", "prism", json!({"source": {"catalog": {"version": "1.0.0"}}}));
    world.reaches(&extension, "1.0.0");
    world.pin(&extension, "1.1.0");
    world.reaches(&extension, "1.1.0");
    let widget = world.create_widget("prism", "red", json!({"hue": "red"}));
    let form = "name=prism&kind=rollback&revision=1";
    let review = console.get(&format!("change?{form}")).send();
    assert_says(&review, 200, r#"<button class="primary">Roll back</button>"#);
    assert_eq!(confirm(console, "change", form).status, 200);
    world.reaches(&extension, "1.0.0");
    assert_eq!(world.get(&widget)["spec"]["hue"], "red");
}

#[test]
fn kept_data_and_the_dependencies_that_go_are_named() {
    let (world, console) = shared();
    let newer = Bundle::new("pantry", "1.1.0").replaces("1.0.0").without_crd().requires("lid", "1.0.0");
    world.publish("pantry", &[Bundle::new("pantry", "1.0.0"), newer, Bundle::new("lid", "1.0.0")]);
    let extension = world.install("pantry", "pantry", json!({"source": {"catalog": {"version": "1.0.0"}}}));
    world.reaches(&extension, "1.0.0");
    world.create_widget("pantry", "jam", json!({}));
    world.pin(&extension, "1.1.0");
    until("the kept CRD", || console.get("extension?name=pantry").send().text().contains("<h2>Kept</h2>"));
    let page = console.get("uninstall?name=pantry").send();
    assert_says(&page, 200, "adopts them: 1 widgets.pantry.example.com");
    assert_says(&page, 200, "Its dependency lid goes with it");
}
