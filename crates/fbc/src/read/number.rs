//! Numbers as Go writes them.

/// Integers of up to this many characters pass through a float64 unchanged.
pub const EXACT_DIGITS: usize = 15;

/// A finite float64 as `encoding/json` writes it.
pub fn format(value: f64) -> String {
    if value == 0.0 || (1e-6..1e21).contains(&value.abs()) {
        return value.to_string();
    }
    let text = format!("{value:e}");
    if value.abs() < 1.0 { text } else { text.replace('e', "e+") }
}

/// A float as sigs.k8s.io/yaml spells it in a key: `%g`, at 32 bits.
pub fn format_key(value: f64) -> String {
    let value = value as f32;
    if !value.is_finite() {
        return value.to_string().to_lowercase().replace("inf", ".inf").replace("nan", ".nan");
    }
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => value.to_string(),
    }
}

/// Whether `text` follows JSON's grammar for numbers, which is stricter than Rust's.
pub fn is_json(text: &[u8]) -> bool {
    fn digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let rest = unsigned.strip_prefix(b"0").or_else(|| digits(unsigned));
    let rest = rest.and_then(|rest| rest.strip_prefix(b".").map_or(Some(rest), digits));
    let rest = match rest {
        Some([b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..]) => digits(power),
        other => other,
    };
    rest.is_some_and(<[u8]>::is_empty)
}
