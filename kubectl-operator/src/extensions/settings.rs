//! An extension's configuration: as people write it, and with the namespaces to watch.

use anyhow::{Context, Result, bail, ensure};
use olm_bundle::{Bundle, ConfigError, InstallModes, Object, Options, Values};
use serde_json::{Map, Value, json};

pub type Settings = Map<String, Value>;

/// The install modes of charts and plain manifests.
pub const EVERYWHERE: InstallModes = InstallModes { all: true, own: false, single: false, multi: false };

/// The settings in the documents of a file or a form.
pub fn read(documents: impl IntoIterator<Item = Value>) -> Result<Settings> {
    let mut documents = documents.into_iter();
    match (documents.next(), documents.next()) {
        (None, _) => Ok(Map::new()),
        (Some(Value::Object(settings)), None) => Ok(settings),
        _ => bail!("the configuration must be one mapping of settings, in YAML or JSON"),
    }
}

/// Adds what makes an operator in `namespace` watch `watched`, or by default all that it can. Its install
/// modes may be unknown.
pub fn watching(
    mut settings: Settings,
    watched: &[String],
    operator: &str,
    modes: Option<InstallModes>,
    namespace: &str,
) -> Result<Settings> {
    let configured = settings.keys().any(|key| key.starts_with("watchNamespace"));
    match (watched, modes) {
        ([], Some(modes)) if !configured => {
            settings.extend(modes.default_config(namespace).with_context(|| {
                format!(
                    "{operator} can only watch namespaces other than its own: name one with --watch-namespace"
                )
            })?)
        }
        ([], _) => {}
        ([one], Some(modes)) => {
            settings.extend(modes.config_to_watch(one, namespace).with_context(|| {
                format!("no install mode of {operator} lets it watch just {one:?} from {namespace:?}")
            })?)
        }
        ([one], None) => drop(settings.insert("watchNamespace".into(), json!(one))),
        (many, _) => {
            ensure!(
                modes.is_none_or(|modes| modes.multi),
                "{operator} cannot watch a list of namespaces: it lacks MultiNamespace"
            );
            settings.insert("watchNamespaces".into(), json!(many));
        }
    }
    Ok(settings)
}

/// The objects of a bundle with [`any`] settings. Values that have no default are left out.
pub fn example(bundle: &Bundle, namespace: &str) -> Result<Vec<Object>, ConfigError> {
    let options =
        Options { namespace: namespace.into(), config: any(bundle, namespace), ..Options::default() };
    let bare = bundle.values().is_some_and(Values::are_required).then(|| bundle.without_values());
    Ok(olm_bundle::render(bare.as_ref().unwrap_or(bundle), &options)?.objects)
}

/// Some settings that the bundle accepts, for when nobody will run the result.
pub fn any(bundle: &Bundle, namespace: &str) -> Settings {
    let modes = bundle.install_modes();
    let elsewhere = || modes.config_to_watch("watched-namespace", namespace);
    modes.default_config(namespace).or_else(elsewhere).unwrap_or_default()
}
