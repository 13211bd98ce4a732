//! Work follows the change.

use std::sync::Arc;

use futures::future::try_join_all;
use olm_catalog_client::{Client, Error, Options};
use olm_e2e::block_on;
use olm_resolve::{Answer, Package, Query};

use crate::server::*;

fn found(answer: Result<Answer, Error>) -> Arc<Package> {
    let Ok(Answer::Package(package)) = answer else { panic!("{answer:?}") };
    package
}

#[test]
fn nothing_is_asked_twice_of_the_same_content() {
    let (server, catalog) = Server::start(&packages(&["ant"]));
    let (client, query) = (server.client(), Query::Package("ant".into()));
    block_on(try_join_all((0..20).map(|_| client.answer(&catalog, &query)))).unwrap();
    for _ in 0..2 {
        found(ask(&client, &catalog, "ant"));
        assert!(matches!(ask(&client, &catalog, "bee"), Ok(Answer::Absent)));
    }
    assert_eq!(server.requests(), 2);
}

#[test]
fn after_an_update_only_changed_packages_are_read_again() {
    let (server, old) = Server::start(&packages(&["ant", "bee"]));
    let client = server.client();
    let before = ["ant", "bee"].map(|name| found(ask(&client, &old, name)));
    assert!(matches!(ask(&client, &old, "cat"), Ok(Answer::Absent)));
    let new = server.update(&[packages(&["ant", "cat"]), package("bee", Some("cat"))].concat());
    let after = ["ant", "bee", "cat"].map(|name| found(ask(&client, &new, name)));
    assert!(Arc::ptr_eq(&before[0], &after[0]));
    assert_eq!(after[1].likely_dependencies().collect::<Vec<_>>(), ["cat"]);
}

#[test]
fn a_replica_with_other_content_is_an_error_that_is_not_remembered() {
    let (server, first) = Server::start(&packages(&["ant"]));
    let client = server.client();
    server.update(&packages(&["bee"]));
    let error = ask(&client, &first, "ant").unwrap_err();
    assert!(matches!(error, Error::Lagging { .. }) && error.is_retryable(), "{error}");
    server.update(&packages(&["ant"]));
    found(ask(&client, &first, "ant"));
}

#[test]
fn the_cache_and_replies_are_bounded() {
    let (server, catalog) = Server::start(&packages(&["ant", "bee"]));
    let client = Client::new(Options { cache_bytes: 1000, ..server.options() });
    for name in ["ant", "ant", "bee", "ant"] {
        found(ask(&client, &catalog, name));
    }
    assert_eq!(server.requests(), 3);
    let client = Client::new(Options { max_reply_bytes: 100, ..server.options() });
    assert_eq!(ask(&client, &catalog, "ant").unwrap_err(), Error::TooLarge(100));
}
