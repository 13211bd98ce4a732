//! Writes blobs as JSON or YAML.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use olm_fbc::Blob;
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Syntax {
    Json,
    Yaml,
}

impl Syntax {
    /// What a file's name says, and otherwise JSON.
    pub fn of_name(file: &Path) -> Self {
        if file.extension().is_some_and(|it| it == "yaml" || it == "yml") { Self::Yaml } else { Self::Json }
    }

    pub fn file_name(self) -> &'static str {
        if self == Self::Json { "catalog.json" } else { "catalog.yaml" }
    }

    /// Writes each blob as a document.
    pub fn write(self, blobs: &[Blob], out: &mut dyn Write) -> Result<()> {
        blobs.iter().try_for_each(|blob| Ok(out.write_all(self.document(blob)?.as_bytes())?))
    }

    /// A blob's text, with the separator that lets it follow another.
    pub fn document(self, blob: &Blob) -> Result<String> {
        let text = self.text(&serde_json::from_slice(&blob.json)?)?;
        Ok(if self == Self::Yaml { format!("---\n{text}") } else { text })
    }

    /// Ends with a line break. JSON is indented as opm does it.
    pub fn text(self, value: &Value) -> Result<String> {
        if self == Self::Yaml {
            return Ok(serde_saphyr::to_string(value)?);
        }
        let mut text = Vec::new();
        value.serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b"    ")))?;
        text.push(b'\n');
        Ok(String::from_utf8(text)?)
    }
}
