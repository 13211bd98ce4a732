//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand, ValueEnum};
use olm_api::extension::{Customization, ImageOverride, Patch};
use olm_api::labels::Selector;
use olm_bundle::Certificates;
use olm_plan::Settings;
use olm_service::flags::{duration, size};

/// Resolves, installs, upgrades and removes Kubernetes extensions.
#[derive(Parser)]
#[command(version)]
#[group(skip)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// What to reconcile
    #[arg(long, default_value = "all")]
    pub reconcile: Duties,
    /// Namespace with the Secrets of models and their members [default: the system namespace]
    #[arg(long, value_name = "NAME")]
    models_namespace: Option<String>,
    /// A command that members' kubeconfigs may run for their credentials; may be repeated
    #[arg(long, value_name = "COMMAND")]
    member_exec_plugin: Vec<String>,
    /// Folder for pulled bundles
    #[arg(long, default_value = "/var/cache/operator-controller")]
    pub cache_path: PathBuf,
    /// Folder with the only CA certificates that are trusted for catalogd [default: the system's]
    #[arg(long)]
    pub catalogd_cas_dir: Option<PathBuf>,
    /// File with a token for the audience `catalogd` [default: mint one for the controller's own ServiceAccount]
    #[arg(long)]
    pub catalogd_token_file: Option<PathBuf>,
    /// Who issues the certificates of webhooks and API services [default: built-in, or as --feature-gates says]
    #[arg(long)]
    certificate_provider: Option<Provider>,
    /// How long a built-in certificate is valid
    #[arg(long, default_value = "17520h", value_parser = duration)]
    pub certificate_lifetime: Duration,
    /// Images and patches for every extension, as JSON in the form of an extension's spec
    #[arg(long, value_name = "JSON", value_parser = defaults)]
    defaults: Option<Customization>,
    /// Socket behind which `render-charts` runs Helm [default: run `helm` from PATH]
    #[arg(long, value_name = "PATH")]
    helm_socket: Option<PathBuf>,
    /// How long a chart's templates may run
    #[arg(long, default_value = "30s", value_parser = duration)]
    max_render_time: Duration,
    /// The largest bundle, unpacked
    #[arg(long, value_name = "SIZE", default_value = "256Mi", value_parser = size)]
    max_bundle_size: u64,
    /// The most memory that the documents of one bundle may take once parsed
    #[arg(long, value_name = "SIZE", default_value = "128Mi", value_parser = size)]
    max_parsed_size: u64,
    /// The largest document in a bundle, with YAML aliases expanded
    #[arg(long, value_name = "SIZE", default_value = "64Mi", value_parser = size)]
    max_blob_size: u64,
    /// The deepest nesting in such a document
    #[arg(long, value_name = "LEVELS", default_value_t = 512, value_parser = clap::value_parser!(u16).range(1..=1024))]
    max_nesting: u16,
    /// The largest image manifest
    #[arg(long, value_name = "SIZE", default_value = "4Mi", value_parser = size)]
    pub max_manifest_size: u64,
    #[command(flatten)]
    pub service: olm_service::Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Helm for a controller in another container
    RenderCharts {
        /// Where to listen
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
    },
    /// Do nothing until terminated, in a pod that `send-files` is run in
    #[command(hide = true)]
    Idle,
    /// Write a folder to standard output, as a tar archive
    #[command(hide = true)]
    SendFiles { folder: PathBuf },
    #[command(flatten)]
    Common(olm_service::flags::Command),
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Duties {
    All,
    /// Everything but models
    Extensions,
    /// Models alone, under a lease of their own
    Models,
}

#[derive(Clone, Copy, ValueEnum)]
enum Provider {
    BuiltIn,
    CertManager,
    ServiceCa,
}

impl Flags {
    pub fn helm(&self) -> olm_helm::Helm {
        let limits = olm_helm::Limits { time: self.max_render_time, ..Default::default() };
        olm_helm::Helm::new(self.helm_socket.clone(), limits)
    }

    pub fn hub(&self, namespace: &str) -> crate::model::Options {
        crate::model::Options {
            system_namespace: namespace.into(),
            namespace: self.models_namespace.clone().unwrap_or_else(|| namespace.into()),
            exec_plugins: self.member_exec_plugin.clone(),
        }
    }

    pub fn settings(&self, namespace: &str) -> Settings {
        let gate = |name| self.service.feature_gate(name) == Some(true);
        let certificates = match self.certificate_provider {
            Some(Provider::CertManager) => Certificates::CertManager,
            Some(Provider::ServiceCa) => Certificates::ServiceCa,
            None if gate("WebhookProviderCertManager") => Certificates::CertManager,
            None if gate("WebhookProviderOpenshiftServiceCA") => Certificates::ServiceCa,
            None | Some(Provider::BuiltIn) => Certificates::BuiltIn,
        };
        let [blob_bytes, parsed_bytes] =
            [self.max_blob_size, self.max_parsed_size].map(|size| size.try_into().unwrap_or(usize::MAX));
        Settings {
            certificates,
            defaults: self.defaults.clone().unwrap_or_default(),
            namespace: namespace.into(),
            bundle_limits: olm_image::Limits { max_bytes: self.max_bundle_size },
            document_limits: olm_fbc::Limits { blob_bytes, nesting: self.max_nesting.into(), parsed_bytes },
        }
    }
}

/// A fault here would stop every extension, so it stops the controller's start instead.
fn defaults(json: &str) -> Result<Customization, String> {
    #[derive(Default, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Defaults {
        images: Vec<ImageOverride>,
        patches: Vec<Patch>,
    }
    let Defaults { images, patches } = serde_json::from_str(json).map_err(|error| error.to_string())?;
    for (index, Patch { target, patch, .. }) in patches.iter().enumerate() {
        let selector = target.label_selector.as_deref().unwrap_or_default().parse::<Selector>();
        let aimed =
            (*target != Default::default()).then_some(()).ok_or_else(|| "its target is empty".to_owned());
        aimed
            .and(selector)
            .and(olm_bundle::check_patch(patch))
            .map_err(|fault| format!("patches[{index}]: {fault}"))?;
    }
    Ok(Customization { images, patches, ..Customization::default() })
}
