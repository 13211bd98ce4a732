//! Counts the memory that parsed documents take, which can be a hundred times that of their text.

use serde_json::Value;

use super::stream::{Document, Stream};
use super::tree::{Kind, Ref};
use super::{Cause, Error, Limits};

/// An object is a B-tree, whose nodes have room for this many members however few there are.
const MEMBERS_PER_NODE: usize = 11;
const NODE_BYTES: usize = 16 + MEMBERS_PER_NODE * (size_of::<String>() + size_of::<Value>());
/// Allocators hand out multiples of this, and may keep a word beside each.
const GRAIN: usize = 16;

/// One allowance of [`Limits::parsed_bytes`], for the documents of any number of files.
///
/// Nothing is given back when a file fails, so the time that reading takes is bounded too.
#[derive(Debug)]
pub struct Budget {
    limits: Limits,
    spent: usize,
    /// What YAML aliases have stood for.
    expanded: usize,
}

impl Budget {
    /// With nothing spent.
    pub fn new(limits: Limits) -> Self {
        Self { limits: limits.clamped(), spent: 0, expanded: 0 }
    }

    /// The bytes of memory that have been counted.
    pub fn spent(&self) -> usize {
        self.spent
    }

    /// Counts memory that the caller keeps beside the documents.
    pub fn spend(&mut self, bytes: usize) -> Result<(), Cause> {
        self.spent = self.spent.saturating_add(bytes);
        let limit = self.limits.parsed_bytes;
        if self.spent > limit { Err(Cause::TooLargeParsed(limit)) } else { Ok(()) }
    }

    /// As [`documents`](super::documents). Each is counted before any of it is built.
    pub fn documents(&mut self, bytes: &[u8]) -> Result<Vec<(usize, Value)>, Error> {
        let mut stream = Stream::new(bytes, self.limits);
        let (mut documents, mut expanded) = (Vec::new(), self.expanded);
        while let Some(document) = stream.next()? {
            let mut keep = |line, root: Ref| {
                // The list of documents grows by doubling.
                self.spend(2 * size_of::<(usize, Value)>() + heap(root)).map_err(|cause| cause.at(line))?;
                documents.push((line, root.to_value()));
                Ok(())
            };
            match document {
                Document::Json { line, root } => keep(line, root)?,
                Document::Yaml(text) => text.each(&mut expanded, keep)?,
            }
            self.expanded = expanded;
        }
        Ok(documents)
    }
}

/// What a [`Value`] holds beside itself. An alias counts each time, since each becomes a copy.
fn heap(value: Ref) -> usize {
    match value.kind() {
        Kind::Null | Kind::Boolean | Kind::Number => 0,
        Kind::Plain | Kind::Escaped => allocation(value.text().len() - r#""""#.len()),
        Kind::List => {
            allocation(value.items().len() * size_of::<Value>()) + value.items().map(heap).sum::<usize>()
        }
        Kind::Object => {
            nodes(value.keys_and_values().len() / 2) + value.keys_and_values().map(heap).sum::<usize>()
        }
    }
}

/// The memory that a value holds, as a [`Budget`] counts it.
pub fn footprint(value: &Value) -> usize {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        Value::String(text) => allocation(text.len()),
        Value::Array(items) => {
            allocation(size_of_val(&items[..])) + items.iter().map(footprint).sum::<usize>()
        }
        Value::Object(members) => {
            nodes(members.len())
                + members.iter().map(|(key, it)| allocation(key.len()) + footprint(it)).sum::<usize>()
        }
    }
}

fn nodes(members: usize) -> usize {
    let nodes = match members {
        0 => 0,
        1..=MEMBERS_PER_NODE => 1,
        // Above the leaves there are larger nodes, which point to them.
        members => members / (MEMBERS_PER_NODE - 1) + 3,
    };
    nodes * allocation(NODE_BYTES)
}

fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + size_of::<usize>()).next_multiple_of(GRAIN).max(2 * GRAIN) }
}
