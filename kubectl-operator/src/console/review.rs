//! What installs and upgrades share: the fields of their forms, and the page that shows the plan.

use anyhow::{Context, Result};
use askama::Template;
use itertools::Itertools;
use olm_api::ClusterExtension;
use olm_api::extension::Approval;
use olm_plan::Action;
use olm_plan::crd::CrdFinding;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::page::{Badge, Choice, choices, link};
use crate::connection::{explain, text};
use crate::diff::ObjectChange;
use crate::extensions::settings;
use crate::packages::Description;
use crate::planning::{self, Planner, Report};

const APPROVALS: [(&str, &str); 3] = [
    ("Automatic", "Automatic: upgrade as versions appear"),
    ("OnPermissionChange", "Ask when an upgrade adds permissions"),
    ("Manual", "Ask before every upgrade"),
];

/// The fields that both forms have.
pub struct Settings {
    pub channels: Vec<Choice>,
    pub versions: Vec<String>,
    pub version: String,
    pub approvals: Vec<Choice>,
    pub config: String,
}

impl Settings {
    /// `unset` says what choosing no channel means.
    pub fn new(package: &Description, unset: &str, [channel, version, approval, config]: [&str; 4]) -> Self {
        let channels = package.channels.iter().map(|it| {
            let label = if it.deprecation.is_some() { " (deprecated)" } else { "" };
            (it.name.as_str(), format!("{}{label}", it.name))
        });
        Self {
            channels: choices([("", unset.to_owned())].into_iter().chain(channels), channel),
            versions: package.versions.iter().map(|it| it.version.clone()).collect(),
            version: version.to_owned(),
            approvals: choices(APPROVALS, approval),
            config: config.to_owned(),
        }
    }
}

pub fn approval(field: &str) -> Result<Approval> {
    if field.is_empty() {
        return Ok(Approval::default());
    }
    serde_json::from_value(json!(field)).context("approval")
}

pub fn config(field: &str) -> Result<Map<String, Value>> {
    let documents =
        olm_fbc::documents(field.as_bytes(), olm_fbc::Limits::default()).context("configuration")?;
    settings::read(documents.into_iter().map(|(_, document)| document))
}

#[derive(Template)]
#[template(path = "review.html")]
pub struct Review {
    pub title: String,
    /// The button's label.
    pub verb: &'static str,
    /// The page that the fields are posted to.
    pub action: &'static str,
    pub fields: Vec<(String, String)>,
    /// Where to go in place of confirming.
    pub back: Option<String>,
    pub denial: Option<String>,
    pub preview: Preview,
}

pub struct Preview {
    /// The controller may reach what this machine can't, so a failure doesn't stop the change.
    plan: Result<Report, String>,
    yaml: Option<String>,
}

impl Preview {
    pub async fn of(
        planner: &Planner,
        desired: &ClusterExtension,
        report: impl Future<Output = Result<Report>>,
    ) -> Self {
        let (plan, manifests) = tokio::join!(report, planning::manifests(planner, desired));
        let yaml = |documents: Vec<Value>| {
            let texts: Vec<_> = documents.iter().map(serde_saphyr::to_string).try_collect().ok()?;
            Some(texts.join("---\n"))
        };
        Self { plan: plan.map_err(|error| explain(&error)), yaml: manifests.ok().and_then(yaml) }
    }
}

impl Review {
    fn obstacle(&self) -> Option<&str> {
        let blocked = self.preview.plan.as_ref().is_ok_and(|plan| plan.refused);
        self.denial
            .as_deref()
            .or(blocked.then_some("The controller would refuse this: see the findings above."))
    }

    fn back(&self) -> String {
        let fields = self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect_vec();
        self.back.clone().unwrap_or_else(|| link(self.action, &fields))
    }
}

/// A form's values, to be sent again.
pub fn fields(form: &impl Serialize) -> Vec<(String, String)> {
    let values = json!(form).as_object().cloned().unwrap_or_default();
    values.into_iter().map(|(name, value)| (name, text(&value).to_owned())).collect()
}

/// The CRD findings that stop the change, and the others, of which a real upgrade can have hundreds.
fn verdicts(plan: &Report) -> (Vec<&CrdFinding>, Vec<&CrdFinding>) {
    plan.crd_findings.iter().partition(|finding| finding.blocks)
}

fn fate(change: &ObjectChange) -> Badge {
    match change.action {
        Action::Create => Badge::new("good", "Create"),
        Action::Change => Badge::new("busy", "Change"),
        Action::Adopt => Badge::new("warn", "Adopt"),
        Action::Recreate => Badge::new("warn", "Recreate"),
        Action::Share => Badge::new("plain", "Share"),
        Action::Refuse => Badge::new("bad", "Refused"),
        Action::Delete => Badge::new("bad", "Delete"),
        Action::Keep => Badge::new("plain", "Dropped, but kept"),
    }
}

fn line_class(line: &str) -> &'static str {
    match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        Some('@') => "hunk",
        _ => "same",
    }
}
