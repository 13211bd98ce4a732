//! Writes the files that send pulls to the mirror: for CRI-O, Podman and olm-rs, and for containerd.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use olm_image::ImageRef;

use super::destination::{flattened, location, repository};
use crate::atomic;
use crate::terminal::note;

const TABLE: &str = "[[registry]]";

/// What an earlier run wrote for other registries stays, so one folder can serve several catalogs.
pub fn write<'a>(
    folder: &Path,
    prefix: &str,
    images: impl Iterator<Item = &'a ImageRef>,
    max_depth: Option<usize>,
) -> Result<()> {
    // A whole registry maps to one path. A flattened repository needs a table of its own.
    let mut mirrors = BTreeMap::new();
    for image in images {
        match flattened(prefix, image, max_depth)? {
            Some(name) => mirrors.insert(repository(image), name),
            None => mirrors.insert(image.registry().to_owned(), location(prefix, image.registry())),
        };
    }
    if mirrors.keys().any(|source| source.contains('/')) {
        note!("warning: containerd cannot follow flattened paths; only registries.conf has them");
    }
    let conf = folder.join("registries.conf");
    let old = match fs::read_to_string(&conf) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read {}", conf.display()))?,
    };
    let mut parts = old.split(TABLE);
    let preamble = parts.next().unwrap_or_default();
    let mut tables: Vec<_> = parts.map(|table| format!("{TABLE}{}\n\n", table.trim_end())).collect();
    let mut files = Vec::new();
    for (source, mirror) in mirrors {
        let own = format!("location = {source:?}");
        let table = format!("{TABLE}\n{own}\n\n[[registry.mirror]]\nlocation = {mirror:?}\n\n");
        match tables.iter_mut().find(|table| table.lines().any(|line| line.trim() == own)) {
            // It may have been edited since, to block the source, say.
            Some(known) if known.contains(&format!("{mirror:?}")) => {}
            Some(known) => *known += &format!("[[registry.mirror]]\nlocation = {mirror:?}\n\n"),
            None => tables.push(table),
        }
        if !source.contains('/') {
            files.push((
                folder.join("certs.d").join(&source).join("hosts.toml"),
                hosts(&source, &mirror).into(),
            ));
        }
    }
    files.push((conf, format!("{preamble}{}\n", tables.concat().trim_end()).into()));
    atomic::write_all(files)
}

fn hosts(registry: &str, mirror: &str) -> String {
    let server = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
    let api = mirror.replacen('/', "/v2/", 1);
    format!(
        "server = \"https://{server}\"\n\n[host.\"https://{api}\"]\n\
         capabilities = [\"pull\", \"resolve\"]\noverride_path = true\n"
    )
}
