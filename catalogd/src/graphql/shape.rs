//! Learns the fields of each schema in a catalog, reading one blob at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use serde_json::value::RawValue;

use super::{names, rows::MAX_BLOB_BYTES};
use crate::store::{Content, Filter};

/// A catalog must not decide how much memory its GraphQL schema takes. What is past these is left out.
const MAX_SCHEMAS: usize = 100;
const MAX_KEYS_PER_TYPE: usize = 256;
const MAX_KEYS: usize = 4096;
const MAX_NAME_BYTES: usize = 128;

/// The blobs of one schema.
#[derive(Default)]
pub struct Table {
    pub blobs: usize,
    pub fields: Fields,
}

/// By GraphQL name.
pub type Fields = BTreeMap<String, Field>;

#[derive(Clone, Default)]
pub struct Field {
    /// Several keys can make the same name.
    pub keys: BTreeSet<String>,
    /// `None` while only nulls have been seen.
    pub is_list: Option<bool>,
    /// Of the value, or of a list's items.
    pub scalar: Option<Scalar>,
    /// The fields of a list's items, if those are objects.
    pub nested: Fields,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Boolean,
    Int,
    Float,
    /// Also stands for any other value, as its JSON text.
    String,
}

impl Scalar {
    fn of(value: &RawValue) -> Option<Self> {
        Some(match value.get().bytes().next()? {
            b'n' => return None,
            b't' | b'f' => Self::Boolean,
            b'"' | b'{' | b'[' => Self::String,
            _ if value.get().parse::<i32>().is_ok() => Self::Int,
            _ => Self::Float,
        })
    }

    /// The narrowest type that can show values of both.
    fn widen(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Int | Self::Float, Self::Int | Self::Float) => Self::Float,
            _ => Self::String,
        }
    }
}

/// The tables by schema.
pub fn discover(content: &Content) -> io::Result<BTreeMap<String, Table>> {
    let mut tables = BTreeMap::<String, Table>::new();
    let mut learner = Learner { keys: 0 };
    for entry in content.select(&Filter::default()) {
        let has_room = tables.len() < MAX_SCHEMAS || tables.contains_key(&*entry.schema);
        if !has_room || !(1..=MAX_NAME_BYTES).contains(&entry.schema.len()) {
            continue;
        }
        let table = tables.entry(entry.schema.to_string()).or_default();
        table.blobs += 1;
        if entry.length <= MAX_BLOB_BYTES {
            learner.object(&mut table.fields, &content.read(entry)?, true);
        }
    }
    Ok(tables)
}

struct Learner {
    keys: usize,
}

impl Learner {
    fn object(&mut self, fields: &mut Fields, json: &[u8], may_nest: bool) {
        let members: BTreeMap<String, &RawValue> = serde_json::from_slice(json).unwrap_or_default();
        for (key, value) in members.into_iter().filter(|(key, _)| key.len() <= MAX_NAME_BYTES) {
            let name = names::field(&key);
            if !fields.get(&name).is_some_and(|field| field.keys.contains(&key)) {
                if self.keys >= MAX_KEYS || fields.len() >= MAX_KEYS_PER_TYPE {
                    continue;
                }
                self.keys += 1;
            }
            let field = fields.entry(name).or_default();
            field.keys.insert(key);
            self.value(field, value, may_nest);
        }
    }

    fn value(&mut self, field: &mut Field, value: &RawValue, may_nest: bool) {
        if value.get() == "null" {
            return;
        }
        let is_list = *field.is_list.get_or_insert(value.get().starts_with('['));
        let items = if is_list { serde_json::from_str(value.get()).unwrap_or_default() } else { vec![value] };
        for item in items {
            let holds_objects = field.scalar.is_none() || !field.nested.is_empty();
            if is_list && may_nest && holds_objects && item.get().starts_with('{') {
                self.object(&mut field.nested, item.get().as_bytes(), false);
            } else if let Some(scalar) = Scalar::of(item) {
                field.scalar = Some(field.scalar.map_or(scalar, |known| known.widen(scalar)));
            }
        }
    }
}
