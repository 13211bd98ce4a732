//! Helm's errors, without the values that they quote.

use std::cmp::Reverse;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

const BLANK: &str = "***";
const LONGEST: usize = 2048;

/// How the schema's validator quotes: `'x' does not match pattern`, and `maximum: got 7, want 5`.
static QUOTED: LazyLock<[(Regex, &str); 2]> = LazyLock::new(|| {
    [
        (r"(?m)(- at '[^']*': )'.*' (is not valid|does not match)", "${1}*** $2"),
        (r"((?:[mM]inimum|[mM]aximum|multipleOf): got )\S+,", "${1}***,"),
    ]
    .map(|(pattern, blanked)| (Regex::new(pattern).expect("a constant pattern"), blanked))
});

/// One line, from what Helm wrote to its standard error.
pub fn explain(message: &str, values: &Value) -> String {
    let message = message.trim_start_matches("Error: ");
    let mut message = message.split("\nUse --debug").next().unwrap_or_default().to_owned();
    message.truncate(message.floor_char_boundary(16 * LONGEST));
    for (pattern, blanked) in &*QUOTED {
        message = pattern.replace_all(&message, *blanked).into();
    }
    let mut forms = Vec::new();
    collect(values, &mut forms);
    for form in forms.iter().filter(|it| !it.is_empty()).sorted_by_key(|it| Reverse(it.len())) {
        message = blank(&message, form);
    }
    let mut line = message.split_whitespace().join(" ").replace(char::is_control, " ");
    line.truncate(line.floor_char_boundary(LONGEST));
    line
}

/// The ways in which a template may print each value. Short numbers are more likely those of lines.
fn collect(value: &Value, forms: &mut Vec<String>) {
    match value {
        Value::Object(map) => map.values().for_each(|value| collect(value, forms)),
        Value::Array(list) => list.iter().for_each(|value| collect(value, forms)),
        Value::String(text) => {
            forms.extend(text.lines().map(|line| line.trim().to_owned()));
            let escaped = value.to_string();
            forms.extend([escaped[1..escaped.len() - 1].to_owned(), BASE64_STANDARD.encode(text)]);
        }
        Value::Number(number) => forms.extend(Some(number.to_string()).filter(|it| it.len() > 3)),
        Value::Bool(_) | Value::Null => {}
    }
}

/// A short value is blanked only where it stands alone, or no message could be read.
fn blank(message: &str, form: &str) -> String {
    let (mut blanked, mut rest) = (String::new(), 0);
    for (at, _) in message.match_indices(form) {
        let (before, after) = (&message[..at], &message[at + form.len()..]);
        let is_joined = |c: char| c.is_alphanumeric() || "/_-".contains(c);
        if form.len() >= 8 || !before.ends_with(is_joined) && !after.starts_with(is_joined) {
            blanked.extend([&message[rest..at], BLANK]);
            rest = at + form.len();
        }
    }
    blanked + &message[rest..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_names_the_field_and_never_its_value() {
        let values = json!({"auth": {"password": "s3cret\"pw", "user": "a"}, "pin": 48151, "copies": 7});
        for (message, wanted) in [
            ("Error: - at '/copies': maximum: got 7, want 5\n", "- at '/copies': maximum: got ***, want 5"),
            (
                "- at '/auth/user': 'cut sh' does not match pattern '^b'",
                "- at '/auth/user': *** does not match pattern '^b'",
            ),
            (
                r#"at (kite/a.yaml:7:4): user a has "s3cret\"pw""#,
                r#"at (kite/a.yaml:7:4): user *** has "***""#,
            ),
            ("czNjcmV0InB3 and 48151\n\nUse --debug flag to render out invalid YAML", "*** and ***"),
        ] {
            assert_eq!(explain(message, &values), wanted);
        }
    }
}
