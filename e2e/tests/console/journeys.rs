//! What people do in the console, in a real browser.

use olm_e2e::{Bundle, Cluster, EXTENSIONS, json};

use crate::browser::Browser;
use crate::fixtures::{installed, shared};

const CARDS: &str = "Array.from(document.querySelectorAll('.card h2'), it => it.textContent).join()";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn typing_narrows_the_cards_and_the_address_keeps_the_search() {
    let (world, console) = shared();
    world.publish("birds", &["heron", "osprey"].map(|name| Bundle::new(name, "1.0.0")));
    let browser = Browser::take();
    browser.open(&console.url("?catalog=birds"));
    assert_eq!(browser.eval(CARDS), "heron,osprey");

    browser.eval("window.samePage = true");
    browser.fill("q", "ospr");
    browser.wait(&format!("{CARDS} === 'osprey' && location.search.includes('q=ospr&')"));
    assert_eq!(browser.eval("window.samePage"), true);
    browser.open(browser.eval("location.href").as_str().unwrap());
    assert_eq!(browser.eval(CARDS), "osprey");

    browser.click("Not installed");
    browser.fill("q", "zzz");
    browser.sees("Nothing matches");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_chosen_theme_holds_on_the_next_page() {
    let (_, console) = shared();
    let browser = Browser::take();
    let background = || browser.eval("getComputedStyle(document.body).backgroundColor");
    browser.open(&console.url("catalogs"));
    let before = background();
    browser.eval("document.getElementById('theme').click()");
    let chosen = background();
    assert_ne!(chosen, before);
    browser.open(&console.url("installed"));
    assert_eq!(background(), chosen);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_package_is_installed_with_its_dependency_after_its_plan_is_shown() {
    let (world, console) = shared();
    world.publish(
        "boats",
        &[Bundle::new("skiff", "1.0.0").requires("oar", ">=1.0.0"), Bundle::new("oar", "1.2.0")],
    );
    let (browser, extension) = (Browser::take(), format!("{EXTENSIONS}/skiff"));
    browser.open(&console.url("?catalog=boats"));
    browser.click("skiff");
    browser.click("Show what the operator may do");
    browser.sees("configmaps");
    browser.click("Install");
    browser.fill("namespace", "harbour");
    browser.fill("node_selector", "deck=upper");
    browser.click("Ask before every upgrade");
    browser.click("Review the plan");
    for part in ["Install skiff 1.0.0", "oar 1.2.0", "configmaps", "Deployment harbour/skiff"] {
        browser.sees(part);
    }
    browser.click("As YAML, for GitOps");
    browser.sees("packageName: oar");
    browser.click("Copy as YAML");
    assert!(browser.clipboard().contains("packageName: oar"));
    assert!(!world.exists(&extension));

    browser.click("Install");
    browser.sees("skiff 1.0.0 is ready");
    let spec = &world.get(&extension)["spec"];
    assert_eq!((&spec["namespace"], &spec["upgrade"]["approval"]), (&json!("harbour"), &json!("Manual")));
    assert_eq!(spec["config"]["inline"]["deploymentConfig"]["nodeSelector"]["deck"], "upper");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_upgrade_appears_by_itself_and_is_approved_and_rolled_back() {
    let (world, console) = shared();
    let versions = Bundle::chain("lantern", &["1.0.0", "1.1.0"]);
    world.publish("lanterns", &versions[..1]);
    let extension = world.install("lanterns", "lantern", json!({"upgrade": {"approval": "Manual"}}));
    world.reaches(&extension, "1.0.0");
    let browser = Browser::take();
    browser.open(&console.url("installed"));

    world.publish("lanterns", &versions);
    browser.sees("lantern 1.0.0 → 1.1.0");
    browser.click("Review and approve");
    browser.wait("document.querySelector('.diff .added')?.textContent.includes('1.1.0')");
    assert_eq!(world.installed_version(&extension).unwrap(), "1.0.0");
    browser.click("Approve");
    browser.sees("lantern 1.1.0 is ready");

    browser.click("Open lantern");
    browser.click("Roll back");
    browser.sees("Roll lantern back to 1.0.0");
    browser.click("Roll back");
    browser.sees("lantern 1.0.0 is ready");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn deleting_data_shows_what_would_go_and_needs_the_name() {
    let (world, console) = shared();
    let extension = installed("barrel");
    let widget = world.create_widget("barrel", "precious", json!({"size": 1}));
    let browser = Browser::take();
    browser.open(&console.url("extension?name=barrel"));
    browser.click("Uninstall");
    browser.click("Delete its data too");
    browser.sees("barrel/precious");
    browser.fill("typed", "barn");
    browser.click("Uninstall");
    browser.sees("To delete the data, type barrel.");
    assert!(world.get(&extension)["metadata"]["deletionTimestamp"].is_null());

    browser.fill("typed", "barrel");
    browser.click("Uninstall");
    browser.sees("barrel is uninstalled");
    assert!(!world.exists(&extension) && !world.exists(&widget));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_lost_cluster_shows_a_banner_and_the_page_recovers() {
    let cluster = Cluster::private();
    let console = cluster.bare_plugin().console();
    let browser = Browser::take();
    cluster.stop_api_server();
    browser.open(&console.url("installed"));
    browser.sees("The cluster does not answer");
    browser.sees("No connection to the cluster");

    cluster.restart_api_server();
    browser.sees("Nothing is installed yet");
    browser.wait("document.getElementById('banner').hidden");
}
