//! Who may be deleted, and which automatic extensions are unneeded.

use jiff::SignedDuration;
use olm_resolve::Removal;
use serde_json::json;

use crate::story::*;

/// "app" needs "hen", and "hen" and "egg" need each other.
fn farm() -> Story {
    let cycle = [bundle("hen 1.0.0").needs("egg 1.0.0"), bundle("egg 1.0.0").needs("hen 1.0.0")];
    let app = [bundle("app 1.0.0").needs("hen 1.0.0"), bundle("app 2.0.0").replaces("1.0.0")];
    let mut story = Story::new([cycle, app].concat());
    story.apply("app", json!({"version": "1.0.0"})).settle();
    story
}

impl Story {
    fn needed_by(&self, name: &str) -> Vec<String> {
        olm_resolve::needed_by(name, &self.roster(), &self.platform)
    }

    fn removal(&self, name: &str) -> Removal {
        olm_resolve::removal(name, &self.roster(), &self.platform)
    }

    fn created_now(&mut self, name: &str) {
        self.extension(name).metadata.creation_timestamp =
            serde_json::from_value(json!(self.platform.now)).ok();
    }
}

#[test]
fn deletion_waits_for_dependents_and_a_cycle_does_not_deadlock() {
    let mut story = farm();
    story.delete("hen");
    story.delete("egg");
    assert_eq!(story.needed_by("hen"), ["app", "egg"]);
    assert_eq!(story.needed_by("egg"), ["hen"]);
    story.delete("app");
    assert_eq!(story.needed_by("hen"), ["app"]);
    story.members.remove("app");
    assert!(story.needed_by("hen").is_empty() && story.needed_by("egg").is_empty());
}

#[test]
fn an_extension_that_is_being_deleted_takes_on_no_new_dependent() {
    let mut story = Story::new([bundle("app 1.0.0").needs("lib 1.0.0"), bundle("lib 1.0.0")]);
    story.start_at("lib", "1.0.0").delete("lib");
    assert!(story.apply("app", json!({})).failure("app").message.ends_with("is being deleted"));
    assert!(story.needed_by("lib").is_empty());
}

#[test]
fn automatic_extensions_go_when_nothing_declared_needs_them() {
    let mut story = farm();
    assert_eq!(["app", "hen", "egg"].map(|name| story.removal(name)), [Removal::Keep; 3]);
    story.apply("app", json!({"version": "2.0.0"})).settle();
    assert_eq!(["hen", "egg"].map(|name| story.removal(name)), [Removal::Now; 2]);
    story.extension("egg").metadata.labels = None;
    assert_eq!(["hen", "egg"].map(|name| story.removal(name)), [Removal::Keep; 2]);
}

#[test]
fn a_dependency_stays_while_its_dependent_is_pending_or_has_no_status() {
    let mut story = farm();
    story.apply("app", json!({"version": "2.0.0"})).settle().extension("app").status = None;
    assert_eq!(story.removal("hen"), Removal::Keep);
    story.status("app");
    story.member("app").installed = None;
    assert_eq!(story.removal("egg"), Removal::Keep);
}

#[test]
fn a_restored_dependency_gives_its_dependent_time_to_arrive() {
    let mut story = farm();
    story.members.remove("app");
    story.created_now("hen");
    assert_eq!(story.removal("egg"), Removal::Now);
    story.platform.now += SignedDuration::from_hours(24);
    story.created_now("hen");
    let end = story.platform.now + SignedDuration::from_mins(10);
    assert_eq!(story.removal("egg"), Removal::At(end));
    story.platform.now = end;
    assert_eq!(story.removal("egg"), Removal::Now);
}
