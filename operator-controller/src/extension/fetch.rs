//! Fetches a release's files: from a registry, with its source's credentials and keys, or from the cluster.

use k8s_openapi::api::core::v1::Secret;
use olm_api::ClusterObjectSet;
use olm_api::catalog::Verify;
use olm_api::extension::{Archive, DirectSource};
use olm_api::keys::VERIFIED_WITH;
use olm_image::{Admitted, Digest, Files, ImageRef, PublicKey, Puller};
use olm_resolve::Release;

use super::{Stop, Subject, config};
use crate::cluster::kinds;
use crate::family::Revision;

/// Stands, before a digest, where other releases have their image.
const ARCHIVE: &str = "archive@";

pub struct Fetched {
    pub files: Files,
    /// The image by digest, or the archive's.
    pub reference: String,
    /// The keys and the policy that its signature satisfied.
    pub terms: Option<Digest>,
}

/// What a release's source says about pulling it.
#[derive(Default)]
struct Access {
    verify: Option<Verify>,
    /// In the system namespace.
    catalog_secret: Option<String>,
    /// In the extension's.
    own_secret: Option<String>,
}

pub async fn release(subject: &Subject<'_>, release: &Release) -> Result<Fetched, Stop> {
    let Some(digest) = release.image.strip_prefix(ARCHIVE).filter(|_| release.catalog.is_none()) else {
        return image(subject, &release.image, &Access::of(subject, release)?).await;
    };
    match subject.extension.spec.source.direct().and_then(|direct| direct.archive.as_ref()) {
        Some(named) if named.digest == digest => archive(subject, named).await,
        _ => Err(Stop::Retry(format!("it came from the archive {digest}, which the spec no longer names"))),
    }
}

pub async fn direct(subject: &Subject<'_>, source: &DirectSource) -> Result<Fetched, Stop> {
    match (&source.image, &source.archive) {
        (Some(named), _) => image(subject, &named.ref_, &source.into()).await,
        (None, Some(named)) => archive(subject, named).await,
        (None, None) => Err(Stop::Blocked("spec.source names neither an image nor an archive".into())),
    }
}

/// Checks that a retained revision's content may be installed again, and gives the terms that it meets. It takes
/// a registry only if the keys or the policy have changed. What is installed now can always be returned to.
pub async fn readmit(
    subject: &Subject<'_>,
    release: &Release,
    set: &ClusterObjectSet,
) -> Result<Option<String>, Stop> {
    let (family, met) = (subject.family(), set.note(VERIFIED_WITH));
    let installed =
        family.installed().and_then(|set| Release::from_annotations(&set.metadata.annotations.clone()?));
    if installed.is_some_and(|installed| installed.same_bundle(release)) {
        return Ok(met.map(str::to_owned));
    }
    if release.image.starts_with(ARCHIVE) {
        return subject.context.puller.admit_unsigned().await.map(|()| None).map_err(retry);
    }
    let (access, reference) = (Access::of(subject, release)?, parse(&release.image)?);
    let terms = access.with_keys(subject)?.terms(&reference).await.map_err(retry)?;
    if terms.as_ref().is_some_and(|terms| Some(terms.as_str()) != met) {
        // A tag may have moved since, and its new signature says nothing about the old objects.
        if reference.digest().is_none() {
            return Err(Stop::Retry(format!("{reference} was pulled by tag, on other terms")));
        }
        access.logged_in(subject).await?.admit(&reference).await.map_err(retry)?;
    }
    Ok(terms.map(|terms| terms.to_string()))
}

async fn image(subject: &Subject<'_>, reference: &str, access: &Access) -> Result<Fetched, Stop> {
    let (reference, puller) = (parse(reference)?, access.logged_in(subject).await?);
    let Admitted { reference, terms } = puller.admit(&reference).await.map_err(retry)?;
    let files = puller.pull_files(&reference, subject.context.settings.bundle_limits).await.map_err(retry)?;
    Ok(Fetched { files, reference: reference.to_string(), terms })
}

/// Read as the extension's account and never cached, so that naming a digest reveals no one else's content.
async fn archive(subject: &Subject<'_>, archive: &Archive) -> Result<Fetched, Stop> {
    let (context, reader, mut tarball) = (subject.context, subject.actor()?, Vec::new());
    context.puller.admit_unsigned().await.map_err(retry)?;
    for name in &archive.names {
        let target = config::locate(archive.kind, &subject.extension.spec.namespace, name);
        let data = config::data(&reader, archive.kind, &target).await?;
        let mut data = data.ok_or_else(|| retry(format!("the archive's {target} doesn't exist")))?;
        let missing = || retry(format!("the archive's {target} has no key {:?}", Archive::KEY));
        tarball.extend(data.remove(Archive::KEY).ok_or_else(missing)?);
    }
    let (digest, limits) = (archive.digest.clone(), context.settings.bundle_limits);
    let unpack = move || {
        if Digest::of(&tarball).as_str() != digest {
            return Err(retry(format!(
                "the archive's pieces, in this order, don't have the digest {digest}"
            )));
        }
        let files = olm_image::unpack_files(tarball, limits);
        let files =
            files.map_err(|error| Stop::Blocked(format!("the archive can't be unpacked: {error}")))?;
        Ok(Fetched { files, reference: format!("{ARCHIVE}{digest}"), terms: None })
    };
    tokio::task::spawn_blocking(unpack).await.map_err(retry)?
}

impl From<&DirectSource> for Access {
    fn from(source: &DirectSource) -> Self {
        let own_secret = source.image.as_ref().and_then(|image| image.pull_secret.clone());
        Self { verify: source.verify.clone(), own_secret, catalog_secret: None }
    }
}

impl Access {
    fn of(subject: &Subject, release: &Release) -> Result<Self, Stop> {
        let Some(name) = &release.catalog else {
            return Ok(subject.extension.spec.source.direct().map(Self::from).unwrap_or_default());
        };
        if let Some(catalog) = subject.context.catalogs.get("", name) {
            let catalog_secret = catalog.spec.source.image.as_ref().and_then(|it| it.pull_secret.clone());
            return Ok(Self { verify: catalog.spec.verify.clone(), catalog_secret, own_secret: None });
        }
        // The catalog's keys went with it, so only what the extension has had before may still be pulled.
        let had = subject
            .family()
            .sets
            .iter()
            .any(|set| set.note(olm_api::keys::BUNDLE_REFERENCE) == Some(&release.image));
        had.then(Self::default).ok_or_else(|| retry(format!("its catalog {name:?} no longer exists")))
    }

    fn with_keys(&self, subject: &Subject) -> Result<Puller, Stop> {
        let puller = &subject.context.puller;
        let Some(verify) = &self.verify else { return Ok(puller.clone()) };
        let keys = verify.public_keys.iter().map(|pem| PublicKey::from_pem(pem.as_bytes()));
        let invalid = |error| Stop::Blocked(format!("an entry of verify.publicKeys is {error}"));
        Ok(puller.with_keys(keys.collect::<Result<_, _>>().map_err(invalid)?))
    }

    async fn logged_in(&self, subject: &Subject<'_>) -> Result<Puller, Stop> {
        let mut credentials =
            subject.context.pull_secrets.with(self.catalog_secret.as_deref()).await.map_err(retry)?;
        if let Some(name) = &self.own_secret {
            let target = kinds::SECRET.object(&subject.extension.spec.namespace, name);
            let secret = subject.actor()?.get::<Secret>(&target).await?;
            let secret = secret.ok_or_else(|| retry(format!("pullSecret: {target} doesn't exist")))?;
            credentials.merge(olm_service::pulling::credentials_in(&secret).map_err(retry)?);
        }
        Ok(self.with_keys(subject)?.with_credentials(credentials))
    }
}

fn parse(reference: &str) -> Result<ImageRef, Stop> {
    reference.parse().map_err(|error| Stop::Blocked(format!("{error}")))
}

fn retry(error: impl ToString) -> Stop {
    Stop::Retry(error.to_string())
}
