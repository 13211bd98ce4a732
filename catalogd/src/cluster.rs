//! catalogd in a cluster: serves the ClusterCatalogs.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context as _;
use kube::runtime::events::{Recorder, Reporter};
use olm_service::{
    Service,
    auth::Authorizer,
    flags::{BindAddress, duration},
    listener::Listener,
    metrics::ReconcileMetrics,
    pulling::PullSecrets,
    watches::Watches,
};

use crate::{
    engine::{Engine, Tuning},
    exposure::ExposureFlags,
    reconcile::{Context, Credential, Dispatcher, Peers, webhook},
    source::InCluster,
    store::Store,
    trust::TrustFlags,
};

/// The audience of tokens that are good for catalogd and nothing else.
const AUDIENCE: &str = "catalogd";
const LEASE: &str = "catalogd-operator-lock";
const METRICS_PORT: u16 = 7443;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Where the catalog API is served
    #[arg(long, value_name = "ADDRESS", default_value = ":8443")]
    catalogs_server_addr: BindAddress,
    /// The host, and port if not 443, at which clients and other replicas reach the catalog API
    #[arg(long, value_name = "HOST", default_value = "catalogd-service.olmv1-system.svc")]
    external_address: String,
    /// The port of the webhook that labels ClusterCatalogs; 0 turns it off
    #[arg(long, value_name = "PORT", default_value_t = 9443)]
    webhook_server_port: u16,
    /// Where content is kept, across restarts too
    #[arg(long, value_name = "DIR", default_value = "/var/cache/catalogd")]
    cache_dir: PathBuf,
    /// How often stored content is verified, and what is unused deleted
    #[arg(long, value_name = "DURATION", default_value = "12h", value_parser = duration)]
    gc_interval: Duration,
    /// Who may read catalogs
    #[arg(long, value_name = "MODE", default_value = "kubernetes")]
    auth: Auth,
    /// Tokens for --auth=token-file, one a line
    #[arg(long, value_name = "FILE", required_if_eq("auth", "token-file"))]
    token_file: Option<PathBuf>,
    /// The token to show to other replicas [default: one minted for the own ServiceAccount]
    #[arg(long, value_name = "FILE")]
    peer_token_file: Option<PathBuf>,
    #[command(flatten)]
    exposure: ExposureFlags,
    #[command(flatten)]
    trust: TrustFlags,
    #[command(flatten)]
    service: olm_service::Flags,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Auth {
    /// Those whom RBAC allows to get clustercatalogs/content
    Kubernetes,
    /// Those who have a token from --token-file
    TokenFile,
    /// Everyone
    None,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let no_certificate = "catalogd serves only HTTPS: set --tls-cert and --tls-key, or --tls-secret";
    // Verifying the store is most of a restart, and seeding TLS and reaching the API server most of the rest.
    let (service, store) =
        tokio::join!(biased; Service::start(&options.service), Engine::open_store(&options.cache_dir));
    let (mut service, store) = (service?, store?);
    let identity = service.identity.clone().context(no_certificate)?;
    options.trust.start(&service)?;
    let (client, tls) = (service.api_server.client(), service.tls.clone().context(no_certificate)?);

    let (authorizer, own_credential) = authentication(&options, &mut service)?;
    let cluster = InCluster {
        namespace: service.namespace.clone(),
        secrets: PullSecrets::new(client.clone(), &options.service),
        config_maps: Watches::new(client.clone(), Default::default()),
    };
    let (pull, registry) = (&options.service.pull, &mut service.registry);
    let engine = Engine::start(&options.tuning, store, pull, Some(cluster), authorizer, registry)?;
    let listener = Listener::bind(&options.catalogs_server_addr).await?;
    service.serve(listener.tls(tls.clone()).limits(options.tuning.client_limits()), engine.router);
    if let Some(address) = webhook_address(&options) {
        service.serve(Listener::bind(&address).await?.tls(tls), webhook::router());
    }
    tokio::spawn(scrub(engine.loader.store.clone(), options.gc_interval));

    let reporter = Reporter { controller: "catalogd".into(), instance: std::env::var("HOSTNAME").ok() };
    let context = Context {
        catalogs: kube::Api::all(client.clone()),
        events: Recorder::new(client, reporter),
        loader: engine.loader,
        peers: Peers {
            address: options.external_address.clone(),
            identity,
            profile: service.profile.clone(),
            credential: options.peer_token_file.map_or(own_credential, Credential::File),
        },
        external_address: options.external_address,
        exposure: options.exposure.start(&service),
        metrics: ReconcileMetrics::register(&mut service.registry),
    };
    service.serve_metrics(METRICS_PORT).await?;
    Dispatcher::new(context, engine.roster, service.elect(LEASE))
        .run(&service.readiness, &service.shutdown)
        .await;
    service.finish().await;
    Ok(())
}

/// Who may read from this replica, and what it shows to read from another.
fn authentication(options: &Options, service: &mut Service) -> anyhow::Result<(Authorizer, Credential)> {
    let client = service.api_server.client();
    Ok(match (options.auth, &options.token_file) {
        (Auth::Kubernetes, None) => {
            let registry = service.registry.sub_registry_with_prefix("catalogd");
            (
                Authorizer::kubernetes(client.clone(), Some(AUDIENCE), registry),
                Credential::Minted(client, AUDIENCE),
            )
        }
        (Auth::TokenFile, Some(path)) => {
            let authorizer = Authorizer::token_file(path.clone());
            (authorizer.with_context(|| format!("cannot use {}", path.display()))?, Credential::None)
        }
        (Auth::None, None) => (Authorizer::open(), Credential::None),
        _ => anyhow::bail!("--token-file goes with --auth=token-file, and only with that"),
    })
}

/// On the same interfaces as the catalog API.
fn webhook_address(options: &Options) -> Option<BindAddress> {
    match (&options.catalogs_server_addr, options.webhook_server_port) {
        (_, 0) => None,
        (BindAddress::Host(host, _), port) => Some(BindAddress::Host(host.clone(), port)),
        (_, port) => Some(BindAddress::Any(port)),
    }
}

async fn scrub(store: Arc<Store>, interval: Duration) {
    while !interval.is_zero() {
        tokio::time::sleep(interval).await;
        let store = store.clone();
        let _ = tokio::task::spawn_blocking(move || store.scrub()).await;
    }
}
