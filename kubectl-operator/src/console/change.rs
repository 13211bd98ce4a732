//! Changing an extension: its version and settings by a form, or an approval, a rollback or an integration by a link.
//! Each goes through the same plan and write.

use anyhow::{Context, Result, bail};
use askama::Template;
use axum::extract::State;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::Approval;

use super::access::denial;
use super::editor::{self, Editor, Values};
use super::failure::explain;
use super::form::Fields;
use super::page::{self, Input, Reply, go_to, link, show, show_refused};
use super::review::{self, Preview, Review};
use super::{Console, Shared, settings};
use crate::connection::Connection;
use crate::extensions::integrations::{Side, connect};
use crate::extensions::{self, Edit, Move};
use crate::packages::{self, Scope};
use crate::planning::Planner;

/// The form's fields as the extension has them now.
fn read(current: &ClusterExtension, form: &Fields) -> Fields {
    let (spec, mut fields) = (&current.spec, settings::read(&current.spec, form));
    if let Some(filter) = &spec.source.catalog {
        fields.set("version", filter.version.as_deref().unwrap_or_default());
        fields.set("channel", &filter.channels.join(", "));
        fields.set(
            "approval",
            &format!("{:?}", spec.upgrade.as_ref().map(|it| it.approval).unwrap_or_default()),
        );
    }
    fields
}

/// A version or a channel that the user enters is approved with it. Lifting a pin approves nothing.
async fn configured(planner: &Planner, current: &ClusterExtension, fields: &Fields) -> Result<Move> {
    let (mut extension, now) = (current.clone(), read(current, fields));
    let changed = |name| fields.differs(&now, name);
    settings::write(fields, &mut extension.spec)?;
    let spec = &mut extension.spec;
    let Some(filter) = &mut spec.source.catalog else { return Ok(Move::new(extension, String::new())) };
    filter.version = fields.given("version");
    if changed("version") {
        filter.starting_version = None;
    }
    if changed("channel") {
        filter.channels = fields.given("channel").into_iter().collect();
    }
    if changed("approval") {
        spec.upgrade.get_or_insert_default().approval = editor::approval(fields)?;
    }
    if changed("channel") || changed("version") && filter.version.is_some() {
        return extensions::upgrade(planner, &extension, fields.given("version").as_deref(), &[]).await;
    }
    // Where the controller takes it by itself, if that is anywhere.
    let is_free = spec.upgrade.as_ref().is_none_or(|it| it.approval == Approval::Automatic);
    let end = extensions::upgrade(planner, &extension, fields.given("version").as_deref(), &[]).await;
    Ok(Move::new(extension, end.ok().filter(|_| is_free).map(|it| it.version).unwrap_or_default()))
}

/// What a link or the form asks for, with the button's label and, unless the plan gives it, the title.
async fn step(
    planner: &Planner,
    current: &ClusterExtension,
    fields: &Fields,
) -> Result<(Move, &'static str, Option<String>)> {
    let name = current.name_any();
    let edited = |edit: Edit| {
        let mut extension = current.clone();
        edit.apply(&mut extension.spec).map(|()| Move::new(extension, String::new()))
    };
    Ok(match fields.get("kind") {
        "" => (configured(planner, current, fields).await?, "Apply", None),
        "approve" => {
            let step = extensions::approval(current, fields.given("version").as_deref())?;
            let title = format!("Approve {name} {}", step.version);
            (step, "Approve", Some(title))
        }
        "rollback" => {
            let revision = fields
                .given("revision")
                .map(|it| it.parse())
                .transpose()
                .ok()
                .context("a revision is a number")?;
            let seen = planner.snapshot(&name);
            let step = extensions::rollback(current, &seen.family.history, revision, &seen.settings)?;
            let title = format!("Roll {name} back to {}, and pin it there", step.version);
            (step, "Roll back", Some(title))
        }
        "integrate" => {
            let consumer = Side { extension: name.clone(), name: fields.given("integration") };
            let provider = Side { extension: fields.get("provider").into(), name: fields.given("endpoint") };
            if provider.extension == name || !planner.seen.members.contains_key(&provider.extension) {
                bail!("choose another extension as the provider");
            }
            let step =
                edited(connect(planner, current, (&consumer, &provider), fields.given("secret"), &[])?)?;
            (step, "Integrate", Some(format!("Integrate {name} with {}", provider.extension)))
        }
        "undo" => {
            let integration = fields.get("integration");
            let step = edited(Edit::Integration(integration.into(), None))?;
            (step, "Undo", Some(format!("Undo the integration {integration} of {name}")))
        }
        other => bail!("{other:?} is no kind of change"),
    })
}

async fn plan(cluster: &Connection, current: &ClusterExtension, fields: &Fields) -> Result<(Move, Review)> {
    let (name, planner) = (current.name_any(), Planner::new(cluster).await?);
    let (mut step, mut verb, title) = step(&planner, current, fields).await?;
    let (preview, denial) = tokio::join!(
        Preview::of(&planner, &step.extension, step.report(&planner)),
        denial::<ClusterExtension>(cluster, &["patch"], &name),
    );
    let (preview, installed) = (preview?, extensions::State::from(current.clone()).version);
    // A window or a dependent may hold back what the spec allows, so the plan has the last word.
    if let Some(plan) = preview.plan.as_ref().ok().filter(|plan| !plan.refused && title.is_none())
        && let Some(next) = &plan.version
        && (step.version.is_empty() || Some(next) == installed.as_ref())
    {
        step.version = plan.then.last().unwrap_or(next).clone();
    }
    let title = title.unwrap_or_else(|| match &step.version {
        unknown if unknown.is_empty() => format!("Change {name}"),
        same if Some(same) == installed.as_ref() => format!("Keep {name} at {same}"),
        other if installed.is_none() => format!("Install {name} {other}"),
        other => {
            verb = "Upgrade";
            format!("Upgrade {name} to {other}")
        }
    });
    let back = match fields.get("kind") {
        "" => None,
        "integrate" | "undo" => Some("connections".into()),
        _ => Some(link("extension", &[("name", &name)])),
    };
    let denial = denial.or(current.spec.paused.then(|| format!("{name} is paused: resume it first.")));
    let (action, fields) = ("change", fields.clone());
    Ok((step, Review { title, verb, action, fields, back, denial, preview, is_outdated: false }))
}

#[derive(Template)]
#[template(path = "change.html")]
struct Page {
    state: extensions::State,
    form: Editor,
    error: Option<String>,
}

/// Without `fields`, it is filled in from the extension.
async fn page(
    cluster: &Connection,
    current: ClusterExtension,
    fields: Option<Fields>,
    error: Option<String>,
) -> Result<Page> {
    let (state, planner) = (extensions::State::from(current), Planner::new(cluster).await?);
    let (spec, scope) = (&state.resource.spec, Scope { catalog: state.catalog.clone(), ..Scope::default() });
    let package = match spec.source.catalog {
        Some(_) => packages::describe(cluster, &state.package, &scope, None, None).await.ok(),
        None => None,
    };
    let values = match planner.seen.members.get(&state.name).and_then(|it| it.current()) {
        Some(release) => Values::of(&planner, &state.name, spec, release, package.as_ref()).await,
        None => Values::default(),
    };
    let fields = fields.map_or_else(
        || {
            let mut fields = Fields::default();
            values.add_fields(&mut fields);
            fields = read(&state.resource, &fields);
            fields.rebase(&fields.clone()).map(|()| fields)
        },
        Ok,
    )?;
    Ok(Page { state, form: Editor::new(fields, package.as_ref(), "Any channel", values), error })
}

/// The form, or the plan for what a link asks. Neither changes anything.
pub async fn form(State(console): Shared, Input(fields): Input<Fields>) -> Reply {
    let current = page::extension(&console.cluster, fields.get("name")).await?;
    match fields.get("kind") {
        "" => show(&page(&console.cluster, current, None, None).await?),
        _ => show(&plan(&console.cluster, &current, &fields).await?.1),
    }
}

/// Shows the plan, or carries it out once it is confirmed.
pub async fn submit(State(console): Shared, Input(mut fields): Input<Fields>) -> Reply {
    let cluster = &console.cluster;
    let current = page::extension(cluster, fields.get("name")).await?;
    if fields.given("kind").is_some() {
        return carry_out(&console, &current, &fields).await?;
    } else if review::went_back(&mut fields) {
        return show(&page(cluster, current, Some(fields), None).await?);
    }
    let outcome = match fields.rebase(&read(&current, &fields)) {
        Ok(()) => carry_out(&console, &current, &fields).await,
        Err(error) => Err(error),
    };
    match outcome {
        Ok(reply) => reply,
        Err(error) => show_refused(&page(cluster, current, Some(fields), Some(explain(&error))).await?),
    }
}

async fn carry_out(console: &Console, current: &ClusterExtension, fields: &Fields) -> Result<Reply> {
    let (name, (step, mut review)) = (current.name_any(), plan(&console.cluster, current, fields).await?);
    if !review.is_confirmed() {
        return Ok(show(&review));
    }
    extensions::replace_spec(&console.cluster, current, &step.extension).await?;
    console.activity.restart(&name);
    Ok(Ok(go_to("progress", &[("name", &name), ("version", &step.version)])))
}
