//! Uninstalling: what would go, and the write.

use anyhow::Result;
use askama::Template;
use axum::extract::{Form, Query, State};
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::DataPolicy;
use serde::Deserialize;

use super::Shared;
use super::access::denial;
use super::installed::operand_rows;
use super::page::{Name, Named, Reply, go_to, show, show_refused};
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
    Ok(Page { name, uid, removal, operands, obstacle, error: None })
}

pub async fn form(State(console): Shared, Query(Named { name }): Query<Named>) -> Reply {
    show(&page(&console.cluster, &extensions::get(&console.cluster, &name).await?).await?)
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

pub async fn submit(State(console): Shared, Form(fields): Form<Fields>) -> Reply {
    let (cluster, name) = (&console.cluster, &*fields.name);
    let extension = extensions::get(cluster, name).await?;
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
        return show_refused(&Page { error, ..page });
    }
    let data = if fields.delete_data { DataPolicy::Delete } else { DataPolicy::Keep };
    extensions::uninstall(cluster, &extension, data).await?;
    console.activity.restart(name);
    Ok(go_to("progress", &[("name", name), ("removal", "true")]))
}
