//! Models, on one cluster and over several.

mod faults;
mod local;
mod stages;

use olm_e2e::{Cluster, EXTENSIONS};

fn extension(name: &str) -> String {
    format!("{EXTENSIONS}/{name}")
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    let squeezed = text.split(' ').filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ");
    parts.iter().for_each(|part| assert!(squeezed.contains(part), "{part:?} is not in:\n{text}"));
}

/// How many writes the hub's account has sent to a member, dry runs aside.
fn writes(member: &Cluster) -> usize {
    let is_write = |it: &&olm_e2e::Value| {
        it["verb"] != "get" && it["verb"] != "list" && !it["requestURI"].to_string().contains("dryRun")
    };
    member.requests_by("olm-hub").iter().filter(is_write).count()
}
