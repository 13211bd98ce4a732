//! The catalog page, and the icons on it.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::ClusterCatalog;
use parking_lot::Mutex;
use serde::Deserialize;

use super::Shared;
use super::page::{Choice, Input, Reply, choices, link, show};
use crate::catalogs;
use crate::catalogs::is_serving;
use crate::connection::Connection;
use crate::extensions;
use crate::packages;
use crate::packages::{Hit, Hits, Scope};
use crate::terminal::brief;

const PAGE: usize = 60;
/// A replica of catalogd that lags behind a catalog's status is not believed for longer than this.
const FRESH: Duration = Duration::from_secs(60);
/// For an SVG icon that is opened as a page. In an `img`, a browser runs and loads nothing anyway.
const ICON_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox";
const ICON_TYPES: [&str; 5] = ["image/png", "image/svg+xml", "image/jpeg", "image/gif", "image/webp"];

/// The summaries of all packages, kept until a catalog changes so that typing asks catalogd nothing.
#[derive(Default)]
pub struct Shelf(Mutex<Option<Arc<Stock>>>);

struct Stock {
    read: Instant,
    catalogs: Vec<ClusterCatalog>,
    hits: Hits,
}

impl Shelf {
    async fn stock(&self, cluster: &Connection) -> Result<Arc<Stock>> {
        let catalogs = catalogs::list(cluster, "").await?;
        let holds = |it: &Arc<Stock>| {
            it.read.elapsed() < FRESH && it.hits.warnings.is_empty() && it.catalogs == catalogs
        };
        if let Some(stock) = self.last().filter(holds) {
            return Ok(stock);
        }
        let hits = match catalogs.iter().any(is_serving) {
            true => packages::search(cluster, "", &Scope::default()).await?,
            false => Hits::default(),
        };
        Ok(self.0.lock().insert(Arc::new(Stock { read: Instant::now(), catalogs, hits })).clone())
    }

    fn last(&self) -> Option<Arc<Stock>> {
        self.0.lock().clone()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    catalog: String,
    category: String,
    /// `installed`, `available`, or empty for both.
    state: String,
    page: String,
}

impl Filter {
    fn admits(&self, hit: &Hit, installed: bool) -> bool {
        (self.catalog.is_empty() && (installed || !hit.is_repeat) || self.catalog == hit.catalog)
            && (self.category.is_empty() || hit.summary.categories.contains(&self.category))
            && self.state != if installed { "available" } else { "installed" }
    }

    fn at(&self, page: usize) -> String {
        let Self { q, catalog, category, state, .. } = self;
        let page = page.to_string();
        link(
            "./",
            &[("q", q), ("catalog", catalog), ("category", category), ("state", state), ("page", &page)],
        )
    }
}

/// A package's icon, over its initial for when it has none.
pub struct Emblem {
    pub icon: Option<String>,
    pub initial: String,
    pub hue: u8,
}

impl Emblem {
    pub fn new(catalog: &str, package: &str, title: &str, has_icon: bool) -> Self {
        Self {
            icon: has_icon.then(|| link("icon", &[("catalog", catalog), ("name", package)])),
            initial: title
                .chars()
                .filter(|it| it.is_alphanumeric())
                .take(1)
                .flat_map(char::to_uppercase)
                .collect(),
            hue: package.bytes().fold(0, u8::wrapping_add) % 6,
        }
    }
}

struct Card {
    link: String,
    emblem: Emblem,
    title: String,
    provider: String,
    description: String,
    version: String,
    catalog: String,
    installed: bool,
    deprecated: bool,
}

impl Card {
    fn new(Hit { catalog, summary, .. }: &Hit, installed: bool) -> Self {
        let title =
            brief(if summary.display_name.is_empty() { &summary.name } else { &summary.display_name }, 80);
        let channel = summary.channels.iter().find(|it| it.name == summary.default_channel);
        Self {
            link: link("package", &[("name", &summary.name), ("catalog", catalog)]),
            emblem: Emblem::new(catalog, &summary.name, &title, summary.has_icon),
            title,
            provider: brief(&summary.provider, 60),
            description: brief(&summary.description, 200),
            version: channel.map(|it| brief(&it.version, 40)).unwrap_or_default(),
            catalog: catalog.clone(),
            installed,
            deprecated: summary.deprecation.is_some(),
        }
    }
}

#[derive(Template)]
#[template(path = "browse.html")]
struct Browse<'a> {
    text: &'a str,
    catalogs: Vec<Choice>,
    categories: Vec<Choice>,
    states: Vec<Choice>,
    warnings: &'a [String],
    unserved: Option<String>,
    is_bare: bool,
    total: usize,
    cards: Vec<Card>,
    page: usize,
    pages: usize,
    previous: Option<String>,
    next: Option<String>,
}

pub async fn page(State(console): Shared, Input(filter): Input<Filter>) -> Reply {
    let (stock, extensions) =
        tokio::join!(console.shelf.stock(&console.cluster), extensions::list(&console.cluster, ""));
    // Browsing takes no right to list extensions.
    let (stock, extensions) = (stock?, extensions.unwrap_or_default());
    let listed = extensions.iter().filter(|it| it.spec.source.catalog.is_some());
    let installed: HashSet<_> = listed
        .filter_map(|it| Some((it.spec.package(), it.status.as_ref()?.install.as_ref()?.catalog.as_deref())))
        .collect();
    // What upstream installed has no record of its catalog.
    let is_installed = |hit: &Hit| {
        [Some(&*hit.catalog), None].iter().any(|from| installed.contains(&(&*hit.summary.name, *from)))
    };
    let asked = stock.catalogs.iter().find(|it| it.name_any() == filter.catalog);
    let unserved = (!filter.catalog.is_empty() && !asked.is_some_and(is_serving))
        .then(|| super::catalogs::unserved(&filter.catalog, asked));
    let all = &stock.hits.packages;
    let found = (all.iter().filter(|hit| filter.admits(hit, is_installed(hit))))
        .filter_map(|hit| Some((olm_fbc::search([&hit.summary], &filter.q).first()?.score, hit)))
        .sorted_by_key(|(score, _)| Reverse(*score));
    let (total, pages) = (found.len(), found.len().div_ceil(PAGE).max(1));
    let page = filter.page.parse().unwrap_or(1).clamp(1, pages);
    let options = |any: &str, names: Vec<&String>, chosen: &String| {
        let names = names.into_iter().chain([chosen]).filter(|it| !it.is_empty()).sorted().dedup();
        choices(
            [("", any.to_owned())].into_iter().chain(names.map(|it| (it.as_str(), brief(it, 40)))),
            chosen,
        )
    };
    let categories = all.iter().flat_map(|it| &it.summary.categories).collect();
    let states = [("", "Installed or not"), ("installed", "Installed"), ("available", "Not installed")];
    show(&Browse {
        text: &filter.q,
        catalogs: options("All catalogs", all.iter().map(|it| &it.catalog).collect(), &filter.catalog),
        categories: options("All categories", categories, &filter.category),
        states: choices(states, &filter.state),
        warnings: &stock.hits.warnings,
        unserved,
        is_bare: all.is_empty(),
        total,
        cards: found
            .skip((page - 1) * PAGE)
            .take(PAGE)
            .map(|(_, hit)| Card::new(hit, is_installed(hit)))
            .collect(),
        page,
        pages,
        previous: (page > 1).then(|| filter.at(page - 1)),
        next: (page < pages).then(|| filter.at(page + 1)),
    })
}

#[derive(Deserialize)]
pub struct IconOf {
    catalog: String,
    name: String,
}

pub async fn icon(State(console): Shared, Input(wanted): Input<IconOf>) -> Reply {
    let is_wanted = |it: &&ClusterCatalog| it.name_any() == wanted.catalog && is_serving(it);
    let catalog = match console.shelf.last().and_then(|it| it.catalogs.iter().find(is_wanted).cloned()) {
        Some(known) => known,
        None => catalogs::get(&console.cluster, &wanted.catalog).await?,
    };
    let icon = console.cluster.catalogd.icon(&catalog, &wanted.name).await.context("cannot read the icon")?;
    let Some((media_type, bytes)) = icon.filter(|(media_type, _)| ICON_TYPES.contains(&media_type.as_str()))
    else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let headers = [
        (CONTENT_TYPE, media_type.as_str()),
        (CONTENT_SECURITY_POLICY, ICON_POLICY),
        (CACHE_CONTROL, "private, max-age=600"),
    ];
    Ok((headers, bytes).into_response())
}
