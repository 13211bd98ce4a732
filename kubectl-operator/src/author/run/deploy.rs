//! Points a package's ClusterExtension at one bundle, and waits for it.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use olm_api::ClusterExtension;
use olm_api::extension::{Config, DirectImage, DirectSource, Source, SourceType};
use olm_image::{Files, ImageRef};
use olm_resolve::Version;
use serde_json::json;

use super::archive::{self, Archive};
use super::runnable::Runnable;
use crate::author::bundle::names;
use crate::author::bundle::render::Settings;
use crate::commands::wait::Wait;
use crate::connection::{Connection, MANAGER};
use crate::extensions;
use crate::extensions::InstallRequest;
use crate::terminal::note;

/// Where and how a bundle runs.
#[derive(Args, Debug)]
pub struct Placement {
    /// The namespace to run in, which is created if it is missing [default: the package's name]
    #[arg(short, long, value_name = "NAME", value_parser = names::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Install, or replace an earlier try, whatever its version.
    Try,
    /// Move an installed package to a higher version.
    Upgrade,
}

impl Placement {
    /// Runs a bundle whose files are on this machine.
    pub async fn carry(
        &self,
        cluster: &Connection,
        bundle: &Runnable,
        files: &Files,
        intent: Intent,
    ) -> Result<()> {
        let extension = self.extension(cluster, bundle, intent).await?;
        let is_verified = extension.spec.source.direct().is_some_and(|source| source.verify.is_some());
        ensure!(
            !is_verified,
            "{} takes only signed images, and files have no signature",
            extension.name_any()
        );
        let archive = Archive::new(cluster, &extension.spec.namespace, &bundle.package, files)?;
        extensions::ensure_namespace(cluster, &extension.spec.namespace).await?;
        archive.store().await?;
        let source = DirectSource { archive: Some(archive.reference()), ..DirectSource::default() };
        let extension = point(cluster, extension, source, bundle).await?;
        archive.tie_to(&extension).await?;
        self.finish(cluster, &extension).await
    }

    /// Runs a bundle that the cluster pulls.
    pub async fn pull(
        &self,
        cluster: &Connection,
        bundle: &Runnable,
        image: &ImageRef,
        secret: Option<&str>,
        intent: Intent,
    ) -> Result<()> {
        let extension = self.extension(cluster, bundle, intent).await?;
        let before = extension.spec.source.direct().cloned().unwrap_or_default();
        let pull_secret = secret.map(str::to_owned).or(before.image.and_then(|image| image.pull_secret));
        let image = Some(DirectImage { ref_: image.to_string(), pull_secret });
        let source = DirectSource { image, verify: before.verify, ..DirectSource::default() };
        self.finish(cluster, &point(cluster, extension, source, bundle).await?).await
    }

    async fn finish(&self, cluster: &Connection, extension: &ClusterExtension) -> Result<()> {
        archive::sweep(cluster, extension).await?;
        self.wait.until_ready(cluster, &extension.name_any(), None).await
    }

    /// The package's extension, or a new one, with the settings that were asked for.
    async fn extension(
        &self,
        cluster: &Connection,
        bundle: &Runnable,
        intent: Intent,
    ) -> Result<ClusterExtension> {
        let package = &bundle.package;
        let mut extension = match installed(cluster, package).await? {
            Some(existing) => self.may_change(&existing, bundle, intent).map(|()| existing)?,
            None if intent == Intent::Upgrade => {
                bail!("package {package:?} is not installed: start with `run bundle`")
            }
            None => {
                let is_taken = cluster.api::<ClusterExtension>().get_opt(package).await?.is_some();
                ensure!(!is_taken, "the extension {package:?} exists, and installs another package");
                let (package, namespace) = (package.to_owned(), self.namespace.clone());
                InstallRequest { package, namespace, ..InstallRequest::default() }.resource()?
            }
        };
        if extension.uid().is_none() || !self.settings.is_empty() {
            let inline = Some(self.settings.config(&bundle.name, bundle.modes, &extension.spec.namespace)?)
                .filter(|it| !it.is_empty());
            let config = Config { inline, ..extension.spec.config.take().unwrap_or_default() };
            extension.spec.config = (config != Config::default()).then_some(config);
        }
        Ok(extension)
    }

    fn may_change(&self, extension: &ClusterExtension, bundle: &Runnable, intent: Intent) -> Result<()> {
        let (name, spec) = (extension.name_any(), &extension.spec);
        ensure!(
            extension.metadata.deletion_timestamp.is_none(),
            "{name} is being uninstalled; wait until it is gone"
        );
        ensure!(!spec.paused, "{name} is paused: `kubectl operator resume {name}` lets it change");
        if self.namespace.as_ref().is_some_and(|wanted| *wanted != spec.namespace) {
            bail!("{name} runs in namespace {}, and cannot move: `cleanup` removes it", spec.namespace);
        }
        let follows_catalog = spec.source.catalog.is_some();
        if intent == Intent::Try {
            ensure!(
                !follows_catalog,
                "{name} is installed from a catalog: `run bundle-upgrade` moves it to a bundle"
            );
            return Ok(());
        }
        let running = extension.status.as_ref().and_then(|status| status.install.as_ref());
        let running =
            &running.with_context(|| format!("{name} runs no version yet: `run bundle` replaces it"))?.bundle;
        ensure!(
            Version::new(&bundle.version, None)?
                > Version::new(&running.version, running.release.as_deref())?,
            "{} is no upgrade from the installed {}: `run bundle` takes any version",
            bundle.version,
            running.version
        );
        if follows_catalog {
            note!("warning: {name} stops following its catalog");
        }
        Ok(())
    }
}

/// The extension that installs a package, under whatever name.
pub async fn installed(cluster: &Connection, package: &str) -> Result<Option<ClusterExtension>> {
    let extensions =
        extensions::list(cluster, "").await?.into_iter().filter(|it| it.spec.package() == package);
    extensions.at_most_one().map_err(|several| {
        let names = several.map(|it| it.name_any()).join(" and ");
        anyhow::anyhow!("package {package:?} is installed more than once, as {names}")
    })
}

/// Writes the extension with `source` as its source, and returns what the cluster then has.
async fn point(
    cluster: &Connection,
    mut extension: ClusterExtension,
    source: DirectSource,
    bundle: &Runnable,
) -> Result<ClusterExtension> {
    let source = DirectSource { package_name: bundle.package.clone(), ..source };
    extension.spec.source = match bundle.is_chart {
        true => Source { source_type: SourceType::Manifests, manifests: Some(source), ..Source::default() },
        false => Source { source_type: SourceType::Bundle, bundle: Some(source), ..Source::default() },
    };
    let name = extension.name_any();
    note!("Running {} in namespace {}", bundle.name, extension.spec.namespace);
    let Some(uid) = extension.uid() else {
        extensions::install(cluster, &extension).await?;
        return extensions::get(cluster, &name).await;
    };
    let patch = Patch::<()>::Json(serde_json::from_value(json!([
        {"op": "test", "path": "/metadata/uid", "value": uid},
        {"op": "add", "path": "/spec/source", "value": extension.spec.source},
        {"op": "add", "path": "/spec/config", "value": extension.spec.config},
    ]))?);
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    Ok(cluster.api().patch(&name, &params, &patch).await?)
}
