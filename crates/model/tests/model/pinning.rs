//! What a spec comes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use olm_api::ClusterCatalog;
use olm_model::{Content, Labels, Refusal, pin};
use olm_resolve::{Answer, Fetched, Members, Package, Platform, Query, Step, World, plan};
use serde_json::{Value, json};

/// Its name, its priority, and its packages' versions. `mill` needs `well`, and `lamp` is a chart.
type Catalog<'a> = (&'a str, i32, &'a [&'a str]);

fn resource((name, priority, versions): &Catalog) -> Arc<ClusterCatalog> {
    let conditions = ["Ready", "Serving"].map(|type_| {
        json!({"type": type_, "status": "True", "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
    });
    let pinned = format!("registry.test/{name}@sha256:{}", olm_model::digest(versions).repeat(4));
    let catalog = json!({
        "metadata": {"name": name, "generation": 1},
        "spec": {"priority": priority, "source": {"type": "Image", "image": {"ref": "registry.test/x:latest", "pollIntervalMinutes": 5}}},
        "status": {"observedGeneration": 1, "conditions": conditions, "resolvedSource": {"type": "Image", "image": {"ref": pinned}}},
    });
    serde_json::from_value(catalog).expect("it is a catalog")
}

fn package((catalog, _, versions): &Catalog, name: &str) -> Answer {
    let entries = versions.iter().map(|it| json!({"name": format!("{name}.v{it}")})).collect::<Vec<_>>();
    let bundles = versions.iter().map(|version| {
        let mut properties = vec![json!({"type": "olm.package", "value": {"packageName": name, "version": version}})];
        properties.extend(match name {
            "mill" => Some(json!({"type": "olm.package.required", "value": {"packageName": "well", "versionRange": ">=1.0.0"}})),
            "lamp" => Some(json!({"type": olm_fbc::Property::MEDIA_TYPE, "value": olm_fbc::helm::MEDIA_TYPE})),
            _ => None,
        });
        json!({"schema": "olm.bundle", "package": name, "name": format!("{name}.v{version}"), "image": format!("r.test/{name}:{version}"), "properties": properties})
    });
    let head = [
        json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}),
    ];
    let lines: String =
        head.into_iter().chain(bundles).flat_map(|it| [it.to_string(), "\n".into()]).collect();
    Answer::Package(
        Package::new(catalog, &olm_fbc::Package::from_lines(name, lines.as_bytes()).expect("a package"))
            .into(),
    )
}

fn pinned(mut spec: Value, catalogs: &[Catalog], earlier: Option<&Content>) -> Result<Content, Refusal> {
    spec["catalogs"] = catalogs.iter().map(|it| it.0).collect();
    let platform = Platform {
        kubernetes: "1.34.0".parse().expect("a version"),
        openshift: None,
        apis: Arc::default(),
        now: jiff::Timestamp::UNIX_EPOCH,
    };
    let resolve = |name: String, members: Arc<Members>, resources: Vec<Arc<ClusterCatalog>>| {
        let (world, mut fetched) =
            (World { members: &members, catalogs: &resources, platform: &platform }, Fetched::new());
        loop {
            match plan(&name, &world, &fetched) {
                Step::Done(resolution) => return std::future::ready(*resolution),
                Step::Fetch(requests) => fetched.extend(requests.into_iter().map(|request| {
                    let answer = match (&request.query, catalogs.iter().find(|it| it.0 == request.catalog)) {
                        (Query::Package(name), Some(catalog)) => package(catalog, name),
                        _ => Answer::Absent,
                    };
                    (request, answer)
                })),
            }
        }
    };
    let (spec, resources) =
        (serde_json::from_value(spec).expect("a spec"), Vec::from_iter(catalogs.iter().map(resource)));
    let earlier = earlier.map_or_else(BTreeMap::new, |it| it.pins.clone());
    futures::executor::block_on(pin(("shop", &spec), &resources, &earlier, resolve))
}

fn extension(name: &str, patch: Value) -> Value {
    let mut spec =
        json!({"namespace": name, "source": {"sourceType": "Catalog", "catalog": {"packageName": name}}});
    json_patch::merge(&mut spec, &patch);
    json!({"name": name, "spec": spec})
}

fn range(text: &str) -> Value {
    json!({"source": {"catalog": {"version": text}}})
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[test]
fn a_range_becomes_a_version_of_a_pinned_copy_and_a_dependency_comes_first() {
    let spec = json!({"access": {"aggregate": true}, "extensions": [extension("mill", range("1.x")), extension("well", json!({}))]});
    let content = pinned(spec, &[("main", 0, &["1.0.0", "1.1.0", "2.0.0"])], None).unwrap();
    let resources = content.render("shop", &Labels::new()).unwrap();
    let (catalog, mill) = (json!(resources.catalogs[0]), json!(resources.extensions[1].spec));
    assert_eq!(catalog["metadata"]["labels"]["olm.operatorframework.io/opt-in"], "true");
    assert_eq!(catalog["spec"]["source"]["image"].as_object().unwrap().len(), 1);
    assert!(catalog["spec"]["source"]["image"]["ref"].as_str().unwrap().contains("@sha256:"));
    let by_name =
        json!({"key": "olm.operatorframework.io/metadata.name", "operator": "In", "values": ["shop.main"]});
    assert_eq!(
        mill["source"]["catalog"],
        json!({"packageName": "mill", "version": "1.1.0", "upgradeConstraintPolicy": "CatalogPath", "selector": {"matchExpressions": [by_name]}})
    );
    assert_eq!(mill["access"], json!({"aggregate": true}));
}

#[test]
fn only_a_version_of_an_extension_or_of_its_dependency_makes_a_catalog_update_a_release() {
    let at = |name, versions| {
        pinned(json!({"extensions": [extension(name, range("1.0.0"))]}), &[("main", 0, versions)], None)
            .unwrap()
    };
    assert!(at("well", &["1.0.0"]).is_same_release(&at("well", &["1.0.0", "1.1.0"])));
    let (old, new) = (at("mill", &["1.0.0"]), at("mill", &["1.0.0", "1.1.0"]));
    assert!(!old.is_same_release(&new));
    assert_eq!(olm_model::changes(&old.pins, &new.pins), ["well 1.0.0 → 1.1.0"]);
}

#[test]
fn overrides_apply_in_order_and_one_that_changes_the_source_is_pinned_too() {
    let change = |key: &str, patch| json!({"selector": {"matchLabels": {key: "yes"}}, "extension": "well", "patch": patch});
    let overrides = [
        change("edge", json!({"source": {"catalog": {"version": null}}, "paused": true})),
        change("busy", json!({"paused": null})),
    ];
    let spec = json!({"extensions": [extension("well", range("1.x"))], "overrides": overrides});
    let content = pinned(spec, &[("main", 0, &["1.0.0", "2.0.0"])], None).unwrap();
    for (given, expected) in [
        (labels(&[]), ("1.0.0", false)),
        (labels(&[("edge", "yes")]), ("2.0.0", true)),
        (labels(&[("edge", "yes"), ("busy", "yes")]), ("2.0.0", false)),
    ] {
        let spec = content.render("shop", &given).unwrap().extensions.remove(0).spec;
        assert_eq!((&*spec.source.catalog.unwrap().version.unwrap(), spec.paused), expected);
    }
}

#[test]
fn an_extension_stays_with_its_catalog_and_a_chart_with_its_major_version() {
    let spec = |upgrade: Value| json!({"extensions": [extension("lamp", json!({"upgrade": upgrade}))]});
    let first = pinned(spec(json!({})), &[("main", 0, &["1.0.0"])], None).unwrap();
    let later: [Catalog; 2] = [("main", 0, &["1.0.0", "1.5.0", "2.0.0"]), ("other", 9, &["1.9.0"])];
    for (upgrade, expected) in [
        (json!({}), "1.5.0"),
        (json!({"approvedVersion": "2.0.0"}), "2.0.0"),
        (json!({"approvedCatalog": "other"}), "1.9.0"),
    ] {
        assert_eq!(pinned(spec(upgrade), &later, Some(&first)).unwrap().pins["lamp"].version, expected);
    }
}

#[test]
fn a_fault_is_named_with_its_place() {
    let patched = |patch: Value| json!({"extensions": [extension("well", json!({}))], "overrides": [{"extension": "well", "patch": patch}]});
    let tagged = json!({"source": {"sourceType": "Bundle", "catalog": null, "bundle": {"packageName": "well", "image": {"ref": "r.test/well:1"}}}});
    for (spec, expected) in [
        (json!({"extensions": [extension("well", range("9.x"))]}), "extension well: no bundles found"),
        (json!({"extensions": [extension("well", range("latest"))]}), "invalid version expression"),
        (json!({"extensions": [extension("well", tagged)]}), "give r.test/well:1 by digest"),
        (patched(json!({"confg": {}})), "spec.overrides[0]: spec.confg is not in the schema"),
        (patched(json!({"namespace": null})), "spec.overrides[0]: spec.namespace"),
        (json!({"overrides": [{"extension": "mill", "patch": {}}]}), "the model has no extension \"mill\""),
    ] {
        let refusal = pinned(spec, &[("main", 0, &["1.0.0"])], None).unwrap_err();
        assert!(matches!(&refusal, Refusal::Invalid(it) if it.contains(expected)), "{refusal}");
    }
}
