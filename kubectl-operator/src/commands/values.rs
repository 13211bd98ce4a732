//! Parsers for the values of flags.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use olm_bundle::fields::text;
use olm_resolve::SpecRange;
use serde_json::Value;

use crate::extensions::settings::{self, Settings};

pub fn duration(text: &str) -> Result<Duration> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|it| it.try_into().ok());
    parsed.context("expected a duration such as 90s, 5m or 1h30m")
}

/// The range as it was written, once it is known to be one.
pub fn range(text: &str) -> Result<String> {
    text.parse::<SpecRange>()?;
    Ok(text.to_owned())
}

/// `key=value`.
pub fn label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected key=value")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// `key=value`, or `key-` to remove the label, as `kubectl label` has it.
pub fn label_change(text: &str) -> Result<(String, Option<String>)> {
    match (text.split_once('='), text.strip_suffix('-')) {
        (Some((key, value)), _) => Ok((key.to_owned(), Some(value.to_owned()).filter(|it| !it.is_empty()))),
        (None, Some(key)) => Ok((key.to_owned(), None)),
        (None, None) => bail!("expected key=value, or key- to remove a label"),
    }
}

/// The YAML or JSON documents in a file, or with `-` on standard input.
pub fn documents(file: &Path) -> Result<Vec<Value>> {
    let read = || {
        let mut bytes = Vec::new();
        match file == Path::new("-") {
            true => drop(std::io::stdin().read_to_end(&mut bytes)?),
            false => bytes = std::fs::read(file)?,
        }
        anyhow::Ok(olm_fbc::documents(&bytes, olm_fbc::Limits::default())?)
    };
    Ok(read()
        .with_context(|| file.display().to_string())?
        .into_iter()
        .map(|(_, document)| document)
        .collect())
}

/// The objects in such files, with lists unpacked.
pub fn objects(files: &[PathBuf]) -> Result<Vec<Value>> {
    fn unpack(document: Value) -> Vec<Value> {
        match document["items"].as_array().filter(|_| text(&document["kind"]).ends_with("List")) {
            Some(items) => items.iter().cloned().flat_map(unpack).collect(),
            None => vec![document],
        }
    }
    let documents: Vec<Value> = files.iter().map(|file| documents(file)).flatten_ok().try_collect()?;
    Ok(documents.into_iter().flat_map(unpack).collect())
}

/// The settings in such a file, if there is one.
pub fn settings(file: Option<&Path>) -> Result<Settings> {
    let Some(file) = file else { return Ok(Settings::new()) };
    settings::read(documents(file)?).with_context(|| file.display().to_string())
}
