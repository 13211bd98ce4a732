//! What a YAML scalar means to go-yaml v2, which mostly follows YAML 1.1.

use std::borrow::Cow;

use granit_parser::Tag;

use super::error::excerpt;
use super::tree::{Kind, Node, Tree};
use super::{Cause, number};
use crate::model::from_base64;

pub enum Scalar<'a> {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f64),
    /// Dates and times stay text too.
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    /// `plain` is whether it was written without quotes or a block indicator.
    pub fn resolve(text: &'a str, plain: bool, tag: Option<&Tag>) -> Result<Self, Cause> {
        let Some(tag) = tag else {
            return Ok(if plain { Self::untagged(text) } else { Self::Text(text.into()) });
        };
        let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
        let mismatch = || Cause::Invalid(format!("{} is not a valid !!{name}", excerpt(text)));
        match (name.as_ref(), Self::untagged(text)) {
            ("null", value @ Self::Null)
            | ("bool", value @ Self::Boolean(_))
            | ("int", value @ Self::Integer(_))
            | ("float", value @ Self::Float(_)) => Ok(value),
            ("float", Self::Integer(value)) => Ok(Self::Float(value as f64)),
            ("null" | "bool" | "int" | "float", _) => Err(mismatch()),
            ("binary", _) => {
                let bytes = from_base64(text).map_err(|_| mismatch())?;
                Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned().into()))
            }
            _ => Ok(Self::Text(text.into())),
        }
    }

    fn untagged(text: &'a str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Self::Boolean(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
                Self::Boolean(false)
            }
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => numeric(text).unwrap_or(Self::Text(text.into())),
        }
    }

    pub fn into_value(self, tree: &mut Tree) -> Result<Node, Cause> {
        match self {
            Self::Null => tree.literal(Kind::Null, b"null"),
            Self::Boolean(value) => tree.literal(Kind::Boolean, if value { b"true" } else { b"false" }),
            Self::Integer(value) => tree.literal(Kind::Number, value.to_string().as_bytes()),
            Self::Float(value) if value.is_finite() => {
                tree.literal(Kind::Number, number::format(value).as_bytes())
            }
            Self::Float(_) => {
                Err(Cause::invalid("JSON has no .inf or .nan; put it in quotes to mean the text"))
            }
            Self::Text(text) => tree.string(&text),
        }
    }

    /// JSON's keys are strings, so `on:` becomes `"true"`.
    pub fn into_key(self, tree: &mut Tree) -> Result<Node, Cause> {
        match self {
            Self::Null => {
                Err(Cause::invalid("a key cannot be empty or null; put it in quotes to mean the text"))
            }
            Self::Boolean(value) => tree.string(&value.to_string()),
            Self::Integer(value) => tree.string(&value.to_string()),
            Self::Float(value) => tree.string(&number::format_key(value)),
            Self::Text(text) => tree.string(&text),
        }
    }
}

fn numeric(text: &str) -> Option<Scalar<'static>> {
    let digits: Cow<str> = match text.bytes().next()? {
        b'0'..=b'9' | b'+' | b'-' if text.contains('_') => text.replace('_', "").into(),
        b'0'..=b'9' | b'+' | b'-' | b'.' => text.into(),
        _ => return None,
    };
    // Beyond go-yaml's floats, Rust reads only spellings of infinity and NaN.
    let float = || digits.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Float);
    integer(&digits).map(Scalar::Integer).or_else(float)
}

/// Go's `ParseInt` with base 0, and then its `ParseUint`.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if text.starts_with('-') { -magnitude } else { magnitude };
    (unsigned.len() == text.len() || i64::try_from(value).is_ok()).then_some(value)
}
