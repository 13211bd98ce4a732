//! `console`: web pages on loopback, over the same functions that the commands call.
//!
//! Every page lies directly below `/<secret>/` and takes its subject in the query, so all links are relative.

mod access;
mod actions;
mod browse;
mod catalogs;
mod change;
mod connections;
mod editor;
mod failure;
mod form;
mod graph;
mod guard;
mod help;
mod install;
mod installed;
mod live;
mod markdown;
mod models;
mod package;
mod page;
mod review;
mod settings;
mod uninstall;

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::routing::{get, post};
use axum::{Router, middleware};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;

use self::guard::Guard;
use crate::connection::Connection;
use crate::terminal::{note, out};

const ASSETS: [(&str, &str, &str); 4] = [
    ("/base.css", "text/css; charset=utf-8", include_str!("assets/base.css")),
    ("/pages.css", "text/css; charset=utf-8", include_str!("assets/pages.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/logo.svg", "image/svg+xml", include_str!("assets/logo.svg")),
];

#[derive(Debug, clap::Args)]
pub struct Command {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(short, long)]
    port: Option<u16>,
    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,
}

/// What all requests share.
struct Console {
    cluster: Connection,
    shelf: browse::Shelf,
    activity: live::Activity,
}

type Shared = axum::extract::State<Arc<Console>>;

impl Command {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let guard = Arc::new(Guard::new(listener.local_addr()?.port())?);
        let console = Console {
            cluster: cluster.clone(),
            shelf: browse::Shelf::default(),
            activity: live::Activity::watch(cluster),
        };
        let site = Router::new()
            .nest("/{secret}/", routes())
            .fallback(async || {
                (StatusCode::NOT_FOUND, "The console has no such page. Its address ends in a slash.")
            })
            .layer(middleware::from_fn_with_state(guard.clone(), guard::check))
            .with_state(Arc::new(console));

        out!("{}", guard.address());
        note!("Whoever has this address acts as you on {}. Ctrl-C stops the console.", cluster.server);
        let opened = (!self.no_open).then(|| open(&guard.address())).transpose();
        let _launcher = opened.inspect_err(|error| note!("Open it yourself: {error:#}"));
        tokio::select! {
            result = axum::serve(listener, site).into_future() => Ok(result?),
            result = tokio::signal::ctrl_c() => Ok(result?),
        }
    }
}

fn routes() -> Router<Arc<Console>> {
    let pages = Router::new()
        .route("/", get(browse::page))
        .route("/icon", get(browse::icon))
        .route("/package", get(package::page))
        .route("/permissions", get(package::permissions))
        .route("/install", get(install::form).post(install::submit))
        .route("/change", get(change::form).post(change::submit))
        .route("/progress", get(live::progress))
        .route("/pulse", get(live::pulse))
        .route("/installed", get(installed::list))
        .route("/outdated", get(installed::outdated))
        .route("/connections", get(connections::page))
        .route("/actions", get(actions::list).post(actions::start))
        .route("/run", get(actions::run))
        .route("/models", get(models::list))
        .route("/model", get(models::one).post(models::change))
        .route("/extension", get(installed::one))
        .route("/pause", post(installed::pause))
        .route("/uninstall", get(uninstall::form).post(uninstall::submit))
        .route("/catalogs", get(catalogs::list))
        .route("/catalog", get(catalogs::form).post(catalogs::save))
        .route("/remove-catalog", get(catalogs::confirm).post(catalogs::remove))
        .route("/{page}", get(page::not_found));
    ASSETS.into_iter().fold(pages, |routes, (path, media_type, text)| {
        routes.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    })
}

/// Goes through a private file, since other users of this machine can read a program's arguments.
fn open(address: &str) -> Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("olm-console-").suffix(".html").tempfile()?;
    write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={address}">"#)?;
    let opener = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "explorer",
        _ => "xdg-open",
    };
    let mut command = tokio::process::Command::new(opener);
    command.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().with_context(|| format!("cannot run {opener}"))?;
    Ok(file)
}
