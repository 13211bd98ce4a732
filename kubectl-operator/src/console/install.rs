//! Installing: the form, its plan, and the write.

use anyhow::{Result, ensure};
use askama::Template;
use axum::extract::State;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::Approval;
use olm_resolve::Version;

use super::access::denial;
use super::editor::{self, Editor, Values};
use super::failure::{Failure, explain};
use super::form::Fields;
use super::page::{Choice, Input, Name, Reply, choices, go_to, show, show_refused};
use super::review::{self, Preview, Review};
use super::{Shared, catalogs, settings};
use crate::connection::Connection;
use crate::extensions::{self, InstallRequest};
use crate::packages::{self, Description, Scope};
use crate::planning::Planner;

/// What is to be installed, without its settings.
fn request(fields: &Fields) -> Result<InstallRequest> {
    let (version, approval) = (fields.given("version"), editor::approval(fields)?);
    Ok(InstallRequest {
        package: fields.get("package").into(),
        name: fields.given("name"),
        namespace: fields.given("namespace"),
        // Whoever wants to be asked before upgrades expects some, which a pin would rule out.
        only_starts: approval != Approval::Automatic
            && version.as_ref().is_some_and(|it| it.parse::<Version>().is_ok()),
        version,
        channels: fields.given("channel").into_iter().collect(),
        catalog: fields.given("catalog"),
        approval,
        ..InstallRequest::default()
    })
}

async fn prepare(cluster: &Connection, planner: &Planner, fields: &Fields) -> Result<ClusterExtension> {
    let mut request = request(fields)?;
    let mut bare = request.resource()?;
    let name = Name::try_from(bare.name_any())?;
    Name::try_from(bare.spec.namespace.clone())?;
    let taken = planner.seen.members.get(&*name).is_some_and(|it| !it.is_automatic());
    ensure!(!taken, "an extension named {:?} exists already", &*name);
    match fields.get("mode") {
        "own" => request.watches_own = true,
        "chosen" => request.watch = settings::watched(fields),
        _ => {}
    }
    ensure!(
        fields.get("mode") != "chosen" || !request.watch.is_empty(),
        "name at least one namespace to watch"
    );
    let mut rest = fields.clone();
    rest.take("watch");
    settings::write(&rest, &mut bare.spec)?;
    request.config = bare.spec.config.and_then(|it| it.inline).unwrap_or_default();
    let mut extension = request.prepare(cluster, planner).await?;
    let own = &mut extension.spec.customization;
    (own.patches, own.images) = (bare.spec.customization.patches, bare.spec.customization.images);
    Ok(extension)
}

#[derive(Template)]
#[template(path = "install.html")]
struct Page {
    form: Editor,
    modes: Vec<Choice>,
    error: Option<String>,
}

async fn page(cluster: &Connection, mut fields: Fields, error: Option<String>) -> Result<Page, Failure> {
    fields.given("package").ok_or_else(|| Failure::not_found("Pick a package under Browse first.".into()))?;
    catalogs::served(cluster, fields.get("catalog")).await?;
    let (scope, name) =
        (Scope { catalog: fields.given("catalog"), ..Scope::default() }, fields.get("package"));
    let (package, planner) =
        tokio::try_join!(packages::describe(cluster, name, &scope, None, None), Planner::new(cluster))?;
    let channels = [fields.given("channel").unwrap_or_else(|| package.default_channel.clone())];
    let named = package.parsed.releases().find(|it| it.version.to_string() == fields.get("version"));
    let values = match named.or(package.parsed.preferred(&channels)) {
        Some(release) => Values::of(&planner, "", &Default::default(), release, Some(&package)).await,
        None => Values::default(),
    };
    values.add_fields(&mut fields);
    let (modes, unset) = (modes(&package, &fields), format!("Default ({})", package.default_channel));
    Ok(Page { form: Editor::new(fields, Some(&package), &unset, values), modes, error })
}

fn modes(package: &Description, fields: &Fields) -> Vec<Choice> {
    let listed =
        package.versions.iter().find(|it| it.version == fields.get("version")).unwrap_or(&package.shown);
    let known = &listed.install_modes;
    let has = |mode: &str| known.is_empty() || known.iter().any(|it| it == mode);
    let modes = [
        (
            "",
            if known.is_empty() { "All namespaces, if it can" } else { "All namespaces" },
            has("AllNamespaces"),
        ),
        ("own", "Only its own namespace", has("OwnNamespace")),
        ("chosen", "Chosen namespaces", has("SingleNamespace") || has("MultiNamespace")),
    ];
    let offered = modes.into_iter().filter(|it| it.2 && !listed.is_chart);
    choices(offered.map(|(value, label, _)| (value, label)), fields.get("mode"))
}

pub async fn form(State(console): Shared, Input(fields): Input<Fields>) -> Reply {
    show(&page(&console.cluster, fields, None).await?)
}

async fn plan(cluster: &Connection, fields: &Fields) -> Result<(ClusterExtension, Review)> {
    let mut planner = Planner::new(cluster).await?;
    let extension = prepare(cluster, &planner, fields).await?;
    let release = planner.destination(&extension).await?.release;
    planner.assume_namespace(&extension);
    let (preview, denial) = tokio::join!(
        Preview::of(&planner, &extension, planner.report(&extension, None)),
        denial::<ClusterExtension>(cluster, &["create"], "")
    );
    let title = format!("Install {} {}", release.package, release.version);
    let (verb, action, fields) = ("Install", "install", fields.clone());
    Ok((
        extension,
        Review { title, verb, action, fields, back: None, denial, preview: preview?, is_outdated: false },
    ))
}

/// Shows the plan, or carries it out once it is confirmed.
pub async fn submit(State(console): Shared, Input(mut fields): Input<Fields>) -> Reply {
    let cluster = &console.cluster;
    if review::went_back(&mut fields) {
        return show(&page(cluster, fields, None).await?);
    }
    let error = match plan(cluster, &fields).await {
        Ok((extension, mut review)) => match review.is_confirmed() {
            false => return show(&review),
            true => match extensions::install(cluster, &extension).await {
                Ok(()) => {
                    console.activity.restart(&extension.name_any());
                    return Ok(go_to("progress", &[("name", &extension.name_any())]));
                }
                Err(error) => error,
            },
        },
        Err(error) => error,
    };
    show_refused(&page(cluster, fields, Some(explain(&error))).await?)
}
