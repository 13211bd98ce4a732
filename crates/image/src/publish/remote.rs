//! Every registry, as one person reaches them: with the logins of Docker and Podman.

use std::sync::Arc;

use super::logins::Logins;
use crate::{
    error::SetupError, puller::Puller, pusher::Pusher, reference::ImageRef, settings::PullerOptions,
};

/// Logs in wherever an image is. Clones share connections, logins and the cache.
#[derive(Clone)]
pub struct Remote {
    puller: Puller,
    pusher: Pusher,
    logins: Arc<Logins>,
}

impl Remote {
    /// Contacts no registry yet.
    pub fn new(options: PullerOptions, logins: Logins) -> Result<Self, SetupError> {
        // Credential helpers give a new token at each run, which must not empty the cache.
        let options = PullerOptions { single_user: true, ..options };
        Ok(Self {
            pusher: Pusher::new(options.clone())?,
            puller: Puller::new(options)?,
            logins: logins.into(),
        })
    }

    /// A puller that is logged in for `image`, at its mirrors too.
    pub async fn puller(&self, image: &ImageRef) -> Puller {
        self.puller.with_credentials(self.logins.at(self.puller.hosts(image).await).await)
    }

    /// A puller that is logged in nowhere, for downloads.
    pub fn anonymous(&self) -> &Puller {
        &self.puller
    }

    pub(super) async fn pusher(&self, image: &ImageRef) -> Pusher {
        self.pusher.with_credentials(self.logins.at(vec![image.registry().to_owned()]).await)
    }
}
