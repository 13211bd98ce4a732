//! Getting out of trouble.

use olm_e2e::{Bundle, CATALOGS, EXTENSIONS, json};

use crate::browser::Browser;
use crate::fixtures::{assert_says, installed, shared};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn invalid_settings_return_to_the_form_and_a_stuck_upgrade_is_rolled_back() {
    let (world, console) = shared();
    world.publish(
        "mules",
        &[Bundle::new("mule", "1.0.0"), Bundle::new("mule", "1.1.0").replaces("1.0.0").never_ready()],
    );
    let browser = Browser::take();
    browser.open(&console.url("install?package=mule&catalog=mules&version=1.0.0"));
    browser.click("Images, patches and more");
    browser.fill("config", "deploymentConfg: {}");
    browser.click("Review the plan");
    assert!(browser.text("[role=alert].notice").contains("deploymentConfg"));
    assert_eq!(browser.text("[name=config]"), "deploymentConfg: {}");
    browser.fits_a_phone();
    browser.fill("config", "");
    browser.click("Review the plan");
    browser.sees("Added permissions");
    browser.click("Install");
    browser.sees("mule 1.0.0 is ready");

    world.pin(&format!("{EXTENSIONS}/mule"), "1.1.0");
    browser.click("Open mule");
    browser.sees("Next step.");
    browser.fits_a_phone();
    browser.click("Roll back to 1.0.0");
    browser.sees("Roll mule back to 1.0.0");
    browser.click("Roll back");
    browser.sees("mule 1.0.0 is ready");

    browser.click("Open mule");
    browser.click("Pause");
    browser.sees("Resume");
    browser.click("Installed");
    browser.wait("/[1-9]\\d*\\s+Paused/.test(document.getElementById('tallies').innerText)");
    browser.click("mule");
    browser.sees("Revisions");
    world.remove(&format!("{EXTENSIONS}/mule"));
    browser.sees("There is no extension mule.");
    assert_eq!(browser.eval("document.querySelectorAll('main form').length"), 0);
}

#[test]
fn a_bad_address_or_value_gets_a_page_in_plain_words() {
    let ((world, console), _) = (shared(), installed("mothball"));
    world.patch(&format!("{CATALOGS}/mothball"), json!({"spec": {"availabilityMode": "Unavailable"}}));
    world.wait_for(&format!("{CATALOGS}/mothball"), "Serving", "False");
    let pinned = format!("registry.test/a@sha256:{}", "a".repeat(64));
    for (request, status, text) in [
        (console.get("?page=abc"), 200, "Browse"),
        (console.get("extension?name=No+Name"), 400, "use lower-case letters"),
        (console.get("extension?name=nobody"), 404, "There is no extension nobody."),
        (console.get("progress?name=nobody"), 404, "There is no extension nobody."),
        (console.post("pause", "name=nobody&paused=true"), 404, "There is no extension nobody."),
        (console.get("model?name=nobody"), 404, "There is no model nobody."),
        (console.get("elsewhere"), 404, "no such page"),
        (console.get("?catalog=mothball"), 200, "Catalog mothball is disabled."),
        (console.get("package?name=mothball&catalog=mothball"), 404, "Catalog mothball is disabled."),
        (console.post("catalog", "name=big&image=a.test/a:1&priority=99999999999"), 422, "to 2147483647."),
        (
            console.post("catalog", &format!("name=fixed&image={pinned}&poll_interval=5")),
            422,
            "never changes",
        ),
        (console.post("catalog", "name=mothball&image=a.test/a:1"), 422, "named mothball exists already."),
        (console.post("change", "name=mothball&replicas=-1"), 422, "Replicas must be a whole number"),
    ] {
        let reply = request.send();
        assert_says(&reply, status, text);
        assert_says(&reply, status, "<nav aria-label=\"Sections\">");
    }
}

#[test]
fn data_that_is_being_deleted_is_not_offered_to_be_kept() {
    let ((world, console), extension) = (shared(), installed("pyre"));
    let widget = world.create_widget("pyre", "log", json!({}));
    world.patch(&widget, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    world.patch(&extension, json!({"spec": {"uninstall": {"data": "Delete"}}}));
    world.delete(&extension);
    let page = console.get("uninstall?name=pyre").send();
    assert_says(&page, 200, "Uninstalling");
    assert!(!page.text().contains("Keep its data"));
    world.patch(&widget, json!({"metadata": {"finalizers": null}}));
}

#[test]
fn dangerous_permissions_come_first() {
    let (world, console) = shared();
    let rule = |resource, verb| json!({"apiGroups": [""], "resources": [resource], "verbs": [verb]});
    let rules = [rule("nodes", "list"), rule("pods", "patch"), rule("secrets", "watch")];
    let permissions = json!([{"serviceAccountName": "thief", "rules": rules}]);
    world.publish(
        "thieves",
        &[Bundle::new("thief", "1.0.0")
            .csv_spec(json!({"install": {"spec": {"clusterPermissions": permissions}}}))],
    );
    let page = console.get("permissions?name=thief").send().text();
    let places = ["watch secrets", "patch pods", "list nodes"].map(|line| page.find(line).expect(line));
    assert!(places.is_sorted(), "{page}");
}
