//! `bundle validate`: everything that is wrong with a bundle, with where it is and what to do.

mod crds;
mod csv;
mod deployments;
mod examples;
mod kubernetes;
mod locate;
mod metadata;
mod objects;
mod properties;
mod rbac;
mod report;
mod spelling;
mod webhooks;

use anyhow::{Result, anyhow};
use clap::Args;
use olm_bundle::{Bundle, InvalidBundle};
use olm_image::Files;
use semver::Version;
use serde_json::json;

pub use self::csv::MODES;
pub use self::report::Report;
use super::Format;
use super::input::Input;
use crate::connection::Flags;
use crate::terminal::{Exit, count, out, print_json, write_err};

/// Find the faults of a bundle
///
/// An error means that the bundle would not install; everything else is a warning.
#[derive(Args, Debug)]
pub struct Validate {
    /// Bundle folders or images
    #[arg(required = true, value_name = "DIR|IMAGE")]
    bundles: Vec<Input>,
    /// Also check the bundle against this version of Kubernetes, such as 1.34
    #[arg(long, value_name = "VERSION", value_parser = kubernetes::version)]
    kube_version: Option<Version>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// The format of the findings
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Validate {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let (mut reports, mut failed) = (Vec::new(), false);
        for input in &self.bundles {
            let (_, report) = examine(&input.files(flags).await?, self.kube_version.as_ref());
            failed |= report.errors() > 0 || (self.strict && report.warnings() > 0);
            match self.output {
                Format::Text => out!("{}{input}: {}", report.text(input), report.tally()),
                Format::Json => reports.push(json!({
                    "bundle": input.to_string(),
                    "errors": report.errors(),
                    "warnings": report.warnings(),
                    "findings": report.findings(),
                })),
            }
        }
        if self.output == Format::Json {
            print_json(&json!({"bundles": reports}))?;
        }
        if failed { Err(Exit::Findings.into()) } else { Ok(()) }
    }
}

/// Runs every check. The bundle is there if it would install.
pub fn examine(files: &Files, kubernetes: Option<&Version>) -> (Option<Bundle>, Report) {
    let mut report = Report::default();
    let bundle = match Bundle::inspect(files.clone()) {
        Ok(bundle) => {
            report.take_in(bundle.findings());
            properties::check(&bundle, files, &mut report);
            check(&bundle, &mut report);
            Some(bundle)
        }
        Err(InvalidBundle(findings)) => {
            report.take_in(&findings);
            None
        }
    };
    metadata::check(files, &mut report);
    spelling::check_files(files, &mut report);
    if let (Some(bundle), Some(version)) = (&bundle, kubernetes) {
        kubernetes::check(bundle, files, version, &mut report);
    }
    report.finish(files);
    (bundle.filter(|_| report.errors() == 0), report)
}

/// The bundle, if it would install. If not, its errors are printed.
pub fn require_valid(files: &Files, input: &Input) -> Result<Bundle> {
    let (bundle, report) = examine(files, None);
    bundle.ok_or_else(|| {
        let report = report.only_errors();
        write_err(&report.text(input));
        anyhow!("{input} would not install: it has {}", count(report.errors(), "error"))
    })
}

fn check(bundle: &Bundle, report: &mut Report) {
    let strategy = bundle.strategy();
    csv::check(bundle, &mut report.about(bundle.csv()));
    spelling::check_csv(bundle.csv(), &mut report.about(bundle.csv()));
    examples::check(bundle, &mut report.about(bundle.csv()));
    deployments::check(bundle, &strategy, &mut report.about(bundle.csv()));
    webhooks::check(bundle, &mut report.about(bundle.csv()));
    rbac::check_csv(&strategy, &mut report.about(bundle.csv()));
    for object in bundle.objects() {
        let found = &mut report.about(object);
        objects::check(object, found);
        match object.kind() {
            "CustomResourceDefinition" => crds::check(bundle, object, found),
            "Role" | "ClusterRole" => rbac::check_role(object, found),
            "RoleBinding" | "ClusterRoleBinding" => rbac::check_binding(object, found),
            _ => {}
        }
    }
    if report.errors() == 0 {
        objects::check_count(bundle, &mut report.about(bundle.csv()));
        objects::check_values(bundle, &mut report.about(bundle.csv()));
    }
}
