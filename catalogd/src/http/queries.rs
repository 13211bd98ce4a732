//! The routes that answer a question about a catalog, from its index.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use axum::{
    Extension,
    body::Body,
    extract::{Path, Request, State},
    response::Response,
};
use futures::StreamExt;
use http::{HeaderValue, Uri, header};
use itertools::Itertools;
use olm_fbc::{Icon, Summary, schema};
use serde::Serialize;

use super::{
    Api, Served,
    refusal::Refusal,
    reply::{self, JSON, JSON_LINES, Payload, Tagged},
};
use crate::{
    store::{Content, Digest, Fact, Filter, Slices},
    unsent::{ALLOWANCE, Share},
};

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;
/// Looking through this many entries of an index takes under a millisecond.
const QUICK_SCAN: usize = 8192;
/// An SVG opened by itself may draw, with its own styles, and do nothing else.
const ICON_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox";

type Answer = Result<Response, Refusal>;

pub async fn metas(State(api): State<Arc<Api>>, Extension(catalog): Served, request: Request) -> Answer {
    fn filter([schema, package, name]: &[Option<String>; 3]) -> Filter<'_> {
        Filter { schema: schema.as_deref(), package: package.as_deref(), name: name.as_deref() }
    }
    let (request, _) = request.into_parts();
    let wanted = parameters(&request.uri, ["schema", "package", "name"])?;
    let content = catalog.content.clone();
    let tag = question(&content, format_args!("metas {:?}", filter(&wanted)));
    let scanned = content.index().candidates(&filter(&wanted));
    let (blobs, share) =
        locate(&api, scanned, move || content.slices(content.select(&filter(&wanted)))).await?;
    let blobs = Tagged { tag, payload: Payload::Disk(blobs) };
    Ok(keeping(share, reply::answer(&api.cache, &catalog, &request.headers, JSON_LINES, blobs).await))
}

/// Runs `find`, which looks through `scanned` entries. Where the blobs are scattered, their list counts as unsent.
async fn locate(
    api: &Api,
    scanned: usize,
    find: impl FnOnce() -> Slices + Send + 'static,
) -> Result<(Slices, Option<Share>), Refusal> {
    let blobs = if scanned > QUICK_SCAN { api.cache.light_work(find).await? } else { find() };
    // Compression and hashing work on a copy.
    let share = match 2 * blobs.weight() {
        0..=ALLOWANCE => None,
        weight => Some(api.cache.unsent.claim(weight).ok_or(Refusal::Busy)?),
    };
    Ok((blobs, share))
}

/// The same response, whose body keeps `share`.
fn keeping(share: Option<Share>, response: Response) -> Response {
    let Some(share) = share else { return response };
    response.map(|body| {
        Body::from_stream(body.into_data_stream().inspect(move |_| {
            let _kept = &share;
        }))
    })
}

pub async fn package(
    State(api): State<Arc<Api>>,
    Extension(catalog): Served,
    Path((_, name)): Path<(String, String)>,
    request: Request,
) -> Answer {
    let (request, _) = request.into_parts();
    let [view] = parameters(&request.uri, ["view"])?;
    let content = catalog.content.clone();
    let scanned = content.index().package_candidates(&name);
    let (searched, wanted) = (content.clone(), name.clone());
    let (blobs, share) =
        locate(&api, scanned, move || searched.slices(searched.index().package(&wanted))).await?;
    let package = match view.as_deref() {
        Some(other) if other != "resolve" => {
            return Err(Refusal::BadRequest(format!("unknown view {other:?}: the only one is \"resolve\"")));
        }
        _ if blobs.length() == 0 => {
            return Err(Refusal::NotFound(format!("the catalog has no package {name:?}")));
        }
        None => {
            let tag = match content.known_package_digest(&name) {
                Some(known) => known,
                None => api.cache.light_work(move || content.package_digest(&name)).await??,
            };
            Tagged { tag, payload: Payload::Disk(blobs) }
        }
        Some(_) => {
            let key = (question(&content, format_args!("resolve {name}")), None);
            api.cache.get(key, blobs.length(), move |output| resolve_view(&content, &name, output)).await?
        }
    };
    Ok(keeping(share, reply::answer(&api.cache, &catalog, &request.headers, JSON_LINES, package).await))
}

fn resolve_view(content: &Content, package: &str, output: &mut dyn Write) -> io::Result<()> {
    let mut view = Vec::new();
    content.index().package(package).try_for_each(|entry| {
        view.clear();
        olm_fbc::resolve_view(&content.read(entry)?, &mut view);
        output.write_all(&view)
    })
}

pub async fn icon(
    State(api): State<Arc<Api>>,
    Extension(catalog): Served,
    Path((_, name)): Path<(String, String)>,
    request: Request,
) -> Answer {
    let (request, _) = request.into_parts();
    let [] = parameters(&request.uri, [])?;
    let (content, cache) = (catalog.content.clone(), api.cache.clone());
    let decode = move || {
        let filter = Filter { schema: Some(schema::PACKAGE), name: Some(&name), package: None };
        let line = content.select(&filter).last().map(|entry| content.read(entry)).transpose()?;
        let icon = line.as_deref().and_then(Icon::of_package);
        let image =
            icon.ok_or_else(|| Refusal::NotFound(format!("there is no icon of package {name:?}")))?.decode();
        let image =
            image.map_err(|why| Refusal::NotFound(format!("package {name:?} has no usable icon: {why}")))?;
        let tag = Digest::of_stream(image.media_type.as_bytes().chain(image.bytes.as_slice()))?;
        Ok::<_, Refusal>((image.media_type, cache.share(tag, &image.bytes)?))
    };
    let (media_type, icon) = api.cache.light_work(decode).await??;
    let mut response = reply::answer(&api.cache, &catalog, &request.headers, media_type, icon).await;
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(ICON_POLICY));
    Ok(response)
}

#[derive(Serialize)]
struct Page<'a> {
    packages: Vec<&'a Summary>,
    total: usize,
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

pub async fn packages(State(api): State<Arc<Api>>, Extension(catalog): Served, request: Request) -> Answer {
    let (request, _) = request.into_parts();
    let [words, limit, resume] = parameters(&request.uri, ["q", "limit", "continue"])?;
    let (content, words) = (catalog.content.clone(), words.unwrap_or_default());
    let limit = match limit.map(|limit| limit.parse::<usize>()) {
        None => DEFAULT_PAGE,
        Some(Ok(limit @ 1..)) => limit.min(LARGEST_PAGE),
        Some(_) => return Err(Refusal::BadRequest("\"limit\" must be a positive whole number".into())),
    };
    let start = resume.map(|token| page_start(&content, &token)).transpose()?.unwrap_or(0);
    let key = (question(&content, format_args!("packages {start} {limit} {words}")), None);
    let list = move |output: &mut dyn Write| {
        let hits = olm_fbc::search(content.summaries(), &words);
        let end = start.saturating_add(limit);
        let page = Page {
            packages: hits.iter().skip(start).take(limit).map(|hit| hit.summary).collect(),
            total: hits.len(),
            next: (end < hits.len()).then(|| format!("{end}.{}", content.digest().hex())),
        };
        write_json(output, &page)
    };
    let page = api.cache.get(key, 0, list).await?;
    Ok(reply::answer(&api.cache, &catalog, &request.headers, JSON, page).await)
}

/// A token names the content too, so that pages of different catalogs are never joined.
fn page_start(content: &Content, token: &str) -> Result<usize, Refusal> {
    match token.split_once('.').and_then(|(start, hex)| Some((start.parse().ok()?, Digest::from_hex(hex)?))) {
        Some((start, digest)) if digest == content.digest() => Ok(start),
        Some(_) => Err(Refusal::StalePage),
        None => Err(Refusal::BadRequest("\"continue\" must be the value from the previous page".into())),
    }
}

#[derive(Serialize)]
struct Providers<'a> {
    providers: Vec<Provider<'a>>,
}

#[derive(Serialize)]
struct Provider<'a> {
    package: &'a str,
    bundle: &'a str,
}

pub async fn providers(State(api): State<Arc<Api>>, Extension(catalog): Served, request: Request) -> Answer {
    let (request, _) = request.into_parts();
    let wanted = parameters(&request.uri, ["group", "version", "kind", "label", "property"])?;
    let content = catalog.content.clone();
    let key = (question(&content, format_args!("providers {wanted:?}")), None);
    let [group, version, kind, label, property] = wanted;
    let api_parts = [group, version, kind];
    let by_api = api_parts.iter().any(Option::is_some);
    let kinds_of_question =
        [by_api, label.is_some(), property.is_some()].into_iter().filter(|&asked| asked).count();
    if kinds_of_question > 1 {
        return Err(Refusal::BadRequest("ask for an API, a label or a property, and not for several".into()));
    }
    let holds = move |fact: &Fact| match fact {
        Fact::Api { group, version, kind } => {
            let mut parts = api_parts.iter().zip([group, version, kind]);
            by_api && parts.all(|(wanted, found)| wanted.as_ref().is_none_or(|wanted| wanted == found))
        }
        Fact::Label(found) => label.as_ref() == Some(found),
        Fact::Property(found) => property.as_ref() == Some(found),
    };
    let list = move |output: &mut dyn Write| {
        let bundles = match kinds_of_question {
            0 => content.select(&Filter { schema: Some(schema::BUNDLE), ..Filter::default() }).collect_vec(),
            _ => content.index().holders(holds).collect(),
        };
        let providers = bundles.iter().map(|entry| Provider { package: &entry.package, bundle: &entry.name });
        write_json(output, &Providers { providers: providers.collect() })
    };
    let providers = api.cache.get(key, 0, list).await?;
    Ok(reply::answer(&api.cache, &catalog, &request.headers, JSON, providers).await)
}

/// The first value of each of these parameters. As upstream has it, an empty one is none, and any other
/// parameter is an error.
fn parameters<const N: usize>(uri: &Uri, names: [&str; N]) -> Result<[Option<String>; N], Refusal> {
    let mut values = [const { None }; N];
    for (name, value) in url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        let Some(position) = names.iter().position(|known| *known == name) else {
            return Err(Refusal::BadRequest(format!(
                "unknown parameter {name:?}: this route takes {names:?}"
            )));
        };
        values[position].get_or_insert_with(|| value.into_owned());
    }
    Ok(values.map(|value| value.filter(|value| !value.is_empty())))
}

/// Identifies an answer before it is made: the same question of the same content has the same one.
fn question(content: &Content, about: std::fmt::Arguments) -> Digest {
    Digest::of(format!("{} {about}", content.digest()))
}

fn write_json(output: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *output, value)?;
    output.write_all(b"\n")
}
