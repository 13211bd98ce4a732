//! Keeps a server's own certificate in a Secret that its replicas share.
//!
//! Any replica may take the next step of [`pki`]. Each write names the version that it read, so one wins,
//! and the others serve what it wrote. The Secret is never created here: an account that may create a Secret
//! can have a token of any ServiceAccount in the namespace put into it.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::StreamExt;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client,
    api::PostParams,
    runtime::{WatchStreamExt, watcher},
};
use tokio::{sync::watch, time::sleep};

use super::Identity;
use crate::{
    Error, chain,
    flags::duration,
    pki::{self, Verdict},
};

const RETRY: Duration = Duration::from_secs(2);
/// Timers stand still while a machine is suspended, and certificates go on ageing.
const LONGEST_REST: Duration = Duration::from_secs(600);
/// Replicas that want different names, as during a rollout, must not outbid each other at full speed.
const PAUSE_AFTER_WRITE: Duration = Duration::from_secs(1);

/// Flags for a certificate that the server issues itself.
#[derive(clap::Args, Clone, Debug)]
pub struct IssuerFlags {
    /// Issue and rotate the serving certificate in this Secret of the system namespace, which must exist
    #[arg(long, value_name = "NAME", conflicts_with = "tls_cert", requires = "tls_names")]
    tls_secret: Option<String>,

    /// DNS names and IP addresses for the certificate of --tls-secret
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "tls_secret")]
    tls_names: Vec<String>,

    /// How long that certificate and its CA last
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = duration)]
    tls_lifetime: Duration,
}

/// A certificate that is kept current for as long as this, or a clone of it, lives.
#[derive(Clone)]
pub struct Issuer {
    identity: Arc<Identity>,
    data: watch::Receiver<pki::Data>,
    more_names: watch::Sender<Vec<String>>,
}

impl Issuer {
    /// Waits until there is a certificate, if the flags ask for one.
    pub(crate) async fn start(
        flags: &IssuerFlags,
        client: Client,
        namespace: &str,
    ) -> Result<Option<Self>, Error> {
        let Some(name) = flags.tls_secret.clone() else { return Ok(None) };
        // Flags that can never work should end the program, and not be tried for ever.
        pki::issue(&flags.tls_names, flags.tls_lifetime, SystemTime::now())
            .map_err(|error| Error::Tls(error.to_string()))?;
        let keeper = Keeper { secrets: Api::namespaced(client, namespace), name, flags: flags.clone() };
        let first = loop {
            match keeper.settle(&[]).await {
                Ok(settled) => break settled.data,
                Err(error) => tracing::warn!(secret = keeper.name, error, "waiting for a certificate"),
            }
            sleep(RETRY).await;
        };
        let identity = Identity::from_pem(part(&first, pki::TLS_CRT), part(&first, pki::TLS_KEY))?;
        let ((served, data), (more_names, wanted)) = (watch::channel(first), watch::channel(Vec::new()));
        tokio::spawn(keeper.run(identity.clone(), served, wanted));
        Ok(Some(Self { identity, data, more_names }))
    }

    pub(crate) fn identity(&self) -> Arc<Identity> {
        self.identity.clone()
    }

    /// Has the certificate cover these names too, in place of those of the last call. The CA stays.
    pub fn cover(&self, names: Vec<String>) {
        self.more_names.send_if_modified(|old| std::mem::replace(old, names) != *old);
    }

    /// Every CA that clients should trust, in PEM.
    pub fn authorities(&self) -> Vec<u8> {
        part(&self.data.borrow(), pki::CA_CRT).to_vec()
    }

    /// Waits until the certificate or its CAs have changed.
    pub async fn changed(&mut self) {
        let _ = self.data.changed().await;
    }
}

struct Keeper {
    secrets: Api<Secret>,
    name: String,
    flags: IssuerFlags,
}

struct Settled {
    data: pki::Data,
    until: SystemTime,
    written: bool,
}

impl Keeper {
    async fn run(
        self,
        identity: Arc<Identity>,
        served: watch::Sender<pki::Data>,
        mut wanted: watch::Receiver<Vec<String>>,
    ) {
        let only_ours = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let mut changes = pin!(watcher(self.secrets.clone(), only_ours).default_backoff().touched_objects());
        loop {
            let more_names = wanted.borrow_and_update().clone();
            let rest = match self.settle(&more_names).await {
                Ok(Settled { data, until, written }) => {
                    // `pki::review` has checked the pair.
                    let _ = identity.replace(part(&data, pki::TLS_CRT), part(&data, pki::TLS_KEY));
                    served.send_if_modified(|old| std::mem::replace(old, data) != *old);
                    if written {
                        sleep(PAUSE_AFTER_WRITE).await;
                    }
                    until.duration_since(SystemTime::now()).unwrap_or_default().min(LONGEST_REST)
                }
                Err(error) => {
                    tracing::warn!(secret = self.name, error, "keeping the previous certificate");
                    RETRY
                }
            };
            tokio::select! {
                () = sleep(rest) => {}
                _ = changes.next() => {}
                changed = wanted.changed() => if changed.is_err() { return },
            }
        }
    }

    /// Brings the Secret to a state that needs nothing for a while.
    async fn settle(&self, more_names: &[String]) -> Result<Settled, String> {
        let names = [&self.flags.tls_names, more_names].concat();
        let mut written = false;
        loop {
            let mut secret = self.secrets.get(&self.name).await.map_err(|error| chain(&error))?;
            let data = secret.data.take().into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
            let verdict = pki::review(&data, &names, self.flags.tls_lifetime, SystemTime::now());
            let next = match verdict.map_err(|error| error.to_string())? {
                Verdict::Keep { until } => return Ok(Settled { data, until, written }),
                Verdict::Replace(next) => next,
            };
            if written {
                sleep(PAUSE_AFTER_WRITE).await;
            }
            secret.data = Some(next.into_iter().map(|(key, value)| (key, ByteString(value))).collect());
            match self.secrets.replace(&self.name, &PostParams::default(), &secret).await {
                Ok(_) => tracing::info!(secret = self.name, ?names, "renewed the certificate's Secret"),
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                Err(error) => return Err(chain(&error)),
            }
            written = true;
        }
    }
}

fn part<'a>(data: &'a pki::Data, key: &str) -> &'a [u8] {
    data.get(key).map_or(&[], Vec::as_slice)
}
