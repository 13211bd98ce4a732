//! Several replicas, and restarts of one.

use olm_e2e::{CATALOGS, FAST_ELECTION, Fault, Reply, Request, Server, World, json, stays, until};

use crate::fixtures::{image_of, listing, names, package};

fn all(world: &World, replica: &Server, catalog: &str) -> Reply {
    Request::get(&replica.url(catalog, "all")).token(&world.reader_token).send()
}

/// The first replica leads, because it is alone until it has written a status.
fn led_world() -> World {
    let world = World::builder().without_controller().catalogd_flags(&["--leader-elect"]).start();
    world.serve("c", &image_of(&package("first")));
    world
}

#[test]
fn a_follower_serves_what_the_status_names_or_else_says_that_it_lags() {
    let world = led_world();
    let pushed = world.registry.push("moving:latest", &image_of(&package("published")));
    world.point_catalog("c", &pushed.tagged);
    world.wait_for(&format!("{CATALOGS}/c"), "Ready", "True");
    world.registry.push("moving:latest", &image_of(&package("unpublished")));

    world.registry.fail(&pushed.layers[0], Fault::Stall);
    let follower = world.add_catalogd(&["--registry-timeout=5m"]);
    until("the follower's pull", || world.registry.requests(&pushed.layers[0]).len() == 2);
    let waiting = all(&world, &follower, "c");
    assert_eq!((waiting.status, waiting.header("retry-after"), follower.is_ready()), (503, "1", false));
    world.registry.heal(&pushed.layers[0]);
    follower.wait_ready();
    let (led, followed) = (all(&world, &world.catalogd, "c"), all(&world, &follower, "c"));
    assert_eq!(names(&followed), ["published"]);
    for header in ["etag", "last-modified"] {
        assert_eq!(followed.header(header), led.header(header));
    }

    follower.pause();
    world.serve("c", &image_of(&package("next")));
    world.registry.fail("/blobs/", Fault::Stall);
    follower.resume();
    stays("the old content", || {
        all(&world, &follower, "c").header("x-catalogd-digest") == led.header("x-catalogd-digest")
    });
    world.registry.heal("/blobs/");
    until("the follower to catch up", || names(&all(&world, &follower, "c")) == ["next"]);
    world.remove(&format!("{CATALOGS}/c"));
    until("the follower to drop it", || all(&world, &follower, "c").status == 404);
}

#[test]
fn with_the_registry_down_a_new_replica_copies_from_a_peer_that_it_can_trust() {
    let world = led_world();
    world.registry.stop();
    let follower = world.add_catalogd(&[]);
    follower.wait_ready();
    assert_eq!(names(&all(&world, &follower, "c")), ["first"]);

    let issued = olm_service::pki::issue(
        &["localhost".into()],
        std::time::Duration::from_secs(3600),
        std::time::SystemTime::now(),
    );
    let flags = [("tls-cert", "tls.crt"), ("tls-key", "tls.key")].map(|(flag, name)| {
        std::fs::write(world.directory().join(name), &issued.as_ref().unwrap()[name]).unwrap();
        format!("--{flag}={}", world.directory().join(name).display())
    });
    let stranger = world.add_catalogd(&[&flags[0], &flags[1]]);
    stranger.wait_until("the peer to be refused", || stranger.log().contains("invalid peer certificate"));
    assert!(listing(&stranger.cache.join("v1/content")).is_empty());
}

#[test]
fn a_new_replica_that_finds_no_copy_turns_ready_but_not_at_the_first_miss() {
    let world = led_world();
    world.registry.stop();
    world.catalogd.kill();
    let follower = world.add_catalogd(&[]);
    follower.wait_ready();
    assert!(follower.log().matches("no other replica has it").count() >= 4);
    assert_eq!(all(&world, &follower, "c").status, 503);
}

#[test]
fn the_follower_takes_over_when_the_leader_dies() {
    let world = World::builder().without_controller().catalogd_flags(&FAST_ELECTION).start();
    world.serve("c", &image_of(&package("first")));
    let follower = world.add_catalogd(&[]);
    follower.wait_ready();
    world.catalogd.kill();
    assert_eq!(names(&all(&world, &follower, "c")), ["first"]);
    world.serve("c", &image_of(&package("second")));
    assert_eq!(names(&all(&world, &follower, "c")), ["second"]);
    assert!(follower.terminate().success());
}

#[test]
fn a_restart_needs_no_registry_and_forgets_what_was_deleted_meanwhile() {
    let world = World::builder().without_controller().start();
    let path = format!("{CATALOGS}/kept");
    let before = world.serve("kept", &image_of(&package("kept")));
    world.serve("deleted", &image_of(&package("deleted")));
    world.catalogd.kill();
    world.registry.stop();
    world.patch(&format!("{CATALOGS}/deleted"), json!({"metadata": {"finalizers": null}}));
    world.remove(&format!("{CATALOGS}/deleted"));
    world.catalogd.restart();
    assert_eq!(names(&all(&world, &world.catalogd, "kept")), ["kept"]);
    until("the deleted catalog to go", || all(&world, &world.catalogd, "deleted").status == 404);
    stays("no write", || world.get(&path) == before);

    // With nothing to serve from and nobody to ask, it still turns ready for the sake of other catalogs.
    world.catalogd.kill();
    std::fs::remove_dir_all(&world.catalogd.cache).unwrap();
    world.catalogd.restart();
    assert_eq!(all(&world, &world.catalogd, "kept").status, 503);
    world.wait_says(&path, "Progressing", "cannot connect");
    world.registry.start();
    let rebuilt = world.wait_for(&path, "Ready", "True");
    assert_eq!(rebuilt["status"]["lastUnpacked"], before["status"]["lastUnpacked"]);
    assert_eq!(names(&all(&world, &world.catalogd, "kept")), ["kept"]);
}
