//! A window on a stream of bytes, which can be made to keep what has passed.

use std::io::{ErrorKind, Read};

use super::Cause;

const CHUNK: usize = 64 << 10;

pub struct Input<'r> {
    /// Not generic, so that the parsers are compiled in this crate, which is optimised for speed.
    source: Box<dyn Read + 'r>,
    buffer: Vec<u8>,
    /// `buffer[at..end]` is read but not consumed.
    at: usize,
    end: usize,
    /// How many bytes came before the buffer.
    dropped: u64,
    /// Where the current document starts in the stream.
    start: u64,
    /// Whether the current document stays in the buffer.
    keep: bool,
    limit: usize,
    /// The line of the next byte. Whoever consumes a line break counts it.
    pub line: usize,
}

impl<'r> Input<'r> {
    pub fn new(source: impl Read + 'r, limit: usize) -> Self {
        let source = Box::new(source);
        Self { source, buffer: Vec::new(), at: 0, end: 0, dropped: 0, start: 0, keep: false, limit, line: 1 }
    }

    #[inline]
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.at..self.end]
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.at += count;
    }

    /// Starts a document here. From now on its size counts against the limit.
    pub fn begin(&mut self, keep: bool) {
        self.start = self.dropped + self.at as u64;
        self.keep = keep;
    }

    /// Goes back to the start of a kept document, which was on `line`.
    pub fn rewind(&mut self, line: usize) {
        self.at = (self.start - self.dropped) as usize;
        self.line = line;
    }

    pub fn check_size(&self) -> Result<(), Cause> {
        let size = self.dropped + self.at as u64 - self.start;
        if size > self.limit as u64 { Err(Cause::TooLarge(self.limit)) } else { Ok(()) }
    }

    /// The window, at least `count` long unless the stream ends first.
    #[inline]
    pub fn ahead(&mut self, count: usize) -> Result<&[u8], Cause> {
        while self.end - self.at < count && self.fill()? {}
        Ok(self.window())
    }

    /// Reads more; false at the end of the stream.
    #[cold]
    pub fn fill(&mut self) -> Result<bool, Cause> {
        self.check_size()?;
        if self.end == self.buffer.len() {
            self.make_room();
        }
        loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(count) => {
                    self.end += count;
                    return Ok(count > 0);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Cause::Io(error)),
            }
        }
    }

    fn make_room(&mut self) {
        let spent = if self.keep { (self.start - self.dropped) as usize } else { self.at };
        if spent > 0 {
            self.buffer.copy_within(spent..self.end, 0);
        }
        self.dropped += spent as u64;
        self.at -= spent;
        self.end -= spent;
        // A catalog may be thousands of tiny files, so the first buffer is small.
        let room = if self.buffer.is_empty() { CHUNK / 16 } else { CHUNK };
        self.buffer.resize(self.end + room, 0);
    }

    /// Skips JSON's white space, and returns the next byte without consuming it.
    #[inline]
    pub fn peek_token(&mut self) -> Result<Option<u8>, Cause> {
        loop {
            // Indentation is a quarter of a typical catalog, so spaces go eight at a time.
            while let Some(word) = self.window().first_chunk::<8>() {
                let spaces = (u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8])).trailing_zeros() / 8;
                self.at += spaces as usize;
                if spaces < 8 {
                    break;
                }
            }
            match self.window().first().copied() {
                Some(b'\n') => self.line += 1,
                Some(b' ' | b'\t' | b'\r') => {}
                Some(byte) => return Ok(Some(byte)),
                None if self.fill()? => continue,
                None => return Ok(None),
            }
            self.at += 1;
        }
    }
}
