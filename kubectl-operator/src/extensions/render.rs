//! Renders a release on this machine, as the controller would for an extension.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use olm_api::ClusterExtension;
use olm_api::extension::{ConfigSource, ConfigSourceKind};
use olm_bundle::{Bundle, Certificates, Object, Options, PlainManifests, Rendered, permissions};
use olm_image::{Files, ImageRef};
use olm_resolve::Release;
use serde_json::{Map, Value};
use tokio::task::block_in_place;

use crate::cluster::{Apis, Cluster};

const CONTROLLER: &str = "operator-controller-controller-manager";

/// Whether some of the extension's settings come from a Secret, and so must not be shown.
pub(super) fn is_confidential(extension: &ClusterExtension) -> bool {
    extension.spec.config.iter().flat_map(|config| &config.from).any(|it| it.kind == ConfigSourceKind::Secret)
}

impl Cluster {
    pub async fn bundle(&self, image: &str) -> Result<Bundle> {
        let files = self.files(image).await?;
        Ok(block_in_place(|| Bundle::load(files))?)
    }

    async fn files(&self, image: &str) -> Result<Files> {
        let image: ImageRef = image.parse()?;
        self.registries().await?.pull_files(&image).await
    }

    pub async fn render(
        &self,
        extension: &ClusterExtension,
        release: &Release,
        apis: &Apis,
    ) -> Result<Rendered> {
        let (files, config) = tokio::try_join!(self.files(&release.image), self.config(extension))?;
        let options = Options {
            namespace: extension.spec.namespace.clone(),
            config,
            certificates: self.certificate_provider().await.unwrap_or_default(),
            operator_condition: apis.find("operators.coreos.com", "OperatorCondition").is_some(),
        };
        let mut rendered = block_in_place(|| -> Result<Rendered> {
            if release.is_plain() {
                ensure!(options.config.is_empty(), "plain manifests take no configuration");
                let is_namespaced = |object: &Object| apis.of(object).is_none_or(|kind| kind.namespaced);
                return Ok(PlainManifests::load(files)?.render(&options.namespace, is_namespaced));
            }
            let rendered = olm_bundle::render(&Bundle::load(files)?, &options);
            Ok(rendered.map_err(|error| if is_confidential(extension) { error.redacted() } else { error })?)
        })?;
        if let Some(access) = &extension.spec.access {
            let roles = permissions::tenant_roles(
                &extension.name_any(),
                rendered.objects.iter().map(|it| &**it),
                access,
            );
            rendered.objects.extend(roles);
        }
        Ok(rendered)
    }

    async fn config(&self, extension: &ClusterExtension) -> Result<Map<String, Value>> {
        let (config, mut sources) = (extension.spec.config.clone().unwrap_or_default(), Vec::new());
        for source in &config.from {
            let name = format!("{:?} {}/{}", source.kind, extension.spec.namespace, source.name);
            let data = self.settings(&extension.spec.namespace, source).await?;
            let data = data
                .or(source.optional.then(BTreeMap::new))
                .with_context(|| format!("{name} doesn't exist"))?;
            sources.push(olm_bundle::ConfigSource { name, data });
        }
        Ok(olm_bundle::merge_config(&sources, &config.inline.unwrap_or_default())?)
    }

    async fn settings(
        &self,
        namespace: &str,
        source: &ConfigSource,
    ) -> Result<Option<BTreeMap<String, Vec<u8>>>> {
        let client = self.client.clone();
        Ok(match source.kind {
            ConfigSourceKind::Secret => (Api::<Secret>::namespaced(client, namespace)
                .get_opt(&source.name)
                .await?)
                .map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()),
            ConfigSourceKind::ConfigMap => {
                Api::<ConfigMap>::namespaced(client, namespace).get_opt(&source.name).await?.map(|map| {
                    let text = map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes()));
                    text.chain(map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0)))
                        .collect()
                })
            }
        })
    }

    /// As the controller's flags say, if the user may read them.
    async fn certificate_provider(&self) -> Option<Certificates> {
        let api = Api::<Deployment>::namespaced(self.client.clone(), self.flags.system_namespace());
        let pod = api.get(CONTROLLER).await.ok()?.spec?.template.spec?;
        pod.containers.iter().flat_map(|container| container.args.iter().flatten()).find_map(
            |flag| match flag.strip_prefix("--certificate-provider=")? {
                "cert-manager" => Some(Certificates::CertManager),
                "service-ca" => Some(Certificates::ServiceCa),
                _ => None,
            },
        )
    }
}
