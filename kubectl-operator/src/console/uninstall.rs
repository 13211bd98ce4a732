//! Uninstalling: what would go, and the write.

use anyhow::Result;
use askama::Template;
use axum::extract::State;
use axum::response::Response;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::DataPolicy;
use serde::Deserialize;

use super::Shared;
use super::access::denial;
use super::failure::plainly;
use super::installed::operand_rows;
use super::page::{self, Input, Name, Named, Reply, go_to, show, show_refused};
use crate::connection::Connection;
use crate::extensions;
use crate::extensions::Removal;
use crate::planning::Planner;

#[derive(Template)]
#[template(path = "uninstall.html")]
struct Page {
    name: String,
    uid: String,
    removal: Removal,
    operands: Vec<(String, String)>,
    obstacle: Option<String>,
    /// What the user has chosen so far.
    deletes_data: bool,
    error: Option<String>,
}

async fn page(cluster: &Connection, extension: &ClusterExtension) -> Result<Page> {
    let name = extension.name_any();
    let planner = Planner::new(cluster).await?;
    let (removal, operands) = tokio::join!(
        Removal::of(&planner, extension, DataPolicy::Keep),
        extensions::operands(cluster, &name, "")
    );
    let operands = if removal.data.is_ok() { operands? } else { Vec::new() };
    let needed = (!removal.needed_by.is_empty())
        .then(|| format!("{name} is needed by {}, which must go first.", removal.needed_by.join(", ")));
    let obstacle = denial::<ClusterExtension>(cluster, &["patch", "delete"], &name).await.or(needed);
    let (uid, operands) = (extension.uid().unwrap_or_default(), operand_rows(&operands));
    Ok(Page { name, uid, removal, operands, obstacle, deletes_data: false, error: None })
}

pub async fn form(State(console): Shared, Input(Named { name }): Input<Named>) -> Reply {
    let extension = page::extension(&console.cluster, &name).await?;
    if extension.metadata.deletion_timestamp.is_some() {
        return Ok(progress(&name));
    }
    show(&page(&console.cluster, &extension).await?)
}

#[derive(Deserialize)]
pub struct Fields {
    name: Name,
    /// Of the extension that the page was about.
    uid: String,
    #[serde(default)]
    delete_data: bool,
    #[serde(default)]
    typed: String,
}

pub async fn submit(State(console): Shared, Input(fields): Input<Fields>) -> Reply {
    let (cluster, name) = (&console.cluster, &*fields.name);
    let extension = page::extension(cluster, name).await?;
    if extension.metadata.deletion_timestamp.is_some() {
        return Ok(progress(name));
    }
    let page = page(cluster, &extension).await?;
    let error = if page.uid != fields.uid {
        Some(format!("{name} has been installed anew since you opened this page. Check it again."))
    } else if fields.delete_data && page.removal.data.is_err() {
        Some("The data is not deleted while it can't be counted.".into())
    } else if fields.delete_data && fields.typed.trim() != name {
        Some(format!("To delete the data, type {name}."))
    } else {
        page.obstacle.clone()
    };
    if error.is_some() {
        return show_refused(&Page { error, deletes_data: fields.delete_data, ..page });
    }
    let data = if fields.delete_data { DataPolicy::Delete } else { DataPolicy::Keep };
    extensions::uninstall(cluster, &extension, data).await?;
    console.activity.restart(name);
    Ok(progress(name))
}

/// Once it has begun, there is nothing left to choose.
fn progress(name: &str) -> Response {
    go_to("progress", &[("name", name), ("removal", "true")])
}
