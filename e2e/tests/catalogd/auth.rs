//! Who may read a catalog in a cluster.

use futures::future::join_all;
use olm_e2e::{Request, World, block_on, client, reader_rule, until};

use crate::fixtures::{image_of, names, package};

#[test]
fn a_token_needs_our_audience_and_a_grant_for_that_catalog() {
    let world = World::shared_catalogd();
    for name in ["granted", "withheld"] {
        world.serve(name, &image_of(&package(name)));
    }
    let token = world.account("auth", "limited", &[reader_rule(&["granted"])]);
    let [ours, foreign] = ["catalogd", "vault"].map(|audience| world.token("auth", "limited", &[audience]));
    for (token, catalog, status) in [
        (&*token, "granted", 200),
        (&ours, "granted", 200),
        (&world.admin_token, "withheld", 200),
        (&foreign, "granted", 401),
        ("forged", "granted", 401),
        (&token, "withheld", 403),
        (&token, "absent", 403),
    ] {
        let request = || Request::get(&world.catalogd.url(catalog, "all"));
        assert_eq!(request().token(token).send().status, status);
        assert_eq!(request().header("x-catalogd-token", token).send().status, status);
        let conditional = request().token(token).header("if-none-match", "*").send();
        assert_eq!(conditional.status, if status == 200 { 304 } else { status });
        assert_eq!(conditional.header("x-catalogd-digest").is_empty(), status != 200);
        assert!(!world.catalogd.log().contains(token));
    }
}

#[test]
fn a_flood_of_invalid_tokens_spares_the_api_server_and_known_callers() {
    let world = World::builder().without_controller().start();
    for name in ["first", "second"] {
        world.serve(name, &image_of(&package(name)));
    }
    assert!(world.fetch("first", "all").succeeds());
    let (url, mut statuses) = (world.catalogd.url("first", "all"), Vec::new());
    until("the flood to be throttled", || {
        let forged = async |n| client().get(&url).bearer_auth(n).send().await.unwrap().status().as_u16();
        statuses.extend(block_on(join_all((statuses.len()..).take(300).map(forged))));
        assert!(world.fetch("first", "all").succeeds() && world.fetch("second", "all").succeeds());
        statuses.contains(&429)
    });
    let refused = statuses.iter().filter(|status| **status != 429).count();
    assert!(statuses.iter().all(|status| [401, 429, 503].contains(status)));
    let reviews = world
        .requests_by("catalogd")
        .iter()
        .filter(|it| it["objectRef"]["resource"] == "tokenreviews")
        .count();
    // One for each audience, and some for the known caller.
    assert!(reviews <= 2 * refused + 40, "{reviews} reviews for {refused} refusals");
}

#[test]
fn without_the_api_server_nobody_new_gets_in_and_no_content_is_lost() {
    let world = World::builder().without_controller().start();
    world.serve("kept", &image_of(&package("kept")));
    world.stop_api_server();
    let refused = world.fetch("kept", "all").send();
    assert_eq!((refused.status, refused.header("retry-after")), (503, "1"));

    world.catalogd.respawn(&["--auth=none"]);
    let open = |catalog| Request::get(&world.catalogd.url(catalog, "all"));
    until("the stored content", || open("kept").succeeds());
    assert_eq!(open("unknown").send().status, 503);
    world.restart_api_server();
    world.serve("kept", &image_of(&package("newer")));
    assert_eq!(names(&open("kept").send()), ["newer"]);
    until("the list of catalogs", || open("unknown").send().status == 404);
}
