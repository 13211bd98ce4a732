//! Reads image references as a container runtime does, which is more leniently than a catalog's server.

use anyhow::Result;
use olm_image::ImageRef;

/// A name without a registry is Docker Hub's, no tag means `latest`, and a digest wins over a tag.
pub fn runtime_reference(text: &str) -> Result<ImageRef> {
    let (registry, rest) = match text.split_once('/') {
        Some(("index.docker.io", rest)) => ("docker.io", rest),
        Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
        _ => ("docker.io", text),
    };
    let (name, digest) = rest.split_once('@').map_or((rest, None), |(name, digest)| (name, Some(digest)));
    let (repository, tag) = name.split_once(':').unwrap_or((name, "latest"));
    let library = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
    let tagged: ImageRef = format!("{registry}/{library}{repository}:{tag}").parse()?;
    Ok(match digest {
        Some(digest) => tagged.with_digest(digest.parse()?),
        None => tagged,
    })
}

/// The same repository, at another tag.
pub(super) fn with_tag(image: &ImageRef, tag: &str) -> Result<ImageRef> {
    Ok(format!("{}/{}:{tag}", image.registry(), image.repository()).parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_completed_and_a_digest_wins() -> Result<()> {
        let digest = olm_image::Digest::of(b"");
        for (written, meant) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("team/tool:1", "docker.io/team/tool:1"),
            ("localhost:5000/tool", "localhost:5000/tool:latest"),
            (&format!("quay.io/a/b:1@{digest}"), &format!("quay.io/a/b@{digest}")),
        ] {
            assert_eq!(runtime_reference(written)?.to_string(), meant);
        }
        assert!(["", "quay.io/A", "a:b:c", "a@b"].iter().all(|text| runtime_reference(text).is_err()));
        Ok(())
    }
}
