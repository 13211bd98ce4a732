//! `bundle render`: the objects that installing a bundle would apply.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use olm_api::extension::ClusterExtensionSpec;
use olm_bundle::{Certificates, InstallModes, Object, Options, Rendered};
use serde_json::{Map, Value, json};

use super::input::Input;
use super::names;
use crate::commands::values;
use crate::connection::Flags;
use crate::extensions::{Edit, settings};
use crate::terminal::{note, out, print_json, print_yaml};

/// Print the objects that a bundle installs, in the order in which they are applied
#[derive(Args, Debug)]
pub struct Render {
    /// A bundle folder or image
    #[arg(value_name = "DIR|IMAGE")]
    bundle: Input,
    /// The namespace to render for
    #[arg(short, long, default_value = "operators", value_parser = names::namespace)]
    namespace: String,
    #[command(flatten)]
    settings: Settings,
    /// Who issues the certificates of webhooks and API services
    #[arg(long, value_enum, default_value = "built-in")]
    certificates: Issuer,
    /// Add what an operator gets where the cluster serves the OperatorCondition API
    #[arg(long)]
    operator_condition: bool,
    /// The format of the objects
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Output,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Issuer {
    BuiltIn,
    CertManager,
    ServiceCa,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Output {
    Yaml,
    Json,
    Name,
}

/// An extension's `spec.config`, on the command line.
#[derive(Args, Debug)]
pub struct Settings {
    /// The namespaces that the operator watches [default: all, or else its own]
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',')]
    watch_namespace: Vec<String>,
    /// A YAML or JSON file of settings, such as deploymentConfig
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A YAML or JSON file of the publisher's values
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
    /// One of the publisher's values; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = Edit::set)]
    set: Vec<Edit>,
}

impl Render {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let bundle = self.bundle.load(flags).await?;
        let options = Options {
            config: self.settings.config(bundle.name(), bundle.install_modes(), &self.namespace)?,
            namespace: self.namespace,
            certificates: match self.certificates {
                Issuer::BuiltIn => Certificates::BuiltIn,
                Issuer::CertManager => Certificates::CertManager,
                Issuer::ServiceCa => Certificates::ServiceCa,
            },
            operator_condition: self.operator_condition,
            salt: None,
        };
        let Rendered { objects, left_out, .. } = olm_bundle::render(&bundle, &options)?;
        for finding in left_out {
            note!("warning: left out: {finding}");
        }
        let objects: Vec<Object> =
            olm_bundle::phases(objects)?.into_iter().flat_map(|it| it.objects).collect();
        match self.output {
            Output::Json => print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
            Output::Yaml => print_yaml(&objects)?,
            Output::Name => {
                for object in objects {
                    let kind = format!("{}.{}", object.kind().to_lowercase(), object.group());
                    out!("{}/{}", kind.trim_end_matches('.'), object.name());
                }
            }
        }
        Ok(())
    }
}

impl Settings {
    pub fn is_empty(&self) -> bool {
        self.watch_namespace.is_empty()
            && self.config.is_none()
            && self.values.is_none()
            && self.set.is_empty()
    }

    /// Configuration that suits a bundle with these modes, for an install into `namespace`.
    pub fn config(&self, name: &str, modes: InstallModes, namespace: &str) -> Result<Map<String, Value>> {
        let file = values::settings(self.config.as_deref())?;
        let config = settings::watching(file, &self.watch_namespace, name, Some(modes), namespace)?;
        modes.check(&config, namespace)?;
        let mut spec = ClusterExtensionSpec::default();
        spec.config.get_or_insert_default().inline = Some(config);
        if let Some(file) = &self.values {
            Edit::Value(Vec::new(), Some(values::settings(Some(file))?.into())).apply(&mut spec)?;
        }
        self.set.iter().try_for_each(|edit| edit.apply(&mut spec))?;
        Ok(spec.config.and_then(|config| config.inline).unwrap_or_default())
    }
}
