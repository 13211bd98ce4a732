//! Decides whether an image may be used. Every pull passes here, whether or not it is cached.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

use crate::{
    digest::Digest,
    error::Cause,
    fetcher::Fetcher,
    policy::Requirement,
    reference::ImageRef,
    signature::{self, Format},
};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1024).expect("it is not zero");

/// An image that may be used.
#[derive(Clone, Debug)]
pub struct Admitted {
    /// Its reference by digest.
    pub reference: ImageRef,
    /// The [`terms`](crate::Puller::terms) that it met.
    pub terms: Option<Digest>,
}

/// Which name, at which digest, met which terms. Other keys or another policy make other terms.
pub(crate) struct Verdicts(Mutex<LruCache<(ImageRef, Digest, Digest), ()>>);

impl Verdicts {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }

    /// Checks that the image is not blocked, and that it has the required signatures.
    pub(crate) async fn check(
        &self,
        fetcher: &Fetcher,
        asked: &ImageRef,
        digest: &Digest,
        required: &[Requirement],
    ) -> Result<(), Cause> {
        let pinned = asked.with_digest(digest.clone());
        fetcher.registries.endpoints(&pinned).await?;
        let Some(terms) = fingerprint(required) else { return Ok(()) };
        let verdict = |name: &ImageRef| (name.clone(), digest.clone(), terms.clone());
        if self.0.lock().get(&verdict(asked)).is_some() {
            return Ok(());
        }
        let (mut unmet, mut seen, mut trouble) = (required.iter().collect::<Vec<_>>(), Vec::new(), None);
        for format in [Format::Tag, Format::Bundle] {
            match signature::find(fetcher, &pinned, digest, format).await {
                Ok(signatures) => seen.extend(signatures),
                Err(cause) => trouble = Some(cause),
            }
            unmet.retain(|Requirement { keys, identity }| {
                let mut trusted = seen.iter().filter(|it| keys.iter().any(|key| it.is_by(key)));
                !trusted.any(|it| identity.accepts(asked, it.identity.as_deref()))
            });
            if unmet.is_empty() {
                let mut verdicts = self.0.lock();
                verdicts.put(verdict(asked), ());
                verdicts.put(verdict(&pinned), ());
                return Ok(());
            }
        }
        let misnamed = |it: &&Requirement| seen.iter().any(|seen| it.keys.iter().any(|key| seen.is_by(key)));
        Err(Cause::Untrusted(match trouble {
            Some(cause) => format!("its signatures cannot be read: {cause}"),
            None if seen.is_empty() => format!("it has no signature: sign {digest} with cosign"),
            None if unmet.iter().all(misnamed) => {
                "its signature does not fit the policy's signedIdentity".into()
            }
            None => "none of its signatures is by a trusted key".into(),
        }))
    }
}

pub(crate) fn fingerprint(required: &[Requirement]) -> Option<Digest> {
    (!required.is_empty()).then(|| Digest::of(serde_json::json!(required).to_string().as_bytes()))
}
