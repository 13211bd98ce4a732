//! Parses one JSON value from a stream into a tree.

use super::error::excerpt;
use super::input::Input;
use super::tree::{Kind, Node, Tree};
use super::{Cause, number, string};

pub fn parse(input: &mut Input, tree: &mut Tree) -> Result<Node, Cause> {
    tree.clear();
    let root = Parser { input, tree }.value(0)?;
    input.check_size()?;
    Ok(root)
}

struct Parser<'a, 'r> {
    input: &'a mut Input<'r>,
    tree: &'a mut Tree,
}

impl Parser<'_, '_> {
    fn value(&mut self, depth: usize) -> Result<Node, Cause> {
        match self.input.peek_token()? {
            Some(b'"') => self.string(),
            Some(b'{' | b'[') if depth >= self.tree.limits.nesting => Err(Cause::TooDeep(depth)),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => self.list(depth + 1),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.word(Kind::Boolean, b"true"),
            Some(b'f') => self.word(Kind::Boolean, b"false"),
            Some(b'n') => self.word(Kind::Null, b"null"),
            _ => Err(self.expected("a value")),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Node, Cause> {
        let first = self.tree.begin();
        self.input.consume(1);
        let mut closed = self.eat(b'}')?;
        while !closed {
            if self.input.peek_token()? != Some(b'"') {
                return Err(self.expected("a key in double quotes"));
            }
            let key = self.string()?;
            self.tree.push(key)?;
            if !self.eat(b':')? {
                return Err(self.expected("':' after a key"));
            }
            let value = self.value(depth)?;
            self.tree.push(value)?;
            closed = self.closes(b'}', "',' or '}'")?;
        }
        Ok(self.tree.close_object(first))
    }

    fn list(&mut self, depth: usize) -> Result<Node, Cause> {
        let first = self.tree.begin();
        self.input.consume(1);
        let mut closed = self.eat(b']')?;
        while !closed {
            let item = self.value(depth)?;
            self.tree.push(item)?;
            closed = self.closes(b']', "',' or ']'")?;
        }
        Ok(self.tree.close_list(first))
    }

    #[inline]
    fn eat(&mut self, token: u8) -> Result<bool, Cause> {
        let found = self.input.peek_token()? == Some(token);
        self.input.consume(usize::from(found));
        Ok(found)
    }

    /// Consumes a comma or the closing bracket, and says which.
    #[inline]
    fn closes(&mut self, bracket: u8, wanted: &str) -> Result<bool, Cause> {
        match self.input.peek_token()? {
            Some(token) if token == b',' || token == bracket => {
                self.input.consume(1);
                Ok(token == bracket)
            }
            _ => Err(self.expected(wanted)),
        }
    }

    fn word(&mut self, kind: Kind, word: &[u8]) -> Result<Node, Cause> {
        if !self.input.ahead(word.len())?.starts_with(word) {
            return Err(self.expected("a value"));
        }
        self.input.consume(word.len());
        self.tree.literal(kind, word)
    }

    fn number(&mut self) -> Result<Node, Cause> {
        let start = self.tree.text.len();
        while let Some(&byte @ (b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')) =
            self.input.ahead(1)?.first()
        {
            self.tree.text.push(byte);
            self.input.consume(1);
        }
        let written = String::from_utf8_lossy(&self.tree.text[start..]);
        if !number::is_json(written.as_bytes()) {
            return Err(Cause::Invalid(format!("{} is not a JSON number", excerpt(&written))));
        }
        if written.parse::<i64>().is_ok() || written.parse::<u64>().is_ok() {
            return self.tree.scalar_from(Kind::Number, start);
        }
        let Some(value) = written.parse::<f64>().ok().filter(|value| value.is_finite()) else {
            return Err(Cause::Invalid(format!("the number {} is out of range", excerpt(&written))));
        };
        self.tree.text.truncate(start);
        self.tree.literal(Kind::Number, number::format(value).as_bytes())
    }

    fn string(&mut self) -> Result<Node, Cause> {
        let start = self.tree.text.len();
        let mut kind = Kind::Plain;
        self.tree.text.push(b'"');
        self.input.consume(1);
        loop {
            let window = self.input.window();
            let plain = string::plain_prefix(window);
            if window.get(plain) == Some(&b'"') {
                self.tree.text.extend_from_slice(&window[..=plain]);
                self.input.consume(plain + 1);
                return self.tree.scalar_from(kind, start);
            }
            self.tree.text.extend_from_slice(&window[..plain]);
            self.input.consume(plain);
            self.tree.check_size()?;
            if let Some(character) = self.character()?
                && string::push_char(&mut self.tree.text, character)
            {
                kind = Kind::Escaped;
            }
        }
    }

    /// Consumes one character of a string, however it is written. `None` at the closing quote.
    fn character(&mut self) -> Result<Option<char>, Cause> {
        let (character, length) = match self.input.ahead(r"\ud83d\ude00".len())? {
            [b'"', ..] => return Ok(None),
            [b'\\', b'u', rest @ ..] => unicode_escape(rest)
                .ok_or_else(|| Cause::invalid("\\u in a string must be followed by four hex digits"))?,
            [b'\\', letter, ..] => match string::short_escape(*letter) {
                Some(character) => (character, 2),
                None => {
                    let letter = letter.escape_ascii();
                    return Err(Cause::Invalid(format!("unknown escape \\{letter} in a string")));
                }
            },
            [] | [b'\\'] | [0..0x20, ..] => return Err(self.expected("'\"' to close the string")),
            // Like Go, read each byte that is not UTF-8 as U+FFFD.
            bytes => {
                match bytes[..bytes.len().min(4)].utf8_chunks().next().and_then(|c| c.valid().chars().next())
                {
                    Some(character) => (character, character.len_utf8()),
                    None => (char::REPLACEMENT_CHARACTER, 1),
                }
            }
        };
        self.input.consume(length);
        Ok(Some(character))
    }

    #[cold]
    fn expected(&self, wanted: &str) -> Cause {
        let found = match self.input.window().first() {
            None => "the end of the file".to_owned(),
            Some(b'/' | b'#') => "a comment, which JSON does not allow".to_owned(),
            Some(0xc2) if self.input.window().get(1) == Some(&0xa0) => "a no-break space (U+00A0)".to_owned(),
            Some(b'\n' | b'\r') => "the end of the line".to_owned(),
            Some(&byte) if byte.is_ascii() => format!("{:?}", char::from(byte)),
            Some(byte) => format!("the byte {byte:#04x}"),
        };
        Cause::Invalid(format!("invalid JSON: expected {wanted}, found {found}"))
    }
}

/// The character that follows `\u`, and the length of its whole escape.
fn unicode_escape(rest: &[u8]) -> Option<(char, usize)> {
    let first = string::hex(rest.get(..4)?)?;
    let second = rest.get(4..10).and_then(|next| string::hex(next.strip_prefix(b"\\u")?));
    Some(match (first, second) {
        (0xd800..0xdc00, Some(second @ 0xdc00..0xe000)) => {
            (string::from_code(0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00)), 12)
        }
        _ => (string::from_code(first), 6),
    })
}
