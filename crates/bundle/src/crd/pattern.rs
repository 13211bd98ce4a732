//! Go's regular expressions, which schemas are written in, on Rust's engine.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use regex::{Regex, RegexBuilder};

/// A rule can make up patterns, so the cache needs a bound.
const CACHED: usize = 256;
const COMPILED_BYTES: usize = 2 << 20;

/// Compiled patterns, by source.
#[derive(Default)]
pub struct Patterns(Mutex<HashMap<String, Option<Regex>>>);

impl Patterns {
    /// Whether `pattern` matches anywhere in `text`, or `None` if we cannot compile it.
    pub fn matches(&self, pattern: &str, text: &str) -> Option<bool> {
        self.with(pattern, |regex| regex.is_match(text))
    }

    /// The first match, which is empty if there is none.
    pub fn find(&self, pattern: &str, text: &str) -> Option<String> {
        self.with(pattern, |regex| regex.find(text).map_or("", |found| found.as_str()).to_owned())
    }

    fn with<T>(&self, pattern: &str, search: impl FnOnce(&Regex) -> T) -> Option<T> {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !cache.contains_key(pattern) && cache.len() < CACHED {
            let regex = RegexBuilder::new(&translate(pattern)).octal(true).size_limit(COMPILED_BYTES).build();
            cache.insert(pattern.to_owned(), regex.ok());
        }
        cache.get(pattern)?.as_ref().map(search)
    }
}

/// Go's classes are ASCII, and it reads as plain text much that has a meaning in Rust.
fn translate(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match next {
            '\\' if rest.starts_with('Q') => {
                let (quoted, after) = rest[1..].split_once("\\E").unwrap_or((&rest[1..], ""));
                out += &regex::escape(quoted);
                rest = after;
            }
            '\\' => out += &escape(&mut rest),
            '[' => class(&mut rest, &mut out),
            '{' if !is_repetition(rest) => out += "\\{",
            other => out.push(other),
        }
    }
    out
}

/// Whether what follows a `{` is `n}`, `n,}` or `n,m}`.
fn is_repetition(rest: &str) -> bool {
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let end = after.strip_prefix(',').map_or(after, |it| it.trim_start_matches(|c: char| c.is_ascii_digit()));
    after.len() < rest.len() && end.starts_with('}')
}

/// Consumes what follows a backslash.
fn escape(rest: &mut &str) -> String {
    let Some(letter) = rest.chars().next() else { return "\\".to_owned() };
    let length = match letter {
        'p' | 'P' | 'x' if rest[1..].starts_with('{') => rest.find('}').map_or(rest.len(), |end| end + 1),
        'p' | 'P' => rest.ceil_char_boundary(2),
        'x' => rest.ceil_char_boundary(3),
        '0'..='7' => rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count(),
        _ => letter.len_utf8(),
    };
    let (escaped, after) = rest.split_at(length);
    *rest = after;
    match letter {
        'd' => "[0-9]".to_owned(),
        'D' => "[^0-9]".to_owned(),
        'w' => "[0-9A-Za-z_]".to_owned(),
        'W' => "[^0-9A-Za-z_]".to_owned(),
        's' => r"[\t\n\f\r ]".to_owned(),
        'S' => r"[^\t\n\f\r ]".to_owned(),
        'b' | 'B' => format!("(?-u:\\{letter})"),
        _ if letter.is_ascii_alphanumeric() => format!("\\{escaped}"),
        _ => regex::escape(escaped),
    }
}

/// Consumes what follows a `[`.
fn class(rest: &mut &str, out: &mut String) {
    out.push('[');
    if let Some(after) = rest.strip_prefix('^') {
        out.push('^');
        *rest = after;
    }
    let start = out.len();
    let mut can_start_range = false;
    let mut in_range = false;
    while let Some(next) = rest.chars().next() {
        let named = rest.strip_prefix("[:").and_then(|it| it.get(..it.len().min(9))?.find(":]"));
        let (token, after) = rest.split_at(named.map_or(next.len_utf8(), |length| length + 4));
        *rest = after;
        let member = match next {
            ']' if out.len() > start => return out.push(']'),
            '-' if can_start_range && !rest.starts_with(']') => {
                (can_start_range, in_range) = (false, true);
                out.push('-');
                continue;
            }
            '\\' => escape(rest),
            _ if named.is_some() => token.to_owned(),
            _ => regex::escape(token),
        };
        let is_set = ["[", "\\p", "\\P"].iter().any(|prefix| member.starts_with(prefix));
        (can_start_range, in_range) = (!is_set && !in_range, false);
        *out += &member;
    }
}
