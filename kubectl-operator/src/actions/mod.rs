//! An extension's actions: what there is, and starting a run.

mod download;

use anyhow::{Context, Result, anyhow, ensure};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use olm_api::action::ExtensionActionSpec;
use olm_api::extension::Action;
use olm_api::{ClusterExtension, ExtensionAction};
use olm_bundle::fields::text;
use olm_cluster::kinds;
use olm_plan::actions::{admit, declared};
use olm_plan::{Family, readiness};
use serde_json::{Map, Value, json};

pub use self::download::download;
use crate::connection::{self, Connection, MANAGER};
use crate::extensions;

/// The word for all tests of a chart, unless an action has that name.
const TESTS: &str = "test";

/// The actions of an installed extension.
pub struct Repertoire {
    pub extension: ClusterExtension,
    pub actions: Vec<Action>,
    tests: Vec<String>,
    family: Family,
}

impl Repertoire {
    pub async fn of(cluster: &Connection, name: &str) -> Result<Self> {
        let family = extensions::family(cluster, name).await?;
        let installed = family.extension.as_deref().zip(family.history.installed());
        let (extension, revision) = installed.with_context(|| format!("{name} is not installed yet"))?;
        let (actions, tests) = (declared(&family, revision), revision.declarations().tests);
        Ok(Self { extension: extension.clone(), actions, tests, family })
    }

    pub fn api(&self, cluster: &Connection) -> Api<ExtensionAction> {
        Api::namespaced(cluster.client.clone(), &self.extension.spec.namespace)
    }

    /// Its runs, oldest first.
    pub async fn runs(&self, cluster: &Connection) -> Result<Vec<ExtensionAction>> {
        let mut runs = connection::list(&self.api(cluster), "").await?;
        runs.retain(|run| run.spec.extension == self.extension.name_any());
        runs.sort_by_cached_key(ExtensionAction::age_key);
        Ok(runs)
    }

    /// The runs that a word and its `key=value` pairs ask for, if the controller would start them.
    pub fn requests(&self, word: &str, pairs: &[(String, String)]) -> Result<Vec<ExtensionAction>> {
        let is_alias =
            word == TESTS && !self.tests.is_empty() && self.actions.iter().all(|it| it.name != word);
        let names = if is_alias { self.tests.clone() } else { vec![word.to_owned()] };
        names.into_iter().map(|name| self.request(name, pairs)).collect()
    }

    /// The same for one action.
    pub fn request(&self, action: String, pairs: &[(String, String)]) -> Result<ExtensionAction> {
        let schema = json!(self.actions.iter().find(|it| it.name == action).map(|it| &it.parameters));
        let (extension, parameters) = (self.extension.name_any(), parameters(&schema, pairs)?);
        let stem = format!("{extension}-{action}");
        let mut run = ExtensionAction::new("", ExtensionActionSpec { extension, action, parameters });
        run.metadata.name = None;
        run.metadata.generate_name = Some(format!("{}-", stem.replace('.', "-")));
        run.metadata.namespace = Some(self.extension.spec.namespace.clone());
        admit(&run, &self.family).map_err(|denial| anyhow!(denial.message))?;
        Ok(run)
    }

    pub async fn start(&self, cluster: &Connection, run: &ExtensionAction) -> Result<ExtensionAction> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        Ok(self.api(cluster).create(&params, run).await?)
    }
}

/// A value is text, unless the schema gives its parameter another type.
fn parameters(schema: &Value, pairs: &[(String, String)]) -> Result<Map<String, Value>> {
    let mut all = Map::new();
    for (key, given) in pairs {
        let property = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
        let value = match text(&property["type"]) {
            "" | "string" => None,
            "array" | "object" => serde_saphyr::from_str(given).ok(),
            _ => given.parse().ok(),
        };
        let value = value.filter(|value: &Value| !value.is_null()).unwrap_or_else(|| given.as_str().into());
        ensure!(all.insert(key.clone(), value).is_none(), "the parameter {key} is given twice");
    }
    Ok(all)
}

/// A run's Job, if it exists.
async fn job(cluster: &Connection, run: &ExtensionAction) -> Result<Option<Value>> {
    let Some(name) = run.status.as_ref().and_then(|status| status.job.as_ref()) else { return Ok(None) };
    Ok(cluster.reader.get(&kinds::JOB.object(&run.namespace().unwrap_or_default(), name)).await?)
}

/// The runs of its containers that have begun.
pub async fn containers(cluster: &Connection, run: &ExtensionAction) -> Result<Vec<extensions::Run>> {
    let Some(job) = job(cluster, run).await? else { return Ok(Vec::new()) };
    Ok(readiness::pods_of(&job, &cluster.reader).await?.iter().flat_map(extensions::Run::all).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_text_unless_its_schema_says_otherwise() {
        let types = [
            ("tag", "string"),
            ("days", "integer"),
            ("all", "boolean"),
            ("only", "array"),
            ("bad", "integer"),
        ];
        let schema =
            json!({"properties": Map::from_iter(types.map(|(key, it)| (key.into(), json!({"type": it}))))});
        let given = [("tag", "1.10"), ("days", "7"), ("all", "true"), ("only", "[a, b]"), ("bad", "null")];
        assert_eq!(
            json!(parameters(&schema, &given.map(|(key, value)| (key.into(), value.into()))).unwrap()),
            json!({"tag": "1.10", "days": 7, "all": true, "only": ["a", "b"], "bad": "null"})
        );
    }
}
