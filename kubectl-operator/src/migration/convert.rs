//! Turns OLM v0's resources into ours. It reads only the objects that it is given.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::Approval;
use olm_api::{ClusterCatalog, ClusterExtension, keys};
use olm_bundle::fields::name;
use serde_json::{Map, Value, json};

use super::environment::{Undeclared, move_to_secret, undeclared};
use super::handover::RELEASED;
use crate::catalogs::{Address, CatalogChange};
use crate::connection::{items, text, title};
use crate::extensions::InstallRequest;

/// Which Subscriptions to move, with their CatalogSources. By default, all of both.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub namespace: Option<String>,
    pub packages: Vec<String>,
    /// The namespaces whose CatalogSources OLM v0 offers to all. Any other source serves only its own namespace.
    pub global_namespaces: Vec<String>,
}

impl Selection {
    pub(super) fn takes_all(&self) -> bool {
        self.namespace.is_none() && self.packages.is_empty()
    }

    pub(super) fn is_global(&self, source: &Value) -> bool {
        self.global_namespaces.iter().any(|global| global == namespace(source))
    }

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
    /// With all of its configuration inline. What is written is [`resources`](Self::resources).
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

    /// The extension, and the Secret for settings that readers must not see, if it has any.
    pub fn resources(&self) -> (ClusterExtension, Option<Value>) {
        let mut extension = self.extension.clone();
        let secret = move_to_secret(&mut extension);
        (extension, secret)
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

/// The namespace and the name of a Subscription's CatalogSource.
fn source_of(subscription: &Value) -> (&str, &str) {
    let spec = &subscription["spec"];
    let home =
        spec["sourceNamespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(namespace(subscription));
    (home, text(&spec["source"]))
}

pub(super) fn is_source_of(source: &Value, subscription: &Value) -> bool {
    source_of(subscription) == (namespace(source), name(source))
}

/// A CatalogSource whose image one of the `existing` catalogs has is mapped to that catalog.
pub fn convert(objects: &[Value], existing: &[ClusterCatalog], selection: &Selection) -> Conversion {
    let subscriptions = || of_kind(objects, "Subscription").filter(|it| selection.includes(it));
    let is_wanted =
        |source: &&Value| selection.takes_all() || subscriptions().any(|it| is_source_of(source, it));
    let (mut conversion, mut sources) = (Conversion::default(), Sources::new());
    let skip = |object, error: anyhow::Error| Skipped { object: title(object), reason: format!("{error:#}") };
    let (global, confined): (Vec<_>, Vec<_>) =
        of_kind(objects, "CatalogSource").partition(|it| selection.is_global(it));
    for source in global.iter().chain(&confined).copied().filter(is_wanted) {
        let is_global = selection.is_global(source);
        // A tenant's source must not take the name that a global one gets, now or in a later run.
        let may_keep_name = is_global || global.iter().all(|it| name(it) != name(source));
        let catalog = conversion
            .catalog(source, existing, is_global, may_keep_name)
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

/// A note on all that the object sets beyond the `carried` fields of its spec, if it does.
fn dropped(object: &Value, carried: &[&str]) -> Option<String> {
    // OLM v0 and kubectl write these themselves. The image template is the one such annotation that users write.
    let is_bookkeeping = |key: &str| {
        key != "olm.catalogImageTemplate"
            && ["olm.", "operators.coreos.com/", "kubectl.kubernetes.io/"]
                .iter()
                .any(|it| key.starts_with(it))
    };
    let fields = object["spec"].as_object().into_iter().flatten();
    let fields = fields.filter(|(key, value)| !carried.contains(&key.as_str()) && !is_default(value));
    let mut lost = fields.map(|(key, _)| format!("spec.{key}")).collect_vec();
    for (kind, map) in [("label", "labels"), ("annotation", "annotations")] {
        let keys = object["metadata"][map].as_object().into_iter().flat_map(Map::keys);
        lost.extend(keys.filter(|key| !is_bookkeeping(key)).map(|key| format!("{kind} {key}")));
    }
    (!lost.is_empty()).then(|| format!("{}: not carried over: {}", title(object), lost.join(", ")))
}

fn is_default(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_default),
        _ => value.is_null() || *value == false || *value == "" || *value == "Default",
    }
}

impl Conversion {
    fn catalog(
        &mut self,
        source: &Value,
        existing: &[ClusterCatalog],
        is_global: bool,
        may_keep_name: bool,
    ) -> Result<String> {
        let (spec, home) = (&source["spec"], namespace(source));
        let image = spec["image"].as_str().filter(|image| !image.is_empty());
        let image = image
            .context("it is served from an address or a ConfigMap, and only images can be carried over")?;
        image.parse::<olm_image::ImageRef>()?;
        let known = || existing.iter().chain(&self.catalogs);
        let mut note = |words: String| self.notes.push(format!("{}: {words}", title(source)));
        let has_image =
            |it: &&ClusterCatalog| it.spec.source.image.as_ref().is_some_and(|it| it.ref_ == image);
        if let Some(same) = known().filter(has_image).find(|it| !is_global || !it.is_opt_in()) {
            note(format!("catalog {} has its image already, and keeps its own settings", same.name_any()));
            return Ok(same.name_any());
        }
        let names = may_keep_name.then(|| name(source).to_owned()).into_iter();
        let mut names = names.chain([format!("{}-{home}", name(source))]);
        let free = names.find(|name| known().all(|it| it.name_any() != *name));
        let free = free.context("a ClusterCatalog of its name exists, with another image")?;
        let interval =
            spec["updateStrategy"]["registryPoll"]["interval"].as_str().filter(|_| !image.contains('@'));
        let interval =
            interval.map(str::parse::<jiff::SignedDuration>).transpose().context("its poll interval")?;
        let mut change = CatalogChange {
            address: Some(Address::Image(image.to_owned())),
            poll_minutes: interval.and_then(|it| it.as_mins().max(1).try_into().ok()),
            priority: spec["priority"].as_i64().map(i32::try_from).transpose().context("its priority")?,
            ..CatalogChange::default()
        };
        if !is_global {
            change.labels.insert(keys::OPT_IN.into(), Some("true".into()));
            change.priority = Some(i32::MIN);
            note(format!(
                "it served only its own namespace, so catalog {free} has the lowest priority, and serves only \
                 extensions that name it; if it served all, pass --global-catalog-namespace"
            ));
        }
        let mut catalog = change.resource(&free)?;
        if let Some(([secret, others @ ..], image)) =
            Some(items(&spec["secrets"])).zip(catalog.spec.source.image.as_mut())
        {
            // A tenant must not get the use of a Secret in olm-rs's namespace by naming it.
            let secret = text(secret);
            let copy = if is_global { secret.to_owned() } else { format!("tenant.{home}.{secret}") };
            note(format!(
                "catalog {free} needs a copy of Secret {home}/{secret} in olm-rs's namespace, named {copy}"
            ));
            others
                .iter()
                .for_each(|other| note(format!("add the logins of Secret {} to that copy", text(other))));
            image.pull_secret = Some(copy);
        }
        self.notes.extend(dropped(source, &["sourceType", "image", "priority", "updateStrategy", "secrets"]));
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
    let groups = of_kind(objects, "OperatorGroup").filter(|group| namespace(group) == home);
    let group = groups.at_most_one().ok().context("its namespace has several OperatorGroups")?;
    let carried =
        ["name", "channel", "source", "sourceNamespace", "installPlanApproval", "startingCSV", "config"];
    notes.extend(dropped(subscription, &carried));
    let lost =
        group.and_then(|group| dropped(group, &["targetNamespaces", "selector", "serviceAccountName"]));
    notes.extend(lost.filter(|note| !notes.contains(note)));

    let mut note = |words: &str| notes.push(format!("{}: {words}", title(subscription)));
    let source = spec["source"].as_str().context("it names no CatalogSource")?;
    let catalog = match sources.get(&source_of(subscription)) {
        Some(known) => known.clone().with_context(|| format!("its CatalogSource {source} is skipped"))?,
        None => {
            note(&format!("its CatalogSource is not here, so it needs a catalog named {source}"));
            source.to_owned()
        }
    };
    let installed = &subscription["status"]["installedCSV"];
    let csv =
        of_kind(objects, "ClusterServiceVersion").find(|it| namespace(it) == home && *installed == name(it));
    let mut config = watching(group, &mut note)?;
    let deployment = deployment_config(subscription, csv, objects, &mut note);
    config.extend((!deployment.is_empty()).then(|| ("deploymentConfig".to_owned(), deployment.into())));
    let manual = spec["installPlanApproval"] == "Manual";
    let request = InstallRequest {
        package: package.to_owned(),
        namespace: Some(home.to_owned()),
        version: pinned_version(subscription, csv, &mut note).map(str::to_owned),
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
    let (subscription, extension) = (name(subscription).to_owned(), request.resource()?);
    let migrant = Migrant { subscription, catalog, csv: csv.cloned(), extension };
    if let (_, Some(secret)) = migrant.resources() {
        note(&format!(
            "its variables may hold a password, so they go into {}; keep that out of Git",
            title(&secret)
        ));
    }
    Ok(migrant)
}

/// The version that runs, or else the one that a Subscription with manual approval starts at.
fn pinned_version<'a>(
    subscription: &'a Value,
    csv: Option<&'a Value>,
    note: &mut impl FnMut(&str),
) -> Option<&'a str> {
    if let Some(version) = csv.and_then(|csv| csv["spec"]["version"].as_str()) {
        return Some(version);
    }
    let (spec, installed) = (&subscription["spec"], text(&subscription["status"]["installedCSV"]));
    let (field, bundle, pins) = match (installed, text(&spec["startingCSV"])) {
        ("", "") => return None,
        // With automatic approval OLM v0 upgrades at once, which a pin would prevent.
        ("", starting) => ("startingCSV", starting, spec["installPlanApproval"] == "Manual"),
        (installed, _) => ("installedCSV", installed, true),
    };
    let version = version_in(bundle).filter(|_| pins);
    note(&match version {
        Some(version) => format!("{field} becomes the pinned version {version}"),
        None => format!(
            "{field} {bundle} is not carried over: set a version, or the channel's newest is installed"
        ),
    });
    version
}

/// The version that a bundle's name ends in. What comes before it need not be the package's name.
fn version_in(bundle: &str) -> Option<&str> {
    let starts = bundle.match_indices(['.', '-', '_', 'v']).map(|(at, _)| at + 1);
    let mut endings = [0].into_iter().chain(starts).map(|start| &bundle[start..]);
    endings.find(|ending| ending.parse::<olm_resolve::Version>().is_ok())
}

/// The Subscription's `config`, and the proxy variables that OLM v0 added to the running Deployments.
fn deployment_config(
    subscription: &Value,
    csv: Option<&Value>,
    objects: &[Value],
    note: &mut impl FnMut(&str),
) -> Map<String, Value> {
    let (spec, installed) = (&subscription["spec"], text(&subscription["status"]["installedCSV"]));
    let mut config = spec["config"].as_object().cloned().unwrap_or_default();
    if config.remove("selector").is_some() {
        note("config.selector is dropped, since it has no counterpart");
    }
    // An interrupted run may have replaced the owner label already.
    let (owner, heir) = (format!("{installed:.63}"), keys::label_value(text(&spec["name"])));
    let is_operators = |it: &&Value| {
        let labels = &it["metadata"]["labels"];
        it["kind"] == "Deployment"
            && namespace(it) == namespace(subscription)
            && (labels["olm.owner"] == owner || labels[RELEASED] == heir)
    };
    let (deployments, configured) =
        (objects.iter().filter(is_operators).collect_vec(), items(&spec["config"]["env"]));
    if deployments.is_empty() {
        note(
            "its Deployments are not here, so a cluster-wide proxy that OLM v0 gives them is not carried over",
        );
    }
    let Undeclared { proxy, others } = undeclared(&deployments, csv.unwrap_or(&Value::Null), configured);
    if !proxy.is_empty() {
        let names = proxy.iter().map(|variable| text(&variable["name"])).join(", ");
        note(&format!("the proxy that OLM v0 set ({names}) is copied, and no longer follows the cluster's"));
        config.insert("env".into(), configured.iter().chain(proxy).cloned().collect());
    }
    if !others.is_empty() && csv.is_some() {
        note(&format!("not carried over from its Deployments: the variables {}", others.iter().join(", ")));
    }
    config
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

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn subscription(mut spec: Value) -> Value {
        (spec["name"], spec["source"]) = (json!("kite"), json!("hub"));
        object("Subscription", "team", "kite", spec)
    }

    fn converted(objects: &[Value]) -> Conversion {
        convert(objects, &[], &Selection { global_namespaces: vec!["olm".into()], ..Selection::default() })
    }

    #[test]
    fn a_starting_csv_is_pinned_under_any_name_or_else_reported() {
        for (bundle, approval, pinned) in [
            ("kite.v1.2.3", "Manual", Some("1.2.3")),
            ("other-v2-operator.v0.18.0", "Manual", Some("0.18.0")),
            ("s3-4.6.0-202401.p0", "Manual", Some("4.6.0-202401.p0")),
            ("kite.latest", "Manual", None),
            ("kite.v1.2.3", "Automatic", None),
        ] {
            let conversion =
                converted(&[subscription(json!({"startingCSV": bundle, "installPlanApproval": approval}))]);
            let spec = json!(conversion.migrants[0].extension.spec);
            assert_eq!(spec["source"]["catalog"]["version"].as_str(), pinned, "{bundle}");
            let report = format!("startingCSV {bundle} is not carried over");
            assert_eq!(conversion.notes.iter().any(|note| note.contains(&report)), pinned.is_none());
        }
    }

    #[test]
    fn a_tenants_source_gets_neither_rank_nor_a_global_name_nor_a_system_secret() {
        let source = |namespace: &str| {
            let spec = json!({"image": format!("registry.test/{namespace}:1"), "priority": 10, "secrets": ["login"]});
            object("CatalogSource", namespace, "hub", spec)
        };
        let conversion = converted(&[source("team"), source("olm"), subscription(json!({}))]);
        let summary = |it: &ClusterCatalog| {
            json!([
                it.name_any(),
                it.is_opt_in(),
                it.spec.priority,
                json!(it.spec.source.image)["pullSecret"]
            ])
        };
        assert_eq!(
            conversion.catalogs.iter().map(summary).collect_vec(),
            [json!(["hub", false, 10, "login"]), json!(["hub-team", true, i32::MIN, "tenant.team.login"])]
        );
        assert_eq!(conversion.migrants[0].catalog, "hub-team");
    }

    #[test]
    fn injected_proxies_are_carried_and_passwords_go_into_a_secret() {
        let pod = |env: Value| json!({"template": {"spec": {"containers": [{"env": env}]}}});
        let (own, mood) =
            (json!({"name": "NO_PROXY", "value": ".own"}), json!({"name": "MOOD", "value": "calm"}));
        let install = json!({"spec": {"deployments": [{"spec": pod(json!([own]))}]}});
        let csv = object(
            "ClusterServiceVersion",
            "team",
            "kite.v1",
            json!({"version": "1.0.0", "install": install}),
        );
        let mut subscription = subscription(json!({"config": {"env": [mood], "nodeSelector": {"a": "b"}}}));
        subscription["status"] = json!({"installedCSV": "kite.v1"});
        for (url, labels) in [
            ("http://proxy.test", json!({"olm.owner": "kite.v1"})),
            ("http://ann:hunter2@proxy.test", json!({RELEASED: "kite"})),
        ] {
            let proxy = json!({"name": "HTTPS_PROXY", "value": url});
            let mut running =
                object("Deployment", "team", "kite", pod(json!([own, mood, proxy, {"name": "DEBUG"}])));
            running["metadata"]["labels"] = labels;
            let conversion = converted(&[csv.clone(), subscription.clone(), running]);
            let ((extension, secret), env) = (conversion.migrants[0].resources(), json!([mood, proxy]));
            let config = json!(extension.spec.config);
            assert_eq!(secret.is_some(), url.contains('@'));
            if let Some(secret) = secret {
                assert_eq!(secret["stringData"]["deploymentConfig"], json!({"env": env}).to_string());
                assert_eq!(config["from"], json!([{"kind": "Secret", "name": secret["metadata"]["name"]}]));
                assert_eq!(config["inline"], json!({"deploymentConfig": {"nodeSelector": {"a": "b"}}}));
            } else {
                assert_eq!(config["inline"]["deploymentConfig"]["env"], env);
            }
            let notes = conversion.notes.join("\n");
            assert!(notes.contains("the variables DEBUG") && !notes.contains("hunter2"), "{notes}");
        }
    }

    #[test]
    fn whatever_has_no_counterpart_is_named() {
        let spec = json!({"image": "registry.test/hub:1", "grpcPodConfig": {"memoryTarget": "1Gi"}, "icon": {"mediatype": ""}});
        let mut source = object("CatalogSource", "olm", "hub", spec);
        source["metadata"]["annotations"] = json!({"olm.catalogImageTemplate": "x", "olm.managed": "x"});
        let group = object(
            "OperatorGroup",
            "team",
            "g",
            json!({"staticProvidedAPIs": true, "upgradeStrategy": "Default"}),
        );
        let notes = converted(&[source, group, subscription(json!({}))]).notes;
        assert_eq!(
            notes[..2],
            [
                "CatalogSource olm/hub: not carried over: spec.grpcPodConfig, annotation olm.catalogImageTemplate",
                "OperatorGroup team/g: not carried over: spec.staticProvidedAPIs",
            ]
        );
    }
}
