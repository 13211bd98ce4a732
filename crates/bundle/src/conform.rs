//! Fits JSON to a Rust type in place, as a trip through Go's typed structs would.
//!
//! OLM v0 decodes into typed structs, which forgets unknown fields and nulls. Server-side apply refuses
//! them, so we drop them here. One pass finds every mismatch, and no report holds a value.

use std::fmt::{self, Write};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::fields::{integer, items_mut, map_at, type_name};

/// What fitting found, by field path.
#[derive(Default)]
pub struct Fit {
    /// Fields that the type doesn't have. They were removed.
    pub unknown: Vec<String>,
    /// Fields written in the wrong case, which Go's decoder overlooks. They were renamed.
    pub miscased: Vec<String>,
    /// Numbers and booleans where the type has a string. They were quoted.
    pub unquoted: Vec<Mismatch>,
    /// Values that cannot be made to fit.
    pub mismatches: Vec<Mismatch>,
    path: String,
}

/// A value of the wrong type.
pub struct Mismatch {
    pub field: String,
    pub got: &'static str,
    pub want: &'static str,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid type for field {:?}: got {}, want {}", self.field, self.got, self.want)
    }
}

impl Fit {
    /// Fits `value`, which is found at `path`, to `T`. What can't fit is reported and zeroed.
    pub fn conform<T: DeserializeOwned + Default>(&mut self, path: &str, value: &mut Value) -> T {
        path.clone_into(&mut self.path);
        T::deserialize(Node { value, fit: self }).unwrap_or_else(|Refused| {
            let refused = self.mismatch("a malformed value", "a valid one");
            self.mismatches.push(refused);
            T::default()
        })
    }

    fn mismatch(&self, got: &'static str, want: &'static str) -> Mismatch {
        Mismatch { field: self.path.trim_start_matches('.').to_owned(), got, want }
    }

    /// On failure the path is left at the field that failed.
    fn descend<'de, S>(
        &mut self,
        step: fmt::Arguments,
        value: &mut Value,
        seed: S,
    ) -> Result<S::Value, Refused>
    where
        S: DeserializeSeed<'de>,
    {
        let parent = self.path.len();
        let _ = self.path.write_fmt(step);
        let child = seed.deserialize(Node { value, fit: self })?;
        self.path.truncate(parent);
        Ok(child)
    }
}

/// A type's own objection. Its wording is dropped, because it may quote the value.
#[derive(Debug, thiserror::Error)]
#[error("refused")]
struct Refused;

impl de::Error for Refused {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

struct Node<'a> {
    value: &'a mut Value,
    fit: &'a mut Fit,
}

impl Node<'_> {
    /// Makes the value one of the wanted type, so that the walk can go on. As in Go, null is the zero value.
    fn expect(&mut self, fits: bool, want: &'static str, zero: impl Into<Value>) {
        if fits {
            return;
        }
        if !self.value.is_null() {
            self.fit.mismatches.push(self.fit.mismatch(type_name(self.value), want));
        }
        *self.value = zero.into();
    }

    fn expect_quantity(&mut self) {
        let fits = self.value.is_number()
            || self.value.as_str().is_some_and(|it| crate::Quantity::is_valid(it.trim()));
        self.expect(fits, "a quantity such as 100m or 1Gi", "0");
    }
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Refused;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
        self.value.clone().deserialize_any(visitor).map_err(|_| Refused)
    }

    fn deserialize_bool<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Refused> {
        self.expect(self.value.is_boolean(), "boolean", false);
        visitor.visit_bool(*self.value == true)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
        self.deserialize_i64(visitor)
    }

    fn deserialize_i64<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Refused> {
        let number = integer(self.value);
        self.expect(number.is_some(), "integer", 0);
        visitor.visit_i64(number.unwrap_or_default())
    }

    fn deserialize_str<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Refused> {
        if self.value.is_number() || self.value.is_boolean() {
            self.fit.unquoted.push(self.fit.mismatch(type_name(self.value), "string"));
            *self.value = self.value.to_string().into();
        }
        self.expect(self.value.is_string(), "string", "");
        visitor.visit_str(self.value.as_str().unwrap_or_default())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refused> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Refused> {
        if name == "Quantity" {
            self.expect_quantity();
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Refused> {
        self.expect(self.value.is_array(), "array", Value::Array(Vec::new()));
        let items = items_mut(self.value, "").iter_mut().enumerate();
        visitor.visit_seq(Items { items, fit: self.fit })
    }

    fn deserialize_map<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Refused> {
        self.expect(self.value.is_object(), "object", serde_json::Map::new());
        visitor.visit_map(Entries { entries: map_at(self.value, &[]).iter_mut(), next: None, fit: self.fit })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refused> {
        if let Value::Object(map) = self.value {
            let strangers: Vec<String> =
                map.keys().filter(|key| !fields.contains(&key.as_str())).cloned().collect();
            for key in strangers {
                let path = format!("{}.{key}", self.fit.path).trim_start_matches('.').to_owned();
                let meant = fields.iter().find(|it| it.eq_ignore_ascii_case(&key) && !map.contains_key(**it));
                match meant.zip(map.remove(&key)) {
                    Some((field, value)) => {
                        map.insert((*field).to_owned(), value);
                        self.fit.miscased.push(path);
                    }
                    None => self.fit.unknown.push(path),
                }
            }
            map.retain(|_, value| !value.is_null());
        }
        self.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct enum
        identifier ignored_any
    }
}

struct Items<'a> {
    items: std::iter::Enumerate<std::slice::IterMut<'a, Value>>,
    fit: &'a mut Fit,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Refused;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Refused> {
        let Some((index, item)) = self.items.next() else { return Ok(None) };
        self.fit.descend(format_args!("[{index}]"), item, seed).map(Some)
    }
}

struct Entries<'a> {
    entries: serde_json::map::IterMut<'a>,
    next: Option<(&'a String, &'a mut Value)>,
    fit: &'a mut Fit,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Refused;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Refused> {
        self.next = self.entries.next();
        self.next.as_ref().map(|(key, _)| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Refused> {
        let (key, value) = self.next.take().ok_or(Refused)?;
        self.fit.descend(format_args!(".{key}"), value, seed)
    }
}
