//! Writes the files that send pulls to the mirror: for CRI-O, Podman and olm-rs, and for containerd.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

use super::destination::location;
use crate::atomic;

const TABLE: &str = "[[registry]]";

/// What an earlier run wrote for other registries stays, so one folder can serve several catalogs.
pub fn write(folder: &Path, prefix: &str, registries: BTreeSet<&str>) -> Result<()> {
    let conf = folder.join("registries.conf");
    let old = match fs::read_to_string(&conf) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read {}", conf.display()))?,
    };
    let mut parts = old.split(TABLE);
    let preamble = parts.next().unwrap_or_default();
    let mut tables: Vec<_> = parts.map(|table| format!("{TABLE}{}\n\n", table.trim_end())).collect();
    let mut files = Vec::new();
    for registry in registries {
        let (own, mirror) = (format!("location = {registry:?}"), location(prefix, registry));
        let table = format!("{TABLE}\n{own}\n\n[[registry.mirror]]\nlocation = {mirror:?}\n\n");
        match tables.iter_mut().find(|table| table.lines().any(|line| line.trim() == own)) {
            // It may have been edited since, to block the source, say.
            Some(known) if known.contains(&format!("{mirror:?}")) => {}
            Some(known) => *known += &format!("[[registry.mirror]]\nlocation = {mirror:?}\n\n"),
            None => tables.push(table),
        }
        files.push((
            folder.join("certs.d").join(registry).join("hosts.toml"),
            hosts(registry, &mirror).into(),
        ));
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
