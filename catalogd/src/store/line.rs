//! Reads one blob into memory, and bounds how many large ones are there at once.

use std::{
    io::{self, Read},
    ops::Deref,
};

use parking_lot::{Mutex, MutexGuard};

/// Decoding a blob can take forty times its size, so only one that is larger than this is held at a time.
const SMALL: u64 = 128 << 10;

static LARGE: Mutex<()> = Mutex::new(());

/// A blob with its line feed. Keep it for as long as what is decoded from it, and read no other meanwhile.
pub struct Line {
    bytes: Vec<u8>,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Line {
    /// Blocks.
    pub(super) fn read(mut source: impl Read, length: u64) -> io::Result<Self> {
        let turn = (length > SMALL).then(|| LARGE.lock());
        let mut bytes = vec![0; length as usize];
        source.read_exact(&mut bytes)?;
        Ok(Self { bytes, _turn: turn })
    }
}

impl Deref for Line {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
