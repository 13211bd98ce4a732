//! Helm repositories as catalogs on this machine, read as catalogd reads them.

use std::collections::BTreeMap;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow};
use olm_fbc::{Limits, helm};
use olm_image::{FileRef, ImageRef, WebLogin, charts};
use tokio::task::block_in_place;
use url::Url;

use super::content::Catalog;
use crate::registry::Registries;

const LARGEST_INDEX: u64 = 512 << 20;

/// The login for the server of an index. It comes from the environment, since others can read a command line.
pub fn login(index: &Url) -> Result<Option<WebLogin>> {
    let keys = ["username", "password", "token"];
    let given = keys.map(|key| Some((key, env::var(format!("OLM_REPOSITORY_{}", key.to_uppercase())).ok()?)));
    let given: BTreeMap<_, _> = given.into_iter().flatten().collect();
    let login = (!given.is_empty()).then(|| WebLogin::new(index, |key| Some(given.get(key)?.as_bytes())));
    login.transpose().map_err(|_| {
        anyhow!("set OLM_REPOSITORY_USERNAME and OLM_REPOSITORY_PASSWORD, or OLM_REPOSITORY_TOKEN")
    })
}

pub async fn of_index(url: &Url, registries: &Registries) -> Result<Catalog> {
    let index = registries
        .download(&FileRef { url: url.clone(), digest: None }, login(url)?.as_ref(), LARGEST_INDEX)
        .await?;
    let mut lines = Vec::new();
    let add = |name: &str, versions: Vec<_>| {
        lines.extend(helm::package(name, &versions, |chart| charts::locate(chart, url)));
        io::Result::Ok(())
    };
    let read =
        || helm::read_index(io::BufReader::new(olm_image::decompress(&index[..])?), Limits::default(), add);
    block_in_place(read).with_context(|| url.path().to_owned())?;
    spooled(&lines)
}

pub async fn of_repository(name: &ImageRef, registries: &Registries) -> Result<Catalog> {
    let puller = registries.puller(name).await;
    spooled(&puller.chart_package(name, &puller.chart_tags(name).await?).await?)
}

fn spooled(lines: &[u8]) -> Result<Catalog> {
    let spool = tempfile::tempdir()?;
    let path = spool.path().join("charts.json");
    fs::write(&path, lines)?;
    Catalog::spooled([("charts.json".to_owned(), path)].into(), spool)
}
