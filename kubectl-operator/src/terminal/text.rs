//! Makes strangers' text safe and short enough to show.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

/// Whether a terminal would obey the character, or reorder the text around it.
fn is_dangerous(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with a replacement mark for each control character. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(is_dangerous, "\u{fffd}")
}

/// JSON of the same meaning, with the control characters escaped that JSON itself allows.
pub fn json_escaped(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match is_dangerous(character) {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

/// Such as "1 bundle" or "2 bundles".
pub fn count(amount: usize, noun: &str) -> String {
    format!("{amount} {noun}{}", if amount == 1 { "" } else { "s" })
}

/// The text on one line of at most `limit` characters.
pub fn brief(text: &str, limit: usize) -> String {
    let line = printable(&text.split_whitespace().join(" "));
    match line.chars().nth(limit) {
        Some(_) => line.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => line,
    }
}

/// The text, or kubectl's mark for an empty cell.
pub fn or_none(text: impl Into<Option<String>>) -> String {
    text.into().filter(|text| !text.is_empty()).unwrap_or_else(|| "<none>".into())
}

/// How long ago, in the largest unit of which there are at least two.
pub fn age(time: Option<&Time>) -> String {
    or_none(time.map(|time| {
        let seconds = Timestamp::now().duration_since(time.0).as_secs().max(0);
        let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
        let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
        format!("{}{unit}", seconds / length)
    }))
}
