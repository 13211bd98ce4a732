//! A package's icon, and decoding it for display.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use crate::decode::{DecodeError, Members, decode};

/// Browsers run scripts in other types, such as `text/html`, so a catalog can choose only among these.
const MEDIA_TYPES: [&str; 5] = ["image/png", "image/svg+xml", "image/jpeg", "image/gif", "image/webp"];

/// An icon as a catalog holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Icon {
    /// The image in base64.
    pub base64data: String,
    /// The media type that its author claims.
    pub mediatype: String,
}

/// A decoded icon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// A known image type, or `application/octet-stream`: never the catalog's own text.
    pub media_type: &'static str,
    /// The image.
    pub bytes: Vec<u8>,
}

impl Icon {
    /// The icon of an `olm.package` line, if it has one that is not empty.
    pub fn of_package(line: &[u8]) -> Option<Self> {
        let icon: Self = decode(serde_json::from_slice::<Members>(line).ok()?.get("icon")?).ok()?;
        (!icon.base64data.is_empty()).then_some(icon)
    }

    /// Decodes the image.
    pub fn decode(&self) -> Result<Image, DecodeError> {
        let bytes = from_base64(&self.base64data).map_err(|error| error.within("icon"))?;
        let known = MEDIA_TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(self.mediatype.trim()));
        Ok(Image { media_type: known.unwrap_or("application/octet-stream"), bytes })
    }
}

/// Authors wrap long base64 over lines, which Go's decoder allows.
pub(crate) fn from_base64(text: &str) -> Result<Vec<u8>, DecodeError> {
    let unwrapped = match memchr::memchr3(b'\n', b'\r', b' ', text.as_bytes()) {
        Some(_) => &text.replace(['\n', '\r', ' '], ""),
        None => text,
    };
    let decoded = BASE64_STANDARD_NO_PAD.decode(unwrapped.trim_end_matches('='));
    decoded.map_err(|error| DecodeError::new(format_args!("is not base64: {error}")))
}
