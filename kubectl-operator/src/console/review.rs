//! The page that shows a plan, and has it confirmed.

use anyhow::{Result, anyhow};
use askama::Template;
use itertools::Itertools;
use olm_api::ClusterExtension;
use olm_plan::Action;
use olm_plan::crd::CrdFinding;
use serde_json::{Value, json};

use super::failure::{explain, plainly};
use super::form::Fields;
use super::page::Badge;
use crate::diff::ObjectChange;
use crate::planning::{self, Planner, Report};

/// The field with a digest of what the user has seen.
const REVIEWED: &str = "reviewed";

#[derive(Template)]
#[template(path = "review.html")]
pub struct Review {
    pub title: String,
    /// The button's label.
    pub verb: &'static str,
    /// The page that the fields are posted to.
    pub action: &'static str,
    pub fields: Fields,
    /// Where to go in place of confirming, if not back to the form.
    pub back: Option<String>,
    pub denial: Option<String>,
    pub preview: Preview,
    /// It is shown again, because it is no longer the plan that was confirmed.
    pub is_outdated: bool,
}

pub struct Preview {
    /// The controller may reach what this machine can't, so a failure doesn't stop the change.
    pub plan: Result<Report, String>,
    yaml: Option<String>,
    digest: String,
}

impl Preview {
    /// It fails if the API server or the package would refuse the settings, which is for the form to say.
    pub async fn of(
        planner: &Planner,
        desired: &ClusterExtension,
        report: impl Future<Output = Result<Report>>,
    ) -> Result<Self> {
        olm_model::checked(json!(desired.spec)).map_err(|fault| anyhow!(fault))?;
        let (plan, manifests) = tokio::join!(report, planning::manifests(planner, desired));
        if let Some(fault) = plan.as_ref().ok().and_then(|plan| plan.invalid_settings.clone()) {
            return Err(anyhow!(fault));
        }
        let yaml = |documents: Vec<Value>| {
            let texts: Vec<_> = documents.iter().map(serde_saphyr::to_string).try_collect().ok()?;
            Some(texts.join("---\n"))
        };
        let versions = plan.as_ref().ok().map(|plan| (&plan.version, &plan.then));
        let digest =
            olm_model::digest(&(&desired.metadata.uid, desired.metadata.generation, &desired.spec, versions));
        Ok(Self { plan: plan.map_err(|error| explain(&error)), yaml: manifests.ok().and_then(yaml), digest })
    }
}

impl Review {
    /// Whether this very plan has been confirmed, and nothing stands in its way. Otherwise it is to be shown.
    pub fn is_confirmed(&mut self) -> bool {
        let reviewed = self.fields.take(REVIEWED);
        self.is_outdated = reviewed.as_ref().is_some_and(|it| *it != self.preview.digest);
        reviewed.is_some() && !self.is_outdated && self.obstacle().is_none()
    }

    fn obstacle(&self) -> Option<&str> {
        let blocked = self.preview.plan.as_ref().is_ok_and(|plan| plan.refused);
        self.denial
            .as_deref()
            .or(blocked.then_some("The controller would refuse this: see the findings above."))
    }
}

/// Whether the user has gone back from the plan to the form.
pub fn went_back(fields: &mut Fields) -> bool {
    fields.take("back").inspect(|_| drop(fields.take(REVIEWED))).is_some()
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
