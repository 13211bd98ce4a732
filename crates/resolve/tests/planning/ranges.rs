//! Versions, and both range dialects.

use olm_resolve::{CatalogRange, SpecRange, Version, lenient_version};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn check(table: &[(&str, &str, &str)], contains: impl Fn(&str, &semver::Version) -> bool) {
    for (range, inside, outside) in table {
        for (versions, expected) in [(inside, true), (outside, false)] {
            for version in versions.split_whitespace() {
                assert_eq!(
                    contains(range, &version.parse().expect("a version")),
                    expected,
                    "{version} in {range}"
                );
            }
        }
    }
}

#[test]
fn spec_ranges_mean_what_masterminds_says() {
    let table = [
        ("v4.5.6", "4.5.6 4.5.6+9", "4.5.7 4.5.6-rc.1"),
        ("4.5", "4.5.0 4.5.9", "4.6.0 4.4.9"),
        ("4.x.7", "4.0.0 4.9.1", "5.0.0"),
        ("*", "0.0.0 9.0.0", "9.0.0-rc.1"),
        ("!=4.5", "4.6.0 5.5.0", "4.5.3"),
        ("> 4.5", "4.6.0", "4.5.9"),
        (">4", "5.0.0", "4.9.9"),
        ("=<4.5", "4.5.9", "4.6.0"),
        ("<4.5", "4.4.9", "4.5.0"),
        ("<=*", "0.0.5", "0.1.0"),
        ("~4.5.6", "4.5.6 4.5.9", "4.5.5 4.6.0"),
        ("~>4", "4.9.0", "5.0.0"),
        ("~0.0.0", "7.0.0", ""),
        ("^4.5.6", "4.5.6 4.9.0", "4.5.5 5.0.0"),
        ("^0.5.6", "0.5.9", "0.6.0"),
        ("^0.0.6", "0.0.6", "0.0.7"),
        ("^0.0", "0.0.9", "0.1.0"),
        ("^0", "0.9.0", "1.0.0"),
        (">=4.0.0-0, <5", "4.0.0-a 4.5.0-rc.1 4.5.0", "5.0.0"),
        (">=4 <5 || >=6.0.0-0", "4.1.0 6.1.0-a", "4.1.0-a 5.0.0"),
        ("4.1 - 5", "4.1.0 5.9.0", "4.0.9 6.0.0"),
    ];
    check(&table, |range, version| range.parse::<SpecRange>().expect("a range").contains(version));
    for text in ["", "newest", "==4.0.0", "4.0.0.0", ">", "4 ||", ">=4<5", "4,", "4.0.0-", "- 4"] {
        assert!(text.parse::<SpecRange>().is_err(), "{text:?}");
    }
}

#[test]
fn catalog_ranges_mean_what_blang_says() {
    let table = [
        ("4.5.6", "4.5.6 4.5.6+9", "4.5.7"),
        (">= 4.0.0 < 5.0.0", "4.0.0 5.0.0-rc.1", "4.0.0-rc.1 5.0.0"),
        (">4.0.0 !4.5.6 || ==1.0.0", "4.5.5 1.0.0", "4.5.6 4.0.0"),
        ("4.x", "4.0.0 4.9.0", "5.0.0"),
        ("\t4.x", "4.3.3", "5.0.0"),
        ("4.x.x", "4.0.9", "4.1.0"),
        (">4.5.x", "4.6.0", "4.5.9"),
        ("<=4.5.x", "4.5.9", "4.6.0"),
        ("!=4.x", "", "3.0.0 4.0.0 5.0.0"),
        ("~4.5.x", "4.5.0", "4.5.1"),
        (">=4.0.0-fix", "4.0.0-fix", "4.0.0-a"),
    ];
    check(&table, |range, version| range.parse::<CatalogRange>().expect("a range").contains(version));
    for text in ["", "*", ">=4.5", "v4.5.6", "^4.5.6", ">=4.0.0, <5.0.0", "|| 4.0.0", "4.0.0-fix"] {
        assert!(text.parse::<CatalogRange>().is_err(), "{text:?}");
    }
}

#[test]
fn versions_are_ordered_by_precedence_and_then_by_release() {
    let ascending = ["1.0.0-rc.1", "1.0.0", "1.0.0+2", "1.0.0+2.1", "1.0.0+10", "1.0.0+a", "1.0.1"];
    assert!(ascending.map(|text| text.parse::<Version>().unwrap()).is_sorted_by(|a, b| a < b));
    assert_eq!("1.0.0+01".parse::<Version>().unwrap().release(), None);
    assert_eq!(Version::new("1.0.0+2", Some("")).unwrap().release(), None);
    assert!(Version::new("1.0.0", Some("01")).is_err() && "v1.0.0".parse::<Version>().is_err());
}

#[test]
fn cluster_versions_are_read_leniently() {
    for (text, read) in [("v1.30.4+k3s1", "1.30.4+k3s1"), ("4.9", "4.9.0"), (" 1.19.0-0", "1.19.0-0")] {
        assert_eq!(lenient_version(text).unwrap().to_string(), read);
    }
    assert_eq!(lenient_version("1.2.3.4").or(lenient_version("soon")), None);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_dialects_agree_on_plain_comparisons(text in "((>|>=|<|<=|=|!=) ?[0-3]\\.[0-3]\\.[0-3] ){1,3}", v in "[0-3]\\.[0-3]\\.[0-3]") {
        let version = v.parse()?;
        prop_assert_eq!(text.parse::<SpecRange>()?.contains(&version), text.parse::<CatalogRange>()?.contains(&version));
    }

    #[test]
    fn a_refusal_quotes_the_text(text in "([ ,|<>=!~^vx*.+é-]|[0-9]{1,21}){0,12}") {
        for error in [text.parse::<SpecRange>().err(), text.parse::<CatalogRange>().err()].into_iter().flatten() {
            prop_assert!(error.to_string().contains(&text));
        }
    }
}
