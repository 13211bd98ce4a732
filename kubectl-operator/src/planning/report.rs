//! A preview in the form in which it is printed, as text, Markdown, JSON or a page.

use anyhow::Result;
use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::AvailableUpgrade;
use olm_plan::crd::CrdFinding;
use olm_plan::{Dependency, Finding, Preview};
use serde::Serialize;

use super::Planner;
use crate::diff::ObjectChange;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub package: String,
    pub namespace: String,
    /// The installed version.
    pub from: Option<String>,
    /// The version that comes next, and that the objects are of, unless none could be chosen.
    pub version: Option<String>,
    /// The versions after that one, on the way to the one that was asked for.
    pub then: Vec<String>,
    pub catalog: Option<String>,
    /// Whether the controller would refuse it, or be stopped halfway.
    pub refused: bool,
    /// Why, apart from the CRD findings.
    pub refusals: Vec<String>,
    /// The one of them that other settings would mend.
    #[serde(skip)]
    pub invalid_settings: Option<String>,
    pub not_checked: Vec<String>,
    /// An upgrade that stays held back.
    pub held: Option<AvailableUpgrade>,
    pub dependencies: Vec<Dependency>,
    pub objects: Vec<ObjectChange>,
    /// What the installer of the adopted ones leaves behind.
    pub leftovers: Vec<String>,
    /// What it and its new dependencies would be allowed to do, on any step of the way, that it isn't now.
    pub added_permissions: Vec<String>,
    pub crd_findings: Vec<CrdFinding>,
    /// Deprecations, newer versions that are passed over, and what is left out.
    pub notes: Vec<String>,
}

impl Planner {
    /// What would follow from writing `desired`. It pulls bundles, and writes nothing. With `awaited`, it is a
    /// refusal if that version is held back by more than an approval or the clock.
    pub async fn report(&self, desired: &ClusterExtension, awaited: Option<&str>) -> Result<Report> {
        let seen = self.snapshot(&desired.name_any());
        let mut report = Report::of(desired);
        report.from = seen.family.installed_release().map(|release| release.version.to_string());
        match olm_plan::preview(desired, &seen, self).await {
            Ok(mut preview) => {
                awaited.inspect(|version| preview.insist_on(version));
                report.fill_in(preview);
            }
            Err(stop) if stop.is_refusal() => report.add(stop.into()),
            Err(stop) if stop.is_lack_of_access() => {
                report.add(Finding::NotChecked { what: "its content", because: stop.to_string() });
            }
            Err(stop) => return Err(stop.into()),
        }
        if desired.spec.account().is_some_and(|account| self.is_granted_more(&account)) {
            let because = "its bindings are among the files".into();
            report.add(Finding::NotChecked { what: "the permissions of the account in actAs", because });
        }
        self.unchecked.all.iter().for_each(|finding| report.add(finding.clone()));
        Ok(report)
    }
}

impl Report {
    /// With nothing found out yet.
    pub fn of(desired: &ClusterExtension) -> Self {
        let (package, namespace) = (desired.spec.package().to_owned(), desired.spec.namespace.clone());
        Self { name: desired.name_any(), package, namespace, ..Self::default() }
    }

    pub fn add(&mut self, finding: Finding) {
        self.refused |= finding.blocks();
        match finding {
            Finding::Crd(finding) => self.crd_findings.push(finding),
            Finding::NotChecked { what, because } => self.not_checked.push(format!("{what}: {because}")),
            Finding::MissingPermissions { account, missing } => {
                self.refusals
                    .extend(missing.iter().map(|line| format!("ServiceAccount {account} lacks: {line}")));
            }
            Finding::Settings(fault) => self.refusals.push(self.invalid_settings.insert(fault).clone()),
            other => self.refusals.push(other.to_string()),
        }
    }

    /// Whether it is known that no object would be written.
    pub fn changes_nothing(&self) -> bool {
        self.objects.is_empty() && !self.refused && self.not_checked.is_empty()
    }

    fn fill_in(&mut self, preview: Preview) {
        let Preview { decision, then, held, dependencies, added_permissions, notes, confidential, .. } =
            preview;
        (self.version, self.catalog) =
            (Some(decision.release.version.to_string()), decision.release.catalog.clone());
        (self.then, self.held, self.dependencies) = (then, held, dependencies);
        (self.added_permissions, self.notes, self.leftovers) =
            (added_permissions, notes, [preview.leftovers.objects, preview.leftovers.records].concat());
        self.objects = preview.objects.into_iter().map(|fate| ObjectChange::of(fate, confidential)).collect();
        preview.findings.all.into_iter().for_each(|finding| self.add(finding));
    }
}
