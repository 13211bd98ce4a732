//! The common functions of Kubernetes' CEL libraries for quantities, addresses and URLs.
//!
//! Where Go might answer otherwise, a function fails, which leaves the rule without a verdict. The kube-cel crate
//! would answer anyway: it reads URLs as browsers do, so `url('https://a:443').getPort()` is empty there.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, ExecutionError};
use regex::Regex;

use crate::Quantity;

type Text = Arc<String>;
type Object = Arc<dyn Opaque>;
type Answer<T> = Result<T, ExecutionError>;

/// An absolute path, or a URL with a plain host. Go is laxer.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^(?:/|(?<scheme>[a-zA-Z][a-zA-Z0-9+.-]{0,63})://(?:[[:word:].~:-]+@)?",
        r"(?<host>(?<name>[[:word:].-]{0,255})(?::(?<port>[0-9]{0,16}))?)(?:[/?]|$))",
        r"(?:[^\x00-\x1f\x7f%]|%[[:xdigit:]]{2})*$",
    ))
    .expect("the pattern is valid")
});

#[derive(Debug, PartialEq, Eq)]
struct Address(IpAddr);

/// The parts of a URL that rules can ask for.
#[derive(Debug)]
struct Url {
    text: Text,
    parts: [Text; 4],
}

const URL_PARTS: [(&str, &str); 4] =
    [("getScheme", "scheme"), ("getHost", "host"), ("getHostname", "name"), ("getPort", "port")];

impl PartialEq for Url {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Url {}

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &'static str {
        "kubernetes.Quantity"
    }
}

impl Opaque for Address {
    fn runtime_type_name(&self) -> &'static str {
        "net.IP"
    }
}

impl Opaque for Url {
    fn runtime_type_name(&self) -> &'static str {
        "kubernetes.URL"
    }
}

pub fn declare(context: &mut Context) -> Result<(), cel::DeclarationError> {
    context.add_function("isQuantity", |text: Text| Quantity::is_valid(&text))?;
    context.add_function("quantity", |text: Text| object(Quantity::parse(&text)))?;
    context.add_function("sign", |it: Object| Answer::Ok(cast::<Quantity>(&it)?.sign()))?;
    context.add_function("compareTo", |This(a), b| compare(&a, &b).map(|order| order as i64))?;
    context.add_function("isLessThan", |This(a), b| compare(&a, &b).map(Ordering::is_lt))?;
    context.add_function("isGreaterThan", |This(a), b| compare(&a, &b).map(Ordering::is_gt))?;

    context.add_function("isIP", |text: Text| address(&text).is_some())?;
    context.add_function("isCIDR", |text: Text| is_cidr(&text))?;
    context.add_function("ip", |text: Text| object(address(&text).map(Address)))?;
    context.add_function("family", |This(it): This<Object>| {
        Answer::Ok(if cast::<Address>(&it)?.0.is_ipv4() { 4_i64 } else { 6 })
    })?;

    context.add_function("isURL", |text: Text| {
        let is_relative = !text.contains(':') && !text.starts_with(['/', '*']);
        known(URL.is_match(&text).then_some(true).or(is_relative.then_some(false)))
    })?;
    context.add_function("url", |text: Text| object(url(&text)))?;
    for (index, (function, _)) in URL_PARTS.into_iter().enumerate() {
        let part = move |This(it): This<Object>| Answer::Ok(cast::<Url>(&it)?.parts[index].clone());
        context.add_function(function, part)?;
    }
    Ok(())
}

fn known<T>(answer: Option<T>) -> Answer<T> {
    answer.ok_or_else(|| ExecutionError::function_error("library", "no certain answer"))
}

fn object(value: Option<impl Opaque>) -> Answer<Object> {
    Ok(Arc::new(known(value)?))
}

fn cast<T: Opaque>(object: &Object) -> Answer<&T> {
    known(object.downcast_ref())
}

fn compare(a: &Object, b: &Object) -> Answer<Ordering> {
    Ok(cast::<Quantity>(a)?.cmp(cast(b)?))
}

/// Kubernetes refuses zones, leading zeros, and IPv4 addresses that are mapped to IPv6.
fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn is_cidr(text: &str) -> bool {
    text.split_once('/').is_some_and(|(network, length)| {
        let longest = address(network).map(|it| if it.is_ipv4() { 32 } else { 128 });
        length.parse::<u8>().is_ok_and(|bits| Some(bits) <= longest && bits.to_string() == length)
    })
}

/// The budget doesn't see into a URL, so it must be short. `url` takes what follows `//` for a host, unlike `isURL`.
fn url(text: &Text) -> Option<Url> {
    let found = URL.captures(text).filter(|_| text.len() <= 2048 && !text.starts_with("//"))?;
    let parts = URL_PARTS.map(|(_, group)| {
        let part = found.name(group).map_or("", |it| it.as_str());
        Arc::new(if group == "scheme" { part.to_ascii_lowercase() } else { part.to_owned() })
    });
    Some(Url { text: text.clone(), parts })
}
