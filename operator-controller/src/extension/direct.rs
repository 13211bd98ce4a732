//! Reads the bundle or the manifests that an extension names itself, so that resolution knows what they are.

use kube::ResourceExt;
use olm_bundle::{Bundle, PlainManifests};
use olm_resolve::Release;

use super::fetch::{self, Fetched};
use super::{Stop, Subject};

const DEFAULT_VERSION: &str = "0.0.0";

/// Does nothing for a catalog source, or once the release is known.
pub async fn identify(subject: &Subject<'_>) -> Result<(), Stop> {
    let (context, extension) = (subject.context, subject.extension.clone());
    let Some(source) = extension.spec.source.direct().cloned() else { return Ok(()) };
    context.roster.update(context, subject.name, &extension);
    if context.roster.members().get(&extension.name_any()).is_none_or(|member| !member.awaits_content()) {
        return Ok(());
    }
    let Fetched { files, reference, .. } = fetch::direct(subject, &source).await?;
    let limits = context.settings.document_limits;
    let read = move || {
        let entry = if extension.spec.source.bundle.is_some() {
            Bundle::load_within(files, limits).map(|bundle| bundle.blob(&reference))
        } else {
            let version = source.version.as_deref().unwrap_or(DEFAULT_VERSION);
            PlainManifests::load_within(files, limits)
                .map(|plain| plain.blob(&source.package_name, version, &reference))
        };
        let release = entry.map_err(|error| error.to_string());
        let release = release.and_then(|entry| Release::direct(&extension.spec.source, &entry));
        // A tag may move on to content that works.
        let by_tag = source.image.is_some_and(|image| !image.ref_.contains('@'));
        let stop = if by_tag { Stop::Retry } else { Stop::Blocked };
        release.map_err(|why| stop(format!("{reference}: {why}")))
    };
    let release =
        tokio::task::spawn_blocking(read).await.map_err(|error| Stop::Retry(error.to_string()))??;
    context.roster.identified.lock().insert(subject.name.to_owned(), release.into());
    Ok(())
}
