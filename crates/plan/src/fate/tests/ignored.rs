//! Fields in `spec.ignore`.

use olm_api::keys;
use serde_json::{Value, json};

use super::story::*;

fn ignoring(manifest: Value, paths: &[&str]) -> Value {
    let paths: Vec<_> = paths.iter().map(|path| path.replace('*', CONTAINER)).collect();
    annotated(manifest, keys::IGNORE, &json!(paths).to_string())
}

#[test]
fn an_ignored_field_is_set_once_and_then_neither_repaired_nor_upgraded() {
    let version = |n: &str| {
        let env = [json!({"name": "EDITED", "value": n}), json!({"name": "UNTOUCHED", "value": n})];
        ignoring(running(json!({"image": n, "env": env, "args": [n, n]})), &["*/env", "*/args/1"])
    };
    let mut story = Story::installed(version("1"));
    let edits = [json!({"name": "EDITED", "value": "mine"}), json!({"name": "ADDED", "value": "mine"})];
    story.server.update("kubectl-edit", &running(json!({"env": edits})));
    story.is_at_rest();
    let env = story.live(CONTAINER)["env"].clone();
    story.ship(version("2"));
    assert_eq!(story.live(CONTAINER), json!({"name": "main", "image": "2", "env": env, "args": ["2", "1"]}));
    story.is_at_rest();
}

#[test]
fn the_version_that_first_ships_an_ignored_field_sets_it_and_dropping_it_removes_nothing() {
    let version = |data| ignoring(config_map(data), &["/data/level"]);
    let mut story = Story::installed(version(json!({"other": "1"})));
    for data in
        [json!({"other": "1", "level": "2"}), json!({"other": "1", "level": "3"}), json!({"other": "1"})]
    {
        story.ship(version(data));
        assert_eq!(story.live("/data/level"), "2");
        story.is_at_rest();
    }
}

#[test]
fn an_ignored_value_survives_adoption_and_recreation() {
    let version = |app: &str| {
        ignoring(
            deployment(json!({"selector": {"matchLabels": {"app": app}}, "minReadySeconds": 1})),
            &["/spec/minReadySeconds"],
        )
    };
    let mut story = Story::adopting(
        "helm",
        &deployment(json!({"selector": {"matchLabels": {"app": "a"}}, "minReadySeconds": 7})),
    );
    story.ship(version("a"));
    assert_eq!(story.live("/spec/minReadySeconds"), 7);
    story.server.update("kubectl-edit", &deployment(json!({"minReadySeconds": 9})));
    assert!(story.ship(version("b")).starts_with("Recreate"));
    assert_eq!(story.live("/spec/minReadySeconds"), 9);
    story.is_at_rest();
}
