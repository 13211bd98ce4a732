//! Fetches a release's files: from a registry or a web server, with its source's credentials and keys, or from
//! the cluster.

use olm_api::Revision;
use olm_api::catalog::Verify;
use olm_api::extension::{Archive, ClusterExtensionSpec, DirectSource};
use olm_bundle::chart::Chart;
use olm_bundle::{Bundle, PlainManifests};
use olm_cluster::{Target, kinds};
use olm_image::{Digest, FileRef, Files, ImageRef, Layers, PublicKey, Puller};
use olm_resolve::Release;
use url::Url;

use crate::{PullSecrets, Reads, Snapshot, Stop, configuration};

/// Stands, before a digest, where other releases have their image.
const ARCHIVE: &str = "archive@";
const DEFAULT_VERSION: &str = "0.0.0";
/// Packaged. Helm itself can't install one of more than about 1 MiB.
const LARGEST_CHART: u64 = 20 << 20;

/// A release's files.
pub struct Fetched {
    /// They are unpacked only when there is room to parse them.
    pub packed: Packed,
    /// The image by digest, or the archive's.
    pub reference: String,
    /// A digest of the keys and the policy that its signature satisfied.
    pub terms: Option<String>,
}

/// Files, as they were stored.
pub enum Packed {
    /// From a registry.
    Image(Layers),
    /// From the cluster or a web server: a tarball, which may be compressed.
    Archive(Vec<u8>),
}

impl Packed {
    /// The files, by path. Blocks.
    pub fn unpack(self, limits: olm_image::Limits) -> Result<Files, Stop> {
        match self {
            Self::Image(layers) => Ok(layers.unpack(limits)?),
            Self::Archive(tarball) => olm_image::unpack_files(tarball, limits)
                .map_err(|error| Stop::Blocked(format!("the archive can't be unpacked: {error}"))),
        }
    }
}

/// What a release's source says about pulling it.
#[derive(Default)]
struct Access {
    verify: Option<Verify>,
    catalog_secret: Option<String>,
    own_secret: Option<Target>,
    /// The catalog's URL, and the Secret for that server.
    web: Option<(String, String)>,
}

/// The files of a release that an extension with this spec installs.
pub async fn fetch(
    release: &Release,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Fetched, Stop> {
    let Some(digest) = release.image.strip_prefix(ARCHIVE).filter(|_| release.catalog.is_none()) else {
        let access = Access::of(release, spec, seen)?;
        if is_url(&release.image) {
            return access.download(&release.image, seen, reads).await;
        }
        let fetched = access.pull(&release.image, spec, seen, reads).await?;
        return match (&fetched.packed, release.chart_digest()) {
            (Packed::Image(layers), Some(digest)) if !layers.has(digest) => Err(Stop::Unavailable(format!(
                "{} doesn't hold the chart with the digest {digest}, which its catalog gives",
                fetched.reference
            ))),
            _ => Ok(fetched),
        };
    };
    match spec.source.direct().and_then(|direct| direct.archive.as_ref()) {
        Some(named) if named.digest == digest => read_archive(named, spec, reads).await,
        _ => Err(Stop::Unavailable(format!(
            "it came from the archive {digest}, which the spec no longer names"
        ))),
    }
}

/// Reads the bundle, the chart or the manifests that an extension names itself, so that resolution knows what they are.
pub async fn identify(
    source: &DirectSource,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Release, Stop> {
    let Fetched { packed, reference, .. } = match (&source.image, &source.archive) {
        (Some(image), _) => Access::direct(source, spec).pull(&image.ref_, spec, seen, reads).await?,
        (None, Some(archive)) => read_archive(archive, spec, reads).await?,
        (None, None) => {
            return Err(Stop::Blocked("spec.source names neither an image nor an archive".into()));
        }
    };
    let (limits, version) =
        (seen.settings.document_limits, source.version.as_deref().unwrap_or(DEFAULT_VERSION));
    let describe = || {
        let files = packed.unpack(seen.settings.bundle_limits)?;
        Ok(match spec.source.bundle {
            Some(_) => Bundle::load_within(files, limits).map(|bundle| bundle.blob(&reference)),
            None if Chart::is_among(files.keys()) => {
                Chart::load(files, limits).map(|chart| chart.blob(&source.package_name, &reference))
            }
            None => PlainManifests::load_within(files, limits)
                .map(|it| it.blob(&source.package_name, version, &reference)),
        })
    };
    let entry = reads.parse(describe, |_| 0).await?;
    let release = entry.map_err(|error| error.to_string()).and_then(|it| Release::direct(&spec.source, &it));
    // A tag may move on to content that works.
    let by_tag = source.image.as_ref().is_some_and(|image| !image.ref_.contains('@'));
    release
        .map_err(|why| if by_tag { Stop::Unavailable } else { Stop::Blocked }(format!("{reference}: {why}")))
}

/// Checks that a retained revision's content may be installed again, and gives the terms that it meets. It takes
/// a registry only if the keys or the policy have changed. What is installed now can always be returned to.
pub async fn readmit(
    release: &Release,
    retained: &Revision,
    spec: &ClusterExtensionSpec,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Option<String>, Stop> {
    let met = retained.provenance().verified_with;
    if seen.family.installed_release().is_some_and(|installed| installed.same_bundle(release)) {
        return Ok(met);
    }
    let policy = reads.puller(None, PullSecrets::default()).await?;
    if release.image.starts_with(ARCHIVE) {
        return policy.admit_unsigned().await.map(|()| None).map_err(Stop::Unsigned);
    }
    let access = Access::of(release, spec, seen)?;
    if is_url(&release.image) {
        return access.admit_unsigned(&policy).await.map(|()| None);
    }
    let image = parse(&release.image)?;
    let terms = access.with_keys(policy)?.terms(&image).await?.map(|terms| terms.to_string());
    if terms.is_some() && terms != met {
        // A tag may have moved since, and its new signature says nothing about the old objects.
        if image.digest().is_none() {
            return Err(Stop::Unavailable(format!("{image} was pulled by tag, on other terms")));
        }
        access.puller(&image, spec, reads).await?.admit(&image).await?;
    }
    Ok(terms)
}

/// Read as the extension's account and never cached, so that naming a digest reveals no one else's content.
async fn read_archive(
    archive: &Archive,
    spec: &ClusterExtensionSpec,
    reads: &impl Reads,
) -> Result<Fetched, Stop> {
    reads.puller(None, PullSecrets::default()).await?.admit_unsigned().await.map_err(Stop::Unsigned)?;
    reads.make_room(archive.names.len() << 20).await;
    let (digest, mut tarball) = (&archive.digest, Vec::new());
    for name in &archive.names {
        let target = configuration::locate(archive.kind, &spec.namespace, name);
        let piece = reads.named_object(&target, spec.account().as_ref()).await?;
        let piece =
            piece.ok_or_else(|| Stop::Unavailable(format!("the archive's {target} doesn't exist")))?;
        let missing = || Stop::Unavailable(format!("the archive's {target} has no key {:?}", Archive::KEY));
        tarball.extend(configuration::keys(archive.kind, &piece).remove(Archive::KEY).ok_or_else(missing)?);
    }
    if Digest::of(&tarball).as_str() != digest {
        return Err(Stop::Unavailable(format!(
            "the archive's pieces, in this order, don't have the digest {digest}"
        )));
    }
    Ok(Fetched { packed: Packed::Archive(tarball), reference: format!("{ARCHIVE}{digest}"), terms: None })
}

impl Access {
    fn direct(source: &DirectSource, spec: &ClusterExtensionSpec) -> Self {
        let own_secret = source.image.as_ref().and_then(|image| image.pull_secret.as_ref());
        let own_secret = own_secret.map(|name| kinds::SECRET.object(&spec.namespace, name));
        Self { verify: source.verify.clone(), own_secret, ..Self::default() }
    }

    fn of(release: &Release, spec: &ClusterExtensionSpec, seen: &Snapshot) -> Result<Self, Stop> {
        let Some(name) = &release.catalog else {
            return Ok(spec.source.direct().map(|source| Self::direct(source, spec)).unwrap_or_default());
        };
        if let Some(catalog) = seen.catalogs.iter().find(|it| it.metadata.name.as_ref() == Some(name)) {
            let (source, verify) = (&catalog.spec.source, catalog.spec.verify.clone());
            let web = source.http.clone().and_then(|http| Some((http.url, http.secret?)));
            return Ok(Self { verify, catalog_secret: source.pull_secret().cloned(), web, own_secret: None });
        }
        // The catalog's keys went with it, so only what the extension has had before may still be pulled.
        let had = seen.family.history.iter().any(|revision| revision.image() == Some(&release.image));
        had.then(Self::default)
            .ok_or_else(|| Stop::Unavailable(format!("its catalog {name:?} no longer exists")))
    }

    fn with_keys(&self, puller: Puller) -> Result<Puller, Stop> {
        let Some(verify) = &self.verify else { return Ok(puller) };
        let keys = verify.public_keys.iter().map(|pem| PublicKey::from_pem(pem.as_bytes()));
        let invalid = |error| Stop::Blocked(format!("an entry of verify.publicKeys is {error}"));
        Ok(puller.with_keys(keys.collect::<Result<_, _>>().map_err(invalid)?))
    }

    async fn puller(
        &self,
        image: &ImageRef,
        spec: &ClusterExtensionSpec,
        reads: &impl Reads,
    ) -> Result<Puller, Stop> {
        let account = spec.account();
        let own = self.own_secret.as_ref().map(|secret| (secret, account.as_ref()));
        self.with_keys(
            reads.puller(Some(image), PullSecrets { catalog: self.catalog_secret.as_deref(), own }).await?,
        )
    }

    async fn pull(
        &self,
        image: &str,
        spec: &ClusterExtensionSpec,
        seen: &Snapshot,
        reads: &impl Reads,
    ) -> Result<Fetched, Stop> {
        let image = parse(image)?;
        reads.pull(&self.puller(&image, spec, reads).await?, &image, seen.settings.bundle_limits).await
    }

    /// A file on a web server has no signature.
    async fn admit_unsigned(&self, policy: &Puller) -> Result<(), Stop> {
        if self.verify.is_some() {
            return Err(Stop::Blocked(
                "its catalog has spec.verify, and only a chart in a registry can be signed".into(),
            ));
        }
        policy.admit_unsigned().await.map_err(Stop::Unsigned)
    }

    async fn download(&self, url: &str, seen: &Snapshot, reads: &impl Reads) -> Result<Fetched, Stop> {
        let file: FileRef =
            url.parse().map_err(|why| Stop::Blocked(format!("the chart's URL is unusable: {why}")))?;
        let puller = reads.puller(None, PullSecrets::default()).await?;
        self.admit_unsigned(&puller).await?;
        let login =
            match self.web.as_ref().and_then(|(index, secret)| Some((Url::parse(index).ok()?, secret))) {
                Some((index, secret)) if index.origin() == file.url.origin() => {
                    Some(reads.web_login(secret, &index).await?)
                }
                _ => None,
            };
        let limit = seen.settings.bundle_limits.max_bytes.min(LARGEST_CHART);
        let bytes =
            puller.download(&file, login.as_ref(), limit, |size| reads.make_room(size as usize)).await?;
        Ok(Fetched { packed: Packed::Archive(bytes.into()), reference: url.into(), terms: None })
    }
}

fn is_url(reference: &str) -> bool {
    reference.starts_with("https://") || reference.starts_with("http://")
}

fn parse(reference: &str) -> Result<ImageRef, Stop> {
    reference.parse().map_err(|error| Stop::Blocked(format!("{error}")))
}
