//! Extensions that plan on their own, in any order, end up consistent.

use itertools::Itertools;
use olm_resolve::CatalogRange;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::story::*;

const PACKAGES: usize = 4;
const VERSIONS: usize = 3;

/// By package and version: the packages that it needs, with their ranges.
type Needs = Vec<Vec<Vec<(usize, String)>>>;

fn needs() -> impl Strategy<Value = Needs> {
    vec(vec(vec((0..PACKAGES, "(>=|<=|=)[0-2]\\.0\\.0"), 0..3), VERSIONS), PACKAGES)
}

fn catalog(needs: &Needs, versions: usize) -> Vec<Bundle> {
    let package = |(package, needs): (usize, &Vec<Vec<(usize, String)>>)| {
        let bundles =
            chain(&format!("p{package}"), "0.0.0 1.0.0 2.0.0").into_iter().zip(needs).take(versions);
        let require =
            |bundle: Bundle, (other, range): &(usize, String)| bundle.needs(&format!("p{other} {range}"));
        bundles.map(|(bundle, needs)| needs.iter().fold(bundle, require)).collect_vec()
    };
    needs.iter().enumerate().flat_map(package).collect()
}

/// Whether every requirement of the chosen versions is met.
fn consistent(needs: &Needs, chosen: &[Option<usize>]) -> bool {
    let required = chosen.iter().zip(needs).filter_map(|(version, needs)| Some(&needs[(*version)?]));
    required.flatten().all(|(other, range)| {
        let range: CatalogRange = range.parse().expect("a range");
        chosen[*other].is_some_and(|version| range.contains(&semver::Version::new(version as u64, 0, 0)))
    })
}

fn installed(story: &Story) -> Vec<Option<usize>> {
    (0..PACKAGES).map(|package| story.version(&format!("p{package}"))?[..1].parse().ok()).collect()
}

fn reconcile_in(story: &mut Story, order: &[usize]) {
    for name in order.iter().map(|package| format!("p{package}")) {
        if story.members.contains_key(&name) {
            story.reconcile(&name);
        }
    }
    story.settle();
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_install_gets_the_newest_version_that_brute_force_finds_possible(needs in needs(), order in vec(0..PACKAGES, 12)) {
        let every = (0..PACKAGES).map(|_| (0..VERSIONS).map(Some).chain([None])).multi_cartesian_product();
        let best = every.filter(|chosen| consistent(&needs, chosen)).filter_map(|chosen| chosen[0]).max();
        let mut story = Story::new(catalog(&needs, VERSIONS));
        reconcile_in(story.apply("p0", json!({})), &order);
        prop_assert_eq!(installed(&story)[0], best);
        prop_assert!(consistent(&needs, &installed(&story)), "{}", story.running());
    }

    #[test]
    fn upgrades_leave_every_requirement_met_and_no_one_waiting(
        needs in needs(), first in 1..VERSIONS, declared in 1..=PACKAGES, order in vec(0..PACKAGES, 24),
    ) {
        let mut story = Story::new(catalog(&needs, first));
        (0..declared).for_each(|package| _ = story.apply(&format!("p{package}"), json!({})));
        for versions in [first, VERSIONS] {
            story.publish("main", 0, catalog(&needs, versions));
            reconcile_in(&mut story, &order);
            prop_assert!(consistent(&needs, &installed(&story)), "{:?}", story.history);
            for name in story.members.keys() {
                let waits = story.resolve(name).result.map(|plan| plan.wait_for).unwrap_or_default();
                prop_assert!(waits.is_empty(), "{} waits for {:?} after {:?}", name, waits, story.history);
            }
        }
    }
}
