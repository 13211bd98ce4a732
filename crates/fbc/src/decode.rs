//! Decodes JSON into types as Go does: keys match in any case, and `null` is the same as absent.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde_json::value::RawValue;

/// Only constraints are recursive, and this keeps them off the end of the stack.
const MAX_DEPTH: usize = 100;

/// Why some JSON does not fit its type, and where in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DecodeError {
    path: String,
    message: String,
}

impl DecodeError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { path: String::new(), message: message.to_string() }
    }

    /// Places the error below a key or an `[index]`.
    pub(crate) fn within(mut self, step: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{step}{dot}{}", self.path);
        self
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path:?} {}", self.message),
        }
    }
}

impl de::Error for DecodeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(format_args!("is invalid: {message}"))
    }
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(format_args!("is not valid JSON: {error}"))
    }
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, DecodeError> {
    T::deserialize(Decoder { raw, depth: 0 })
}

/// For fields that are only shown: a value of the wrong type counts as absent.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(T::deserialize(deserializer).unwrap_or_default())
}

/// For Go's optional strings, where empty means absent.
pub(crate) fn non_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty()))
}

/// An object's members in order, with their values unparsed.
pub(crate) struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    pub fn of(raw: &'a RawValue) -> Option<Self> {
        serde_json::from_str(raw.get()).ok()
    }

    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| *value)
    }

    /// Empty unless the member is a string.
    pub fn text(&self, key: &str) -> String {
        self.get(key).and_then(|value| decode(value).ok()).unwrap_or_default()
    }

    pub fn decode<T: Deserialize<'a>>(&self) -> Result<T, DecodeError> {
        T::deserialize(Object { members: &self.0, depth: 0 })
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some((Key(key), value)) = map.next_entry()? {
                    members.push((key, value));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    raw: &'a RawValue,
    depth: usize,
}

impl Decoder<'_> {
    fn expect(self, wanted: &str) -> Result<(), DecodeError> {
        let found = match self.raw.get().bytes().next() {
            Some(b'{') => "an object",
            Some(b'[') => "a list",
            Some(b'"') => "a string",
            Some(b't' | b'f') => "a boolean",
            Some(b'n') => "null",
            _ => "a number",
        };
        if found != wanted {
            return Err(DecodeError::new(format_args!("must be {wanted}, found {found}")));
        }
        if self.depth > MAX_DEPTH {
            return Err(DecodeError::new(format_args!("is nested more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }
}

impl<'de> Deserializer<'de> for Decoder<'de> {
    type Error = DecodeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        self.raw.deserialize_any(visitor).map_err(de::Error::custom)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        self.expect("a boolean")?;
        self.deserialize_any(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        if self.raw.get() == "null" {
            return visitor.visit_borrowed_str("");
        }
        self.expect("a string")?;
        self.deserialize_any(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        if self.raw.get() == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// This is how `RawValue` asks for its text.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        Ok(self.raw.deserialize_newtype_struct(name, visitor)?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        self.expect("a list")?;
        let items: Vec<&RawValue> = serde_json::from_str(self.raw.get())?;
        visitor.visit_seq(Items { items: items.into_iter().enumerate(), depth: self.depth + 1 })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        self.expect("an object")?;
        let Members(members) = serde_json::from_str(self.raw.get())?;
        Object { members: &members, depth: self.depth }.deserialize_struct(name, fields, visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct map
        enum identifier
    }
}

struct Items<'a> {
    items: std::iter::Enumerate<std::vec::IntoIter<&'a RawValue>>,
    depth: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = DecodeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, DecodeError> {
        let Some((index, raw)) = self.items.next() else { return Ok(None) };
        let item = seed.deserialize(Decoder { raw, depth: self.depth });
        item.map(Some).map_err(|error| error.within(&format!("[{index}]")))
    }
}

struct Object<'m, 'a> {
    members: &'m [(Cow<'a, str>, &'a RawValue)],
    depth: usize,
}

impl<'de> Deserializer<'de> for Object<'_, 'de> {
    type Error = DecodeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        // Backwards, since the last of two spellings of one field wins.
        let mut seen = vec![false; fields.len()];
        let members =
            self.members.iter().rev().filter(|(_, raw)| raw.get() != "null").filter_map(|(key, raw)| {
                match fields.iter().position(|field| field.eq_ignore_ascii_case(key)) {
                    Some(at) => (!std::mem::replace(&mut seen[at], true)).then_some((fields[at], *raw)),
                    None => Some((key.as_ref(), *raw)),
                }
            });
        visitor.visit_map(Fields { members, current: ("", RawValue::NULL), depth: self.depth + 1 })
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct Fields<'m, 'a, I> {
    members: I,
    current: (&'m str, &'a RawValue),
    depth: usize,
}

impl<'m, 'de, I: Iterator<Item = (&'m str, &'de RawValue)>> de::MapAccess<'de> for Fields<'m, 'de, I> {
    type Error = DecodeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, DecodeError> {
        let Some(member) = self.members.next() else { return Ok(None) };
        self.current = member;
        seed.deserialize(member.0.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, DecodeError> {
        let (key, raw) = self.current;
        seed.deserialize(Decoder { raw, depth: self.depth }).map_err(|error| error.within(key))
    }
}
