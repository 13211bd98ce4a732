//! Sources, copies, and who waits for whom.

use olm_api::extension::Integration;
use olm_api::{ClusterExtension, ClusterObjectSet, keys};
use olm_plan::Family;
use olm_plan::integrations::{Content, Lack, consumers, faults, first_wait, source};
use olm_resolve::Members;
use serde_json::{Value, from_value, json};

fn extension(name: &str, integrations: Value) -> ClusterExtension {
    let spec = json!({"namespace": name, "source": {"sourceType": "Catalog"}, "integrations": integrations});
    ClusterExtension::new(name, from_value(spec).expect("a spec"))
}

/// Only "store" exists.
fn family(name: &str) -> Family {
    let declared = json!({"provides": [{"name": "sql", "interface": "pg", "secret": "login"}]}).to_string();
    let spec = json!({"lifecycleState": "Active", "revision": 1, "collisionProtection": "Prevent"});
    let set = json!({"metadata": {"annotations": {keys::DECLARATIONS: declared}}, "spec": spec});
    let history = from_value::<ClusterObjectSet>(set).into_iter().collect();
    Family {
        name: name.into(),
        extension: (name == "store").then(|| extension(name, json!([])).into()),
        history,
    }
}

#[test]
fn what_does_not_fit_is_a_fault_and_a_missing_provider_is_none() {
    let judge = |interface: &str, given: Value| {
        let declared = from_value(json!({"requires": [{"name": "db", "interface": interface}]})).unwrap();
        faults(&extension("shop", given).spec, &declared, family).join("; ")
    };
    let by = |name, provider, endpoint| json!([{"name": name, "extension": provider, "endpoint": endpoint}]);
    assert_eq!([judge("pg", by("db", "store", "sql")), judge("pg", by("db", "later", "any"))], ["", ""]);
    assert_eq!(judge("pg", json!([{"name": "db", "secret": "external"}])), "");
    for (found, cause) in [
        (judge("pg", json!([])), "it waits for the integration \"db\""),
        (judge("pg", by("db", "store", "http")), "no endpoint \"http\": it has sql"),
        (judge("kv", by("db", "store", "sql")), "requires the interface \"kv\""),
        (judge("pg", by("bd", "store", "sql")), "nothing of that name, only db"),
    ] {
        assert!(found.contains(cause), "{cause}: {found}");
    }
}

#[test]
fn a_copy_has_a_type_and_a_digest_that_takes_the_secrets_uid_to_guess() {
    let given = json!({"name": "db", "extension": "store", "endpoint": "sql", "env": {"password": "PASS"}});
    let integration: Integration = from_value(given).unwrap();
    let source =
        source(&integration, &extension("shop", json!([])).spec, &Default::default(), family).unwrap();
    assert_eq!(source.secret.to_string(), "Secret store/login");
    let copy = |uid: &str, data: Value| {
        Content::of(&integration, &source, Some(&json!({"metadata": {"uid": uid}, "data": data})))
    };
    let [first, rotated, twin] = [("a", "eA=="), ("a", "eQ=="), ("b", "eA==")]
        .map(|(uid, it)| copy(uid, json!({"password": it})).ok().unwrap());
    assert_eq!(json!(first.data), json!({"password": "eA==", "type": "cGc="}));
    assert!(first.digest != rotated.digest && first.digest != twin.digest);
    assert_eq!(
        copy("a", json!({})).err(),
        Some(Lack::Fault("Secret store/login has no key \"password\"".into()))
    );
}

#[test]
fn a_cycle_neither_waits_to_start_nor_to_go() {
    let members = |leaving: bool| -> Members {
        let member = |(name, provider): (&str, &str)| {
            let mut extension = extension(name, json!([{"name": "x", "extension": provider, "secret": "s"}]));
            extension.metadata.deletion_timestamp = leaving.then(olm_api::conditions::now);
            olm_plan::member(&Family { extension: Some(extension.into()), ..Family::empty(name) }, None, None)
        };
        [("a", "b"), ("b", "c"), ("c", "a"), ("outsider", "a")].into_iter().filter_map(member).collect()
    };
    let waits = |consumer, provider: &str| {
        let integration = Integration { extension: Some(provider.into()), ..Integration::default() };
        first_wait(consumer, &integration, &members(false)).is_some()
    };
    assert_eq!([waits("a", "b"), waits("outsider", "a")], [false, true]);
    assert_eq!(consumers("a", &members(false)), ["c", "outsider"]);
    assert_eq!(consumers("a", &members(true)), ["outsider"]);
}
