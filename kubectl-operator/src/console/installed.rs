//! The installed extensions: all at a glance, and each in full.

use askama::Template;
use axum::extract::State;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use olm_api::conditions::Condition;
use olm_api::extension::Integration;
use olm_api::extension::{Approval, AvailableUpgrade, ClusterExtensionStatus};
use olm_api::labels::Selector;
use olm_api::revision::Standing;
use olm_api::{ClusterExtension, keys};
use olm_bundle::Object;
use olm_bundle::fields::items;
use serde::Deserialize;
use serde_json::json;

use super::Shared;
use super::access::denial;
use super::form::Fields;
use super::help::Help;
use super::page::{self, Badge, Input, Name, Named, Part, Reply, go_to, link, part, show};
use super::settings;
use crate::connection::title;
use crate::extensions::{self, Event, HistoryEntry, Operand};
use crate::terminal::age;

/// Of an extension's custom resources, so many are listed.
const OPERANDS: usize = 100;

pub struct Extension {
    pub state: extensions::State,
    status: ClusterExtensionStatus,
}

impl Extension {
    pub fn new(resource: ClusterExtension) -> Self {
        Self { status: resource.status.clone().unwrap_or_default(), state: resource.into() }
    }

    pub fn health(&self) -> Badge {
        let tone = match self.state.status.as_str() {
            "Running" => "good",
            "Paused" => "plain",
            "UpgradeHeld" => "warn",
            "Pending" | "RollingOut" | "Uninstalling" => "busy",
            _ => "bad",
        };
        Badge::new(tone, &self.state.status)
    }

    /// The upgrade that is held back, whatever for.
    fn offer(&self) -> Option<&AvailableUpgrade> {
        self.status.available_upgrade.as_ref().filter(|it| !it.approved)
    }

    /// Where to approve that upgrade, if it lacks an approval.
    pub fn approval(&self) -> Option<String> {
        let (offer, policy) = (self.offer()?, self.state.resource.spec.upgrade.clone().unwrap_or_default());
        let lacks = policy.approval != Approval::Automatic
            && policy.approved_version.as_ref() != Some(&offer.version)
            || offer.catalog.is_some() && offer.catalog != policy.approved_catalog;
        let parameters = [("name", &*self.state.name), ("kind", "approve"), ("version", &offer.version)];
        lacks.then(|| link("change", &parameters))
    }

    fn age(&self) -> String {
        age(self.state.resource.metadata.creation_timestamp.as_ref())
    }
}

#[derive(Template)]
#[template(path = "installed.html")]
struct List {
    extensions: Vec<Extension>,
}

impl List {
    /// Tone, label and count.
    fn tallies(&self) -> [(&'static str, &'static str, usize); 5] {
        let count = |tone| self.extensions.iter().filter(|it| it.health().tone == tone).count();
        [
            ("good", "Running", count("good") + count("warn")),
            ("busy", "In progress", count("busy")),
            ("bad", "Failing", count("bad")),
            ("plain", "Paused", count("plain")),
            ("warn", "Awaiting approval", self.extensions.iter().filter_map(Extension::approval).count()),
        ]
    }
}

pub async fn list(State(console): Shared) -> Reply {
    show(&List {
        extensions: extensions::list(&console.cluster, "").await?.into_iter().map(Extension::new).collect(),
    })
}

#[derive(Template)]
#[template(path = "outdated.html")]
struct Outdated {
    extensions: Vec<Extension>,
}

pub async fn outdated(State(console): Shared) -> Reply {
    let all = extensions::list(&console.cluster, "").await?.into_iter().map(Extension::new);
    show(&Outdated { extensions: all.filter(|it| it.state.newest.is_some()).collect() })
}

#[derive(Template)]
#[template(path = "extension.html")]
struct One {
    it: Extension,
    revisions: Part<HistoryEntry>,
    objects: Part<Object>,
    operands: Part<Operand>,
    events: Part<Event>,
    help: Help,
    change_denial: Option<String>,
    removal_denial: Option<String>,
}

impl One {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let (state, spec) = (&self.it.state, &self.it.state.resource.spec);
        let approval = spec.upgrade.as_ref().map(|it| it.approval).unwrap_or_default();
        let facts = [
            ("Version", state.version.clone().unwrap_or_default()),
            ("Requested", state.requested.clone().unwrap_or_default()),
            ("Upgrade path", self.it.status.upgrade_path.join(" → ")),
            ("Channel", state.channels.join(", ")),
            ("Catalog", state.catalog.clone().unwrap_or_default()),
            ("Namespace", spec.namespace.clone()),
            ("Watches", self.watched()),
            ("Approval", format!("{approval:?}")),
            ("Age", self.it.age()),
        ];
        facts.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    /// As the operator is told, or else as the spec asks.
    fn watched(&self) -> String {
        let spec = &self.it.state.resource.spec;
        let inline = json!(spec.config.as_ref().and_then(|it| it.inline.as_ref()));
        if let Ok(selector) =
            serde_json::from_value::<LabelSelector>(inline["watchNamespaceSelector"].clone())
        {
            return format!(
                "Namespaces with {}",
                Selector::try_from(selector).map_or_else(|fault| fault, |it| it.to_string())
            );
        }
        let mut objects = self.objects.iter().flatten();
        let told = objects.find_map(|it| {
            it["spec"]["template"]["metadata"]["annotations"]["olm.targetNamespaces"].as_str()
        });
        let asked = items(&inline["watchNamespaces"])
            .iter()
            .chain([&inline["watchNamespace"]])
            .filter_map(|it| it.as_str())
            .join(", ");
        match told {
            Some("") => "All namespaces".into(),
            Some(listed) => listed.replace(',', ", "),
            None => asked,
        }
    }

    /// Those that are set, each under its label.
    fn settings(&self) -> Vec<(&'static str, String)> {
        let spec = &self.it.state.resource.spec;
        let (fields, own) = (settings::read(spec, &Fields::default()), &spec.customization);
        let field = |name| fields.get(name).to_owned();
        let all = [
            ("Replicas", field("replicas")),
            ("Variables", field("env")),
            ("Node selector", field("node_selector")),
            ("Values", field("values")),
            ("Other configuration", field("config")),
            (
                "Read from",
                spec.config
                    .iter()
                    .flat_map(|it| &it.from)
                    .map(|it| format!("{:?} {}", it.kind, it.name))
                    .join("\n"),
            ),
            ("Images", field("images")),
            ("Patches", field("patches")),
            ("Further objects", own.objects.iter().map(|it| title(&json!(it))).join("\n")),
            (
                "Ignored fields",
                own.ignore.iter().map(|it| format!("{}: {}", it.target, it.paths.join(", "))).join("\n"),
            ),
            (
                "Integrations",
                own.integrations.iter().map(integration).join(
                    "
",
                ),
            ),
        ];
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    fn model(&self) -> Option<&String> {
        self.it.state.resource.labels().get(keys::MODEL)
    }

    fn is_leaving(&self) -> bool {
        self.it.state.resource.metadata.deletion_timestamp.is_some()
    }

    fn warnings(&self) -> Vec<String> {
        let status = &self.it.status;
        let failed = status.failed_upgrade.iter().map(|it| it.message.clone());
        let missing = status.missing_permissions.iter().map(|it| format!("Missing permission: {it}"));
        let omitted = status.omitted.iter().map(|it| format!("Left out: {it}"));
        failed.chain(missing).chain(status.warnings.iter().cloned()).chain(omitted).collect()
    }

    /// Without those that only say that nothing is deprecated.
    fn conditions(&self) -> Vec<&Condition> {
        let all = self.it.status.conditions.iter();
        all.filter(|it| !it.type_.ends_with("Deprecated") || it.status == "True").collect()
    }
}

fn standing(revision: &HistoryEntry) -> Badge {
    let tone = match revision.standing {
        Standing::Installed => "good",
        Standing::RollingOut => "busy",
        Standing::Failed => "bad",
        Standing::Superseded | Standing::Abandoned => "plain",
    };
    Badge::new(tone, &format!("{:?}", revision.standing))
}

/// Kind and name.
fn object_row(object: &Object) -> (String, String) {
    let title = title(object);
    title.splitn(2, ' ').map(str::to_owned).collect_tuple().unwrap_or_default()
}

/// The kind and the name, with its namespace, of the first few.
pub fn operand_rows(operands: &[Operand]) -> Vec<(String, String)> {
    let row = |Operand { resource, .. }: &Operand| {
        let name = resource.namespace().into_iter().chain([resource.name_any()]).join("/");
        (resource.types.clone().unwrap_or_default().kind, name)
    };
    let rest = operands.len().checked_sub(OPERANDS).filter(|rest| *rest > 0);
    operands
        .iter()
        .take(OPERANDS)
        .map(row)
        .chain(rest.map(|it| ("…".into(), format!("and {it} more"))))
        .collect()
}

fn integration(Integration { name, extension, endpoint, secret, .. }: &Integration) -> String {
    let what = endpoint
        .iter()
        .map(|it| format!("endpoint {it}"))
        .chain(secret.iter().map(|it| format!("Secret {it}")));
    format!("{name}: {}", what.chain(extension.clone()).join(" of "))
}

pub async fn one(State(console): Shared, Input(Named { name }): Input<Named>) -> Reply {
    let cluster = &console.cluster;
    let extension = page::extension(cluster, &name).await?;
    let state = extensions::State::from(extension.clone());
    let (help, revisions, objects, operands, events, change_denial, removal_denial) = tokio::join!(
        Help::with(cluster, &state),
        extensions::history(cluster, &name),
        extensions::installed_objects(cluster, &name),
        extensions::operands(cluster, &name, ""),
        extensions::events(cluster, &extension),
        denial::<ClusterExtension>(cluster, &["patch"], &name),
        denial::<ClusterExtension>(cluster, &["patch", "delete"], &name),
    );
    show(&One {
        it: Extension::new(extension),
        revisions: part(revisions),
        objects: part(objects),
        operands: part(operands),
        events: part(events),
        help,
        change_denial,
        removal_denial,
    })
}

#[derive(Deserialize)]
pub struct Pause {
    name: Name,
    paused: bool,
}

pub async fn pause(State(console): Shared, Input(Pause { name, paused }): Input<Pause>) -> Reply {
    page::extension(&console.cluster, &name).await?;
    extensions::set_paused(&console.cluster, &name, paused).await?;
    Ok(go_to("extension", &[("name", &name)]))
}
