//! Registries that misbehave, and tags that move.

use olm_e2e::{Fault, Registry};

use crate::{
    fixtures::{bulky, image_of, package},
    serve::Serve,
};

/// The tag moves to a layer that is spoiled. The cause is told, and the old content stays until it heals.
fn survives(repository: &str, fault: Fault, cause: &str) {
    let (registry, tag) = (Registry::shared(), format!("{repository}:latest"));
    let source = format!("c={}", registry.push(&tag, &image_of(&package("old"))).tagged);
    let serve = Serve::start(&[("unused", "")], &[&source, "--poll-interval=200ms", "--registry-timeout=8s"]);
    let (content, image) = (bulky(repository, 8), image_of(&bulky(repository, 8)));
    let layer = registry.push(&format!("{repository}:next"), &image).layers.remove(0);
    registry.fail(&layer, fault);
    registry.push(&tag, &image);
    serve.wait_logs(cause);
    assert_eq!(serve.packages(), ["old"]);
    registry.heal(&layer);
    serve.wait_serves(&[repository]);
    assert!(serve.get("all").body == content);
}

#[test]
fn a_registry_that_stalls_is_given_up_on() {
    survives("stalls", Fault::StallMidway, "timed out");
}

#[test]
fn a_registry_that_drops_the_connection_publishes_nothing() {
    survives("drops", Fault::Drop, "lost the connection");
}

#[test]
fn a_registry_that_throttles_is_asked_again() {
    survives("throttles", Fault::TooManyRequests(1), "429");
}

#[test]
fn wrong_bytes_are_refused_by_their_digest() {
    survives("lies", Fault::WrongBytes, "wrong digest");
}

#[test]
fn a_poll_that_finds_nothing_new_is_one_manifest_request() {
    let registry = Registry::shared();
    let source = format!("c={}", registry.push("polled:1", &image_of(&package("a"))).tagged);
    let serve = Serve::start(&[("unused", "")], &[&source, "--poll-interval=50ms"]);
    let earlier = registry.requests("/polled/").len();
    serve.wait_until("some polls", || registry.requests("/polled/").len() > earlier + 3);
    assert!(
        registry.requests("/polled/")[earlier..].iter().all(|line| line == "HEAD /v2/polled/manifests/1")
    );
}
