//! What cosign has signed is taken, and nothing else is.

use std::fs;

use axum::{http::request::Parts, response::IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{Bundle, Fault, Image, Registry, Request, World, catalog_blobs, condition, json, scratch_dir};
use olm_image::{CacheOptions, Puller, PullerOptions};

use crate::{
    assert_refused,
    cosign::{Format, STRANGER, TRUSTED},
    gate::Gate,
    one_file, options, package, pull, served,
};

fn manifest_url(registry: &Registry, repository: &str, digest: &str, suffix: &str) -> String {
    format!("https://{}/v2/{repository}/manifests/{}{suffix}", registry.host, digest.replace(':', "-"))
}

#[test]
fn each_format_counts_only_by_a_trusted_key_and_for_its_own_image() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let cache = Some(CacheOptions { directory: settings.path().join("cache"), max_bytes: 1 << 20 });
    let anyone = Puller::new(PullerOptions { cache, ..options(&settings) }).unwrap();
    let strict = anyone.with_keys(vec![TRUSTED.key()]);
    for (format, name, suffix) in [(Format::Tag, "by-tag", ".sig"), (Format::Bundle, "by-bundle", "")] {
        let [image, other] = ["1", "2"].map(|tag| registry.push(&format!("{name}:{tag}"), &one_file(tag)));
        pull(&anyone, &image.pinned).unwrap();
        assert_refused(pull(&strict, &image.pinned), "it has no signature");
        STRANGER.sign(format, &image.pinned);
        assert_refused(pull(&strict, &image.pinned), "none of its signatures is by a trusted key");
        TRUSTED.sign(format, &image.pinned);
        registry.fail(&format!("{name}/manifests/sha256-"), Fault::Status(500));
        assert_refused(pull(&strict, &image.pinned), "its signatures cannot be read");
        registry.heal(&format!("{name}/manifests/sha256-"));
        assert_eq!(pull(&strict, &image.tagged).unwrap()["file"], b"1");

        let signatures = Request::get(&manifest_url(registry, name, &image.digest, suffix)).send();
        let copy = Request::new("PUT", &manifest_url(registry, name, &other.digest, suffix));
        assert_eq!(copy.body(signatures.header("content-type"), signatures.text()).send().status, 201);
        assert_refused(pull(&strict, &other.pinned), "it has no signature");
    }
}

#[test]
fn a_bundle_is_found_on_any_page_of_referrers_and_an_attestation_is_no_signature() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let strict = Puller::new(options(&settings)).unwrap().with_keys(vec![TRUSTED.key()]);
    let image = registry.push("referred:1", &one_file("x"));
    TRUSTED.attest(&image.pinned);
    assert_refused(pull(&strict, &image.pinned), "it has no signature");

    TRUSTED.sign(Format::Bundle, &image.pinned);
    let index = Request::get(&manifest_url(registry, "referred", &image.digest, "")).send().text();
    let first_page = ([("link", r#"<?page=2>; rel="next""#)], r#"{"schemaVersion": 2, "manifests": []}"#);
    let gate = Gate::new(registry, move |head: &Parts, _: &str| match head.uri.path() {
        path if path.contains("/referrers/") && head.uri.query().is_none() => {
            Some(first_page.into_response())
        }
        path if path.contains("/referrers/") => Some(index.clone().into_response()),
        path => path.contains("/sha256-").then(|| axum::http::StatusCode::NOT_FOUND.into_response()),
    });
    pull(&strict, &gate.to(&image.pinned)).unwrap();
}

#[test]
fn a_policy_applies_from_the_next_pull_and_all_of_its_requirements_must_hold() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let (puller, image) =
        (Puller::new(options(&settings)).unwrap(), registry.push("ruled:1", &one_file("x")));
    let require = |rules| {
        let policy =
            json!({"default": [{"type": "reject"}], "transports": {"docker": {&registry.host: rules}}});
        fs::write(settings.path().join("policy.json"), policy.to_string()).unwrap();
        pull(&puller, &image.tagged)
    };
    let key_path = settings.path().join("cosign.pub");
    fs::write(&key_path, format!("\u{feff}{}", TRUSTED.pem().replace('\n', "\r\n"))).unwrap();
    let first =
        json!({"type": "sigstoreSigned", "keyPath": key_path, "signedIdentity": {"type": "matchRepository"}});
    let second = json!({"type": "sigstoreSigned", "keyData": BASE64_STANDARD.encode(STRANGER.pem())});
    let elsewhere = json!({"type": "exactRepository", "dockerRepository": "example.com/other"});

    assert_refused(require(json!([first])), "it has no signature");
    TRUSTED.sign(Format::Tag, &image.pinned);
    require(json!([first])).unwrap();
    let misnamed = json!([{"type": "sigstoreSigned", "keyPath": key_path, "signedIdentity": elsewhere}]);
    assert_refused(require(misnamed), "signedIdentity");
    assert_refused(require(json!([first, second])), "by a trusted key");
    STRANGER.sign(Format::Bundle, &image.pinned);
    require(json!([first, second])).unwrap();
    assert_refused(require(json!([first, {"type": "signedBy"}])), "is not supported");
    assert_refused(require(json!("no list")), "policy.json");
}

#[test]
fn a_served_catalog_is_withheld_until_it_meets_new_keys_and_outlasts_an_unsigned_successor() {
    let world = World::shared();
    let [first, second] = ["a", "b"]
        .map(|name| world.registry.push(&format!("vouched:{name}"), &Image::of_blobs(&[package(name)])));
    let catalog = world.create_catalog("vouched", &first.pinned, json!({}));
    world.wait_for(&catalog, "Ready", "True");

    world.patch(&catalog, json!({"spec": {"verify": {"publicKeys": [TRUSTED.pem()]}}}));
    let refused = world.wait_says(&catalog, "Serving", "it has no signature");
    assert_eq!(condition(&refused, "Serving")["status"], "False");
    assert!(served(world, "vouched").is_empty());

    TRUSTED.sign(Format::Bundle, &first.pinned);
    world.patch(&catalog, json!({"spec": {"priority": 1}}));
    world.wait_for(&catalog, "Ready", "True");
    world.point_catalog("vouched", &second.pinned);
    world.wait_says(&catalog, "Progressing", "it has no signature");
    assert_eq!(served(world, "vouched"), ["a"]);
}

#[test]
fn a_catalogs_keys_hold_for_its_bundles_even_those_that_are_cached_and_retained() {
    let world = World::shared();
    let blobs = catalog_blobs(&world.registry, &Bundle::chain("seal", &["1.0.0", "1.1.0"]));
    let image = world.registry.push("seals:1", &Image::of_blobs(&blobs)).pinned;
    TRUSTED.sign(Format::Tag, &image);
    let catalog = world.create_catalog("seals", &image, json!({}));
    let source = json!({"version": "1.0.0", "upgradeConstraintPolicy": "SelfCertified"});
    let extension = world.install("seals", "seal", json!({"source": {"catalog": source}}));
    world.reaches(&extension, "1.0.0");
    world.pin(&extension, "1.1.0");
    world.reaches(&extension, "1.1.0");

    world.patch(&catalog, json!({"spec": {"verify": {"publicKeys": [TRUSTED.pem()]}}}));
    world.wait_until(&catalog, "a verified source", |it| {
        it["status"]["resolvedSource"]["verifiedWith"].is_string()
    });
    world.pin(&extension, "1.0.0");
    world.wait_says(&extension, "Progressing", "it has no signature");
    assert_eq!(world.installed_version(&extension).as_deref(), Some("1.1.0"));

    let older = blobs.iter().find_map(|blob| blob["image"].as_str()).unwrap();
    TRUSTED.sign(Format::Bundle, older);
    world.pin(&extension, "=1.0.0");
    world.reaches(&extension, "1.0.0");
}
