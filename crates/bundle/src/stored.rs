//! The form in which a revision's Secrets hold an object: JSON, gzipped if it is large.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

/// Leaves room for metadata below the API server's limit of 1 MiB for a Secret.
pub const SECRET_BYTES: usize = 900 << 10;
/// A schema shrinks tenfold, which spares etcd and the API server more than it costs.
const PLAIN_BYTES: usize = 32 << 10;
const OBJECT_BYTES: u64 = 10 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The stored form of one object.
pub fn encode(object: &Value) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(object)?;
    if json.len() <= PLAIN_BYTES {
        return Ok(json);
    }
    let level = if json.len() <= SECRET_BYTES { Compression::fast() } else { Compression::default() };
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(&json)?;
    let compressed = encoder.finish()?;
    if json.len() <= compressed.len().min(SECRET_BYTES) {
        return Ok(json);
    }
    if compressed.len() > SECRET_BYTES || json.len() as u64 > OBJECT_BYTES {
        return Err(io::Error::other("it is over the limit of 10 MiB, or of 900 KiB when compressed"));
    }
    Ok(compressed)
}

/// The size of a stored object's JSON, as it claims. A gzip stream ends with that.
pub fn json_size(stored: &[u8]) -> usize {
    let trailer = stored.last_chunk().filter(|_| stored.starts_with(&GZIP_MAGIC));
    trailer.map_or(stored.len(), |size| u64::from(u32::from_le_bytes(*size)).min(OBJECT_BYTES) as usize)
}

/// Reads an object from its stored form.
pub fn decode(stored: &[u8]) -> io::Result<Value> {
    if !stored.starts_with(&GZIP_MAGIC) {
        return Ok(serde_json::from_slice(stored)?);
    }
    let mut json = Vec::with_capacity(json_size(stored) + 1);
    if GzDecoder::new(stored).take(OBJECT_BYTES + 1).read_to_end(&mut json)? as u64 > OBJECT_BYTES {
        return Err(io::Error::other("it is over the limit of 10 MiB"));
    }
    Ok(serde_json::from_slice(&json)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_large_object_is_compressed_and_read_back() {
        let object = json!({"description": "words ".repeat(500_000)});
        let stored = encode(&object).unwrap();
        assert!(stored.len() < SECRET_BYTES);
        assert_eq!(decode(&stored).unwrap(), object);
    }

    #[test]
    fn a_compression_bomb_is_refused() {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&vec![b' '; 11 << 20]).unwrap();
        assert!(decode(&encoder.finish().unwrap()).unwrap_err().to_string().contains("10 MiB"));
    }
}
