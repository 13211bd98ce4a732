//! The string formats that the API server enforces.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use k8s_openapi::ByteString;
use k8s_openapi::jiff::civil::Date;
use serde::Deserialize;
use serde_json::Value;

use super::pattern::Patterns;
use crate::names::{is_label, is_subdomain};

/// An absolute path, or a URL with a host.
const URI: &str = concat!(
    r"^(/|[a-zA-Z][a-zA-Z0-9+.-]*://([\w.~-]+(:[\w.~-]*)?@)?[\w.-]*(:\d*)?([/?]|$))",
    r"([^\x00-\x1f\x7f%]|%[[:xdigit:]]{2})*$",
);

/// Whether `text` has the format, or `None` if we cannot tell.
///
/// Go's parsers accept more odd spellings than these do, so for the loosely defined formats a miss is no
/// proof of a fault.
pub fn holds(format: &str, text: &str, patterns: &Patterns) -> Option<bool> {
    let matches = |pattern: &str| patterns.matches(pattern, text);
    let surely = |pattern: &str| matches(pattern).filter(|matched| *matched);
    let uuid = |version: &str, variant: &str| {
        let hex = "[0-9a-f]";
        matches(&format!(
            "(?i)^{hex}{{8}}-?{hex}{{4}}-?{version}{hex}{{3}}-?{variant}{hex}{{3}}-?{hex}{{12}}$"
        ))
    };
    match format.replace('-', "").as_str() {
        "date" => Some(is_date(text)),
        "datetime" => Some(
            matches(r"(?i)^.{10}t([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(z|[+-]\d\d:\d\d)$")?
                && text.get(..10).is_some_and(is_date),
        ),
        "duration" => surely(r"^[+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h|d|w))+)$"),
        "byte" => Some(bytes(text).is_some_and(|bytes| !bytes.is_empty())),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok().then_some(true),
        "ipv6" => Some(text.parse::<Ipv6Addr>().is_ok()),
        "cidr" => (is_cidr(text) && !text.contains('+')).then_some(true),
        "mac" => surely(r"(?i)^([0-9a-f]{2}(:[0-9a-f]{2}){5}|[0-9a-f]{2}(-[0-9a-f]{2}){5})$"),
        "hostname" => surely(r"(?i)^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.)*[a-z]{2,63}$|^[a-z0-9]{1,63}$")
            .filter(|_| text.len() <= 255),
        "email" => surely(r"^[\w+-]+(\.[\w+-]+)*@[\w-]+(\.[\w-]+)*$"),
        "uri" => surely(URI),
        "uuid" => uuid("[0-9a-f]", "[0-9a-f]"),
        "uuid3" => uuid("3", "[0-9a-f]"),
        "uuid4" => uuid("4", "[89ab]"),
        "uuid5" => uuid("5", "[89ab]"),
        "bsonobjectid" => matches("^[[:xdigit:]]{24}$"),
        "hexcolor" => matches("^#?([[:xdigit:]]{3}|[[:xdigit:]]{6})$"),
        "k8sshortname" => Some(is_label(text)),
        "k8slongname" => Some(is_subdomain(text)),
        "isbn" | "isbn10" | "isbn13" | "creditcard" | "ssn" | "rgbcolor" => None,
        // The API server ignores the formats that it doesn't know.
        _ => Some(true),
    }
}

/// Decodes base64.
pub fn bytes(text: &str) -> Option<Vec<u8>> {
    ByteString::deserialize(Value::from(text)).ok().map(|bytes| bytes.0)
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<Date>().is_ok()
}

fn is_cidr(text: &str) -> bool {
    text.split_once('/').is_some_and(|(address, bits)| match (address.parse(), bits.parse::<u8>()) {
        (Ok(IpAddr::V4(_)), Ok(bits)) => bits <= 32,
        (Ok(IpAddr::V6(_)), Ok(bits)) => bits <= 128,
        _ => false,
    })
}
