//! Ranked search over package summaries.

use std::cmp::Reverse;

use crate::Summary;

/// Words beyond these are ignored, so that a long query costs no more than a short one.
const MAX_TERMS: usize = 16;

/// A package that matches a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit<'a> {
    /// Higher is better. It depends only on the query and this package, so hits from several catalogs
    /// can be merged by it.
    pub score: u32,
    /// The package.
    pub summary: &'a Summary,
}

/// The packages that match every word of `query` in any case, best first and then by name.
///
/// An empty query matches all, with a score of 0.
pub fn search<'a>(summaries: impl IntoIterator<Item = &'a Summary>, query: &str) -> Vec<Hit<'a>> {
    let query = query.to_lowercase();
    let terms: Vec<&str> = query.split_whitespace().take(MAX_TERMS).collect();
    let hit = |summary| Some(Hit { score: score(summary, &terms)?, summary });
    let mut hits: Vec<Hit> = summaries.into_iter().filter_map(hit).collect();
    hits.sort_by_key(|hit| (Reverse(hit.score), &hit.summary.name));
    hits
}

fn score(summary: &Summary, terms: &[&str]) -> Option<u32> {
    if terms.is_empty() {
        return Some(0);
    }
    let titles = [(&summary.name, 100), (&summary.display_name, 60)];
    let fields: Vec<(String, u32)> = (titles.into_iter())
        .chain(summary.keywords.iter().map(|keyword| (keyword, 16)))
        .chain(summary.categories.iter().map(|category| (category, 14)))
        .chain([(&summary.provider, 12), (&summary.description, 6)])
        .map(|(text, weight)| (text.to_lowercase(), weight))
        .collect();
    let best =
        |term: &&str| fields.iter().filter_map(|(text, weight)| Some(weight * closeness(text, term)?)).max();
    let mut score: u32 = terms.iter().map(best).sum::<Option<u32>>()?;
    if terms.len() > 1
        && fields[..titles.len()].iter().any(|(title, _)| words(title).eq(terms.iter().copied()))
    {
        score *= 2;
    }
    Some(if summary.deprecation.is_some() { score * 3 / 4 } else { score })
}

fn closeness(text: &str, term: &str) -> Option<u32> {
    if !text.contains(term) {
        None
    } else if text == term {
        Some(10)
    } else if let Some(at) = words(text).position(|word| word == term) {
        Some(if at == 0 { 7 } else { 6 })
    } else if text.starts_with(term) || words(text).any(|word| word.starts_with(term)) {
        Some(4)
    } else {
        Some(1)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}
