//! What an install or an upgrade would do, worked out by the code that the controller runs.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use olm_api::extension::{DependencyStatus, Upgrade, VersionNote};
use olm_api::{ClusterCatalog, ClusterExtension};
use olm_bundle::permissions;
use olm_resolve::{Member, Members, NewExtension};
use serde::Serialize;
use serde_json::{Value, json};

use super::crd_check::CrdFinding;
use super::render::is_confidential;
use super::{ObjectChange, changes};
use crate::cluster::{Apis, Cluster};

/// All that resolution reads from the API server, at one moment.
pub struct World {
    pub members: Members,
    pub catalogs: Vec<Arc<ClusterCatalog>>,
    pub facts: olm_resolve::Platform,
    pub apis: Apis,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub package: String,
    pub namespace: String,
    /// The installed version.
    pub from: Option<String>,
    /// The version that comes next, and that the objects are of.
    pub version: String,
    /// The versions after that one, on the way to the one that was asked for.
    pub then: Vec<String>,
    pub catalog: Option<String>,
    pub dependencies: Vec<Dependency>,
    pub objects: Vec<ObjectChange>,
    /// What the operator would be allowed to do that it isn't now.
    pub added_permissions: Vec<String>,
    pub crd_findings: Vec<CrdFinding>,
    /// Deprecations, newer versions that were passed over, and files that are left out.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Dependency {
    pub name: String,
    pub package: String,
    pub version: String,
    /// Its installed version, if it exists already.
    pub from: Option<String>,
}

impl Plan {
    /// Whether the controller would refuse it.
    pub fn is_blocked(&self) -> bool {
        self.crd_findings.iter().any(|finding| finding.blocks)
    }
}

impl World {
    fn version_of(&self, name: &str) -> Option<String> {
        Some(self.members.get(name)?.installed.as_ref()?.version.to_string())
    }

    fn dependencies(&self, choice: &olm_resolve::Decision) -> Vec<Dependency> {
        let direct = choice.dependencies.iter().cloned();
        let created = choice.create.iter().map(|new| DependencyStatus {
            name: new.extension.name_any(),
            package: new.release.package.clone(),
            version: new.release.version.to_string(),
        });
        let indirect = created.filter(|new| choice.dependencies.iter().all(|it| it.name != new.name));
        let dependency = |DependencyStatus { name, package, version }| Dependency {
            from: self.version_of(&name),
            name,
            package,
            version,
        };
        direct.chain(indirect).map(dependency).collect()
    }
}

impl Cluster {
    pub async fn world(&self) -> Result<World> {
        let (members, catalogs, apis) = tokio::try_join!(self.members(), self.catalogs(""), self.apis())?;
        let facts = self.facts(&apis).await?;
        Ok(World { members, catalogs: catalogs.into_iter().map(Arc::new).collect(), facts, apis })
    }

    /// What the controller would choose for this extension, once its approval, window and pause allow.
    pub async fn choose(&self, desired: &ClusterExtension, world: &World) -> Result<olm_resolve::Decision> {
        let (name, mut extension) = (desired.name_any(), desired.clone());
        let approved_catalog = extension.spec.upgrade.take().and_then(|upgrade| upgrade.approved_catalog);
        extension.spec.upgrade =
            approved_catalog.map(|it| Upgrade { approved_catalog: Some(it), ..Upgrade::default() });
        extension.spec.paused = false;
        let extension = Arc::new(extension);
        let member = match world.members.get(&name) {
            Some(known) => Member { extension, failed: Vec::new(), ..Member::clone(known) },
            None => Member::new(extension, &olm_api::History::default()),
        };
        let mut members = world.members.clone();
        members.insert(member);
        let trial =
            olm_resolve::World { members: &members, catalogs: &world.catalogs, platform: &world.facts };
        let choice = self.catalogd.resolve(&name, &trial).await.result?;
        choice.problem.clone().map_or(Ok(choice), |problem| Err(problem.into()))
    }

    /// What would follow from applying `desired`. It pulls the bundle, and writes nothing.
    pub async fn plan(&self, desired: &ClusterExtension, world: &World) -> Result<Plan> {
        let (name, choice) = (desired.name_any(), self.choose(desired, world).await?);
        let (release, version) = (&choice.release, choice.release.version.to_string());
        let new = self.render(desired, release, &world.apis).await;
        let new = new.with_context(|| format!("cannot preview {release}"))?;
        let old = self.installed_objects(&name).await?;
        let passed_over =
            |VersionNote { version, message }: &VersionNote| format!("{version} is passed over: {message}");
        let notes =
            (choice.deprecations.iter().filter_map(|it| Some(format!("deprecated: {}", it.summary()?))))
                .chain(choice.warnings.iter().cloned())
                .chain(choice.passed_over.iter().map(passed_over))
                .chain(new.left_out.iter().map(ToString::to_string));
        Ok(Plan {
            package: release.package.clone(),
            namespace: desired.spec.namespace.clone(),
            from: world.version_of(&name),
            then: choice.path.iter().filter(|step| **step != version).cloned().collect(),
            version,
            catalog: release.catalog.clone(),
            dependencies: world.dependencies(&choice),
            objects: changes(&old, &new.objects, is_confidential(desired)),
            added_permissions: permissions::added(
                old.iter().map(|it| &**it),
                new.objects.iter().map(|it| &**it),
            ),
            notes: notes.collect(),
            crd_findings: self.crd_findings(&new.objects, desired.spec.crd_enforcement()).await?,
        })
    }

    /// The resources to keep in Git: namespaces, every dependency pinned to its version, and the extension.
    pub async fn manifests(&self, desired: &ClusterExtension, world: &World) -> Result<Vec<Value>> {
        let mut choice = self.choose(desired, world).await?;
        self.place(desired, &mut choice.create).await;
        let mut dependencies = world.dependencies(&choice);
        // Automatic extensions are in nobody's Git, and neither are those that only they need.
        let mut next = 0;
        while let Some(dependency) = dependencies.get(next) {
            let status = world.members.get(&dependency.name).and_then(|it| it.extension.status.as_ref());
            for DependencyStatus { name, package, version } in
                status.iter().flat_map(|it| it.dependencies.clone())
            {
                if name != desired.name_any() && dependencies.iter().all(|known| known.name != name) {
                    dependencies.push(Dependency { name, package, version, from: None });
                }
            }
            next += 1;
        }
        let pinned = dependencies.iter().rev().filter_map(|dependency| {
            let created =
                choice.create.iter().map(|new| &new.extension).find(|it| it.name_any() == dependency.name);
            let automatic = world.members.get(&dependency.name).filter(|it| it.is_automatic());
            let mut spec = created.or(automatic.map(|it| &*it.extension))?.spec.clone();
            spec.source.catalog.as_mut()?.version = Some(dependency.version.clone());
            Some(ClusterExtension::new(&dependency.name, spec))
        });
        let mut own = ClusterExtension::new(&desired.name_any(), desired.spec.clone());
        own.metadata.labels =
            desired.metadata.labels.clone().filter(|labels| !labels.contains_key(olm_api::keys::AUTOMATIC));
        let mut documents = Vec::new();
        for extension in pinned.chain([own]) {
            let namespace = unprunable_namespace(&extension.spec.namespace);
            // One that was there before the extension is someone else's. But that of an installed extension may
            // be in Git already, and would be pruned if it were left out now.
            let is_foreign = !world.members.contains_key(&extension.name_any())
                && self.namespace_uid(&extension.spec.namespace).await.is_some();
            documents.extend((!is_foreign && !documents.contains(&namespace)).then_some(namespace));
            documents.push(json!(extension));
        }
        Ok(documents)
    }

    /// Gives new dependencies the install modes of their bundles, and namespaces that nobody has yet.
    async fn place(&self, desired: &ClusterExtension, dependencies: &mut [NewExtension]) {
        let mut specs = std::collections::HashMap::new();
        for new in dependencies {
            // The cluster may reach a registry that this machine can't, so that is no reason to stop.
            if new.lacks_install_modes()
                && let Ok(bundle) = self.bundle(&new.release.image).await
            {
                new.set_install_modes(&bundle.install_modes().names());
            }
            new.place(specs.get(&new.dependent).unwrap_or(&desired.spec));
            let wanted = new.extension.spec.namespace.clone();
            while new.own_namespace
                && let Some(uid) = self.namespace_uid(&new.extension.spec.namespace).await
            {
                new.extension.spec.namespace = format!("{wanted:.54}-{uid:.8}");
            }
            specs.insert(new.extension.name_any(), new.extension.spec.clone());
        }
    }

    /// `None` if the namespace doesn't exist, or the user may not see it.
    async fn namespace_uid(&self, name: &str) -> Option<String> {
        self.api::<Namespace>().get_metadata_opt(name).await.ok()??.metadata.uid
    }
}

/// Deleting a namespace deletes all that is in it, so Flux, Argo CD and Helm are told never to.
fn unprunable_namespace(name: &str) -> Value {
    let annotations = json!({
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "helm.sh/resource-policy": "keep",
    });
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}})
}
