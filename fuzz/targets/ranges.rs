//! Both range dialects survive any text, and `||` is the union of its sides.
//!
//! An input is three lines: two ranges and a version.
#![no_main]

use olm_resolve::{CatalogRange, SpecRange};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [left, right, version] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let Ok(version) = version.trim().parse() else { return };
    let union = format!("{left} || {right}");

    let spec = |range: &str| Some(range.parse::<SpecRange>().ok()?.contains(&version));
    if let (Some(left), Some(right)) = (spec(left), spec(right)) {
        assert_eq!(spec(&union), Some(left || right));
    }

    let catalog = |range: &str| Some(range.parse::<CatalogRange>().ok()?.contains(&version));
    // A stray operator at the end is ignored, but joins a `||` that follows it.
    let dangles = left.trim_end_matches(' ').ends_with(['<', '>', '=']);
    if let (Some(left), Some(right), false) = (catalog(left), catalog(right), dangles) {
        assert_eq!(catalog(&union), Some(left || right));
    }
    // Revisions store a range as its text.
    if let Ok(range) = left.parse::<CatalogRange>() {
        assert_eq!(catalog(&range.to_string()), Some(range.contains(&version)));
    }
});
