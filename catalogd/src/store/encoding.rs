//! The compressed encodings that content is offered in.

use std::io::{self, BufReader, Read, Write};

use super::CHUNK;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Gzip,
    Zstd,
}

/// Each form is made once and sent many times, so it is worth more than the default effort.
const GZIP_LEVEL: u32 = 7;
const ZSTD_LEVEL: i32 = 3;
/// 2 MiB reaches back into the previous version of all but the largest bundles, and is what the
/// encoder and each client must hold in memory.
const ZSTD_WINDOW_LOG: u32 = 21;

impl Encoding {
    /// In order of preference.
    pub const ALL: [Self; 2] = [Self::Zstd, Self::Gzip];

    /// The name in HTTP.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    /// Writes one gzip member or zstd frame: some clients stop after the first.
    pub fn encode(self, input: impl Read, length: u64, output: impl Write) -> io::Result<()> {
        let mut input = BufReader::with_capacity(CHUNK, input);
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(output, flate2::Compression::new(GZIP_LEVEL));
                io::copy(&mut input, &mut encoder)?;
                encoder.finish()?;
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(output, ZSTD_LEVEL)?;
                encoder.set_pledged_src_size(Some(length))?;
                encoder.window_log(ZSTD_WINDOW_LOG)?;
                encoder.include_checksum(true)?;
                io::copy(&mut input, &mut encoder)?;
                encoder.finish()?;
            }
        }
        Ok(())
    }
}
