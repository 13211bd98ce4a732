//! Ranges in `spec.version`, which mean what they do in Go's Masterminds/semver.

use std::cmp::Ordering;
use std::str::FromStr;

use semver::{BuildMetadata, Prerelease, Version};

use super::RangeError;

/// A range such as `1.2.x`, `^1` or `>=1.2, <2 || 3.x`.
///
/// ```
/// let range: olm_resolve::SpecRange = "~1.2".parse()?;
/// assert!(range.contains(&"1.2.9".parse()?) && !range.contains(&"1.3.0".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct SpecRange {
    alternatives: Vec<Vec<Term>>,
}

#[derive(Clone, Debug)]
struct Term {
    operator: Operator,
    /// The operand, with zero for each wildcard.
    base: Version,
    /// How many of its numbers come before the first wildcard.
    stated: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come before their prefixes.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

impl SpecRange {
    /// Whether the version is in the range. A prerelease needs an alternative that mentions one.
    pub fn contains(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|terms| {
            (version.pre.is_empty() || terms.iter().any(|term| !term.base.pre.is_empty()))
                && terms.iter().all(|term| term.admits(version))
        })
    }

    /// Whether the version is left out only because it is a prerelease.
    pub(crate) fn misses_as_prerelease(&self, version: &Version) -> bool {
        !self.contains(version) && self.contains(&Version { pre: Prerelease::EMPTY, ..version.clone() })
    }

    /// Whether the range names one version.
    pub fn is_pin(&self) -> bool {
        matches!(&self.alternatives[..], [terms] if matches!(terms[..], [Term { operator: Operator::Equal, stated: 3, .. }]))
    }
}

impl FromStr for SpecRange {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let alternatives = text.split("||").map(parse_terms).collect::<Option<_>>();
        Ok(Self { alternatives: alternatives.ok_or_else(|| RangeError(text.to_owned()))? })
    }
}

fn parse_terms(text: &str) -> Option<Vec<Term>> {
    let mut terms: Vec<Term> = Vec::new();
    let mut rest = text.trim();
    loop {
        let (operator, tail) = if let Some(tail) = rest.strip_prefix("- ") {
            terms.last_mut().filter(|lower| lower.operator == Operator::Equal)?.operator = Operator::AtLeast;
            (Operator::AtMost, tail)
        } else {
            let spelled =
                OPERATORS.iter().find_map(|&(sign, operator)| Some((operator, rest.strip_prefix(sign)?)));
            spelled.unwrap_or((Operator::Equal, rest))
        };
        let tail = tail.trim_start();
        let (operand, tail) =
            tail.split_at(tail.find(|c: char| c == ',' || c.is_whitespace()).unwrap_or(tail.len()));
        terms.push(Term::parse(operator, operand)?);
        if tail.is_empty() {
            return Some(terms);
        }
        let tail = tail.trim_start();
        rest = tail.strip_prefix(',').unwrap_or(tail).trim_start();
    }
}

impl Term {
    fn parse(operator: Operator, operand: &str) -> Option<Self> {
        let operand = operand.strip_prefix('v').unwrap_or(operand);
        let (operand, build) = operand.split_once('+').unwrap_or((operand, "0"));
        BuildMetadata::new(build).ok().filter(|build| !build.is_empty())?;
        let (operand, pre) = match operand.split_once('-') {
            Some((operand, pre)) => (operand, Prerelease::new(pre).ok().filter(|pre| !pre.is_empty())?),
            None => (operand, Prerelease::EMPTY),
        };
        let (mut numbers, mut stated) = ([0; 3], 0);
        for (place, part) in operand.split('.').enumerate() {
            let number = numbers.get_mut(place)?;
            if !matches!(part, "x" | "X" | "*") {
                let value = part.parse().ok()?;
                if stated == place {
                    (*number, stated) = (value, place + 1);
                }
            }
        }
        let [major, minor, patch] = numbers;
        Some(Self { operator, base: Version { pre, ..Version::new(major, minor, patch) }, stated })
    }

    fn admits(&self, version: &Version) -> bool {
        let Self { operator, base, stated } = self;
        let whole = version.cmp_precedence(base);
        let first = |count: usize| -> Ordering { numbers(version)[..count].cmp(&numbers(base)[..count]) };
        match (operator, *stated) {
            (Operator::Equal, 3) => whole.is_eq(),
            (Operator::Equal, count) => whole.is_ge() && first(count).is_eq(),
            (Operator::NotEqual, 1) => first(1).is_ne(),
            (Operator::NotEqual, 2) => first(2).is_ne() || version.pre != base.pre,
            (Operator::NotEqual, _) => whole.is_ne(),
            (Operator::Above, count @ (1 | 2)) => first(count).is_gt(),
            (Operator::Above, _) => whole.is_gt(),
            (Operator::AtLeast, _) => whole.is_ge(),
            (Operator::Below, _) => whole.is_lt(),
            (Operator::AtMost, 0) => first(2).is_le(),
            (Operator::AtMost, 3) => whole.is_le(),
            (Operator::AtMost, count) => first(count).is_le(),
            (Operator::Tilde, 3) if numbers(base) == [0; 3] => whole.is_ge(),
            (Operator::Tilde, count) => whole.is_ge() && first(count.min(2)).is_eq(),
            (Operator::Caret, 0) => whole.is_ge() && first(3).is_eq(),
            (Operator::Caret, count) => {
                let significant =
                    numbers(base).iter().position(|&number| number > 0).map_or(3, |place| place + 1);
                whole.is_ge() && first(significant.min(count)).is_eq()
            }
        }
    }
}

fn numbers(version: &Version) -> [u64; 3] {
    [version.major, version.minor, version.patch]
}
