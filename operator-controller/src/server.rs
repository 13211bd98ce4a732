//! Starts the watches and the reconcilers, and runs them for as long as this replica leads.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::bail;
use kube::Api;
use kube::runtime::watcher;
use olm_api::{ClusterObjectSet, ExtensionAction, Revision, keys};
use olm_cluster::{Error, Precondition, Reader, Writer, kinds};
use olm_image::{CacheOptions, Puller, PullerOptions};
use olm_plan::{Family, Settings};
use olm_service::Service;
use olm_service::metrics::ReconcileMetrics;
use olm_service::pulling::PullSecrets;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::Notify;

use crate::action::Actions;
use crate::cache::{ApiCache, Cache, ManagedObjects, Namespaces};
use crate::context::Context;
use crate::extension::{Extensions, helm_release};
use crate::flags::{Duties, Flags};
use crate::metrics::{EXTENSION_GAUGES, Resolutions, States};
use crate::queue::Queue;
use crate::revision::Revisions;
use crate::triggers::Version;
use crate::{model, queue, token};

/// Upstream's, so that the two never lead at once while one replaces the other.
const LEASE: &str = "9c4404e7.operatorframework.io";
const MODELS_LEASE: &str = "olm-models";
const METRICS_PORT: u16 = 8443;
const BUNDLE_CACHE_BYTES: u64 = 512 << 20;

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let mut service = Service::start(&flags.service).await?;
    let (late, hub) = (Late::<Context>::default(), Late::<model::Hub>::default());
    let reconciles = Arc::new(ReconcileMetrics::register(&mut service.registry));
    let resolutions = Resolutions::register(&mut service.registry);
    let observer = late.clone();
    let extensions = move || observer.with(|context| context.extensions.all()).unwrap_or_default();
    service.registry.register_collector(Box::new(States(EXTENSION_GAUGES, Box::new(extensions))));
    let observer = hub.clone();
    let models = move || observer.with(|hub| hub.models.all()).unwrap_or_default();
    service.registry.register_collector(Box::new(States(model::metrics::GAUGES, Box::new(models))));
    service.serve_metrics(METRICS_PORT).await?;
    let cache = CacheOptions { directory: flags.cache_path.join("bundles"), max_bytes: BUNDLE_CACHE_BYTES };
    let puller = Puller::new(PullerOptions {
        max_manifest_bytes: flags.max_manifest_size,
        cache: Some(cache),
        ..flags.service.pull.options()
    })?;

    let lease = if flags.reconcile == Duties::Models { MODELS_LEASE } else { LEASE };
    let (mut elected, mut deposed) = (service.elect(lease), None);
    service.readiness.set(true);
    let lead = async {
        elected.wait_for(|leads| *leads).await?;
        tokio::select! {
            () = async {
                let catalogd = catalogd_client(&flags, &service).await;
                let extensions = async {
                    if flags.reconcile != Duties::Models {
                        let (context, inboxes) = assemble(&flags, &service, catalogd.clone(), puller, resolutions, &late).await;
                        reconcile(context, inboxes, reconciles.clone()).await;
                    }
                };
                let models = async {
                    if flags.reconcile != Duties::Extensions {
                        let (options, client) = (flags.hub(&service.namespace), service.api_server.client());
                        model::run(options, client, catalogd.clone(), reconciles.clone(), |it| hub.set(it)).await;
                    }
                };
                tokio::join!(extensions, models);
            } => Ok(()),
            () = async { drop(elected.wait_for(|leads| !leads).await) } => bail!("lost the lease {lease}"),
        }
    };
    tokio::select! {
        biased;
        () = service.shutdown.cancelled() => {}
        result = lead => deposed = result.err(),
    }
    service.shutdown.cancel();
    service.finish().await;
    deposed.map_or(Ok(()), Err)
}

/// The receiving ends of what the context sends.
struct Inboxes {
    extensions: Queue,
    revisions: Queue,
    actions: Queue,
    api_hints: Arc<Notify>,
}

async fn catalogd_client(flags: &Flags, service: &Service) -> olm_catalog_client::Client {
    let client = service.api_server.client();
    let token = match &flags.catalogd_token_file {
        Some(path) => Some(token::from_file(path.clone())),
        None => persist(|| token::minted(&client)).await,
    };
    let options = olm_catalog_client::Options {
        ca_dir: flags.catalogd_cas_dir.clone(),
        tls: service.profile.client().ok(),
        token,
        ..Default::default()
    };
    olm_catalog_client::Client::new(options)
}

async fn assemble(
    flags: &Flags,
    service: &Service,
    catalogd: olm_catalog_client::Client,
    puller: Puller,
    resolutions: Resolutions,
    late: &Late<Context>,
) -> (Arc<Context>, Inboxes) {
    let client = service.api_server.client();
    let (reader, writer) = (Reader::new(client.clone()), Writer::new(client.clone()));
    let settings = flags.settings(&service.namespace);
    persist(|| publish(&settings, &writer)).await;

    // Starts their watches, so that no install has to.
    let pull_secrets = PullSecrets::new(client.clone(), &flags.service);
    pull_secrets.shared().await;

    let api_hints = Arc::new(Notify::new());
    let observer = late.clone();
    let managed =
        ManagedObjects::new(client.clone(), api_hints.clone(), move |kind, family, came_or_went| {
            observer.with(|context| context.object_changed(kind, family, came_or_went));
        });
    let definitions = [managed.of(&kinds::CRD), managed.of(&kinds::API_SERVICE)];
    futures::future::join_all(definitions.iter().map(|cache| cache.listed())).await;
    let apis = persist(|| ApiCache::new(&reader, &managed)).await;

    let ((extension_queue, extensions), (revision_queue, revisions)) = (queue::channel(), queue::channel());
    let (action_queue, actions) = queue::channel();
    let context = Arc::new(Context {
        settings: settings.into(),
        helm: flags.helm(),
        certificate_lifetime: flags.certificate_lifetime,
        username: persist(|| reader.username()).await,
        identities: service.api_server.clone(),
        catalogs: Cache::new(|_| None, late.observer(Context::catalog_changed)),
        extensions: Cache::new(|e| Some(Family::name_of(e)), late.observer(Context::extension_changed)),
        sets: Cache::new(
            |set: &ClusterObjectSet| Some(Revision::family_of(set)),
            late.observer(Context::set_changed),
        ),
        runs: Cache::new(
            |run: &ExtensionAction| Some(keys::label_value(&run.spec.extension)),
            late.observer(Context::run_changed),
        ),
        helm_releases: Cache::new(helm_release::family_of, late.observer(Context::helm_release_changed)),
        namespaces: Namespaces::new(client.clone(), revision_queue.clone()),
        roster: Default::default(),
        budgets: Default::default(),
        just_written: Default::default(),
        reader,
        writer,
        catalogd,
        puller,
        pull_secrets,
        resolutions,
        managed,
        apis,
        extension_queue,
        revision_queue,
        action_queue,
    });
    late.set(&context);

    (context, Inboxes { extensions, revisions, actions, api_hints })
}

async fn reconcile(context: Arc<Context>, inboxes: Inboxes, metrics: Arc<ReconcileMetrics>) {
    let Inboxes { extensions, revisions, actions, api_hints } = inboxes;
    let Context { catalogs, sets, helm_releases, reader, .. } = &*context;
    let client = context.identities.client();
    let secrets =
        Api::namespaced_with(client.clone(), &context.settings.namespace, &kinds::SECRET.api_resource());
    let config = || watcher::Config::default().page_size(100);
    let reconcilers = async {
        tokio::join!(catalogs.listed(), context.extensions.listed(), sets.listed(), helm_releases.listed());
        tracing::info!("reconciling");
        tokio::join!(
            extensions.run(Extensions(context.clone()), metrics.clone()),
            revisions.run(Revisions(context.clone()), metrics.clone()),
            // Extensions are served even if this CRD has yet to be installed.
            async {
                context.runs.listed().await;
                actions.run(Actions(context.clone()), metrics.clone()).await
            },
        )
    };
    tokio::join!(
        catalogs.follow(Api::all(client.clone()), config(), |_| true),
        context.extensions.follow(Api::all(client.clone()), config(), |_| true),
        sets.follow(Api::all(client.clone()), config(), |_| true),
        context.runs.follow(Api::all(client.clone()), config(), |_| true),
        context.apis.follow(reader, &context.managed, &api_hints, |old, new| context.apis_changed(old, new)),
        helm_releases.follow(secrets, config().page_size(4).labels(helm_release::SELECTOR), |_| true),
        context.follow_pull_secrets(),
        reconcilers,
    );
}

/// Previews must render as the controller does, and those who ask for one can't read its flags.
async fn publish(settings: &Settings, writer: &Writer) -> Result<IgnoredAny, Error> {
    let target = Settings::config_map(&settings.namespace);
    let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": target.name}, "data": settings.data()});
    writer.apply(&target, &mut object, Precondition::None).await
}

/// Repeats a request until the API server answers it.
async fn persist<T, F: Future<Output = Result<T, Error>>>(request: impl Fn() -> F) -> T {
    loop {
        match request().await {
            Ok(answer) => return answer,
            Err(error) => tracing::warn!(%error, "waiting for the API server"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The context or the hub, for the watches and metrics that are made before it and report to it.
struct Late<T>(Arc<OnceLock<Weak<T>>>);

impl<T> Default for Late<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Late<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Late<T> {
    fn set(&self, value: &Arc<T>) {
        self.0.get_or_init(|| Arc::downgrade(value));
    }

    fn with<R>(&self, act: impl FnOnce(&T) -> R) -> Option<R> {
        self.0.get()?.upgrade().map(|value| act(&value))
    }
}

impl Late<Context> {
    fn observer<K>(
        &self,
        react: fn(&Context, Version<K>, Version<K>),
    ) -> impl Fn(Version<K>, Version<K>) + use<K> {
        let late = self.clone();
        move |old, new| late.with(|context| react(context, old, new)).unwrap_or_default()
    }
}
