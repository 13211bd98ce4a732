//! JSON strings as Go writes them, with HTML escaping off.

use std::borrow::Cow;

/// How many leading bytes are printable ASCII other than `"` and `\`, and so need no thought.
#[inline]
pub fn plain_prefix(bytes: &[u8]) -> usize {
    const fn each(byte: u8) -> u64 {
        u64::from_le_bytes([byte; 8])
    }
    let special = |byte: u8| ((byte as i8) < 0x20) | (byte == b'"') | (byte == b'\\');
    let mut at = 0;
    while let Some(word) = bytes[at..].first_chunk::<8>() {
        // A byte's top bit ends up set if it is special. Borrows only spoil bytes after the first such.
        let word = u64::from_le_bytes(*word);
        let control = word.wrapping_sub(each(0x20));
        let quote = (word ^ each(b'"')).wrapping_sub(each(1));
        let backslash = (word ^ each(b'\\')).wrapping_sub(each(1));
        let found = (word | control | quote | backslash) & each(0x80);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
        if at == 64 {
            // A long string, probably base64. The compiler turns this test into vector instructions.
            let blocks = bytes[at..].as_chunks::<64>().0.iter();
            at +=
                64 * blocks.take_while(|block| !block.iter().fold(false, |any, &b| any | special(b))).count();
        }
    }
    at + bytes[at..].iter().take_while(|&&byte| !special(byte)).count()
}

/// Appends one character, and says whether it took an escape.
pub fn push_char(out: &mut Vec<u8>, character: char) -> bool {
    let short = match character {
        '"' => b'"',
        '\\' => b'\\',
        '\n' => b'n',
        '\r' => b'r',
        '\t' => b't',
        '\u{8}' => b'b',
        '\u{c}' => b'f',
        '\0'..'\u{20}' | '\u{2028}' | '\u{2029}' => {
            out.extend_from_slice(format!("\\u{:04x}", u32::from(character)).as_bytes());
            return true;
        }
        _ => {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            return false;
        }
    };
    out.extend_from_slice(&[b'\\', short]);
    true
}

/// Appends text, and says whether it took any escape.
pub fn push_str(out: &mut Vec<u8>, mut text: &str) -> bool {
    let mut escaped = false;
    loop {
        let (plain, rest) = text.split_at(plain_prefix(text.as_bytes()));
        out.extend_from_slice(plain.as_bytes());
        let mut rest = rest.chars();
        let Some(character) = rest.next() else { return escaped };
        escaped |= push_char(out, character);
        text = rest.as_str();
    }
}

/// The text behind a quoted string that this module wrote.
pub fn unquote(quoted: &[u8]) -> Cow<'_, str> {
    match serde_json::from_slice(quoted) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => Cow::Owned(serde_json::from_slice(quoted).unwrap_or_default()),
    }
}

/// The bytes of that text, for comparing two strings without decoding either whole.
pub fn unescaped(quoted: &[u8]) -> impl Iterator<Item = u8> {
    let mut rest = &quoted[1..quoted.len() - 1];
    let characters = std::iter::from_fn(move || {
        let mut bytes = [0; 4];
        let (length, used) = match rest {
            [] => return None,
            [b'\\', b'u', a, b, c, d, ..] => {
                (from_code(hex(&[*a, *b, *c, *d])?).encode_utf8(&mut bytes).len(), 6)
            }
            [b'\\', letter, ..] => (short_escape(*letter)?.encode_utf8(&mut bytes).len(), 2),
            [byte, ..] => {
                bytes[0] = *byte;
                (1, 1)
            }
        };
        rest = &rest[used..];
        Some(bytes.into_iter().take(length))
    });
    characters.flatten()
}

/// What a backslash and this letter stand for.
pub fn short_escape(letter: u8) -> Option<char> {
    Some(match letter {
        b'"' | b'\\' | b'/' => char::from(letter),
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        _ => return None,
    })
}

pub fn hex(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |code, &digit| Some(code * 16 + char::from(digit).to_digit(16)?))
}

/// Like Go, reads half a surrogate pair as U+FFFD.
pub fn from_code(code: u32) -> char {
    char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
}
