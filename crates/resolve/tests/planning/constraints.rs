//! Constraints on the cluster, and the richer kinds of requirement.

use std::sync::Arc;

use olm_resolve::{Api, FailureKind, Hold, Origin};
use serde_json::{Value, json};

use crate::story::*;

#[test]
fn a_bundle_that_does_not_suit_the_cluster_is_passed_over_until_it_does() {
    let table = [
        ("olm.csv.metadata", json!({"minKubeVersion": "1.35.0"}), "needs Kubernetes 1.35.0 or later"),
        (
            "olm.csv.metadata",
            json!({"nativeAPIs": [gvk("Route")]}),
            "needs example.com/v1 Route (nativeAPIs)",
        ),
        ("olm.maxOpenShiftVersion", json!(4.8), "supports OpenShift up to 4.8"),
    ];
    for (kind, value, reason) in table {
        let mut story =
            Story::new([bundle("a 1.0.0"), bundle("a 2.0.0").replaces("1.0.0").with(kind, value)]);
        story.platform.openshift = Some(semver::Version::new(4, 10, 0));
        assert_eq!(story.apply("a", json!({})).settle().running(), "a 1.0.0");
        assert!(matches!(story.offer("a").1, Hold::Cluster(message) if message.contains(reason)));
        let failure = story.apply("a", json!({"version": "2.0.0"})).failure("a");
        assert!(failure.kind == FailureKind::Unsupported && failure.message.contains(reason), "{failure}");

        (story.platform.kubernetes, story.platform.openshift) = ("1.35.0-eks-1".parse().unwrap(), None);
        story.platform.apis = Arc::new([(Api::new("example.com", "v1", "Route"), Origin::Extension)].into());
        assert_eq!(story.settle().running(), "a 2.0.0");
    }
}

#[test]
fn an_installed_bundle_is_warned_about_but_never_removed() {
    let mut story = Story::new([bundle("a 1.0.0").with("olm.maxKubeVersion", json!("1.34"))]);
    assert_eq!(
        story.start_at("a", "1.0.0").plan("a").warnings,
        [
            "a 1.0.0 supports Kubernetes up to 1.34 (olm.maxKubeVersion): upgrade it before the cluster moves to 1.35"
        ]
    );
    story.platform.kubernetes.minor = 35;
    let plan = story.plan("a");
    assert!(
        plan.satisfies_spec && plan.problem.is_none() && plan.warnings[0].ends_with("the cluster runs 1.35")
    );
}

#[test]
fn apis_that_a_bundle_brings_and_limits_that_cannot_be_read_do_not_stop_it() {
    let native = json!({"nativeAPIs": [gvk("Own"), gvk("Disk")], "minKubeVersion": "soon"});
    let app = bundle("app 1.0.0").provides("Own").needs_api("Disk").with("olm.csv.metadata", native);
    let lib = bundle("lib 1.0.0").provides("Disk").with("olm.maxOpenShiftVersion", json!({}));
    assert_eq!(Story::new([app, lib]).apply("app", json!({})).settle().running(), "app 1.0.0, lib 1.0.0");
}

fn provider_for(kind: &str, value: Value) -> Result<String, String> {
    let mut story = Story::new([
        bundle("app 1.0.0").with(kind, value),
        bundle("blue 1.0.0").provides("Disk").with("olm.label", json!({"label": "fast"})),
        bundle("blue 2.0.0").provides("Disk").provides("Tape"),
        bundle("red 1.5.0").with("certified", json!({"level": 2})),
    ]);
    let result = story.apply("app", json!({})).resolve("app").result;
    result
        .map(|plan| plan.create.iter().map(|new| new.release.to_string()).collect())
        .map_err(|it| it.message)
}

fn cel(rule: &str) -> Result<String, String> {
    provider_for("olm.constraint", json!({"cel": {"rule": rule}}))
}

#[test]
fn every_kind_of_constraint_is_tested_against_one_bundle() {
    let package = |name| json!({"package": {"packageName": name, "versionRange": ">=1.0.0"}});
    let (disk, tape) = (json!({"gvk": gvk("Disk")}), json!({"gvk": gvk("Tape")}));
    let table = [
        (disk.clone(), "blue 2.0.0"),
        (json!({"any": {"constraints": [package("green"), package("red")]}}), "red 1.5.0"),
        (json!({"all": {"constraints": [{"not": {"constraints": [tape]}}, disk]}}), "blue 1.0.0"),
    ];
    for (constraint, expected) in table {
        assert_eq!(provider_for("olm.constraint", constraint).unwrap(), expected);
    }
    assert_eq!(provider_for("olm.label.required", json!({"label": "fast"})).unwrap(), "blue 1.0.0");
    let both = json!({"failureMessage": "ask Ops", "all": {"constraints": [package("red"), disk]}});
    assert_eq!(
        provider_for("olm.constraint", both).unwrap_err(),
        "no version of \"app\" fits: it needs red >=1.0.0 and the API example.com/v1 Disk in one bundle, \
         which no selected catalog offers (ask Ops)"
    );
}

#[test]
fn cel_rules_see_properties_and_compare_versions() {
    assert_eq!(cel("properties.exists(p, p.type == 'certified' && p.value.level > 1)").unwrap(), "red 1.5.0");
    let newer =
        "properties.filter(p, p.type == 'olm.package').exists(p, semver_compare(p.value.version, '1.6') > 0)";
    assert_eq!(cel(newer).unwrap(), "blue 2.0.0");
    let deepest =
        format!("{}properties.exists(p, p.type == 'certified'){}", "!(!(".repeat(9), "))".repeat(9));
    assert_eq!(cel(&deepest).unwrap(), "red 1.5.0");
    assert!(cel("properties[0].absent == 1").unwrap_err().contains("no selected catalog offers"));
}

#[test]
fn cel_rules_are_bounded() {
    let table = [
        ("true &&".to_owned(), "doesn't parse"),
        (format!("{}true", " ".repeat(5000)), "longer than 4096 bytes"),
        (format!("{}true{}", "(".repeat(900), ")".repeat(900)), "doesn't parse"),
        (format!("{}1 > 0", "1 + ".repeat(900)), "doesn't parse"),
        (format!("['x']{}.size() > 0", ".map(s, s + s)".repeat(9)), "no bounded cost"),
        // True if it were run, a hundred million steps later.
        (
            format!("{}true{}", "[0,1,2,3,4,5,6,7,8,9].all(i, ".repeat(8), ")".repeat(8)),
            "no selected catalog",
        ),
    ];
    for (rule, cause) in table {
        let message = cel(&rule).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
