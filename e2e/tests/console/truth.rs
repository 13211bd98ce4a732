//! Pages say what is so, and a confirmation does what its page said. In a real browser.

use olm_e2e::{Bundle, CATALOGS, EXTENSIONS, Fault, Image, catalog_blobs, json};

use crate::browser::Browser;
use crate::fixtures::{installed, publish_edited, shared};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn what_someone_else_changes_while_a_review_or_a_form_is_open_stays() {
    let ((world, console), extension) = (shared(), installed("tandem"));
    let browser = Browser::take();
    browser.open(&console.url("change?name=tandem"));
    browser.fill("node_selector", "seat=front");
    browser.click("Review the plan");
    browser.sees("Keep tandem at 1.0.0");
    let theirs = json!({"env": [{"name": "BELL", "value": "loud"}]});
    world.patch(
        &extension,
        json!({"spec": {"config": {"configType": "Inline", "inline": {"deploymentConfig": theirs}}}}),
    );
    browser.click("Apply");
    browser.sees("Review it again");
    browser.click("Apply");
    browser.sees("tandem 1.0.0 is ready");
    let both = json!({"env": theirs["env"], "nodeSelector": {"seat": "front"}});
    assert_eq!(world.get(&extension)["spec"]["config"]["inline"]["deploymentConfig"], both);

    let catalog = format!("{CATALOGS}/tandem");
    browser.open(&console.url("catalog?name=tandem"));
    browser.fill("priority", "3");
    world.patch(&catalog, json!({"spec": {"availabilityMode": "Unavailable", "priority": 8}}));
    browser.click("Save");
    browser.sees("priority is now: 8");
    browser.click("Save");
    let spec = world.wait_until(&catalog, "my priority", |it| it["spec"]["priority"] == 3)["spec"].take();
    assert_eq!(spec["availabilityMode"], "Unavailable");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_older_version_starts_without_a_pin_and_the_plan_says_whether_it_stays() {
    let ((world, console), extension) = (shared(), format!("{EXTENSIONS}/sloth"));
    world.publish("sloths", &Bundle::chain("sloth", &["1.1.0", "1.2.0", "1.3.0"]));
    let browser = Browser::take();
    browser.open(&console.url("install?package=sloth&catalog=sloths&version=1.1.0"));
    browser.click("Ask before every upgrade");
    browser.click("Review the plan");
    browser.sees("Install sloth 1.1.0");
    browser.click("Install");
    browser.sees("sloth 1.1.0 is ready");
    browser.click("Open sloth");
    browser.sees("sloth 1.1.0 → 1.2.0");

    browser.click("Upgrade or configure");
    browser.click("Automatic: upgrade as versions appear");
    browser.click("Review the plan");
    browser.sees("Upgrade sloth to 1.3.0");
    browser.click("Back");
    browser.fill("version", "1.1.0");
    browser.click("Review the plan");
    browser.sees("Keep sloth at 1.1.0");
    browser.click("Apply");
    browser.sees("sloth 1.1.0 is ready");

    browser.open(&console.url("outdated"));
    browser.sees("1.3.0");
    browser.fits_a_phone();
    browser.open(&console.url("change?name=sloth"));
    browser.fill("version", "");
    browser.click("Review the plan");
    browser.click("Upgrade");
    browser.sees("sloth 1.3.0 is ready");
    assert!(world.get(&extension)["spec"]["source"]["catalog"]["version"].is_null());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_graph_shows_edges_from_other_channels_and_the_page_keeps_to_one_channel() {
    let (world, console) = shared();
    let old = Bundle::new("wharf", "3.9.0").channels(&["stable-3.9"]);
    let new = Bundle::new("wharf", "3.18.0")
        .channels(&["stable-3.18"])
        .edges(json!({"skipRange": ">=3.6.x <3.18.0"}));
    publish_edited("wharves", &[old.group("old.example.com"), new], |blobs| {
        blobs[0]["defaultChannel"] = "stable-3.18".into()
    });
    let browser = Browser::take();
    browser.open(&console.url("package?name=wharf"));
    assert!(browser.text(".graph").contains("from >=3.6.x <3.18.0"));
    assert_eq!(browser.eval("document.querySelectorAll('.graph path').length"), 1);
    assert_eq!(browser.text("#versions .pills a"), "stable-3.9");
    browser.fits_a_phone();

    let extension =
        world.install("wharves", "wharf", json!({"source": {"catalog": {"channels": ["stable-3.9"]}}}));
    world.reaches(&extension, "3.9.0");
    browser.open(&console.url("package?name=wharf"));
    assert_eq!(
        [browser.text(".pills [aria-current]"), browser.text(".identity .muted")],
        ["stable-3.9", "3.9.0"]
    );
    assert!(browser.text("#apis").contains("old.example.com"));
    assert!(
        browser
            .eval("document.querySelector('[data-fetch]').dataset.fetch")
            .to_string()
            .contains("version=3.9.0")
    );
    browser.click("stable-3.18");
    browser.sees("From 3.9.0, upgrades lead to 3.18.0 in 1 step.");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_picked_version_shows_its_path_or_its_dead_end() {
    let (world, console) = shared();
    let versions: Vec<_> = (0..24).map(|minor| format!("1.{minor}.0")).collect();
    let versions: Vec<_> = versions.iter().map(String::as_str).collect();
    world.publish(
        "camels",
        &[Bundle::chain("camel", &versions[..6]), Bundle::chain("camel", &versions[6..])].concat(),
    );
    let browser = Browser::take();
    browser.open(&console.url("package?name=camel&version=1.4.0"));
    browser.sees("From 1.4.0, upgrades lead to 1.5.0 in 1 step, and no edge of this channel leads on.");
    assert!(browser.text(".graph a.on-path").contains("1.5.0dead end"));
    browser.open(&console.url("package?name=camel&version=1.6.0"));
    browser.sees("From 1.6.0, upgrades lead to 1.23.0 in 17 steps.");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_page_shows_the_version_that_install_takes() {
    let (_, console) = shared();
    let mut bundles = Bundle::chain("fig", &["1.0.0", "1.1.0", "1.2.0", "1.3.0"]);
    bundles[2] = bundles[2].clone().property("olm.csv.metadata", json!({"minKubeVersion": "99.0.0"}));
    let entry = json!({"reference": {"schema": "olm.bundle", "name": "fig.v1.3.0"}, "message": "It rots."});
    publish_edited("figs", &bundles, |blobs| {
        blobs.push(json!({"schema": "olm.deprecations", "package": "fig", "entries": [entry]}))
    });
    let browser = Browser::take();
    browser.open(&console.url("package?name=fig"));
    assert_eq!(browser.text(".identity .muted"), "1.1.0");
    browser.click("Install");
    browser.click("Review the plan");
    browser.sees("Install fig 1.1.0");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn browse_fills_when_a_catalog_arrives_and_marks_only_the_one_that_is_installed_from() {
    let ((world, console), _) = (shared(), installed("twin"));
    let browser = Browser::take();
    browser.open(&console.url("?q=twin"));
    world.publish("twin-too", &[Bundle::new("twin", "1.0.0")]);
    browser.sees("1.0.0 · twin-too");
    let marked =
        "Array.from(document.querySelectorAll('.card:has(.good) .meta :first-child'), it => it.textContent)";
    assert_eq!(browser.eval(marked), json!(["1.1.0 · twin"]));
    browser.fits_a_phone();
    browser.open(&console.url("package?name=twin&catalog=twin-too"));
    browser.sees("In use from catalog twin");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_catalog_with_a_new_image_is_loading_whatever_became_of_the_old_one() {
    let (world, console) = shared();
    let image = |name: &str| {
        let image = Image::of_blobs(&catalog_blobs(&world.registry, &[Bundle::new(name, "1.0.0")]));
        world.registry.push(&format!("tardy/{name}:latest"), &image).tagged
    };
    let browser = Browser::take();
    let state = |text: &str| {
        browser.wait(&format!(
            "Array.from(document.querySelectorAll('h2'), it => it.textContent).includes('tardy {text}')"
        ));
    };
    let (first, second) = (image("slug"), image("worm"));
    world.create_catalog("tardy", &first.replace("slug", "absent"), json!({}));
    browser.open(&console.url("catalogs"));
    state("Retrying");
    for (reference, path) in [(first, "tardy/slug"), (second, "tardy/worm")] {
        world.registry.fail(path, Fault::Stall);
        world.point_catalog("tardy", &reference);
        state("Loading");
        assert!(!browser.text("#catalogs").contains("tardy/absent"));
        world.registry.heal(path);
        state("Serving");
    }
}
