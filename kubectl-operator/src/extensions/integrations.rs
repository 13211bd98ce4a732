//! Finds the integration that two extensions can have, and what links all of them.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::declarations::Declarations;
use olm_api::extension::Integration;
use olm_api::{ClusterExtension, keys};
use olm_plan::{Family, Reads};

use super::Edit;
use crate::planning::Planner;

/// One of the two extensions, as `EXTENSION[:NAME]`.
#[derive(Clone, Debug)]
pub struct Side {
    pub extension: String,
    /// The consumer's requirement, or the provider's endpoint.
    pub name: Option<String>,
}

impl From<&str> for Side {
    fn from(text: &str) -> Self {
        let (extension, name) =
            text.split_once(':').map_or((text, None), |(it, name)| (it, Some(name.into())));
        Self { extension: extension.into(), name }
    }
}

/// What the package of a family's extension declares.
pub fn declarations(family: &Family) -> Declarations {
    family.history.installed().or(family.history.newest()).map(|it| it.declarations()).unwrap_or_default()
}

/// Every way in which a provider's endpoints suit a consumer. One that requires nothing takes any.
pub fn matches(consumer: (&Side, &Declarations), provider: (&Side, &Declarations)) -> Vec<Integration> {
    let is_named = |side: &Side, name: &String| side.name.as_ref().is_none_or(|wanted| wanted == name);
    let endpoints = provider.1.provides.iter().filter(|endpoint| is_named(provider.0, &endpoint.name));
    let pairs = endpoints.flat_map(|endpoint| {
        let suited = consumer.1.requires.iter().filter(|it| it.interface == endpoint.interface);
        let suited = suited.map(|it| &it.name).filter(|name| is_named(consumer.0, name));
        let any = consumer.1.requires.is_empty().then(|| consumer.0.name.as_ref().unwrap_or(&endpoint.name));
        suited.chain(any).map(|name| Integration {
            name: name.clone(),
            extension: Some(provider.0.extension.clone()),
            endpoint: Some(endpoint.name.clone()),
            ..Integration::default()
        })
    });
    pairs.collect()
}

/// The one of those ways, or an error that says what to name.
fn only(
    mut found: Vec<Integration>,
    consumer: &str,
    (provider, offered): (&str, &Declarations),
) -> Result<Integration> {
    if found.len() > 1 {
        let pair =
            |it: &Integration| format!("{consumer}:{} {provider}:{}", it.name, it.endpoint.iter().join(""));
        bail!("there are several ways, so name one: {}", found.iter().map(pair).join(", or "));
    }
    match (
        found.pop(),
        offered.provides.iter().map(|it| format!("{} ({})", it.name, it.interface)).join(", "),
    ) {
        (Some(only), _) => Ok(only),
        (None, none) if none.is_empty() => {
            bail!("{provider} declares no endpoint: name one of its Secrets, as with --secret")
        }
        (None, some) => bail!("no endpoint of {provider} suits {consumer} as asked: it has {some}"),
    }
}

/// The edit that gives `current`, the consumer, a provider's endpoint, or else its `secret`.
pub fn connect(
    planner: &Planner,
    current: &ClusterExtension,
    (consumer, provider): (&Side, &Side),
    secret: Option<String>,
    env: &[(String, String)],
) -> Result<Edit> {
    let mut integration = if secret.is_some() {
        ensure!(provider.name.is_none(), "name an endpoint or a Secret, and not both");
        let name = consumer.name.clone().unwrap_or_else(|| provider.extension.replace('.', "-"));
        Integration { name, extension: Some(provider.extension.clone()), secret, ..Integration::default() }
    } else {
        let [needs, offers] =
            [consumer, provider].map(|it| declarations(&planner.family(&keys::label_value(&it.extension))));
        let found = matches((consumer, &needs), (provider, &offers));
        ensure!(
            !found.is_empty()
                || offers.requires.is_empty()
                || matches((provider, &offers), (consumer, &needs)).is_empty(),
            "{} is the one that provides, so name it second",
            consumer.extension
        );
        only(found, &consumer.extension, (&provider.extension, &offers))?
    };
    if let Some(known) = current.spec.customization.integrations.iter().find(|it| it.name == integration.name)
    {
        ensure!(
            known.extension == integration.extension,
            "{} has an integration {:?} with another provider: undo that, or give this one another name",
            consumer.extension,
            known.name
        );
        integration.env.clone_from(&known.env);
    }
    integration.env.extend(env.iter().cloned());
    Ok(Edit::Integration(integration.name.clone(), Some(integration)))
}

/// What one extension needs of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub from: String,
    pub to: String,
    /// The integration's name. A dependency has none.
    pub integration: Option<String>,
}

/// An extension's dependencies, and then its integrations.
pub fn links(extension: &ClusterExtension) -> Vec<Link> {
    let link = |to: &String, integration| Link { from: extension.name_any(), to: to.clone(), integration };
    let dependencies = extension.status.iter().flat_map(|it| &it.dependencies).map(|it| link(&it.name, None));
    let integrations = extension.spec.customization.integrations.iter();
    dependencies
        .chain(integrations.filter_map(|it| Some(link(it.extension.as_ref()?, Some(it.name.clone())))))
        .collect()
}
