//! Writes blobs and manifests to a registry. Mirrors play no part: an image goes where its name says.

use std::{fs::File, path::Path, time::Duration};

use bytes::Bytes;
use reqwest::{
    Method, Request, Response, StatusCode, Url,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION},
};

use crate::{
    credentials::Credentials,
    error::{Cause, Error, SetupError},
    manifest::Descriptor,
    mirrors::{Endpoint, Mirrors},
    reference::ImageRef,
    registry::{Registries, backoff, manifest_types, read_capped},
    settings::{self, PullerOptions},
};

/// An upload that is slower than this, in bytes a second, counts as stalled.
const SLOWEST_UPLOAD: u64 = 20_000;
const WEEK: Duration = Duration::from_hours(7 * 24);

/// Pushes images. Clones share connections and tokens.
#[derive(Clone)]
pub struct Pusher {
    registries: Registries,
    stall_timeout: Duration,
}

impl Pusher {
    /// Reaches registries as a [`Puller`](crate::Puller) with these options does.
    pub fn new(options: PullerOptions) -> Result<Self, SetupError> {
        // The client would take the time spent sending for silence, so each request has its own deadline.
        let stall_timeout = options.stall_timeout;
        let options = PullerOptions { stall_timeout: WEEK, ..options };
        Ok(Self { registries: Registries::new(options.into()).map_err(SetupError::Tls)?, stall_timeout })
    }

    /// A clone that logs in with these credentials.
    #[must_use]
    pub fn with_credentials(&self, credentials: Credentials) -> Self {
        let mut pusher = self.clone();
        pusher.registries.credentials = credentials.into();
        pusher
    }

    /// The manifest that `reference` names there now, if any.
    pub async fn manifest(&self, reference: &ImageRef) -> Result<Option<Bytes>, Error> {
        let path = format!("manifests/{}", reference.version());
        let manifest = async {
            let accept = |request: &mut Request| *request.headers_mut() = manifest_types();
            let response = self.send(Method::GET, reference, &path, accept).await?;
            read_capped(response, "the manifest", self.registries.options.max_manifest_bytes).await
        };
        if_found(self.within(0, manifest).await).map_err(|cause| Error::new(reference, cause))
    }

    /// Whether the image's repository has the blob.
    pub async fn has_blob(&self, image: &ImageRef, blob: &Descriptor) -> Result<bool, Error> {
        let path = format!("blobs/{}", blob.digest);
        let found = if_found(self.within(0, self.send(Method::HEAD, image, &path, |_| ())).await);
        found.map(|response| response.is_some()).map_err(|cause| Error::new(image, cause))
    }

    /// Uploads a file in one piece, which all registries take. The registry checks its digest.
    pub async fn put_blob(&self, image: &ImageRef, blob: &Descriptor, file: &Path) -> Result<(), Error> {
        let mut attempt = 0;
        loop {
            match self.within(blob.size, self.upload(image, blob, file)).await {
                Err(cause) if attempt < self.registries.options.retries && may_pass(&cause) => {
                    tokio::time::sleep(backoff(attempt)).await;
                }
                outcome => return outcome.map_err(|cause| Error::new(image, cause)),
            }
            attempt += 1;
        }
    }

    /// Stores a manifest, and tells whether the registry itself lists it as a referrer of its subject.
    pub async fn put_manifest(
        &self,
        reference: &ImageRef,
        media_type: &str,
        manifest: Bytes,
    ) -> Result<bool, Error> {
        let fill = |request: &mut Request| {
            request.headers_mut().extend(HeaderValue::from_str(media_type).ok().map(|it| (CONTENT_TYPE, it)));
            *request.body_mut() = Some(manifest.clone().into());
        };
        let path = format!("manifests/{}", reference.version());
        let response =
            self.within(manifest.len() as u64, self.send(Method::PUT, reference, &path, fill)).await;
        Ok(response.map_err(|cause| Error::new(reference, cause))?.headers().contains_key("oci-subject"))
    }

    async fn upload(&self, image: &ImageRef, blob: &Descriptor, file: &Path) -> Result<(), Cause> {
        let empty = |request: &mut Request| drop(request.headers_mut().insert(CONTENT_LENGTH, 0.into()));
        let opened = self.within(0, self.send(Method::POST, image, "blobs/uploads/", empty)).await?;
        let location =
            opened.headers().get(LOCATION).and_then(|it| opened.url().join(it.to_str().ok()?).ok());
        let mut url = location.ok_or_else(|| Cause::Protocol("without a place to upload to".into()))?;
        url.query_pairs_mut().append_pair("digest", blob.digest.as_str());
        let request = |_: &str| {
            let content = File::open(file).map_err(|error| settings::unusable(file, &error))?;
            let mut request = Request::new(Method::PUT, url.clone());
            request.headers_mut().insert(CONTENT_LENGTH, blob.size.into());
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
            *request.body_mut() = Some(tokio::fs::File::from_std(content).into());
            Ok(request)
        };
        let endpoint = self.endpoint(image).await?;
        self.registries.exchange(&endpoint, opened.url().scheme(), "pull,push", request).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        image: &ImageRef,
        path: &str,
        fill: impl Fn(&mut Request),
    ) -> Result<Response, Cause> {
        let request = |repository: &str| {
            let url = Url::parse(&format!("{repository}/{path}"));
            let mut request =
                Request::new(method.clone(), url.map_err(|it| Cause::Malformed(it.to_string()))?);
            fill(&mut request);
            Ok(request)
        };
        let endpoint = self.endpoint(image).await?;
        match self.registries.exchange(&endpoint, "https", "pull,push", &request).await {
            Err(Cause::Transport(_)) if endpoint.insecure => {
                self.registries.exchange(&endpoint, "http", "pull,push", &request).await
            }
            outcome => outcome,
        }
    }

    async fn endpoint(&self, image: &ImageRef) -> Result<Endpoint, Cause> {
        let file = self.registries.options.registries_conf.clone();
        settings::load(move || Mirrors::load(&file)).await?.destination(image)
    }

    async fn within<T>(&self, bytes: u64, work: impl Future<Output = Result<T, Cause>>) -> Result<T, Cause> {
        let allowed = self.stall_timeout * 2 + Duration::from_secs(bytes / SLOWEST_UPLOAD);
        let late = |_| Cause::Transport(format!("the registry did not finish in {} s", allowed.as_secs()));
        tokio::time::timeout(allowed, work).await.map_err(late)?
    }
}

fn if_found<T>(outcome: Result<T, Cause>) -> Result<Option<T>, Cause> {
    match outcome {
        Err(Cause::NotFound(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A streamed body can be sent only once, so the retries of single requests don't cover it.
fn may_pass(cause: &Cause) -> bool {
    match cause {
        Cause::Refused(status, _) => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
        other => matches!(other, Cause::Transport(_)),
    }
}
