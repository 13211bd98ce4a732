//! An extension's configuration: which namespaces it watches, and changes to its Deployments.

mod deployment;
mod sources;
mod watch;

use std::fmt;

use serde_json::{Map, Value};

pub(crate) use self::deployment::DeploymentConfig;
pub use self::sources::{ConfigSource, merge_config};
pub use self::watch::InstallModes;
pub(crate) use self::watch::Watch;
use crate::{Bundle, summarize};

/// Configuration that is invalid, and stays so until someone changes it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError(Vec<Problem>);

/// One fault, in two wordings.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Problem {
    plain: String,
    with_value: Option<String>,
}

impl From<String> for Problem {
    fn from(plain: String) -> Self {
        Self { plain, with_value: None }
    }
}

impl ConfigError {
    /// The same error, naming fields but quoting no value: for configuration that came from a Secret.
    #[must_use]
    pub fn redacted(self) -> Self {
        Self(self.0.into_iter().map(|problem| problem.plain.into()).collect())
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problems = self.0.iter().map(|problem| problem.with_value.as_ref().unwrap_or(&problem.plain));
        write!(
            f,
            "invalid ClusterExtension configuration: invalid configuration: {}",
            summarize(problems, 4096)
        )
    }
}

/// Configuration that suits its bundle.
pub(crate) struct Config {
    pub watch: Watch,
    pub deployment: DeploymentConfig,
}

impl Config {
    pub fn parse(
        config: &Map<String, Value>,
        modes: InstallModes,
        namespace: &str,
    ) -> Result<Self, ConfigError> {
        let mut problems = Vec::new();
        let watch = modes.watch(config, namespace, &mut problems);
        for key in config.keys().filter(|key| *key != "deploymentConfig" && !modes.takes(key)) {
            problems.push(unknown_field(key));
        }
        let deployment = DeploymentConfig::parse(config.get("deploymentConfig"), &mut problems);
        if problems.is_empty() { Ok(Self { watch, deployment }) } else { Err(ConfigError(problems)) }
    }
}

impl Bundle {
    /// The install modes that the bundle supports.
    pub fn install_modes(&self) -> InstallModes {
        InstallModes::named(|mode| self.csv.spec.supports(mode))
    }
}

impl InstallModes {
    /// Checks configuration for an install into `namespace`, as rendering would.
    pub fn check(self, config: &Map<String, Value>, namespace: &str) -> Result<(), ConfigError> {
        Config::parse(config, self, namespace).map(drop)
    }
}

fn unknown_field(field: &str) -> Problem {
    format!("unknown field {field:?}").into()
}

fn missing_field(field: &str) -> Problem {
    format!("required field {field:?} is missing").into()
}
