//! An extension's configuration: which namespaces it watches, its values, and changes to its Deployments.

mod deployment;
mod sources;
mod watch;

use std::fmt;

use olm_api::keys;
use serde_json::{Map, Value};

use self::deployment::DeploymentConfig;
pub use self::sources::{ConfigSource, merge_config};
pub use self::watch::InstallModes;
pub(crate) use self::watch::Watch;
use crate::fields::is_empty;
use crate::{Bundle, Object, Values, summarize};

/// Configuration that is invalid, and stays so until someone changes it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError(Vec<Problem>);

/// One fault, in two wordings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    plain: String,
    with_value: Option<String>,
}

impl From<String> for Problem {
    fn from(plain: String) -> Self {
        Self { plain, with_value: None }
    }
}

impl Problem {
    /// With a detail that may quote values.
    pub(crate) fn with_detail(plain: String, detail: &str) -> Self {
        Self { with_value: Some(format!("{plain}: {detail}")), plain }
    }
}

impl<P: Into<Problem>> From<P> for ConfigError {
    fn from(problem: P) -> Self {
        Self(vec![problem.into()])
    }
}

impl FromIterator<Problem> for ConfigError {
    fn from_iter<I: IntoIterator<Item = Problem>>(problems: I) -> Self {
        Self(problems.into_iter().collect())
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
    deployment: DeploymentConfig,
    pub values: Value,
}

impl Config {
    pub fn parse(
        config: &Map<String, Value>,
        modes: InstallModes,
        namespace: &str,
    ) -> Result<Self, ConfigError> {
        let mut problems = Vec::new();
        let watch = modes.watch(config, namespace, &mut problems);
        for key in config
            .keys()
            .filter(|key| !["deploymentConfig", "values"].contains(&key.as_str()) && !modes.takes(key))
        {
            problems.push(unknown_field(key));
        }
        let deployment = DeploymentConfig::parse(config.get("deploymentConfig"), &mut problems);
        let values = config.get("values").cloned().unwrap_or_default();
        if problems.is_empty() { Ok(Self { watch, deployment, values }) } else { Err(ConfigError(problems)) }
    }

    /// Applies the values that the package declares, and then `deploymentConfig`.
    pub fn apply(
        &self,
        declared: Option<&Values>,
        salt: Option<&str>,
        objects: &mut [Object],
    ) -> Result<(), ConfigError> {
        match declared {
            Some(declared) => declared.apply(&self.values, salt, objects)?,
            None if is_empty(&self.values) => {}
            None => return Err("field \"values\" is set, but the package declares none".to_owned().into()),
        }
        self.apply_to_deployments(salt, objects);
        Ok(())
    }

    pub fn apply_to_deployments(&self, salt: Option<&str>, objects: &mut [Object]) {
        for deployment in objects.iter_mut().filter(|it| (it.group(), it.kind()) == ("apps", "Deployment")) {
            self.deployment.apply(deployment.value_mut());
            salt.inspect(|salt| deployment.annotate(keys::SALT, salt));
        }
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
