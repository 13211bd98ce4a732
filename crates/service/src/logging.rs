//! Logs to standard error, as text or JSON.

use std::io::{IsTerminal, stderr};

use clap::{Arg, ArgAction, Args, ValueEnum};
use tracing_subscriber::EnvFilter;

/// klog's other flags, which upstream's manifests may pass.
const KLOG_SWITCHES: [&str; 7] = [
    "add_dir_header",
    "alsologtostderr",
    "legacy_stderr_threshold_behavior",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];
const KLOG_OPTIONS: [&str; 7] = [
    "alsologtostderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "vmodule",
];

/// Flags for logging. `RUST_LOG` overrides the verbosity.
#[derive(Args, Clone, Debug, Default)]
#[command(args = ignored_klog_flags())]
pub struct LogFlags {
    /// Verbosity: 2 adds the server's debug messages, 6 those of its libraries, 8 everything
    #[arg(long = "v", short = 'v', value_name = "LEVEL", default_value_t = 0)]
    verbosity: u32,

    /// Format of the log on standard error
    #[arg(long, alias = "logging-format", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(ValueEnum, Clone, Copy, Debug, Default)]
enum Format {
    #[default]
    Text,
    Json,
}

fn ignored_klog_flags() -> impl Iterator<Item = Arg> {
    let hidden = |name: &'static str| Arg::new(name).long(name).hide(true).action(ArgAction::Set);
    let switches = KLOG_SWITCHES.map(|name| hidden(name).num_args(0..=1).require_equals(true));
    switches.into_iter().chain(KLOG_OPTIONS.map(hidden))
}

impl LogFlags {
    /// Installs the process's logger. A second call changes nothing.
    pub fn init(&self) {
        let directives = match self.verbosity {
            0..2 => "info,kube_runtime=warn,kube_client=off",
            2..6 => "info,catalogd=debug,operator_controller=debug,olm_=debug",
            6..8 => "debug",
            8.. => "trace",
        };
        // That module logs failed requests, with whatever a failing exec plugin has printed.
        let directives = format!("{directives},kube_client::client::builder=off");
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(directives));
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
        let _ = match self.log_format {
            Format::Text => logger.with_ansi(stderr().is_terminal()).try_init(),
            Format::Json => logger.json().flatten_event(true).with_span_list(false).try_init(),
        };
    }
}
