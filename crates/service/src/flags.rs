//! The command line that both servers share, under upstream's names.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use clap::{ArgAction, Args, Subcommand};

use crate::{
    lease::Timing,
    logging::LogFlags,
    pulling::PullFlags,
    tls::{IssuerFlags, ProfileFlags},
};

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// Flags of both servers, for `#[command(flatten)]`.
#[derive(Args, Clone, Debug)]
#[command(args_override_self = true)]
// clap names a group after the struct, which would clash with a program's own `Flags`.
#[group(skip)]
pub struct Flags {
    /// Kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Namespace for leases and the server's own objects [default: the pod's, or olmv1-system]
    #[arg(long, value_name = "NAME")]
    system_namespace: Option<String>,

    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    pub health_probe_bind_address: BindAddress,

    /// Where /metrics is served, over TLS; 0 turns it off [default: on when there is a certificate]
    #[arg(long, value_name = "ADDRESS")]
    pub metrics_bind_address: Option<BindAddress>,

    /// Has no effect: there is no Go profiler
    #[arg(long, hide = true, default_value = "0")]
    pub(crate) pprof_bind_address: BindAddress,

    /// Write to the cluster only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub leader_elect: bool,

    /// How long the lease lasts.
    #[command(flatten)]
    pub lease: Timing,

    /// Serving certificate chain in PEM, reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// Private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// A certificate that the server issues itself.
    #[command(flatten)]
    pub tls_issuer: IssuerFlags,

    /// TLS versions, ciphers and curves.
    #[command(flatten)]
    pub tls_profile: ProfileFlags,

    /// Certificates, mirrors and signatures for pulling.
    #[command(flatten)]
    pub pull: PullFlags,

    /// Pull secret for all images, watched for changes
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub global_pull_secret: Option<NamespacedName>,

    /// Upstream's feature gates. Every feature is on; gates only choose a certificate provider
    #[arg(long, value_name = "NAME=BOOL", value_delimiter = ',', value_parser = gate)]
    feature_gates: Vec<(String, bool)>,

    /// What is logged, and how.
    #[command(flatten)]
    pub log: LogFlags,
}

impl Flags {
    /// The namespace for leases and the server's own objects.
    pub fn system_namespace(&self) -> String {
        (self.system_namespace.clone().filter(|name| !name.is_empty()))
            .or_else(|| Some(std::fs::read_to_string(POD_NAMESPACE).ok()?.trim().to_owned()))
            .unwrap_or_else(|| "olmv1-system".into())
    }

    /// The last value that `--feature-gates` gave to `name`.
    pub fn feature_gate(&self, name: &str) -> Option<bool> {
        self.feature_gates.iter().rfind(|(gate, _)| gate == name).map(|(_, enabled)| *enabled)
    }
}

/// Subcommands of both servers.
#[derive(Subcommand, Clone, Copy, Debug)]
pub enum Command {
    /// Print the version
    Version,
}

impl Command {
    /// Runs the subcommand as `program`.
    pub fn run(self, program: &str) {
        match self {
            Self::Version => println!("{program} {}", env!("CARGO_PKG_VERSION")),
        }
    }
}

/// An address as Go programs take it: `host:port`, `:port` for every interface, or `0` for none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindAddress {
    /// Do not listen.
    Off,
    /// This port on every interface, IPv4 and IPv6.
    Any(u16),
    /// A host name or IP address, and a port.
    Host(String, u16),
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if matches!(text, "0" | "") {
            return Ok(Self::Off);
        }
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some(("", Ok(port))) => Ok(Self::Any(port)),
            Some((host, Ok(port))) => Ok(Self::Host(host.trim_matches(['[', ']']).to_owned(), port)),
            _ => Err("expected HOST:PORT, :PORT or 0"),
        }
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => write!(formatter, "0"),
            Self::Any(port) => write!(formatter, ":{port}"),
            Self::Host(host, port) if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Self::Host(host, port) => write!(formatter, "{host}:{port}"),
        }
    }
}

/// `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespacedName {
    /// The part before the slash.
    pub namespace: String,
    /// The part after it.
    pub name: String,
}

impl FromStr for NamespacedName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('/')
            .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty() && !name.contains('/'))
            .map(|(namespace, name)| Self { namespace: namespace.into(), name: name.into() })
            .ok_or("expected NAMESPACE/NAME")
    }
}

/// A `value_parser` for Go's durations, such as `12h` or `1m30s`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative());
    parsed.map(Duration::from).ok_or("expected a duration such as 500ms, 30s or 1h30m")
}

/// A `value_parser` for a number of bytes, with an optional suffix as in Kubernetes: `Ki`, `Mi`, `Gi` or `Ti`.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "Ki", "Mi", "Gi", "Ti"].iter().position(|known| *known == unit.trim_end_matches('B'));
    let bytes = power.and_then(|power| number.parse::<u64>().ok()?.checked_mul(1 << (10 * power)));
    bytes.ok_or("expected a number of bytes, or a size such as 512Ki, 64Mi or 8Gi")
}

fn gate(text: &str) -> Result<(String, bool), &'static str> {
    text.split_once('=')
        .and_then(|(name, value)| Some((name.trim().to_owned(), value.trim().to_lowercase().parse().ok()?)))
        .ok_or("expected NAME=true or NAME=false")
}
