//! Turns a release into the objects of a revision: from a retained revision if there is one, else from its image.

use std::collections::BTreeMap;

use kube::ResourceExt;
use olm_api::{ClusterObjectSet, keys};
use olm_bundle::{Bundle, Object, Options, PlainManifests, Rendered};
use olm_resolve::Release;
use serde_json::json;

use super::config::Config;
use super::fetch::{self, Fetched};
use super::{Stop, Subject, operator_condition};
use crate::cluster::apis::Survey;
use crate::context::Context;
use crate::family::Revision;
use crate::revision::content::Content;

/// The bundle's own annotation, which upstream copies to the revision.
const PROPERTIES: &str = "olm.properties";
const OMITTED_LIMIT: usize = 32;

/// A revision that has not been written yet.
pub struct Draft {
    pub objects: Vec<Object>,
    pub annotations: BTreeMap<String, String>,
}

pub fn inputs(subject: &Subject, release: &Release, config: &Config) -> String {
    let (spec, certificates) = (&subject.extension.spec, subject.context.settings.certificates);
    olm_plan::Inputs { release, spec, config: &config.values, certificates }.digest()
}

/// The draft for a release, or `None` if the installed revision will do until its image can be pulled again.
pub async fn draft(subject: &Subject<'_>, release: &Release, config: &Config) -> Result<Option<Draft>, Stop> {
    let (family, wanted) = (subject.family(), inputs(subject, release, config));
    let retained =
        family.sets.iter().find(|set| set.has_succeeded() && set.note(keys::INPUTS) == Some(&wanted));
    if let Some(set) = retained
        && let Ok(terms) = fetch::readmit(subject, release, set).await
        && let Ok(objects) = objects_of(subject.context, set).await
    {
        let kept = [keys::INPUTS, keys::OMITTED, keys::CONFIDENTIAL, PROPERTIES];
        let notes = set.annotations().clone().into_iter().filter(|(key, _)| kept.contains(&key.as_str()));
        let notes = notes.chain(terms.map(|terms| (keys::VERIFIED_WITH.into(), terms)));
        return Ok(Some(Draft { objects, annotations: notes.chain(release.annotations()).collect() }));
    }
    let only_the_image_moved = || {
        let set = family.installed().filter(|_| family.rolling().is_none())?;
        let installed = Release::from_annotations(set.annotations())?;
        let same = (&installed.name, &installed.version) == (&release.name, &release.version)
            && installed.image != release.image
            && subject.extension.spec.source.direct().is_none();
        Some(same && set.note(keys::INPUTS) == Some(&inputs(subject, &installed, config)))
    };
    match fetch::release(subject, release).await {
        Err(_) if only_the_image_moved() == Some(true) => Ok(None),
        files => render(subject, release, config, files?).await.map(Some),
    }
}

pub async fn objects_of(context: &Context, set: &ClusterObjectSet) -> Result<Vec<Object>, Stop> {
    let content = Content::load(context, set).await?;
    let decode = || content.phases.iter().flatten().map(|stored| Ok(stored.decode()?.into())).collect();
    content.digest(decode)
}

pub async fn render(
    subject: &Subject<'_>,
    release: &Release,
    config: &Config,
    Fetched { files, terms, .. }: Fetched,
) -> Result<Draft, Stop> {
    let options = Options {
        namespace: subject.extension.spec.namespace.clone(),
        config: config.values.clone(),
        certificates: subject.context.settings.certificates,
        operator_condition: operator_condition::kind(&subject.context.apis.current()).is_some(),
    };
    let mut annotations = release.annotations();
    annotations.insert(keys::INPUTS.into(), inputs(subject, release, config));
    annotations.extend(terms.map(|terms| (keys::VERIFIED_WITH.into(), terms.to_string())));
    if config.confidential {
        annotations.insert(keys::CONFIDENTIAL.into(), "true".into());
    }
    let (extension, config) = (subject.extension.clone(), config.clone());
    let (is_plain, apis) = (release.is_plain(), subject.context.apis.current());
    let limits = subject.context.settings.document_limits;
    let work = move || {
        let mut rendered = if is_plain {
            render_plain(files, limits, &options, &apis)?
        } else {
            let bundle =
                Bundle::load_within(files, limits).map_err(|error| Stop::Retry(error.to_string()))?;
            annotations.extend(bundle.properties().map(|properties| (PROPERTIES.into(), properties.into())));
            olm_bundle::render(&bundle, &options).map_err(|error| config.refusal(error))?
        };
        if let Some(access) = &extension.spec.access {
            let objects = rendered.objects.iter().map(|object| &**object);
            let roles = olm_bundle::permissions::tenant_roles(&extension.name_any(), objects, access);
            rendered.objects.extend(roles);
        }
        if !rendered.left_out.is_empty() {
            let lines = rendered
                .left_out
                .iter()
                .take(OMITTED_LIMIT)
                .map(|f| olm_api::conditions::shorten(&f.to_string(), 512));
            annotations.insert(keys::OMITTED.into(), json!(lines.collect::<Vec<_>>()).to_string());
        }
        Ok(Draft { objects: rendered.objects, annotations })
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Stop::Retry(format!("rendering failed: {error}")))?
}

fn render_plain(
    files: olm_image::Files,
    limits: olm_fbc::Limits,
    options: &Options,
    apis: &Survey,
) -> Result<Rendered, Stop> {
    if !options.config.is_empty() {
        return Err(Stop::InvalidConfiguration(
            "plain manifests take no configuration: remove spec.config".into(),
        ));
    }
    let plain = PlainManifests::load_within(files, limits).map_err(|error| Stop::Retry(error.to_string()))?;
    // If a kind that is not served yet turns out to be cluster-scoped, the namespace is ignored.
    let is_namespaced =
        |it: &Object| apis.kind(it.api_version(), it.kind()).is_none_or(|kind| kind.namespaced);
    Ok(plain.render(&options.namespace, is_namespaced))
}
