//! Questions about packages and providers.

use olm_e2e::Value;

use crate::{
    fixtures::{ICON, column, names, operator},
    serve::Serve,
};

fn rows(reply: &Value, list: &str, key: &str) -> Vec<String> {
    column(reply[list].as_array().expect("the reply has that list"), key)
}

#[test]
fn a_package_has_its_own_blob_which_metas_by_package_misses() {
    let serve = Serve::shared();
    assert_eq!(names(&serve.get("packages/kite")), ["kite", "stable", "kite.v1.0.0", "kite.v2.0.0"]);
    assert_eq!(
        names(&serve.get("metas?package=kite&name=&package=glider")),
        ["stable", "kite.v1.0.0", "kite.v2.0.0"]
    );
}

#[test]
fn an_unknown_package_is_told_from_an_unknown_catalog_by_the_digest_header() {
    let serve = Serve::shared();
    for route in ["packages/absent", "packages/absent?view=resolve", "packages/absent/icon"] {
        let reply = serve.get(route);
        assert_eq!(
            (reply.status, reply.header("x-catalogd-digest")),
            (404, serve.get("all").header("x-catalogd-digest"))
        );
    }
}

#[test]
fn a_packages_etag_survives_whatever_leaves_its_bytes_alone() {
    let serve = Serve::start(&[("c/kite.json", operator("kite", "Flies.", &["1.0.0"]))], &["c=c"]);
    let tags = || {
        ["packages/kite", "packages/kite?view=resolve"]
            .map(|route| serve.get(route).header("etag").to_owned())
    };
    let [whole, view] = tags();
    serve.write("c/glider.json", operator("glider", "Glides.", &["1.0.0"]));
    serve.wait_serves(&["glider", "kite"]);
    assert_eq!(tags(), [whole.clone(), view.clone()]);

    serve.write("c/kite.json", operator("kite", "Soars.", &["1.0.0"]));
    serve.wait_until("the new description", || tags()[0] != whole);
    assert_eq!(tags()[1], view);
    serve.write("c/kite.json", operator("kite", "Soars.", &["1.0.0", "1.1.0"]));
    serve.wait_until("the new bundle", || tags()[1] != view);
}

#[test]
fn search_ranks_a_name_above_a_description() {
    let found = Serve::shared().get("packages?q=KITE").json();
    assert_eq!(rows(&found, "packages", "name"), ["kite", "box-kite", "glider"]);
    assert_eq!(found["packages"][0]["displayName"], "KITE");
    assert_eq!(found["packages"][0]["channels"][0]["head"], "kite.v2.0.0");
    assert_eq!(Serve::shared().get("packages?q=submarine").json()["total"], 0);
}

#[test]
fn pages_cover_the_list_and_end_when_the_catalog_changes() {
    let files = ["a", "b", "c"].map(|name| operator(name, "", &["1.0.0"])).concat();
    let serve = Serve::start(&[("c/all.json", files)], &["c=c"]);
    let first = serve.get("packages?limit=2").json();
    let next = format!("packages?limit=2&continue={}", first["continue"].as_str().unwrap());
    let second = serve.get(&next).json();
    assert_eq!([&first, &second].map(|page| rows(page, "packages", "name")).concat(), ["a", "b", "c"]);
    assert_eq!((&second["total"], &second["continue"]), (&3.into(), &Value::Null));
    serve.write("c/more.json", operator("d", "", &["1.0.0"]));
    serve.wait_until("the token to expire", || serve.get(&next).status == 410);
}

#[test]
fn an_icon_comes_with_a_policy_that_keeps_it_inert() {
    let icon = Serve::shared().get("packages/kite/icon");
    assert_eq!((icon.header("content-type"), &*icon.text()), ("image/svg+xml", ICON));
    let policy = icon.header("content-security-policy");
    assert!(policy.contains("default-src 'none'") && policy.contains("sandbox"), "{policy}");
    assert_eq!(icon.header("x-content-type-options"), "nosniff");
}

#[test]
fn providers_are_found_by_api_label_or_property() {
    let all = ["box-kite.v1.0.0", "glider.v2.0.0", "kite.v1.0.0", "kite.v2.0.0"];
    for (query, bundles) in [
        ("group=kite.example.com&version=v1&kind=Kite", &all[2..]),
        ("group=kite.example.com&version=v2&kind=Kite", &[]),
        ("kind=Kite", &all),
        ("label=lts", &[all[0], all[2]]),
        ("property=olm.label", &all),
        ("property=olm.constraint", &[]),
        ("", &all),
    ] {
        let found = Serve::shared().get(&format!("providers?{query}")).json();
        assert_eq!(rows(&found, "providers", "bundle"), bundles, "{query}");
    }
}
