//! Downloads one blob: resumed where a connection breaks, and verified at its end.

use bytes::{Buf, Bytes, BytesMut};
use reqwest::{
    Method, Response, StatusCode,
    header::{HeaderMap, HeaderValue, RANGE},
};

use crate::{
    digest::Verifier,
    error::Cause,
    manifest::Descriptor,
    reference::ImageRef,
    registry::{Registries, backoff},
};

pub(crate) struct Download<'a> {
    registries: &'a Registries,
    image: &'a ImageRef,
    blob: &'a Descriptor,
    response: Response,
    verifier: Verifier,
    received: u64,
    /// Bytes that a registry without ranges is sending for the second time.
    repeated: u64,
    resumptions: u32,
}

impl<'a> Download<'a> {
    pub(crate) async fn start(
        registries: &'a Registries,
        image: &'a ImageRef,
        blob: &'a Descriptor,
    ) -> Result<Self, Cause> {
        let response = request(registries, image, blob, 0).await?;
        let verifier = blob.digest.verifier();
        Ok(Self { registries, image, blob, response, verifier, received: 0, repeated: 0, resumptions: 0 })
    }

    /// The next bytes. `None` means that the whole blob has arrived, with the right size and digest.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, Cause> {
        loop {
            let mut chunk = match self.response.chunk().await {
                Ok(Some(chunk)) => chunk,
                Ok(None) if self.received < self.blob.size => return Err(self.wrong_size()),
                Ok(None) => return Ok(self.verifier.clone().finish().map(|()| None)?),
                Err(error) if error.is_timeout() || self.resumptions >= self.registries.options.retries => {
                    return Err(error.into());
                }
                Err(_) => {
                    self.resume().await?;
                    continue;
                }
            };
            let skipped = self.repeated.min(chunk.len() as u64);
            self.repeated -= skipped;
            chunk.advance(skipped as usize);
            self.received += chunk.len() as u64;
            if self.received > self.blob.size {
                return Err(self.wrong_size());
            }
            if !chunk.is_empty() {
                self.verifier.update(&chunk);
                return Ok(Some(chunk));
            }
        }
    }

    /// The whole blob. The caller has compared its declared size with a limit.
    pub(crate) async fn collect(mut self) -> Result<Bytes, Cause> {
        let mut bytes = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.freeze())
    }

    async fn resume(&mut self) -> Result<(), Cause> {
        tokio::time::sleep(backoff(self.resumptions)).await;
        self.resumptions += 1;
        self.response = request(self.registries, self.image, self.blob, self.received).await?;
        let ranged = self.response.status() == StatusCode::PARTIAL_CONTENT;
        self.repeated = if ranged { 0 } else { self.received };
        Ok(())
    }

    fn wrong_size(&self) -> Cause {
        Cause::WrongSize { digest: self.blob.digest.clone(), expected: self.blob.size }
    }
}

async fn request(
    registries: &Registries,
    image: &ImageRef,
    blob: &Descriptor,
    offset: u64,
) -> Result<Response, Cause> {
    let mut headers = HeaderMap::new();
    if (1..blob.size).contains(&offset) {
        // Some registries refuse a range that has no end.
        let range = HeaderValue::try_from(format!("bytes={offset}-{}", blob.size - 1));
        headers.extend(range.ok().map(|range| (RANGE, range)));
    }
    registries.request(Method::GET, image, &format!("blobs/{}", blob.digest), headers).await
}
