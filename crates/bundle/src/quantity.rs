//! Kubernetes' quantities, such as `500m` and `1Gi`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([+-]?[0-9]*)\.?([0-9]*)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$")
        .expect("the pattern is valid")
});

/// A quantity in billionths, which is the precision that Kubernetes keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    /// Whether Kubernetes takes `text` for a quantity. It reads missing digits as zero.
    pub fn is_valid(text: &str) -> bool {
        !text.is_empty() && GRAMMAR.is_match(text)
    }

    /// `None` also beyond 2⁶³, where Kubernetes may cap the value.
    pub fn parse(text: &str) -> Option<Self> {
        let parts = GRAMMAR.captures(text)?;
        let (whole, fraction, suffix) = (&parts[1], &parts[2], parts.get(3).map_or("", |it| it.as_str()));
        let rank = |letters: &str| letters.find(&suffix[..1]).and_then(|at| u8::try_from(at).ok());
        let (twos, tens) = match suffix.len() {
            0 => (0, 0),
            1 => (0, 3 * i32::from(rank("num kMGTPE")?) - 9),
            _ if suffix.ends_with('i') => (10 * rank(" KMGTPE")?, 0),
            _ => (0, suffix[1..].parse().ok()?),
        };
        let digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(1 << twos)?;
        let shift = tens.checked_add(9)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
        let (size, scale) = (digits.unsigned_abs(), 10_u128.checked_pow(shift.unsigned_abs())?);
        // What is too fine is rounded away from zero.
        let size = if shift < 0 { size.div_ceil(scale) } else { size.checked_mul(scale)? };
        let size = i128::try_from(size).ok().filter(|size| *size < 1_000_000_000 << 63)?;
        Some(Self(size * digits.signum()))
    }

    /// From a string or a number.
    pub fn of(value: &Value) -> Option<Self> {
        value.as_str().map_or_else(|| Self::parse(&value.as_number()?.to_string()), Self::parse)
    }

    /// -1, 0 or 1.
    pub fn sign(self) -> i64 {
        self.0.cmp(&0) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_exponents_and_fractions_are_exact() {
        for (text, billionths) in [
            ("1", 1_000_000_000),
            ("500m", 500_000_000),
            (".5", 500_000_000),
            ("-1.5k", -1_500_000_000_000),
            ("1.5Ki", 1_536_000_000_000),
            ("1E", 10_i128.pow(27)),
            ("1E3", 10_i128.pow(12)),
            ("12e-4", 1_200_000),
            ("0.1n", 1),
            ("-0.1n", -1),
        ] {
            assert_eq!(Quantity::parse(text), Some(Quantity(billionths)), "{text}");
        }
        for text in ["", "1K", "1 Gi", "1e", "8Ei", "1e99", "1e2147483647", "0x1"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
