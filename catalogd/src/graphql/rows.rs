//! Reads the values that a query asks for, holding one blob at a time.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use async_graphql::{Error, Result, Value, dynamic::FieldValue};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::shape::{Field, Scalar};
use crate::store::{Content, Entry};

pub const MAX_BLOB_BYTES: u64 = 16 << 20;
/// The executor sets up all of a list's items before the first is charged to the budget.
const MAX_LIST_ITEMS: usize = 10_000;

/// A JSON object whose values are still text.
pub type Row = BTreeMap<String, Box<RawValue>>;

/// One query's access to a catalog.
pub struct Rows {
    pub content: Arc<Content>,
    /// No resolver ever waits, so the executor finishes each blob before it starts the next.
    current: Mutex<Option<(Range<u64>, Row)>>,
}

impl Rows {
    pub fn new(content: Arc<Content>) -> Self {
        Self { content, current: Mutex::new(None) }
    }

    /// A top-level field of a blob.
    pub fn get(&self, entry: &Entry, field: &Field) -> Result<Option<FieldValue<'static>>> {
        let indexed = [("schema", &entry.schema), ("package", &entry.package), ("name", &entry.name)];
        if let Some((_, text)) =
            indexed.iter().find(|(key, text)| field.keys.contains(*key) && !text.is_empty())
            && field.is_list == Some(false)
        {
            return Ok(Some(FieldValue::value(&***text)));
        }
        let mut current = self.current.lock();
        let (_, row) = match current.take().filter(|(range, _)| *range == entry.range()) {
            Some(same) => current.insert(same),
            None => current.insert((entry.range(), self.read(entry)?)),
        };
        get(row, field)
    }

    fn read(&self, entry: &Entry) -> Result<Row> {
        if entry.length > MAX_BLOB_BYTES {
            let limit = MAX_BLOB_BYTES >> 20;
            return Err(Error::new(format!("the blob is larger than {limit} MiB; fetch it from `metas`")));
        }
        Ok(serde_json::from_slice(&self.content.read(entry)?)?)
    }
}

/// A field of an object; null where the value does not fit the field's type.
pub fn get(row: &Row, field: &Field) -> Result<Option<FieldValue<'static>>> {
    let Some(value) = field.keys.iter().find_map(|key| row.get(key)) else { return Ok(None) };
    let kind = field.scalar.unwrap_or(Scalar::String);
    if field.is_list != Some(true) {
        return Ok(Some(FieldValue::value(scalar(value, kind))));
    }
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value.get()) else { return Ok(None) };
    if items.len() > MAX_LIST_ITEMS {
        return Err(Error::new(format!(
            "the list has more than {MAX_LIST_ITEMS} items; fetch it from `metas`"
        )));
    }
    let item = |item: &RawValue| match field.nested.is_empty() {
        true => FieldValue::value(scalar(item, kind)),
        false => FieldValue::owned_any(serde_json::from_str::<Row>(item.get()).unwrap_or_default()),
    };
    Ok(Some(FieldValue::list(items.into_iter().map(item))))
}

fn scalar(value: &RawValue, kind: Scalar) -> Value {
    match value.get() {
        "null" => Value::Null,
        json if kind == Scalar::String && !json.starts_with('"') => json.into(),
        json if json.starts_with(['{', '[']) => Value::Null,
        json => serde_json::from_str(json).unwrap_or_default(),
    }
}
