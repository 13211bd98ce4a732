//! Where Helm's charts are: at the URLs of an index, or under the tags of an OCI repository.

use futures::{StreamExt, TryStreamExt, stream};
use olm_fbc::helm::{ChartVersion, Location};
use olm_fbc::lenient_version;
use reqwest::Url;
use serde::Deserialize;

use crate::settings::PULLS_PER_REGISTRY;
use crate::{Admitted, Cause, Digest, Error, FileRef, ImageRef, Puller};

pub(crate) const CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
pub(crate) const CONTENT: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
pub(crate) const PROVENANCE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
/// Each version takes a request at every poll, which registries ration.
const NEWEST_TAGS: usize = 100;

/// Where the entry of the index at `index` says that its chart is.
pub fn locate(chart: &ChartVersion, index: &Url) -> Option<Location> {
    let digest = chart.field("digest");
    let digest = match digest.strip_prefix("sha256:").unwrap_or(&digest) {
        "" => None,
        hex => Some(format!("sha256:{}", hex.to_ascii_lowercase()).parse::<Digest>().ok()?),
    };
    let written = chart.metadata["urls"][0].as_str()?.trim();
    if let Some(name) = written.strip_prefix("oci://") {
        let name = name.replace('+', "_");
        let image =
            name.parse().or_else(|_| format!("{name}:{}", tag(&chart.field("version"))).parse::<ImageRef>());
        return Some(Location { image: image.ok()?.to_string(), digest: digest.map(|it| it.to_string()) });
    }
    let mut url = index.join(written).ok()?;
    // As in Helm, the index's query goes with a relative URL. It may be the token of a storage bucket.
    if url.query().is_none() && Url::parse(written).is_err() && url.origin() == index.origin() {
        url.set_query(index.query());
    }
    url.set_fragment(None);
    Some(Location { image: FileRef { url, digest }.to_string(), digest: None })
}

/// People name a repository as `helm repo add` takes it, by the folder that its index is in.
pub fn index_url(mut url: Url) -> Url {
    let endings = [".yaml", ".yml", ".json", ".jsonl", ".tar", ".tgz", ".gz", ".zst"];
    if !endings.iter().any(|ending| url.path().ends_with(ending)) {
        url.set_path(&format!("{}/index.yaml", url.path().trim_end_matches('/')));
    }
    url
}

/// The tag of a version. A tag can't have a `+`.
pub fn tag(version: &str) -> String {
    version.replace('+', "_")
}

/// A repository's name, with or without `oci://`, as a reference to some tag in it.
pub fn repository(name: &str) -> Result<ImageRef, crate::UnusableRef> {
    format!("{}:latest", name.strip_prefix("oci://").unwrap_or(name).trim_end_matches('/')).parse()
}

impl Puller {
    /// The newest tags of a repository that are versions, by digest, less those that lack a required signature.
    pub async fn chart_tags(&self, repository: &ImageRef) -> Result<Vec<Admitted>, Error> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (failed, mut tags) = (|cause| Error::of_repository(repository, cause), Vec::new());
        for page in self.fetcher.registries.pages(repository, "tags/list?n=1000").await.map_err(failed)? {
            let page = serde_json::from_slice::<Page>(&page);
            let page = page.map_err(|_| failed(Cause::Protocol("with no list of tags".into())))?;
            // `1.2` and `1` are aliases that move.
            let exact = page.tags.into_iter().flatten().filter(|tag| tag.matches('.').count() >= 2);
            tags.extend(exact.filter_map(|tag| Some((lenient_version(&tag.replace('_', "+"))?, tag))));
        }
        tags.sort_by(|a, b| b.cmp(a));
        let (stable, early): (Vec<_>, Vec<_>) = tags.into_iter().partition(|(it, _)| it.pre.is_empty());
        let chosen = stable.into_iter().take(NEWEST_TAGS).chain(early.into_iter().take(NEWEST_TAGS / 10));
        let name = format!("{}/{}", repository.registry(), repository.repository());
        let images: Vec<ImageRef> =
            chosen.filter_map(|(_, tag)| format!("{name}:{tag}").parse().ok()).collect();
        let admit = |image| async move { self.admit(&image).await };
        let verdicts: Vec<_> = stream::iter(images).map(admit).buffered(PULLS_PER_REGISTRY).collect().await;
        let (mut admitted, mut refusal) = (Vec::new(), None);
        for verdict in verdicts {
            match verdict {
                Ok(image) => admitted.push(image),
                Err(error) if matches!(error.cause(), Cause::Untrusted(_)) => {
                    _ = refusal.get_or_insert(error)
                }
                Err(error) => return Err(error),
            }
        }
        let empty = || failed(Cause::NotFound("no tag is a version such as 1.2.3".into()));
        if admitted.is_empty() { Err(refusal.unwrap_or_else(empty)) } else { Ok(admitted) }
    }

    /// The catalog content for those of the [tags](Self::chart_tags) that are charts, as JSON lines.
    pub async fn chart_package(&self, repository: &ImageRef, tags: &[Admitted]) -> Result<Vec<u8>, Error> {
        let images: Vec<_> = tags.iter().map(|it| it.reference.clone()).collect();
        let describe = |image: ImageRef| async move {
            let chart = self.chart_metadata(&image).await.map_err(|cause| Error::new(&image, cause))?;
            Ok::<_, Error>(chart.map(|mut chart| {
                chart.metadata["urls"] = serde_json::json!([image.to_string()]);
                chart
            }))
        };
        let charts: Vec<_> =
            stream::iter(images).map(describe).buffered(PULLS_PER_REGISTRY).try_collect().await?;
        let charts: Vec<_> = charts.into_iter().flatten().collect();
        let none = || Error::of_repository(repository, Cause::Malformed("it holds no Helm chart".into()));
        let name = charts.first().ok_or_else(none)?.field("name");
        let locate = |chart: &ChartVersion| {
            let image = chart.metadata["urls"][0].as_str().filter(|_| chart.field("name") == name)?;
            Some(Location { image: image.into(), digest: None })
        };
        Ok(olm_fbc::helm::package(&name, &charts, locate))
    }

    /// Helm pushes Chart.yaml as the artifact's configuration.
    async fn chart_metadata(&self, image: &ImageRef) -> Result<Option<ChartVersion>, Cause> {
        const LIMIT: u64 = 256 << 10;
        let (pinned, manifest) = self.admitted_manifest(image).await?;
        let Some(blob) = manifest.chart_configuration()?.filter(|it| it.size <= LIMIT) else {
            return Ok(None);
        };
        let metadata = serde_json::from_slice(&self.fetcher.blob(&pinned, &blob).await?);
        Ok(metadata.ok().and_then(ChartVersion::new))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_chart_is_found_beside_its_index_or_wherever_that_says() {
        let (index, hex) = ("https://h.test/r/index.yaml?key=1".parse().unwrap(), "ab".repeat(32));
        let place = |url: &str, digest: &str| {
            let chart = ChartVersion::new(json!({"version": "v1.0.0+b", "urls": [url], "digest": digest}));
            locate(&chart.unwrap(), &index).map(|it| (it.image, it.digest))
        };
        for (url, digest, image, beside) in [
            ("c/k.tgz", &*hex, format!("https://h.test/r/c/k.tgz?key=1#sha256:{hex}"), None),
            ("/k 1.tgz", "", "https://h.test/k%201.tgz?key=1".into(), None),
            ("//o.test/k.tgz", "", "https://o.test/k.tgz".into(), None),
            ("https://h.test/k.tgz", "", "https://h.test/k.tgz".into(), None),
            ("oci://o.test/k", &hex, "o.test/k:v1.0.0_b".into(), Some(format!("sha256:{hex}"))),
            ("oci://o.test/k:1.0.0", "", "o.test/k:1.0.0".into(), None),
        ] {
            assert_eq!(place(url, digest), Some((image, beside)));
        }
        assert_eq!(place("k.tgz", "not a digest"), None);
    }
}
