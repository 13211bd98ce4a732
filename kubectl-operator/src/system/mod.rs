//! Installs and removes olm-rs itself, from the manifests that the plugin carries.

mod settings;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::connection::{Connection, MANAGER, items, text, title};
use olm_bundle::fields::items_mut;
use olm_cluster::{Apis, Kind, kinds};
use olm_plan::readiness::trouble;

const MANIFEST: &str = include_str!("../../manifests/olm.yaml");
/// OLM v0 may own this CRD already, so it is only ever created.
const SHARED: &str = include_str!("../../manifests/operatorconditions.yaml");
pub const NAMESPACE: &str = "olmv1-system";
const SERVERS: [&str; 2] = ["catalogd-controller-manager", "operator-controller-controller-manager"];
const PULL_CAS: &str = "registry-ca";
/// Annotation on the servers' Deployments: the version of the plugin that applied them.
const INSTALLED_BY: &str = "olm.operatorframework.io/plugin-version";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What may differ from the chart's defaults.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// What stands before `/catalogd` and `/operator-controller` in the images' names.
    pub registry: Option<String>,
    pub tag: Option<String>,
    /// PEM certificates that the servers trust when they pull.
    pub pull_ca: Option<String>,
    /// Whether to overwrite settings that were made by other means.
    pub force: bool,
}

/// One of the two servers.
#[derive(Clone, Debug, Serialize)]
pub struct Server {
    pub name: String,
    pub image: String,
    pub ready: i32,
    pub wanted: i32,
    /// Why it is not fully rolled out.
    pub problem: Option<String>,
    /// Whether a container fails to start or to keep running.
    #[serde(skip)]
    pub is_failing: bool,
}

fn parse(manifest: &str) -> Result<Vec<Value>> {
    Ok(olm_fbc::documents(manifest.as_bytes(), olm_fbc::Limits::default())?
        .into_iter()
        .map(|(_, it)| it)
        .collect())
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

/// The certificates in a file. They go into a ConfigMap, so a key among them is refused.
pub fn read_certificates(file: &Path) -> Result<String> {
    let pem = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY"),
        "{} must hold only PEM certificates",
        file.display()
    );
    Ok(pem)
}

impl Setup {
    /// The objects, in the order in which to apply them.
    pub fn objects(&self) -> Result<Vec<Value>> {
        self.customise(parse(MANIFEST)?)
    }

    fn customise(&self, mut objects: Vec<Value>) -> Result<Vec<Value>> {
        for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
            deployment["metadata"]["annotations"][INSTALLED_BY] = VERSION.into();
            let pod = &mut deployment["spec"]["template"]["spec"];
            for container in items_mut(pod, "/containers") {
                container["image"] = self.image(text(&container["image"]))?.into();
            }
            if self.pull_ca.is_some() {
                let container = &mut pod["containers"][0];
                let flag = format!("--pull-cas-dir=/var/{PULL_CAS}");
                match items(&container["args"]).iter().map(text).find(|arg| arg.starts_with("--pull-cas-dir"))
                {
                    Some(set) => {
                        ensure!(set == flag, "the servers run with {set}: add the certificates there")
                    }
                    None => push(&mut container["args"], flag.into()),
                }
                push(
                    &mut container["volumeMounts"],
                    json!({"name": PULL_CAS, "mountPath": format!("/var/{PULL_CAS}"), "readOnly": true}),
                );
                push(&mut pod["volumes"], json!({"name": PULL_CAS, "configMap": {"name": PULL_CAS}}));
            }
        }
        if let Some(pem) = &self.pull_ca {
            let metadata = json!({"name": PULL_CAS, "namespace": NAMESPACE});
            objects.insert(1, json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": pem}}));
        }
        Ok(objects)
    }

    fn image(&self, embedded: &str) -> Result<String> {
        let parts =
            embedded.rsplit_once('/').and_then(|(registry, rest)| Some((registry, rest.split_once(':')?)));
        let (registry, (program, tag)) = parts.context("the embedded manifest has no image")?;
        let registry = self.registry.as_deref().unwrap_or(registry).trim_end_matches('/');
        Ok(format!("{registry}/{program}:{}", self.tag.as_deref().unwrap_or(tag)))
    }
}

/// Installs olm-rs, or upgrades it to this plugin's manifests.
pub async fn install(cluster: &Connection, setup: Setup) -> Result<()> {
    let apis = unmanaged_apis(cluster).await?;
    let mut objects = parse(MANIFEST)?;
    if !setup.force {
        keep_settings(cluster, &apis, &mut objects).await?;
    }
    let objects = with_earlier(cluster, setup).await?.customise(objects)?;
    for object in parse(SHARED)? {
        match cluster
            .api_for(&apis, &object)?
            .create(&PostParams::default(), &serde_json::from_value(object)?)
            .await
        {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            created => drop(created?),
        }
    }
    for object in &objects {
        let (api, params) = (cluster.api_for(&apis, object)?, PatchParams::apply(MANAGER).force());
        let applied = api.patch(text(&object["metadata"]["name"]), &params, &Patch::Apply(object)).await;
        applied.with_context(|| format!("cannot apply {}", title(object)))?;
    }
    Ok(())
}

/// Copies into the manifests what others have set on the running installation, or fails if that can't work.
async fn keep_settings(cluster: &Connection, apis: &Apis, objects: &mut [Value]) -> Result<()> {
    let Some(server) = deployments(cluster).await?.pop() else { return Ok(()) };
    let is_ours = server.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some(MANAGER));
    let mut conflicts = Vec::new();
    for object in objects.iter_mut().filter(|object| object["kind"] != "CustomResourceDefinition") {
        let found = match cluster.api_for(apis, object)?.get_opt(text(&object["metadata"]["name"])).await? {
            Some(live) => settings::keep(object, &json!(live)),
            // It may have been turned off when the chart was rendered.
            None if !is_ours => vec!["would be added".to_owned()],
            None => Vec::new(),
        };
        conflicts.extend(found.into_iter().map(|conflict| format!("\n  {} {conflict}", title(object))));
    }
    ensure!(
        conflicts.is_empty(),
        "this installation has settings that can't be kept, so nothing was changed:{}\n\
         upgrade it the way that it was set up, or pass --force-conflicts to overwrite them",
        conflicts.concat()
    );
    Ok(())
}

/// Fills in the registry and the CAs from the running servers, whose successors need them too. The tag is
/// kept until the plugin's own version changes, which makes the install an upgrade.
async fn with_earlier(cluster: &Connection, mut setup: Setup) -> Result<Setup> {
    let Some(deployment) = deployments(cluster).await?.pop() else { return Ok(setup) };
    let pod = &json!(deployment.spec)["template"]["spec"];
    let image = text(&pod["containers"][0]["image"]);
    ensure!(
        setup.tag.is_some() || setup.force || !image.contains('@'),
        "the servers are pinned, as {image}: pass --tag"
    );
    if deployment.annotations().get(INSTALLED_BY).is_some_and(|version| version == VERSION)
        && !image.contains('@')
    {
        setup.tag = setup.tag.or(image.rsplit_once(':').map(|(_, tag)| tag.to_owned()));
    }
    let registry = image.rsplit_once('/');
    setup.registry = setup.registry.or(registry.map(|(registry, _)| registry.to_owned()));
    if setup.pull_ca.is_none() && items(&pod["volumes"]).iter().any(|volume| volume["name"] == PULL_CAS) {
        let stored =
            Api::<ConfigMap>::namespaced(cluster.client.clone(), NAMESPACE).get_opt(PULL_CAS).await?;
        setup.pull_ca = stored.and_then(|stored| stored.data?.remove("ca.crt"));
    }
    Ok(setup)
}

/// Removes the servers. The CRDs and the namespace stay, so extensions keep running and a reinstall finds them.
pub async fn uninstall(cluster: &Connection) -> Result<()> {
    let apis = unmanaged_apis(cluster).await?;
    for object in parse(MANIFEST)?
        .iter()
        .rev()
        .filter(|it| it["metadata"]["annotations"]["helm.sh/resource-policy"] != "keep")
    {
        let deleted = cluster
            .api_for(&apis, object)?
            .delete_opt(text(&object["metadata"]["name"]), &DeleteParams::default())
            .await;
        deleted.with_context(|| format!("cannot delete {}", title(object)))?;
    }
    Ok(())
}

/// The cluster's kinds, unless this installation is not the plugin's to change.
async fn unmanaged_apis(cluster: &Connection) -> Result<Apis> {
    ensure!(
        cluster.flags.system_namespace() == NAMESPACE,
        "the plugin installs only into {NAMESPACE}: use the Helm chart"
    );
    for deployment in deployments(cluster).await? {
        if let Some(release) = deployment.annotations().get("meta.helm.sh/release-name") {
            bail!("Helm manages this installation, as release {release:?}: change it with helm");
        }
    }
    cluster.apis().await
}

async fn deployments(cluster: &Connection) -> Result<Vec<Deployment>> {
    let api = Api::namespaced(cluster.client.clone(), cluster.flags.system_namespace());
    let (catalogd, controller) = tokio::try_join!(api.get_opt(SERVERS[0]), api.get_opt(SERVERS[1]))?;
    Ok(catalogd.into_iter().chain(controller).collect())
}

/// Those of the two that exist.
pub async fn servers(cluster: &Connection) -> Result<Vec<Server>> {
    let mut servers = Vec::new();
    for deployment in deployments(cluster).await? {
        let (name, status) = (deployment.name_any(), deployment.status.clone().unwrap_or_default());
        let (spec, ready) = (json!(deployment.spec), status.available_replicas.unwrap_or(0));
        let wanted = deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1);
        let counts = [status.replicas, status.updated_replicas, status.available_replicas];
        let is_rolled_out =
            status.observed_generation == deployment.metadata.generation && counts == [Some(wanted); 3];
        let workload = Arc::new(Kind {
            name: "Deployment".into(),
            plural: "deployments".into(),
            ..Kind::clone(&kinds::STATEFUL_SET)
        });
        let trouble = match is_rolled_out {
            true => None,
            false => trouble(&workload.object_of(&deployment.metadata), &cluster.reader).await.ok().flatten(),
        };
        let is_failing = trouble.as_ref().is_some_and(|it| it.is_failure);
        let problem =
            (!is_rolled_out).then(|| trouble.map_or("waiting for its pods".into(), |it| it.message));
        let image = text(&spec["template"]["spec"]["containers"][0]["image"]).to_owned();
        servers.push(Server { name, image, ready, wanted, problem, is_failing });
    }
    Ok(servers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_container_gets_the_registry_and_the_tag() {
        let setup = Setup { registry: Some("r.test/olm/".into()), tag: Some("7".into()), ..Setup::default() };
        let objects = setup.objects().unwrap();
        let containers = objects.iter().flat_map(|it| items(&it["spec"]["template"]["spec"]["containers"]));
        assert_eq!(
            containers.map(|it| text(&it["image"])).collect::<Vec<_>>(),
            ["r.test/olm/catalogd:7", "r.test/olm/operator-controller:7", "r.test/olm/operator-controller:7"]
        );
    }
}
