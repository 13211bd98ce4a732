//! Ranges in `skipRange` and in requirements, which mean what they do in Go's blang/semver, quirks included.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use itertools::Itertools;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::RangeError;

/// A range such as `>=1.0.0 <1.5.0 || 2.x`.
///
/// ```
/// let range: olm_resolve::CatalogRange = ">=1.0.x <2.0.0".parse()?;
/// assert!(range.contains(&"2.0.0-rc.1".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct CatalogRange {
    text: String,
    alternatives: Vec<Vec<Comparison>>,
}

/// An operand, and how a version may compare with it.
type Comparison = (Version, &'static [Ordering]);

impl CatalogRange {
    /// Whether the version is in the range. Prereleases match like any other version.
    pub fn contains(&self, version: &Version) -> bool {
        let passes = |(operand, allowed): &Comparison| allowed.contains(&version.cmp_precedence(operand));
        self.alternatives.iter().any(|comparisons| comparisons.iter().all(passes))
    }

    /// Whether it holds a version newer than this one. As a bundle's `skipRange`, it would then lead down.
    ///
    /// ```
    /// let range: olm_resolve::CatalogRange = ">=1.0.0 <1.5.0".parse()?;
    /// assert!(range.reaches_above(&"1.2.0".parse()?));
    /// assert!(!range.reaches_above(&"1.5.0".parse()?) && !range.reaches_above(&"1.5.0-rc.1".parse()?));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn reaches_above(&self, version: &Version) -> bool {
        // Any stretch of the range above `version` starts at one of these bounds, or right after it.
        let bounds = self.alternatives.iter().flatten().map(|(operand, _)| operand).chain([version]);
        let after = |it: &Version| {
            Version::new(it.major, it.minor, it.patch.saturating_add(it.pre.is_empty().into()))
        };
        let mut candidates = bounds.flat_map(|bound| [bound.clone(), after(bound)]);
        candidates.any(|it| it.cmp_precedence(version).is_gt() && self.contains(&it))
    }

    /// The stretches of a list, sorted by falling version, that are in the range. It takes logarithmic time.
    pub(crate) fn spans<'v, T>(
        &self,
        newest_first: &[T],
        version: impl Fn(&T) -> &'v Version,
    ) -> Vec<Range<usize>> {
        // The answer can change only at an operand, so one test settles each stretch between two of them.
        let cuts = self.alternatives.iter().flatten().flat_map(|(operand, _)| {
            [Ordering::is_gt, Ordering::is_ge].map(|is_before| {
                newest_first.partition_point(|item| is_before(version(item).cmp_precedence(operand)))
            })
        });
        let stretches = cuts.chain([0, newest_first.len()]).sorted().dedup().tuple_windows();
        let inside = stretches.filter(|&(start, _)| self.contains(version(&newest_first[start])));
        let join = |a: Range<usize>, b: Range<usize>| {
            if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }
        };
        inside.map(|(start, end)| start..end).coalesce(join).collect()
    }
}

impl FromStr for CatalogRange {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let alternatives = tokens(text).split(|token| token == "||").map(parse_terms).collect::<Option<_>>();
        Ok(Self {
            text: text.trim().to_owned(),
            alternatives: alternatives.ok_or_else(|| RangeError(text.into()))?,
        })
    }
}

fn tokens(text: &str) -> Vec<String> {
    let mut tokens: Vec<String> = Vec::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        match tokens.last_mut() {
            Some(operator) if operator.ends_with(['<', '>', '=']) => operator.push_str(word),
            _ => tokens.push(word.to_owned()),
        }
    }
    tokens.retain(|token| token.len() > 1);
    tokens
}

fn parse_terms(terms: &[String]) -> Option<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    for term in terms {
        let (operator, operand) = term.split_at(term.find(|c: char| c.is_ascii_digit())?);
        let operator = operator.trim();
        if term.contains('x') {
            comparisons.extend(expand_wildcard(operator, operand)?);
        } else {
            comparisons.push(compare(operator, Version::parse(operand).ok()?)?);
        }
    }
    (!comparisons.is_empty()).then_some(comparisons)
}

fn compare(operator: &str, operand: Version) -> Option<Comparison> {
    use Ordering::{Equal, Greater, Less};
    let allowed: &[Ordering] = match operator {
        "" | "=" | "==" => &[Equal],
        "!" | "!=" => &[Less, Greater],
        ">" => &[Greater],
        ">=" => &[Greater, Equal],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        _ => return None,
    };
    Some((operand, allowed))
}

/// Any term with an `x` in it comes here, even if the `x` is part of a prerelease.
fn expand_wildcard(operator: &str, operand: &str) -> Option<Vec<Comparison>> {
    let mut zeroed = operand.replacen(".x.x", ".x", 1).replacen(".x", ".0", 1);
    if zeroed.split('.').count() == 2 {
        zeroed.push_str(".0");
    }
    let lower = Version::parse(&zeroed).ok()?;
    let upper = || match operand.split('.').collect::<Vec<_>>()[..] {
        [_, "x"] => Some(Version::new(lower.major.checked_add(1)?, 0, 0)),
        [_, _, "x"] => Some(Version::new(lower.major, lower.minor.checked_add(1)?, 0)),
        _ => None,
    };
    Some(match operator {
        "" | "=" | "==" => vec![compare("<", upper()?)?, compare(">=", lower)?],
        "!" | "!=" => vec![compare(">=", upper()?)?, compare("<", lower)?],
        ">=" | "<" => vec![compare(operator, lower)?],
        ">" => vec![compare(">=", upper()?)?],
        "<=" => vec![compare("<", upper()?)?],
        _ => vec![compare("=", lower)?],
    })
}

impl fmt::Display for CatalogRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl TryFrom<String> for CatalogRange {
    type Error = RangeError;

    fn try_from(text: String) -> Result<Self, RangeError> {
        text.parse()
    }
}

impl From<CatalogRange> for String {
    fn from(range: CatalogRange) -> Self {
        range.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_hold_exactly_the_versions_that_are_contained() {
        let versions = ["3.0.0", "2.0.0+b", "2.0.0", "2.0.0-rc.1", "1.5.0", "1.0.0", "0.1.0"];
        let versions = versions.map(|text| Version::parse(text).unwrap());
        for text in
            [">=1.0.0", "<2.0.0", "2.0.0", "!=1.5.0", "1.x || >2.0.0", ">1.0.0 <=2.0.0 !2.0.0-rc.1", ">9.0.0"]
        {
            let range: CatalogRange = text.parse().unwrap();
            let expected = versions.iter().positions(|version| range.contains(version)).collect_vec();
            let spans = range.spans(&versions.each_ref(), |version| version);
            assert_eq!(spans.into_iter().flatten().collect_vec(), expected, "{text}");
        }
    }
}
