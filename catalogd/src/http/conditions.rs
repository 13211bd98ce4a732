//! Conditional and range requests (RFC 9110, sections 13 and 14).

use std::{ops::Range, time::SystemTime};

use headers::{ETag, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfRange, IfUnmodifiedSince};
use http::{HeaderMap, HeaderValue, StatusCode, header};

/// What identifies one representation of a reply.
pub struct Validators {
    pub etag: Option<ETag>,
    pub modified: SystemTime,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Range(Range<u64>),
    Unsatisfiable,
}

impl Validators {
    pub fn new(tag: impl std::fmt::Display, modified: SystemTime) -> Self {
        Self { etag: format!("\"{tag}\"").parse().ok(), modified }
    }

    /// The status to answer with instead of the content, if the request's conditions call for one.
    pub fn refusal(&self, request: &HeaderMap) -> Option<StatusCode> {
        let etag = self.etag.as_ref()?;
        let as_expected = match request.typed_get::<IfMatch>() {
            Some(tags) => tags.precondition_passes(etag),
            None => (request.typed_get::<IfUnmodifiedSince>())
                .is_none_or(|since| since.precondition_passes(self.modified)),
        };
        let is_news = match request.typed_get::<IfNoneMatch>() {
            Some(tags) => tags.precondition_passes(etag),
            None => {
                request.typed_get::<IfModifiedSince>().is_none_or(|since| since.is_modified(self.modified))
            }
        };
        match (as_expected, is_news) {
            (false, _) => Some(StatusCode::PRECONDITION_FAILED),
            (true, false) => Some(StatusCode::NOT_MODIFIED),
            (true, true) => None,
        }
    }

    /// The part of a representation of this length that the request asks for.
    pub fn part(&self, request: &HeaderMap, length: u64) -> Part {
        let unchanged = |condition: IfRange| {
            // A date must match exactly: a catalog may return to older content.
            condition == IfRange::date(self.modified) || !condition.is_modified(self.etag.as_ref(), None)
        };
        let current = !request.contains_key(header::IF_RANGE) || request.typed_get().is_some_and(unchanged);
        let range = request.get(header::RANGE).filter(|_| current).and_then(|value| range(value, length));
        match range {
            None => Part::Whole,
            Some(range) if range.is_empty() => Part::Unsatisfiable,
            Some(range) => Part::Range(range),
        }
    }

    pub fn describe(&self, response: &mut HeaderMap) {
        self.etag.iter().for_each(|etag| response.typed_insert(etag.clone()));
        response.typed_insert(headers::LastModified::from(self.modified));
    }
}

/// A server may ignore a Range header, and this one ignores all but a single well-formed byte range.
/// The `headers` crate's parser is not used, because it drops a suffix that is longer than the content.
fn range(value: &HeaderValue, length: u64) -> Option<Range<u64>> {
    match value.to_str().ok()?.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", suffix) => Some(length.saturating_sub(suffix.parse().ok()?)..length),
        (first, "") => Some(first.parse().ok()?..length),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..length.min(last.saturating_add(1)))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const BEFORE: &str = "Thu, 01 Jan 1970 00:00:59 GMT";
    const AT: &str = "Thu, 01 Jan 1970 00:01:00 GMT";
    const AFTER: &str = "Thu, 01 Jan 1970 00:01:01 GMT";

    fn validators() -> Validators {
        Validators::new("tag", SystemTime::UNIX_EPOCH + Duration::from_secs(60))
    }

    fn request(headers: &[(&str, &str)]) -> HeaderMap {
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn tags_take_precedence_over_dates() {
        for (headers, status) in [
            (&[][..], None),
            (&[("if-none-match", "\"other\", W/\"tag\"")], Some(304)),
            (&[("if-none-match", "*")], Some(304)),
            (&[("if-none-match", "\"other\""), ("if-modified-since", AT)], None),
            (&[("if-modified-since", AT)], Some(304)),
            (&[("if-modified-since", BEFORE)], None),
            (&[("if-modified-since", "yesterday")], None),
            (&[("if-match", "W/\"tag\"")], Some(412)),
            (&[("if-match", "\"tag\""), ("if-unmodified-since", BEFORE)], None),
            (&[("if-unmodified-since", BEFORE), ("if-none-match", "*")], Some(412)),
        ] {
            assert_eq!(validators().refusal(&request(headers)).map(u16::from), status, "{headers:?}");
        }
    }

    #[test]
    fn one_byte_range_is_honoured_and_clamped() {
        for (range, part) in [
            ("bytes=2-4", Part::Range(2..5)),
            ("bytes=2-", Part::Range(2..10)),
            ("bytes=2-18446744073709551615", Part::Range(2..10)),
            ("bytes=-3", Part::Range(7..10)),
            ("bytes=-30", Part::Range(0..10)),
            ("bytes=10-", Part::Unsatisfiable),
            ("bytes=-0", Part::Unsatisfiable),
            ("bytes=4-2", Part::Whole),
            ("bytes=0-1,4-5", Part::Whole),
            ("lines=0-1", Part::Whole),
        ] {
            assert_eq!(validators().part(&request(&[("range", range)]), 10), part, "{range}");
        }
    }

    #[test]
    fn a_range_of_other_content_gives_the_whole() {
        for (condition, same) in
            [("\"tag\"", true), (AT, true), ("\"old\"", false), (AFTER, false), ("?", false)]
        {
            let part = validators().part(&request(&[("range", "bytes=1-1"), ("if-range", condition)]), 10);
            assert_eq!(part, if same { Part::Range(1..2) } else { Part::Whole }, "{condition}");
        }
    }
}
