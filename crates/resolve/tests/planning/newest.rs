//! What is newer than an extension's version, whatever its spec allows.

use serde_json::json;

use crate::story::*;

fn newest(story: &mut Story) -> Option<(String, Option<String>, String)> {
    story.settle().plan("a").newest.map(|it| (it.version, it.allowed, it.message))
}

#[test]
fn a_pin_and_a_channel_are_named_as_what_holds_it_back() {
    let others = [bundle("a 2.0.0").channel("fast"), bundle("a 3.0.0-rc.1"), bundle("a 4.0.0").deprecated()];
    let mut story = Story::new(chain("a", "1.0.0 1.1.0").into_iter().chain(others));
    story.apply("a", json!({"version": "1.0.0"}));
    assert_eq!(newest(&mut story), Some(("2.0.0".into(), None, "the spec asks for version 1.0.0".into())));

    story.publish(
        "main",
        0,
        chain("a", "1.0.0 1.1.0").into_iter().chain([bundle("a 2.0.0").channel("fast")]),
    );
    story.apply("a", json!({"version": null, "channels": ["stable"]}));
    assert_eq!(newest(&mut story), Some(("2.0.0".into(), None, "2.0.0 is only in channel fast".into())));
}

#[test]
fn an_allowed_version_says_what_it_waits_for_and_the_newest_has_nothing_to_say() {
    let mut story = Story::new(chain("a", "1.0.0 1.1.0"));
    story.start_at("a", "1.0.0").apply("a", json!({"upgrade": {"approval": "Manual"}}));
    let (version, allowed, message) = newest(&mut story).unwrap();
    assert_eq!((version.as_str(), allowed.as_deref()), ("1.1.0", Some("1.1.0")));
    assert!(message.contains("approval"), "{message}");
    story.apply("a", json!({"upgrade": null}));
    assert_eq!(newest(&mut story), None);

    story.publish("main", 0, chain("a", "1.0.0 1.1.0").into_iter().chain([bundle("a 2.0.0")]));
    assert_eq!(newest(&mut story).unwrap().2, "no upgrade edge leads straight from 1.1.0 to 2.0.0");
}
