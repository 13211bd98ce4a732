//! Reads a repository's index.yaml, one chart at a time.
//!
//! An index is one document of up to tens of megabytes, most of which describes old versions. So a large one is
//! cut up by indentation, and only what a catalog keeps goes through the parser.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use serde_json::Value;

use super::{ChartVersion, head};
use crate::decode::Members;
use crate::{Limits, documents};

/// How much of a file [`is_index`] wants to see.
pub const OPENING_BYTES: usize = 16 << 10;
/// Up to here an index may be written by hand, in any of YAML's styles, and is parsed whole.
const SMALL_BYTES: u64 = 256 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// What is read of every version. The newest is read in full.
const KEPT: [&str; 8] =
    ["appVersion", "deprecated", "digest", "kubeVersion", "removed", "type", "urls", "version"];

/// An index that can't be read.
#[derive(Debug, thiserror::Error)]
#[error("the index of charts is not valid: {0}")]
pub struct InvalidIndex(String);

impl From<InvalidIndex> for io::Error {
    fn from(error: InvalidIndex) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// Whether a file that opens so is an index. A catalog's channel has `entries` too, but as a list.
pub fn is_index(opening: &[u8]) -> bool {
    let opening = opening.strip_prefix(BOM).unwrap_or(opening);
    let mut lines = opening.split(|byte| *byte == b'\n').filter(|line| is_significant(line));
    let Some(first) = lines.clone().find(|line| !line.starts_with(b"---")) else { return false };
    if first.trim_ascii_start().starts_with(b"{") {
        let after =
            |key: &[u8]| memchr::memmem::find(opening, key).map(|at| (at, &opening[at + key.len()..]));
        return after(b"\"entries\"").is_some_and(|(at, rest)| {
            rest.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b":{")
                && after(b"\"schema\"").is_none_or(|(schema, _)| schema > at)
                && after(b"\"properties\"").is_none_or(|(properties, _)| properties > at)
        });
    }
    let Some(rest) = lines.find_map(|line| line.strip_prefix(b"entries:")) else { return false };
    let value = if is_significant(rest) { Some(rest) } else { lines.next().filter(|it| indent(it) > 0) };
    value.is_some_and(|value| !matches!(value.trim_ascii_start(), [b'-' | b'[', ..]))
}

/// Gives each chart's name and versions to `visit`. [`Limits::blob_bytes`] holds for one chart's entries, and for
/// all of an index in JSON.
pub fn read_index<E: From<io::Error>>(
    mut source: impl BufRead,
    limits: Limits,
    mut visit: impl FnMut(&str, Vec<ChartVersion>) -> Result<(), E>,
) -> Result<(), E> {
    let mut bytes = Vec::new();
    let is_small = (source.by_ref().take(SMALL_BYTES).read_to_end(&mut bytes)? as u64) < SMALL_BYTES;
    bytes.drain(..if bytes.starts_with(BOM) { BOM.len() } else { 0 });
    if is_small {
        let index = parse(&bytes, limits, "")?["entries"].take();
        let Value::Object(charts) = index else { return Err(invalid("it has no map of entries").into()) };
        return charts.into_iter().try_for_each(|(name, entries)| visit(&name, versions(entries).collect()));
    }
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return each_chart(bytes.as_slice().chain(source), limits, |text| {
            let (name, versions) = skim(text, limits)?;
            visit(&name, versions)
        });
    }
    source.take(limits.blob_bytes as u64).read_to_end(&mut bytes)?;
    within(&bytes, limits, "it")?;
    let index = serde_json::from_slice::<Members>(&bytes).map_err(invalid)?;
    let charts =
        index.get("entries").and_then(Members::of).ok_or_else(|| invalid("it has no map of entries"))?;
    charts.0.iter().try_for_each(|(name, entries)| {
        let wrapped = format!(r#"{{"entries":{entries}}}"#);
        visit(name, versions(parse(wrapped.as_bytes(), limits, name)?["entries"].take()).collect())
    })
}

/// Gives the lines of each member of `entries`.
fn each_chart<E: From<io::Error>>(
    mut source: impl BufRead,
    limits: Limits,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut text, mut level, mut has_begun) = (Vec::new(), None, false);
    loop {
        let start = text.len();
        let length = source.by_ref().take(limits.blob_bytes as u64 + 1).read_until(b'\n', &mut text)?;
        within(&text, limits, "the list of one chart's versions")?;
        let line = &text[start..];
        if !has_begun && length > 0 {
            has_begun = line.strip_prefix(b"entries:").is_some_and(|rest| !is_significant(rest));
            text.clear();
        } else if length == 0 || is_significant(line) && indent(line) == 0 {
            level.ok_or_else(|| invalid("at this size, its entries must be a map in YAML's block style"))?;
            return visit(&text[..start]);
        } else if is_significant(line) && level.is_none() {
            level = Some(indent(line));
            text.drain(..start);
        } else if Some(indent(line)) == level && is_significant(line) && !is_item(line) {
            visit(&text[..start])?;
            text.drain(..start);
        }
    }
}

/// One chart, from its lines.
fn skim(text: &[u8], limits: Limits) -> io::Result<(String, Vec<ChartVersion>)> {
    let header = text.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    let title = String::from_utf8_lossy(header.trim_ascii());
    let member = |text: &[u8]| {
        let Value::Object(chart) = parse(text, limits, &title)? else {
            return Err(invalid("a chart has no name"));
        };
        chart.into_iter().next().ok_or_else(|| invalid("a chart has no name"))
    };
    let (thin, places) = thinned(text, header.len());
    let (name, entries) = member(&thin)?;
    let Value::Array(entries) = entries else { return Ok((name, Vec::new())) };
    let read = entries.into_iter().enumerate().filter_map(|(at, it)| Some((at, ChartVersion::new(it)?)));
    let (numbers, mut all): (Vec<_>, Vec<_>) = read.unzip();
    let newest = head(all.iter()).and_then(|head| all.iter().position(|it| it.version == head.version));
    // An alias in it may point into another entry. Then the chart does without a description.
    if let Some(newest) = newest
        && let Some(place) = places.get(numbers[newest])
        && let Ok((_, whole)) = member(&[header, &text[place.clone()]].concat())
        && let Some(whole) = versions(whole).next()
    {
        all[newest] = whole;
    }
    Ok((name, all))
}

/// A chart's lines without the keys that aren't [`KEPT`], and where each of its entries is in `text`.
fn thinned(text: &[u8], mut offset: usize) -> (Vec<u8>, Vec<Range<usize>>) {
    let (mut thin, mut places) = (text[..offset].to_vec(), Vec::<Range<usize>>::new());
    let (mut item_level, mut key_level, mut keeps) = (None, None, true);
    let ends = memchr::memchr_iter(b'\n', text).map(|at| at + 1).chain([text.len()]).skip(1);
    for end in ends {
        let line = &text[offset..end];
        let mut column = indent(line);
        if is_item(line) && column == *item_level.get_or_insert(column) {
            places.push(offset..end);
            thin.extend_from_slice(&line[..=column]);
            thin.push(b'\n');
            column += 1 + indent(&line[column + 1..]);
            (key_level, keeps) = (None, true);
        }
        let content = &line[column..];
        if key_level.is_none_or(|level| column == level)
            && content.first().is_some_and(u8::is_ascii_alphabetic)
        {
            key_level = Some(column);
            let is_key =
                |key: &&str| content.strip_prefix(key.as_bytes()).is_some_and(|it| it.starts_with(b":"));
            keeps = KEPT.iter().any(is_key);
        } else if key_level.is_none() && content.starts_with(b"{") {
            key_level = Some(usize::MAX);
        }
        if keeps {
            thin.resize(thin.len() + column, b' ');
            thin.extend_from_slice(content);
        }
        places.last_mut().into_iter().for_each(|place| place.end = end);
        offset = end;
    }
    (thin, places)
}

fn versions(entries: Value) -> impl Iterator<Item = ChartVersion> {
    let entries = if let Value::Array(entries) = entries { entries } else { Vec::new() };
    entries.into_iter().filter_map(ChartVersion::new)
}

fn parse(text: &[u8], limits: Limits, chart: &str) -> io::Result<Value> {
    let documents = documents(text, limits).map_err(|error| match chart {
        "" => invalid(error),
        chart => invalid(format_args!("at {chart:.100?}, {}", error.cause)),
    });
    let first = documents?.into_iter().next().map(|(_, document)| document);
    first.filter(Value::is_object).ok_or_else(|| invalid("it is no map"))
}

fn within(text: &[u8], limits: Limits, what: &str) -> io::Result<()> {
    match text.len() > limits.blob_bytes {
        true => {
            Err(invalid(format_args!("{what} is larger than the blob limit of {} bytes", limits.blob_bytes)))
        }
        false => Ok(()),
    }
}

fn invalid(why: impl ToString) -> io::Error {
    InvalidIndex(why.to_string()).into()
}

fn indent(line: &[u8]) -> usize {
    line.iter().take_while(|byte| **byte == b' ').count()
}

fn is_significant(line: &[u8]) -> bool {
    !matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

fn is_item(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [b'-'] | [b'-', b' ' | b'\r' | b'\n', ..])
}
