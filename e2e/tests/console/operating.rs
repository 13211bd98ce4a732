//! Values, actions, integrations and models, in a real browser.

use olm_e2e::{Bundle, Chart, ChartRepository, EXTENSIONS, json, model_extension};

use crate::browser::Browser;
use crate::fixtures::shared;

/// Text from a package that would be markup if it weren't escaped.
const MARKUP: &str = "<b id=injected>bold</b>";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_values_schema_becomes_fields_beside_those_for_images_and_patches() {
    let ((world, console), extension) = (shared(), format!("{EXTENSIONS}/loom"));
    let properties = json!({
        "copies": {"type": "integer", "default": 2, "maximum": 9, "description": MARKUP},
        "yarn": {"type": "object", "properties": {"hue": {"type": "string", "enum": ["red", "blue"]}}},
    });
    let patches = [json!({"target": {"kind": "Deployment"}, "set": {"/spec/replicas": "values.copies"}})];
    world.publish(
        "looms",
        &[Bundle::new("loom", "1.0.0").declares(
            json!({"values": {"schema": {"type": "object", "properties": properties}, "patches": patches}}),
        )],
    );
    let browser = Browser::take();
    browser.open(&console.url("install?package=loom&catalog=looms"));
    browser.sees(MARKUP);
    browser.fill("value:integer:copies", "12");
    browser.click("blue");
    browser.click("Images, patches and more");
    browser.fill("images", "registry.invalid=mirror.invalid");
    browser.fill("patches", "kind: Deployment\nmetadata: {labels: {woven: here}}");
    browser.click("Review the plan");
    browser.sees("values.copies must be at most 9");
    browser.fill("value:integer:copies", "3");
    browser.click("Review the plan");
    browser.sees("Added permissions");
    browser.click("Install");
    browser.sees("loom 1.0.0 is ready");
    assert_eq!(
        world.get(&extension)["spec"]["config"]["inline"]["values"],
        json!({"copies": 3, "yarn": {"hue": "blue"}})
    );
    let deployment = world.list("/apis/apps/v1/namespaces/loom/deployments").remove(0);
    assert!(
        deployment["metadata"]["labels"]["woven"] == "here"
            && deployment.to_string().contains("mirror.invalid/")
    );

    browser.click("Open loom");
    for shown in ["copies: 3", "registry.invalid=mirror.invalid", "woven", "All namespaces"] {
        browser.sees(shown);
    }
    browser.click("Upgrade or configure");
    assert_eq!(browser.text("[name='value:integer:copies']"), "3");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_charts_values_are_edited_beside_its_defaults() {
    let (world, console) = shared();
    let repository = ChartRepository::new(&[Chart::new("torch", "1.0.0")]);
    world.serve_charts("torches", &repository, json!({}));
    let browser = Browser::take();
    browser.open(&console.url("package?name=torch&catalog=torches"));
    assert!(!browser.text("main").contains("It adds no APIs"), "an index doesn't say");
    browser.click("Install");
    assert!(browser.text("#defaults").contains("copies"));
    browser.fits_a_phone();
    browser.fill("values", "copies: 4");
    browser.click("Review the plan");
    browser.sees("Added permissions");
    browser.click("Install");
    browser.sees("torch 1.0.0 is ready");
    assert_eq!(world.get("/apis/apps/v1/namespaces/torch/deployments/torch")["spec"]["replicas"], 4);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_action_is_run_with_a_form_and_followed_to_its_outputs() {
    let (world, console) = shared();
    let backup = json!({
        "name": "backup",
        "description": MARKUP,
        "parameters": {"type": "object", "properties": {"days": {"type": "integer", "default": 7, "maximum": 30}}},
        "job": {"template": {"spec": {"containers": [{"name": "main", "image": "registry.invalid/a"}]}}},
    });
    world.publish("scribes", &[Bundle::new("scribe", "1.0.0").declares(json!({"actions": [backup]}))]);
    world.reaches(&world.install("scribes", "scribe", json!({})), "1.0.0");
    let browser = Browser::take();
    browser.open(&console.url("extension?name=scribe"));
    browser.click("Actions");
    browser.sees(MARKUP);
    browser.fill("parameter:days", "31");
    browser.click("Run backup");
    browser.sees("parameters.days must be at most 30");
    browser.fill("parameter:days", "3");
    browser.click("Run backup");
    browser.sees("Parameters");
    world.complete_next_job("scribe", &json!({"note": MARKUP}));
    browser.sees("Outputs");
    browser.sees(MARKUP);
    browser.click("actions of scribe");
    assert!(browser.text("#history tbody").contains("Succeeded"));
    browser.fits_a_phone();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_integration_is_made_drawn_and_undone() {
    let ((world, console), diner) = (shared(), format!("{EXTENSIONS}/diner"));
    let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "p"}});
    let provider = Bundle::new("dairy", "1.0.0")
        .declares(json!({"provides": [{"name": "milk", "interface": "sql", "secret": "login"}]}))
        .object(login);
    let consumer = Bundle::new("diner", "1.0.0")
        .declares(json!({"requires": [{"name": "db", "interface": "sql", "optional": true}]}));
    world.publish("dairies", &[provider, consumer.requires("dairy", ">=1.0.0")]);
    world.reaches(&world.install("dairies", "diner", json!({})), "1.0.0");
    let browser = Browser::take();
    browser.open(&console.url("connections"));
    assert!(browser.text(".topology").contains("diner depends on dairy"));
    browser.fits_a_phone();
    browser.click("Integrate");
    browser.sees("Integrate diner with dairy");
    browser.click("Integrate");
    browser.sees("diner 1.0.0 is ready");
    assert_eq!(
        world.get(&diner)["spec"]["integrations"],
        json!([{"name": "db", "extension": "dairy", "endpoint": "milk"}])
    );

    browser.open(&console.url("connections"));
    assert_eq!(browser.text(".topology .integration"), "diner integrates with dairy, as db");
    browser.click("Undo");
    browser.sees("Undo the integration db of diner");
    browser.click("Undo");
    browser.sees("diner 1.0.0 is ready");
    assert!(world.get(&diner)["spec"]["integrations"].is_null());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_models_stage_is_approved_and_its_clusters_are_shown_by_extension() {
    let (world, console) = shared();
    world.publish("flocks", &[Bundle::new("flock", "1.0.0")]);
    let spec = json!({"catalogs": ["flocks"], "extensions": [model_extension("flock", json!({}))], "stages": [{"name": "only", "approval": "Manual"}]});
    world.create_model("herd", spec);
    let browser = Browser::take();
    browser.open(&console.url("models"));
    browser.click("herd");
    browser.sees("0 of 1 Ready on release 1");
    browser.sees("flock 1.0.0 is added");
    assert_eq!(console.post("model", "name=herd&stage=only&release=7").send().status, 422);
    browser.click("Approve release 1");
    browser.sees("1 of 1 Ready on release 1");
    let table = browser.text("#clusters table");
    assert!(["flock", "(local)", "1.0.0"].iter().all(|part| table.contains(part)), "{table}");
    browser.fits_a_phone();

    // The model's copy of the catalog repeats nothing in a search, unless it is asked for.
    let search = |more: &[&str]| world.plugin().ok(&[&["search", "flock"], more].concat());
    assert!(
        !search(&[]).contains("herd.flocks") && search(&["--catalog", "herd.flocks"]).contains("herd.flocks")
    );
}
