//! Sizes in flags.

/// Reads a number of bytes, with an optional suffix as in Kubernetes: `Ki`, `Mi`, `Gi` or `Ti`.
pub fn parse(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "Ki", "Mi", "Gi", "Ti"].iter().position(|known| *known == unit.trim_end_matches('B'));
    let bytes = power.and_then(|power| number.parse::<u64>().ok()?.checked_mul(1 << (10 * power)));
    bytes.ok_or_else(|| "expected a number of bytes, or a size such as 512Ki, 64Mi or 8Gi".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_take_binary_suffixes() {
        for (text, bytes) in [("7", Some(7)), ("64Mi", Some(64 << 20)), ("8GiB", Some(8 << 30))] {
            assert_eq!(super::parse(text).ok(), bytes);
        }
        for text in ["", "Mi", "-1", "1.5Gi", "1M", "99999999999Ti"] {
            assert!(super::parse(text).is_err(), "{text}");
        }
    }
}
