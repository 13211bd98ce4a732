//! Checks both range dialects against a file of recorded answers:
//!
//! ```json
//! {"versions": ["1.0.0", "2.0.0"], "spec.version": {"^1": ["1.0.0"]}, "skipRange": {"^1": null}}
//! ```
//!
//! Each range lists the versions that it matches, or `null` if it doesn't parse.

use std::collections::BTreeMap;
use std::error::Error;
use std::str::FromStr;

use olm_resolve::{CatalogRange, SpecRange};
use semver::Version;

type Answers = BTreeMap<String, Option<Vec<String>>>;

#[derive(serde::Deserialize)]
struct Recording {
    versions: Vec<String>,
    #[serde(rename = "spec.version")]
    spec: Answers,
    #[serde(rename = "skipRange")]
    catalog: Answers,
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: ranges FILE")?;
    let recording: Recording = serde_json::from_slice(&std::fs::read(path)?)?;
    let versions = recording.versions.iter().map(|text| text.parse()).collect::<Result<Vec<Version>, _>>()?;
    let wrong = differences("spec.version", &recording.spec, &versions, SpecRange::contains)
        + differences("skipRange", &recording.catalog, &versions, CatalogRange::contains);
    let total = recording.spec.len() + recording.catalog.len();
    println!("{} of {total} ranges give the recorded answer", total - wrong);
    if wrong == 0 && total > 0 { Ok(()) } else { Err("the check failed".into()) }
}

fn differences<R: FromStr>(
    dialect: &str,
    answers: &Answers,
    versions: &[Version],
    contains: fn(&R, &Version) -> bool,
) -> usize {
    let mut wrong = 0;
    for (text, recorded) in answers {
        let matches =
            |range: R| versions.iter().filter(|v| contains(&range, v)).map(Version::to_string).collect();
        let found = text.parse().ok().map(matches);
        if found != *recorded {
            println!("{dialect} {text:?}: {found:?}, not {recorded:?}");
            wrong += 1;
        }
    }
    wrong
}
