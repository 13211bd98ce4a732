//! Finds two slips that an editor doesn't show, and that a parser reports as something else or not at all.

use std::fmt;
use std::io::BufRead;

const NO_BREAK_SPACE: char = '\u{a0}';

/// Text that looks like white space or a comment, and is read as content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stray {
    /// U+00A0 where YAML needs a space, as comes of copying from a web page.
    NoBreakSpace,
    /// `//` or `/*` in a JSON file.
    Comment,
}

impl fmt::Display for Stray {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NoBreakSpace => "a no-break space (U+00A0) stands where a plain space belongs",
            Self::Comment => "JSON has no comments",
        })
    }
}

impl Stray {
    /// The first one in a file, and its line, counted from 1.
    pub fn find(file: impl BufRead) -> Option<(usize, Self)> {
        // The indentation of the line that opened a block scalar, within which any text is fine.
        let (mut block, mut is_json) = (None, None);
        for (bytes, number) in file.split(b'\n').map_while(Result::ok).zip(1..) {
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_start_matches('\u{feff}').trim_ascii_end();
            let content = line.trim_ascii_start();
            let indent = line.len() - content.len();
            if content.is_empty() || block.is_some_and(|opened| indent > opened) {
                continue;
            }
            let is_json = *is_json.get_or_insert_with(|| content.starts_with(['{', '/']));
            if is_json && has_comment(content) {
                return Some((number, Self::Comment));
            }
            let item = content.trim_start_matches("- ").trim_ascii_start();
            let key = item
                .split_once(':')
                .filter(|(key, _)| !key.contains([' ', '#']) && key.matches('"').count() != 1);
            let gaps = [Some(item), item.strip_prefix('-'), key.map(|(_, value)| value)];
            if gaps.iter().flatten().any(|rest| rest.starts_with(NO_BREAK_SPACE)) {
                return Some((number, Self::NoBreakSpace));
            }
            let header = content.trim_end_matches(|c: char| c == '+' || c == '-' || c.is_ascii_digit());
            let column = if key.is_some() { line.len() - item.len() } else { indent };
            block = header.ends_with(['|', '>']).then_some(column);
        }
        None
    }
}

/// Whether `//` or `/*` starts a token. A URL has them too, within a string or after a colon.
fn has_comment(line: &str) -> bool {
    let (mut quoted, mut escaped, mut previous) = (false, false, b' ');
    for (at, byte) in line.bytes().enumerate() {
        match byte {
            b'"' if !escaped => quoted = !quoted,
            b'#' if !quoted => return false,
            b'/' if !quoted && b" \t,{[".contains(&previous) && line[at + 1..].starts_with(['/', '*']) => {
                return true;
            }
            _ => {}
        }
        (escaped, previous) = (byte == b'\\' && !escaped, byte);
    }
    false
}
