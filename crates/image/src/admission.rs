//! Decides whether an image may be used. Every pull passes here, whether or not it is cached.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

use crate::{
    Cause, Digest, Error, ImageRef, Puller,
    policy::{self, Identity, Requirement},
    settings,
    signature::Format,
};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1024).expect("it is not zero");

/// An image that may be used.
#[derive(Clone, Debug)]
pub struct Admitted {
    /// Its reference by digest.
    pub reference: ImageRef,
    /// The [`terms`](Puller::terms) that it met.
    pub terms: Option<Digest>,
}

/// Which name, at which digest, met which terms. Other keys or another policy make other terms.
pub(crate) struct Verdicts(Mutex<LruCache<(ImageRef, Digest, Digest), ()>>);

impl Verdicts {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }
}

impl Puller {
    /// Resolves a reference, and checks the signatures that the keys and the policy ask for.
    pub async fn admit(&self, reference: &ImageRef) -> Result<Admitted, Error> {
        let failed = |cause| Error::new(reference, cause);
        let required = self.requirements(Some(reference)).await.map_err(failed)?;
        let digest = self.resolve(reference).await?;
        self.check(reference, &digest, &required).await.map_err(failed)?;
        Ok(Admitted { reference: reference.with_digest(digest), terms: fingerprint(&required) })
    }

    /// A digest of the signatures that are required of an image now, if any are. It asks no registry.
    ///
    /// What was admitted on the same terms needs no new check.
    pub async fn terms(&self, reference: &ImageRef) -> Result<Option<Digest>, Error> {
        let required = self.requirements(Some(reference)).await;
        required.map(|required| fingerprint(&required)).map_err(|cause| Error::new(reference, cause))
    }

    /// Checks that the policy's default accepts content that comes from no registry, and so has no signature.
    pub async fn admit_unsigned(&self) -> Result<(), Cause> {
        let refusal =
            || Cause::Untrusted("the signature policy requires a signature, which only an image has".into());
        self.requirements(None).await?.is_empty().then_some(()).ok_or_else(refusal)
    }

    pub(crate) async fn requirements(&self, image: Option<&ImageRef>) -> Result<Vec<Requirement>, Cause> {
        let (file, image) = (self.options().policy.clone(), image.cloned());
        let mut required = settings::load(move || policy::requirements(&file, image.as_ref())).await?;
        required.extend(self.keys().map(|keys| Requirement { keys: keys.to_vec(), identity: Identity::Any }));
        Ok(required)
    }

    pub(crate) async fn check(
        &self,
        asked: &ImageRef,
        digest: &Digest,
        required: &[Requirement],
    ) -> Result<(), Cause> {
        let pinned = asked.with_digest(digest.clone());
        self.registries().endpoints(&pinned).await?;
        let Some(terms) = fingerprint(required) else { return Ok(()) };
        let verdict = |name: &ImageRef| (name.clone(), digest.clone(), terms.clone());
        if self.verdicts().0.lock().get(&verdict(asked)).is_some() {
            return Ok(());
        }
        let (mut unmet, mut seen, mut trouble) = (required.iter().collect::<Vec<_>>(), Vec::new(), None);
        for format in [Format::Tag, Format::Bundle] {
            match self.signatures(&pinned, digest, format).await {
                Ok(signatures) => seen.extend(signatures),
                Err(cause) => trouble = Some(cause),
            }
            unmet.retain(|Requirement { keys, identity }| {
                let mut trusted = seen.iter().filter(|it| keys.iter().any(|key| it.is_by(key)));
                !trusted.any(|it| identity.accepts(asked, it.identity.as_deref()))
            });
            if unmet.is_empty() {
                let mut verdicts = self.verdicts().0.lock();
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

fn fingerprint(required: &[Requirement]) -> Option<Digest> {
    (!required.is_empty()).then(|| Digest::of(serde_json::json!(required).to_string().as_bytes()))
}
