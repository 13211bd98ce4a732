//! Chooses an encoding from `Accept-Encoding` (RFC 9110, section 12.5.3).

use http::{HeaderMap, header::ACCEPT_ENCODING};

use crate::store::Encoding;

/// Below this, compression saves less than it costs.
const SMALLEST_COMPRESSED: u64 = 1024;

/// The encoding that the client likes best for a reply of this length, or none for the plain bytes.
pub fn encoding(headers: &HeaderMap, length: u64) -> Option<Encoding> {
    if length < SMALLEST_COMPRESSED {
        return None;
    }
    let quality =
        |name| stated_quality(headers, name).or_else(|| stated_quality(headers, "*")).unwrap_or(0.0);
    let offers = Encoding::ALL.map(|encoding| (encoding, quality(encoding.name())));
    let (best, best_quality) = offers.into_iter().reduce(|a, b| if b.1 > a.1 { b } else { a })?;
    (best_quality > 0.0 && best_quality >= quality("identity")).then_some(best)
}

fn stated_quality(headers: &HeaderMap, wanted: &str) -> Option<f32> {
    let lists = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).find_map(|item| {
        let (name, weight) = item.split_once(';').unwrap_or((item, "q=1"));
        let weight = weight.trim().strip_prefix(['q', 'Q']).and_then(|rest| rest.strip_prefix('='));
        let quality = || weight?.parse().ok().filter(|quality| (0.0..=1.0).contains(quality));
        name.trim().eq_ignore_ascii_case(wanted).then(|| quality().unwrap_or(0.0))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Encoding::{Gzip, Zstd};

    #[test]
    fn the_highest_quality_wins_and_zstd_breaks_a_tie() {
        for (header, chosen) in [
            ("", None),
            ("br", None),
            ("gzip", Some(Gzip)),
            ("GZip ; Q=0.1", Some(Gzip)),
            ("gzip, deflate, br, zstd", Some(Zstd)),
            ("zstd;q=0.5, gzip;q=0.8", Some(Gzip)),
            ("gzip;q=0", None),
            ("*", Some(Zstd)),
            ("*, zstd;q=0", Some(Gzip)),
            ("gzip;q=0.5, identity", None),
            ("gzip;q=0.5, *;q=0", Some(Gzip)),
            ("gzip;q=NaN, zstd;q=7", None),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, header.parse().unwrap())]);
            assert_eq!(encoding(&headers, SMALLEST_COMPRESSED), chosen, "{header}");
            assert_eq!(encoding(&headers, SMALLEST_COMPRESSED - 1), None);
        }
    }
}
