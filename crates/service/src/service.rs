//! Starts the parts that every server in a cluster has, and stops them in the right order.

use std::sync::Arc;

use axum::Router;
use prometheus_client::registry::Registry;
use rustls::ServerConfig;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Error, Flags,
    api_server::ApiServer,
    auth::Authorizer,
    flags::BindAddress,
    health::{self, Readiness},
    lease::Candidate,
    listener::Listener,
    metrics, shutdown,
    tls::{Identity, Issuer, Profile},
};

/// A running server's surroundings.
pub struct Service {
    /// The way to the API server.
    pub api_server: ApiServer,
    /// The system namespace.
    pub namespace: String,
    /// Cancelled by SIGTERM or SIGINT.
    pub shutdown: CancellationToken,
    /// What `/readyz` answers.
    pub readiness: Readiness,
    /// Metrics must be registered before [`serve_metrics`](Self::serve_metrics), which takes them.
    pub registry: Registry,
    /// The TLS profile, for clients too.
    pub profile: Profile,
    /// The certificate of `--tls-cert` or `--tls-secret`, if one was given.
    pub identity: Option<Arc<Identity>>,
    /// The profile with that certificate.
    pub tls: Option<Arc<ServerConfig>>,
    /// What keeps the certificate of `--tls-secret`.
    pub issuer: Option<Issuer>,
    flags: Flags,
    /// Cancelled once the caller has stopped working.
    finished: CancellationToken,
    tasks: TaskTracker,
}

impl Service {
    /// Sets up logs, signals, TLS and the Kubernetes client, and serves the probes.
    pub async fn start(flags: &Flags) -> Result<Self, Error> {
        flags.log.init();
        flags.lease.validate()?;
        if flags.pprof_bind_address != BindAddress::Off {
            tracing::warn!("--pprof-bind-address has no effect");
        }
        let profile = flags.tls_profile.profile()?;
        let identity = match (&flags.tls_cert, &flags.tls_key) {
            (Some(chain), Some(key)) => Some(Identity::from_files(chain, key).await?),
            _ => None,
        };
        let mut registry = Registry::default();
        let mut service = Self {
            api_server: ApiServer::connect(flags.kubeconfig.as_deref(), &mut registry).await?,
            namespace: flags.system_namespace(),
            shutdown: shutdown::on_signal()?,
            readiness: Readiness::default(),
            registry,
            profile,
            identity,
            tls: None,
            issuer: None,
            flags: flags.clone(),
            finished: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        if flags.health_probe_bind_address != BindAddress::Off {
            let probes = health::router(service.readiness.clone(), service.shutdown.clone());
            let listener = Listener::bind(&flags.health_probe_bind_address).await?;
            // Not tracked: a server that drains must still pass its liveness probe.
            tokio::spawn(listener.serve(probes, CancellationToken::new()));
        }
        tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = service.namespace, "starting");
        let issuing = Issuer::start(&flags.tls_issuer, service.api_server.client(), &service.namespace);
        let stopped = || Error::Tls("stopped while waiting for the certificate".into());
        service.issuer = service.shutdown.run_until_cancelled(issuing).await.ok_or_else(stopped)??;
        service.identity = service.issuer.as_ref().map(Issuer::identity).or(service.identity);
        service.tls =
            service.identity.clone().map(|identity| service.profile.server(identity)).transpose()?;
        Ok(service)
    }

    /// Serves `router` in the background until shutdown. [`finish`](Self::finish) waits for it to drain.
    pub fn serve(&self, listener: Listener, router: Router) {
        self.tasks.spawn(listener.serve(router, self.shutdown.clone()));
    }

    /// Serves `/metrics` at `--metrics-bind-address`, or on `default_port` if there is a certificate.
    pub async fn serve_metrics(&mut self, default_port: u16) -> Result<(), Error> {
        let (address, tls) = match (self.flags.metrics_bind_address.clone(), self.tls.clone()) {
            (Some(BindAddress::Off), _) | (None, None) => return Ok(()),
            (Some(_), None) => {
                return Err(Error::Flags("--metrics-bind-address needs --tls-cert or --tls-secret".into()));
            }
            (address, Some(tls)) => (address.unwrap_or(BindAddress::Any(default_port)), tls),
        };
        // The scraper's own reviews are not worth a series.
        let authorizer = Authorizer::kubernetes(self.api_server.client(), None, &mut Registry::default());
        let router = metrics::router(std::mem::take(&mut self.registry), authorizer);
        self.serve(Listener::bind(&address).await?.tls(tls), router);
        Ok(())
    }

    /// Whether this replica may write: always without `--leader-elect`, else while it holds the Lease.
    ///
    /// The value can turn false and true again. The lease is kept until [`finish`](Self::finish), so that
    /// work in flight at shutdown ends before the next leader begins.
    pub fn elect(&self, lease: &str) -> watch::Receiver<bool> {
        let (leader, receiver) = watch::channel(!self.flags.leader_elect);
        let finished = self.finished.clone();
        if self.flags.leader_elect {
            let candidate =
                Candidate::new(self.api_server.client(), &self.namespace, lease, self.flags.lease);
            self.tasks.spawn(candidate.run(leader, finished));
        } else {
            self.tasks.spawn(async move {
                finished.cancelled().await;
                leader.send_replace(false);
            });
        }
        receiver
    }

    /// Releases the lease and drains the listeners. Call it once reconcilers have stopped.
    pub async fn finish(self) {
        self.shutdown.cancel();
        self.finished.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
