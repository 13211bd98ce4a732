//! `bundle diff`: what changes in objects, permissions and CRDs from one bundle to another.

use anyhow::Result;
use clap::{Args, ValueEnum};
use olm_bundle::{Bundle, Object, Options, crd, permissions};
use olm_plan::Action;
use serde::Serialize;
use serde_json::Value;

use super::fields::{items, set};
use super::input::Input;
use super::render::Settings;
use super::{Format, names};
use crate::connection::Flags;
use crate::diff::{self, ObjectChange};
use crate::extensions;
use crate::terminal::{Exit, note, out, print_diff_line, print_json};

/// Show what an upgrade from one bundle to another changes
#[derive(Args, Debug)]
pub struct Diff {
    /// The older bundle, as a folder or an image
    old: Input,
    /// The newer bundle, as a folder or an image
    new: Input,
    /// The namespace to render for
    #[arg(short, long, default_value = "operators", value_parser = names::namespace)]
    namespace: String,
    #[command(flatten)]
    settings: Settings,
    /// Name the changed objects without showing their lines
    #[arg(long)]
    summary: bool,
    /// Fail if there are changes of these kinds
    #[arg(long, value_enum, value_delimiter = ',', value_name = "KIND")]
    fail_on: Vec<Concern>,
    /// The format of the report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Concern {
    /// A permission is added
    Permissions,
    /// A CRD changes in a way that could harm stored objects
    Crds,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Changes {
    from: String,
    to: String,
    objects: Vec<ObjectChange>,
    added_permissions: Vec<String>,
    removed_permissions: Vec<String>,
    unsafe_crd_changes: Vec<String>,
}

impl Diff {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let (old, new) = tokio::try_join!(self.old.load(flags), self.new.load(flags))?;
        if old.package() != new.package() {
            note!("warning: these are different packages: {:?} and {:?}", old.package(), new.package());
        }
        let (before, after) = (self.render(&old)?, self.render(&new)?);
        let changes = Changes {
            from: old.name().to_owned(),
            to: new.name().to_owned(),
            objects: diff::changes(&lasting(&before), &lasting(&after), self.summary),
            added_permissions: permissions::added(values(&before), values(&after)),
            removed_permissions: permissions::added(values(&after), values(&before)),
            unsafe_crd_changes: crds(&before, &after),
        };
        match self.output {
            Format::Text => changes.print(),
            Format::Json => print_json(&changes)?,
        }
        let fails = self.fail_on.iter().any(|concern| match concern {
            Concern::Permissions => !changes.added_permissions.is_empty(),
            Concern::Crds => !changes.unsafe_crd_changes.is_empty(),
        });
        if fails { Err(Exit::Findings.into()) } else { Ok(()) }
    }

    fn render(&self, bundle: &Bundle) -> Result<Vec<Object>> {
        if self.settings.is_empty() {
            return Ok(extensions::settings::example(bundle, &self.namespace)?);
        }
        let (namespace, config) = (
            self.namespace.clone(),
            self.settings.config(bundle.name(), bundle.install_modes(), &self.namespace)?,
        );
        Ok(olm_bundle::render(bundle, &Options { namespace, config, ..Options::default() })?.objects)
    }
}

fn values(objects: &[Object]) -> impl Iterator<Item = &Value> {
    objects.iter().map(|object| &**object)
}

/// Generated roles and bindings have new names in every version, so their effect is shown in their place.
fn lasting(objects: &[Object]) -> Vec<Object> {
    let is_generated_rbac = |it: &Object| it.origin().is_none() && it.group() == "rbac.authorization.k8s.io";
    objects.iter().filter(|it| !is_generated_rbac(it)).cloned().collect()
}

/// What the controller's `Strict` check would refuse, had the old bundle been the first one installed.
fn crds(old: &[Object], new: &[Object]) -> Vec<String> {
    let mut findings = Vec::new();
    for before in old.iter().filter(|it| it.kind() == "CustomResourceDefinition") {
        let name = before.name();
        let Some(after) = new.iter().find(|it| it.kind() == before.kind() && it.name() == name) else {
            findings.push(format!("{name}: the CRD is no longer shipped"));
            continue;
        };
        let stored = items(&before["spec"]["versions"]).iter().filter(|it| it["storage"] == true);
        let mut installed = Value::clone(before);
        set(
            &mut installed,
            &["status"],
            "storedVersions",
            Value::from_iter(stored.map(|it| it["name"].clone())),
        );
        findings.extend(crd::compare(&installed, after).iter().map(|change| format!("{name}: {change}")));
    }
    findings
}

impl Changes {
    fn print(&self) {
        out!("{} -> {}", self.from, self.to);
        heading("Objects", self.objects.is_empty(), "no change");
        for change in &self.objects {
            let line = match change.action {
                Action::Keep => format!("- {} (stays in the cluster, since it may hold data)", change.object),
                _ => change.headline(),
            };
            print_diff_line("  ", &line);
            change.diff.lines().for_each(|line| print_diff_line("      ", line));
        }
        heading(
            "Permissions",
            self.added_permissions.is_empty() && self.removed_permissions.is_empty(),
            "no change",
        );
        self.added_permissions.iter().for_each(|line| print_diff_line("  ", &format!("+ {line}")));
        self.removed_permissions.iter().for_each(|line| print_diff_line("  ", &format!("- {line}")));
        heading("CRD safety", self.unsafe_crd_changes.is_empty(), "no change could harm stored objects");
        self.unsafe_crd_changes.iter().for_each(|line| out!("  ! {line}"));
    }
}

fn heading(title: &str, is_empty: bool, nothing: &str) {
    if is_empty { out!("\n{title}: {nothing}") } else { out!("\n{title}:") }
}
