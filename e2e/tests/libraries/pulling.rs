//! Pulling from a registry that behaves.

use std::fs;

use olm_e2e::{Compression, Fault, Image, Layer, Registry, block_on, json, scratch_dir};
use olm_image::{CacheOptions, Cause, Credentials, Limits, Puller, PullerOptions};

use crate::{assert_says, noise, options, pull, puller, reference, stream};

fn one_file(content: impl AsRef<[u8]>) -> Image {
    Image::new([Layer::new().file("file", content)])
}

#[test]
fn a_tag_resolves_with_one_request_and_a_digest_with_none() {
    let registry = Registry::private();
    let pushed = registry.push("resolve/me:1", &one_file("x"));
    for name in [&pushed.tagged, &pushed.pinned] {
        assert_eq!(block_on(puller().resolve(&reference(name))).unwrap().as_str(), pushed.digest);
    }
    assert_eq!(registry.requests(""), ["HEAD /v2/resolve/me/manifests/1"]);
}

#[test]
fn an_image_has_its_labels_layers_and_digest() {
    let pushed = Registry::shared().push("labels:1", &one_file("x").label("colour", "teal"));
    let image = block_on(puller().image(&reference(&pushed.tagged))).unwrap();
    assert_eq!(image.labels["colour"], "teal");
    assert_eq!(image.reference.to_string(), pushed.pinned);
    assert_eq!(image.layers[0].digest.as_str(), pushed.layers[0]);
}

#[test]
fn every_compression_gives_the_same_bytes() {
    let (layer, puller) = (Layer::new().file("file", noise(1 << 20)), puller());
    for compression in [Compression::Gzip, Compression::Zstd, Compression::None] {
        let image = Image::new([layer.clone().compression(compression)]);
        let pushed = Registry::shared().push("compressions:1", &image);
        assert!(stream(&puller, &pushed.pinned).unwrap() == layer.tar(), "{compression:?}");
        assert!(pull(&puller, &pushed.pinned).unwrap()["file"] == noise(1 << 20), "{compression:?}");
    }
}

#[test]
fn an_index_gives_linux_or_else_any_real_platform() {
    let (wanted, other) = (one_file("wanted"), one_file("other"));
    for platforms in [["windows/amd64", "linux/amd64"], ["unknown/unknown", "linux/s390x"]] {
        let pushed =
            Registry::shared().push_index("index:1", &[(platforms[0], &other), (platforms[1], &wanted)]);
        assert_eq!(pull(&puller(), &pushed.tagged).unwrap()["file"], b"wanted");
        let image = block_on(puller().image(&reference(&pushed.tagged))).unwrap();
        assert_eq!(image.reference.to_string(), pushed.pinned);
    }
}

#[test]
fn a_missing_image_is_named_and_may_be_retried() {
    let name = format!("{}/no/such:1", Registry::shared().host);
    let error = block_on(puller().resolve(&reference(&name))).unwrap_err();
    assert_says(&error, &format!("image {name}: not found"));
    assert!(!error.is_permanent());
}

#[test]
fn an_unknown_ca_is_given_as_the_cause() {
    let pushed = Registry::shared().push("untrusted:1", &one_file("x"));
    let stranger = scratch_dir("stranger");
    let lifetime = std::time::Duration::from_secs(3600);
    let other =
        olm_service::pki::issue(&["localhost".into()], lifetime, std::time::SystemTime::now()).unwrap();
    let options = PullerOptions { ca_dir: Some(stranger.path().into()), ..options() };
    assert_says(&Puller::new(options.clone()).err().unwrap(), "no *.crt file");
    fs::write(stranger.path().join("client.cert"), &other["tls.crt"]).unwrap();
    fs::write(stranger.path().join("client.key"), &other["tls.key"]).unwrap();
    assert!(Puller::new(options.clone()).is_ok(), "a client certificate alone is enough");

    fs::write(stranger.path().join("other.crt"), &other["ca.crt"]).unwrap();
    assert_says(&pull(&Puller::new(options).unwrap(), &pushed.tagged).unwrap_err(), "UnknownIssuer");
}

#[test]
fn one_token_serves_every_pull_from_a_repository() {
    let (registry, puller) = (Registry::private(), puller());
    let pushed = registry.push("guarded:1", &one_file("x"));
    registry.fail("guarded", Fault::DemandToken);
    for _ in 0..2 {
        assert_eq!(pull(&puller, &pushed.tagged).unwrap()["file"], b"x");
    }
    assert_eq!(registry.requests("/token").len(), 1);
}

#[test]
fn a_descriptor_cannot_send_the_client_elsewhere() {
    let (registry, elsewhere) = (Registry::shared(), Registry::private());
    let pushed = registry.push_edited("foreign:1", &one_file("x"), |manifest| {
        manifest["layers"][0]["urls"] = json!([format!("https://{}/v2/", elsewhere.host)]);
    });
    registry.fail("foreign/blobs", Fault::Status(404));
    assert!(matches!(pull(&puller(), &pushed.tagged).unwrap_err().cause(), Cause::NotFound(_)));
    assert!(elsewhere.requests("").is_empty());
}

#[test]
fn each_limit_refuses_for_good_and_names_itself() {
    let registry = Registry::shared();
    let pull_within = |name: &str, image: &Image| {
        let name = reference(&registry.push(name, image).tagged);
        block_on(puller().pull_files(&name, Limits { max_bytes: 50_000 })).unwrap_err()
    };
    let copies =
        (0..9).fold(Layer::new().file("0", [0; 9000]), |layer, n| layer.symlink(&format!("to{n}"), "0"));
    let half = |name| Layer::new().file(name, [0; 30_000]);
    for error in [
        pull_within("limit/stored:1", &one_file(noise(60_000))),
        pull_within("limit/unpacked:1", &one_file(vec![0; 60_000])),
        pull_within("limit/layers:1", &Image::new([half("a"), half("b")])),
        pull_within("limit/links:1", &Image::new([copies])),
    ] {
        assert_says(&error, "limit of 50000 bytes");
        assert!(error.is_permanent());
    }
    assert!(registry.requests("limit/stored/blobs").is_empty());

    let pushed = registry.push("limit/manifest:1", &one_file("x"));
    let strict = Puller::new(PullerOptions { max_manifest_bytes: 100, ..options() }).unwrap();
    assert_says(&pull(&strict, &pushed.tagged).unwrap_err(), "the manifest is larger than the limit of 100");
}

#[test]
fn the_cache_outlives_the_registry_and_mends_itself() {
    let (registry, directory) = (Registry::private(), scratch_dir("cache"));
    let cache = Some(CacheOptions { directory: directory.path().into(), max_bytes: 1 << 20 });
    let restarted = || Puller::new(PullerOptions { cache: cache.clone(), ..options() }).unwrap();
    let pushed = registry.push("cached:1", &one_file("x"));
    pull(&restarted(), &pushed.pinned).unwrap();

    registry.stop();
    assert_eq!(pull(&restarted(), &pushed.pinned).unwrap()["file"], b"x");
    let mut files = fs::read_dir(directory.path()).unwrap().map(|file| file.unwrap().path());
    let layer = files.find(|path| path.to_string_lossy().ends_with(&pushed.layers[0]["sha256:".len()..]));
    fs::write(layer.unwrap(), "damaged").unwrap();
    assert_says(&pull(&restarted(), &pushed.pinned).unwrap_err(), "cannot connect");

    registry.start();
    pull(&restarted(), &pushed.pinned).unwrap();
    registry.stop();
    assert_eq!(pull(&restarted(), &pushed.pinned).unwrap()["file"], b"x");
}

#[test]
fn the_cache_stays_within_its_size() {
    let directory = scratch_dir("cache");
    let cache = Some(CacheOptions { directory: directory.path().into(), max_bytes: 25_000 });
    let puller = Puller::new(PullerOptions { cache, ..options() }).unwrap();
    for extra in 0..5 {
        pull(&puller, &Registry::shared().push("evicted:1", &one_file(noise(10_000 + extra))).pinned)
            .unwrap();
    }
    let size: u64 =
        fs::read_dir(directory.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((20_000..=25_000).contains(&size), "{size}");
}

#[test]
fn the_cache_serves_only_the_repository_and_the_login_that_filled_it() {
    let (registry, directory) = (Registry::private(), scratch_dir("cache"));
    let cache = Some(CacheOptions { directory: directory.path().into(), max_bytes: 1 << 20 });
    let anonymous = || Puller::new(PullerOptions { cache: cache.clone(), ..options() }).unwrap();
    let with = |password: &str| {
        let file = json!({"auths": {&registry.host: {"username": "user", "password": password}}});
        anonymous().with_credentials(Credentials::from_docker_config(file.to_string().as_bytes()).unwrap())
    };
    let [private, public] = ["private", "public"].map(|it| registry.push(&format!("{it}:1"), &one_file(it)));
    let same_layer = registry.push("borrower:1", &one_file("private").label("another", "manifest"));
    registry.fail("private/", Fault::DemandPassword);
    registry.fail("borrower/blobs", Fault::Status(404));
    pull(&with("secret"), &private.pinned).unwrap();
    pull(&anonymous(), &public.pinned).unwrap();

    assert_says(&pull(&anonymous(), &private.pinned).unwrap_err(), "access denied");
    assert_says(&pull(&with("guessed"), &private.pinned).unwrap_err(), "access denied");
    let elsewhere = private.pinned.replace("/private@", "/never-pushed@");
    assert_says(&pull(&with("secret"), &elsewhere).unwrap_err(), "not found");
    assert_eq!(same_layer.layers, private.layers);
    assert_says(&pull(&with("secret"), &same_layer.pinned).unwrap_err(), "not found");

    registry.stop();
    assert_eq!(pull(&with("secret"), &private.pinned).unwrap()["file"], b"private");
    assert_eq!(pull(&with("guessed"), &public.pinned).unwrap()["file"], b"public");
    assert_says(&pull(&anonymous(), &private.pinned).unwrap_err(), "cannot connect");
}

#[test]
fn an_odd_login_is_named_only_when_its_registry_refuses() {
    let registry = Registry::private();
    let pushed = registry.push("odd:1", &one_file("x"));
    let file = json!({"auths": {&registry.host: {"auth": "not base64"}}}).to_string();
    let puller = puller().with_credentials(Credentials::from_docker_config(file.as_bytes()).unwrap());
    pull(&puller, &pushed.tagged).unwrap();
    registry.fail("odd/", Fault::DemandPassword);
    assert_says(&pull(&puller, &pushed.tagged).unwrap_err(), "not the base64 of user:password");
}
