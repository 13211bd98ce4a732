//! Turns bytes and their tag into the response that a request's headers call for.

use std::{io, sync::Arc};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::{Buf, Bytes};
use headers::{ContentRange, HeaderMapExt};
use http::{HeaderMap, HeaderValue, StatusCode, header};

use super::{
    cache::Cache,
    conditions::{Part, Validators},
    negotiate,
};
use crate::{
    store::{Catalog, Digest, Encoding, Slices},
    unsent::Unsent,
};

pub const JSON: &str = "application/json";
pub const JSON_LINES: &str = "application/jsonl";

#[derive(Clone, Debug)]
pub enum Payload {
    Memory(Bytes),
    Disk(Slices),
}

impl Payload {
    pub fn length(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(slices) => slices.length(),
        }
    }

    fn reader(self) -> Box<dyn io::Read> {
        match self {
            Self::Memory(bytes) => Box::new(bytes.reader()),
            Self::Disk(slices) => Box::new(slices),
        }
    }
}

/// Bytes, with a tag that no other bytes have.
#[derive(Clone, Debug)]
pub struct Tagged {
    pub tag: Digest,
    pub payload: Payload,
}

/// Sends a whole catalog, or a range of it, from a stored form.
pub async fn all(unsent: &Unsent, catalog: &Catalog, request: &HeaderMap) -> Response {
    let (content, plain) = (&catalog.content, catalog.content.all());
    let wanted =
        negotiate::encoding(request, plain.length()).filter(|_| !wants_plain_range(catalog, request));
    let (encoding, tag, bytes) = match wanted {
        Some(encoding) if let Some(form) = content.form(encoding).await => (wanted, form.digest, form.bytes),
        _ => (None, content.digest(), plain),
    };
    let validators = Validators::new(tag, catalog.origin.unpacked);
    if let Some(status) = validators.refusal(request) {
        return describe(status.into_response(), &validators);
    }
    let length = bytes.length();
    let mut response = match validators.part(request, length) {
        Part::Whole => body(unsent, Payload::Disk(bytes), JSON_LINES, encoding),
        Part::Range(range) => {
            let mut response = body(unsent, Payload::Disk(bytes.narrow(range.clone())), JSON_LINES, encoding);
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            ContentRange::bytes(range, length)
                .into_iter()
                .for_each(|h| response.headers_mut().typed_insert(h));
            response
        }
        Part::Unsatisfiable => {
            let text = format!("the range is outside the {length} bytes that there are\n");
            let mut response = (StatusCode::RANGE_NOT_SATISFIABLE, text).into_response();
            response.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(length));
            response
        }
    };
    response.headers_mut().insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    describe(response, &validators)
}

/// Many HTTP libraries offer gzip unasked, and could do nothing with the middle of a gzip stream. So
/// a range is of the plain bytes, unless `If-Range` names another tag: that resumes a compressed form.
fn wants_plain_range(catalog: &Catalog, request: &HeaderMap) -> bool {
    let other_tag = |value: &HeaderValue| {
        value.as_bytes().starts_with(b"\"") && *value != format!("\"{}\"", catalog.content.digest())
    };
    request.contains_key(header::RANGE) && !request.get(header::IF_RANGE).is_some_and(other_tag)
}

/// Sends the answer to a query, compressed by way of the cache.
pub async fn answer(
    cache: &Arc<Cache>,
    catalog: &Catalog,
    request: &HeaderMap,
    media_type: &'static str,
    Tagged { tag, payload }: Tagged,
) -> Response {
    let length = payload.length();
    if let Some(encoding) = negotiate::encoding(request, length) {
        let validators = Validators::new(format_args!("{tag}-{}", encoding.name()), catalog.origin.unpacked);
        if let Some(status) = validators.refusal(request) {
            return describe(status.into_response(), &validators);
        }
        let plain = payload.clone();
        let encode = move |output: &mut dyn io::Write| encoding.encode(plain.reader(), length, output);
        match cache.get((tag, Some(encoding)), length, encode).await {
            Ok(encoded) => {
                return describe(
                    body(&cache.unsent, encoded.payload, media_type, Some(encoding)),
                    &validators,
                );
            }
            // The plain bytes need no room on the disk.
            Err(error) => tracing::warn!(%error, "cannot compress a reply"),
        }
    }
    let validators = Validators::new(tag, catalog.origin.unpacked);
    let refusal = validators.refusal(request).map(IntoResponse::into_response);
    describe(refusal.unwrap_or_else(|| body(&cache.unsent, payload, media_type, None)), &validators)
}

fn body(unsent: &Unsent, payload: Payload, media_type: &'static str, encoding: Option<Encoding>) -> Response {
    let length = payload.length();
    let mut response = Response::new(match payload {
        Payload::Memory(bytes) => Body::from(bytes),
        Payload::Disk(slices) => Body::from_stream(unsent.stream(slices)),
    });
    let headers = response.headers_mut();
    headers.reserve(12);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    headers.insert(header::CONTENT_LENGTH, length.into());
    if let Some(encoding) = encoding {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(encoding.name()));
    }
    response
}

fn describe(mut response: Response, validators: &Validators) -> Response {
    validators.describe(response.headers_mut());
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    response
}
