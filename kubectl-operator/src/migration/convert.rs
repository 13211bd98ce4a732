//! Turns OLM v0's resources into ours. It reads only the objects that it is given.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::Approval;
use olm_api::{ClusterCatalog, ClusterExtension};
use olm_bundle::fields::name;
use serde_json::{Map, Value, json};

use crate::cluster::{CatalogChange, items, text, title};
use crate::extensions::InstallRequest;

/// Which Subscriptions to move, with their CatalogSources. By default, all of both.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub namespace: Option<String>,
    pub packages: Vec<String>,
}

impl Selection {
    fn includes(&self, subscription: &Value) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace(subscription))
            && (self.packages.is_empty()
                || self.packages.iter().any(|it| subscription["spec"]["name"] == *it))
    }
}

#[derive(Debug, Default)]
pub struct Conversion {
    pub catalogs: Vec<ClusterCatalog>,
    pub migrants: Vec<Migrant>,
    pub skipped: Vec<Skipped>,
    /// What is carried over, but not quite as it was.
    pub notes: Vec<String>,
}

/// A Subscription, and the extension that takes its place.
#[derive(Clone, Debug)]
pub struct Migrant {
    pub subscription: String,
    pub catalog: String,
    /// The installed ClusterServiceVersion, if it was among the objects.
    pub csv: Option<Value>,
    pub extension: ClusterExtension,
}

#[derive(Clone, Debug)]
pub struct Skipped {
    pub object: String,
    pub reason: String,
}

impl Migrant {
    pub fn title(&self) -> String {
        format!("Subscription {}/{}", self.extension.spec.namespace, self.subscription)
    }

    /// To OLM v0 no channel means the default one, and to an extension every one.
    pub fn follows_default_channel(&self) -> bool {
        self.extension.spec.source.catalog.as_ref().is_some_and(|filter| filter.channels.is_empty())
    }
}

fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(super) fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects
        .iter()
        .filter(move |it| it["kind"] == kind && text(&it["apiVersion"]).starts_with("operators.coreos.com/"))
}

/// The name of the ClusterCatalog for each CatalogSource, by namespace and name, or `None` if it has none.
type Sources<'a> = BTreeMap<(&'a str, &'a str), Option<String>>;

/// A CatalogSource whose image one of the `existing` catalogs has is mapped to that catalog.
pub fn convert(objects: &[Value], existing: &[ClusterCatalog], selection: &Selection) -> Conversion {
    let subscriptions = || of_kind(objects, "Subscription").filter(|it| selection.includes(it));
    let takes_all = selection.namespace.is_none() && selection.packages.is_empty();
    let is_wanted =
        |source: &&Value| takes_all || subscriptions().any(|it| it["spec"]["source"] == name(source));
    let (mut conversion, mut sources) = (Conversion::default(), Sources::new());
    let skip = |object, error: anyhow::Error| Skipped { object: title(object), reason: format!("{error:#}") };
    for source in of_kind(objects, "CatalogSource").filter(is_wanted) {
        let catalog = conversion
            .catalog(source, existing)
            .map_err(|error| conversion.skipped.push(skip(source, error)));
        sources.insert((namespace(source), name(source)), catalog.ok());
    }
    for subscription in subscriptions() {
        match migrant(subscription, objects, &sources, &mut conversion.notes) {
            Ok(migrant) => conversion.migrants.push(migrant),
            Err(error) => conversion.skipped.push(skip(subscription, error)),
        }
    }
    conversion
}

impl Conversion {
    fn catalog(&mut self, source: &Value, existing: &[ClusterCatalog]) -> Result<String> {
        let spec = &source["spec"];
        let image = spec["image"].as_str().filter(|image| !image.is_empty());
        let image = image
            .context("it is served from an address or a ConfigMap, and only images can be carried over")?;
        image.parse::<olm_image::ImageRef>()?;
        let known = || existing.iter().chain(&self.catalogs);
        if let Some(same) =
            known().find(|it| it.spec.source.image.as_ref().is_some_and(|it| it.ref_ == image))
        {
            return Ok(same.name_any());
        }
        let names = [name(source).to_owned(), format!("{}-{}", name(source), namespace(source))];
        let free = names.into_iter().find(|name| known().all(|it| it.name_any() != *name));
        let free = free.context("a ClusterCatalog of its name exists, with another image")?;
        let interval =
            spec["updateStrategy"]["registryPoll"]["interval"].as_str().filter(|_| !image.contains('@'));
        let interval =
            interval.map(str::parse::<jiff::SignedDuration>).transpose().context("its poll interval")?;
        let change = CatalogChange {
            image: Some(image.to_owned()),
            poll_minutes: interval.and_then(|it| it.as_mins().max(1).try_into().ok()),
            priority: spec["priority"].as_i64().map(i32::try_from).transpose().context("its priority")?,
            ..CatalogChange::default()
        };
        let mut catalog = change.resource(&free)?;
        if let Some((secret, image)) = spec["secrets"][0].as_str().zip(catalog.spec.source.image.as_mut()) {
            image.pull_secret = Some(secret.to_owned());
            self.notes.push(format!(
                "catalog {free} needs a copy of Secret {}/{secret} in olm-rs's namespace",
                namespace(source)
            ));
        }
        self.catalogs.push(catalog);
        Ok(free)
    }
}

fn migrant(
    subscription: &Value,
    objects: &[Value],
    sources: &Sources,
    notes: &mut Vec<String>,
) -> Result<Migrant> {
    let (spec, home) = (&subscription["spec"], namespace(subscription));
    let package = spec["name"].as_str().context("it names no package")?;
    ensure!(!home.is_empty(), "it has no namespace");
    let twins = of_kind(objects, "Subscription")
        .filter(|it| it["spec"]["name"] == package)
        .map(namespace)
        .collect_vec();
    ensure!(
        twins.len() == 1,
        "{package} is subscribed to in {}, but its CRDs can have only one owner",
        twins.join(" and ")
    );
    let channel = spec["channel"].as_str().filter(|channel| !channel.is_empty());
    let source = spec["source"].as_str().context("it names no CatalogSource")?;
    let catalog = match sources.get(&(spec["sourceNamespace"].as_str().unwrap_or(home), source)) {
        Some(known) => known.clone().with_context(|| format!("its CatalogSource {source} is skipped"))?,
        None => source.to_owned(),
    };
    let mut note = |words: &str| notes.push(format!("{}: {words}", title(subscription)));
    let groups = of_kind(objects, "OperatorGroup").filter(|group| namespace(group) == home);
    let group = groups.at_most_one().ok().context("its namespace has several OperatorGroups")?;
    let mut config = watching(group, &mut note)?;
    let mut deployment = spec["config"].as_object().cloned().unwrap_or_default();
    if deployment.remove("selector").is_some() {
        note("config.selector is dropped, since it has no counterpart");
    }
    config.extend((!deployment.is_empty()).then(|| ("deploymentConfig".to_owned(), deployment.into())));

    let installed = &subscription["status"]["installedCSV"];
    let csv =
        of_kind(objects, "ClusterServiceVersion").find(|it| namespace(it) == home && *installed == name(it));
    let manual = spec["installPlanApproval"] == "Manual";
    let starting = spec["startingCSV"].as_str().filter(|_| manual && installed.is_null());
    let starting =
        starting.and_then(|bundle| Some(bundle.strip_prefix(package)?.trim_start_matches(['.', '-', 'v'])));
    let starting = starting.filter(|version| version.parse::<olm_resolve::Version>().is_ok());
    starting.inspect(|version| note(&format!("startingCSV becomes the pinned version {version}")));
    let request = InstallRequest {
        package: package.to_owned(),
        namespace: Some(home.to_owned()),
        version: csv.and_then(|csv| csv["spec"]["version"].as_str()).or(starting).map(str::to_owned),
        channels: channel.into_iter().map(str::to_owned).collect(),
        catalog: Some(catalog.clone()),
        approval: if manual { Approval::Manual } else { Approval::Automatic },
        act_as: group
            .and_then(|it| it["spec"]["serviceAccountName"].as_str())
            .filter(|it| !it.is_empty())
            .map(str::to_owned),
        adopt: !installed.is_null(),
        config,
        ..InstallRequest::default()
    };
    Ok(Migrant {
        subscription: name(subscription).to_owned(),
        catalog,
        csv: csv.cloned(),
        extension: request.resource()?,
    })
}

fn watching(group: Option<&Value>, note: &mut impl FnMut(&str)) -> Result<Map<String, Value>> {
    let Some(group) = group else {
        note("its namespace has no OperatorGroup here, so it watches all namespaces");
        return Ok(Map::new());
    };
    let (listed, selector) = (items(&group["spec"]["targetNamespaces"]), &group["spec"]["selector"]);
    let selects = listed.is_empty() && selector.as_object().is_some_and(|selector| !selector.is_empty());
    let targets = if selects { items(&group["status"]["namespaces"]) } else { listed };
    if selects {
        ensure!(
            !targets.is_empty(),
            "its OperatorGroup selects namespaces by label, and its status lists none"
        );
        note("its OperatorGroup's selector becomes the list of namespaces that match it now");
    }
    Ok(Map::from_iter(match targets.iter().map(text).filter(|it| !it.is_empty()).collect_vec().as_slice() {
        [] => None,
        [one] => Some(("watchNamespace".to_owned(), json!(one))),
        many => Some(("watchNamespaces".to_owned(), json!(many))),
    }))
}
