//! Tells JSON from YAML, and cuts a file into documents.

use std::io::Read;

use super::input::Input;
use super::tree::{Ref, Tree};
use super::{Cause, Error, Limits, YamlText, json};

const BOM: &[u8] = "\u{feff}".as_bytes();

pub enum Document<'a> {
    Json { line: usize, root: Ref<'a> },
    Yaml(YamlText),
}

enum Format {
    Unknown,
    Json { values_read: usize },
    Yaml,
}

pub struct Stream<'r> {
    input: Input<'r>,
    format: Format,
    tree: Tree,
    limits: Limits,
}

impl<'r> Stream<'r> {
    pub fn new(source: impl Read + 'r, limits: Limits) -> Self {
        let input = Input::new(source, limits.blob_bytes);
        Self { input, format: Format::Unknown, tree: Tree::new(limits), limits }
    }

    pub fn next(&mut self) -> Result<Option<Document<'_>>, Error> {
        if let Format::Unknown = self.format {
            self.format = self.detect().map_err(|cause| cause.at(self.input.line))?;
        }
        match self.format {
            Format::Json { values_read } => self.next_json(values_read),
            _ => Ok(self.next_yaml()?.map(Document::Yaml)),
        }
    }

    fn detect(&mut self) -> Result<Format, Cause> {
        let opening = self.input.ahead(BOM.len())?;
        if opening.starts_with(&[0xff, 0xfe]) || opening.starts_with(&[0xfe, 0xff]) {
            return Err(Cause::invalid("the file is UTF-16; save it as UTF-8"));
        }
        if opening.starts_with(BOM) {
            self.input.consume(BOM.len());
        }
        self.input.begin(true);
        let first = self.input.peek_token()?;
        self.input.rewind(1);
        Ok(if first == Some(b'{') { Format::Json { values_read: 0 } } else { Format::Yaml })
    }

    fn next_json(&mut self, values_read: usize) -> Result<Option<Document<'_>>, Error> {
        // YAML can open with `{` too. Like Go's reader, settle on JSON only after two values.
        let may_be_yaml = values_read < 2;
        let gap_line = self.input.line;
        self.input.begin(may_be_yaml);
        let first = self.input.peek_token().map_err(|cause| cause.at(gap_line))?;
        let Some(first) = first else { return Ok(None) };
        let line = self.input.line;
        // YAML needs the indentation before a key.
        let restart_line = if first == b'{' { line } else { gap_line };
        if first == b'{' {
            self.input.begin(may_be_yaml);
        }
        match json::parse(&mut self.input, &mut self.tree) {
            Ok(root) => {
                self.format = Format::Json { values_read: values_read + 1 };
                Ok(Some(Document::Json { line, root: self.tree.at(root) }))
            }
            Err(cause @ Cause::Invalid(_)) if may_be_yaml => {
                let error = cause.at(self.input.line);
                self.input.rewind(restart_line);
                self.format = Format::Yaml;
                match self.next_yaml() {
                    // A `---` or a comment is no attempt at JSON, so YAML's own errors explain more.
                    Ok(text) if matches!(first, b'-' | b'#') => Ok(text.map(Document::Yaml)),
                    Ok(text) => Ok(text.map(|text| Document::Yaml(text.blaming(error)))),
                    Err(Error { cause: Cause::TooLarge(_), .. }) => Err(error),
                    Err(other) => Err(other),
                }
            }
            Err(cause @ Cause::TooLarge(_)) => Err(cause.at(line)),
            Err(cause) => Err(cause.at(self.input.line)),
        }
    }

    /// Takes everything up to the next line that starts or ends a document.
    fn next_yaml(&mut self) -> Result<Option<YamlText>, Error> {
        let line = self.input.line;
        let mut text = Vec::new();
        self.input.begin(false);
        self.take_yaml(&mut text).map_err(|cause| cause.at(line))?;
        Ok((!text.is_empty()).then(|| YamlText::new(text, line, self.limits)))
    }

    fn take_yaml(&mut self, text: &mut Vec<u8>) -> Result<(), Cause> {
        // Directives such as `%YAML 1.1` belong to the `---` that follows them.
        let mut in_directives = false;
        let mut in_content = false;
        loop {
            match self.input.ahead(4)? {
                [] => break,
                [b'-', b'-', b'-'] | [b'-', b'-', b'-', b' ' | b'\t' | b'\r' | b'\n', ..] => {
                    if !text.is_empty() && !in_directives {
                        break;
                    }
                    (in_directives, in_content) = (false, true);
                }
                [b'%', ..] if !in_content => in_directives = true,
                [b'.', b'.', b'.', b' ' | b'\t' | b'\r' | b'\n', ..] => {
                    self.take_line(text)?;
                    break;
                }
                [b'#' | b'\r' | b'\n', ..] => {}
                _ => (in_directives, in_content) = (false, true),
            }
            self.take_line(text)?;
        }
        self.input.check_size()
    }

    /// Like Go's reader, ends a last line that has no break.
    fn take_line(&mut self, text: &mut Vec<u8>) -> Result<(), Cause> {
        loop {
            let window = self.input.window();
            let end = memchr::memchr(b'\n', window);
            let taken = end.map_or(window.len(), |end| end + 1);
            text.extend_from_slice(&window[..taken]);
            self.input.consume(taken);
            if end.is_some() {
                self.input.line += 1;
                return Ok(());
            }
            if !self.input.fill()? {
                text.push(b'\n');
                return Ok(());
            }
        }
    }
}
