//! The controller's answers to what planning asks, from its caches where it has them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::runtime::watcher;
use olm_api::ClusterExtension;
use olm_api::object_set::Account;
use olm_bundle::permissions::Rule;
use olm_cluster::{Error, List, Objects, Page, Target, compute};
use olm_helm::Helm;
use olm_image::{ImageRef, Puller, WebLogin};
use olm_plan::fate::Ownership;
use olm_plan::{Configuration, Family, PullSecrets, Reads, Stop};
use olm_resolve::{Resolution, World};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;
use url::Url;

use super::integrations;
use crate::budget::Share;
use crate::cache::{Cache, Summary};
use crate::context::Context;

pub struct CachedReads<'a> {
    context: &'a Context,
    sources: &'a Sources,
    /// A pass works on one bundle at a time, so it gives up the share for one when it asks for the next.
    share: Mutex<Option<Share>>,
}

impl<'a> CachedReads<'a> {
    pub fn new(context: &'a Context, sources: &'a Sources) -> Self {
        Self { context, sources, share: Mutex::default() }
    }
}

impl Objects for CachedReads<'_> {
    async fn object(&self, target: &Target) -> Result<Option<Value>, Error> {
        self.context.reader.object(target).await
    }

    async fn page(&self, list: &List, position: &str) -> Result<Page, Error> {
        self.context.reader.page(list, position).await
    }
}

impl Reads for CachedReads<'_> {
    async fn resolve(&self, name: &str, world: &World<'_>) -> Resolution {
        let start = Instant::now();
        let resolution = self.context.catalogd.resolve(name, world).await;
        self.context.resolutions.record(&resolution.result, start.elapsed());
        resolution
    }

    async fn named_object(&self, target: &Target, account: Option<&Account>) -> Result<Option<Value>, Error> {
        if let Some(known) = self.sources.read.lock().get(target) {
            return Ok(known.clone());
        }
        let object: Option<Value> = self.context.reader_as(account)?.get(target).await?;
        if self.sources.watched.contains(target) {
            self.sources.read.lock().insert(target.clone(), object.clone());
        }
        Ok(object)
    }

    async fn rules(&self, account: &Account, namespace: Option<&str>) -> Result<Option<Vec<Rule>>, Error> {
        self.context.reader_as(Some(account))?.rules(namespace).await
    }

    async fn puller(&self, image: Option<&ImageRef>, secrets: PullSecrets<'_>) -> Result<Puller, Stop> {
        let context = self.context;
        if image.is_none() {
            return Ok(context.puller.clone());
        }
        let mut credentials = context.pull_secrets.with(secrets.catalog).await.map_err(Stop::Unavailable)?;
        if let Some((target, account)) = secrets.own {
            let secret = context.reader_as(account)?.get::<Secret>(target).await?;
            let secret =
                secret.ok_or_else(|| Stop::Unavailable(format!("pullSecret: {target} doesn't exist")))?;
            credentials.merge(olm_service::pulling::credentials_in(&secret).map_err(Stop::Unavailable)?);
        }
        Ok(context.puller.with_credentials(credentials))
    }

    async fn web_login(&self, secret: &str, server: &Url) -> Result<WebLogin, Stop> {
        self.context.pull_secrets.web_login(secret, server).await.map_err(Stop::Unavailable)
    }

    fn helm(&self) -> &Helm {
        &self.context.helm
    }

    fn family(&self, name: &str) -> Family {
        self.context.family(name)
    }

    async fn make_room(&self, bytes: usize) {
        self.share.lock().take();
        let share = self.context.budgets.downloads.take(bytes).await;
        *self.share.lock() = Some(share);
    }

    async fn parse<T>(
        &self,
        work: impl FnOnce() -> Result<T, Stop> + Send,
        footprint: fn(&T) -> usize,
    ) -> Result<T, Stop> {
        self.share.lock().take_if(|share| share.is_of(&self.context.budgets.drafts));
        let turn = self.context.budgets.drafts.turn().await;
        let (result, bytes) = compute(|| {
            let result = work();
            let bytes = result.as_ref().map_or(0, footprint);
            (result, bytes)
        });
        *self.share.lock() = Some(turn.hold(bytes));
        result
    }

    async fn owner_of(&self, crd: &Target) -> Result<Option<Ownership>, Error> {
        Ok(self.context.managed.get(crd).map(|summary| summary.ownership()))
    }
}

/// The watches on the Secrets and ConfigMaps of an extension's `config.from` and integrations, and what was last read
/// from them.
///
/// The watches have the controller's rights and only tell of changes. The values are read as the extension's account.
#[derive(Default)]
pub struct Sources {
    watched: Vec<Target>,
    watches: JoinSet<()>,
    changed: Arc<AtomicBool>,
    /// Of the extension, whose account may change with it.
    generation: Option<i64>,
    read: Mutex<HashMap<Target, Option<Value>>>,
}

impl Sources {
    /// Watches what the extension names now, and forgets what has changed.
    pub fn follow(&mut self, extension: &ClusterExtension, context: &Context) {
        let targets =
            [Configuration::sources(&extension.spec), integrations::secrets(extension, context)].concat();
        if self.watched != targets {
            *self = Self::default();
            targets.iter().for_each(|target| self.watch(target, Family::name_of(extension), context));
            self.watched = targets;
        }
        if self.changed.swap(false, Ordering::SeqCst) || self.generation != extension.metadata.generation {
            self.generation = extension.metadata.generation;
            self.read.get_mut().clear();
        }
    }

    fn watch(&mut self, target: &Target, family: String, context: &Context) {
        let (changed, queue) = (self.changed.clone(), context.extension_queue.clone());
        let cache = Cache::<Summary>::new(
            |_| None,
            move |_, _| {
                changed.store(true, Ordering::SeqCst);
                queue.wake(&family);
            },
        );
        let api =
            Api::namespaced_with(context.identities.client(), &target.namespace, &target.kind.api_resource());
        let config = watcher::Config::default().fields(&format!("metadata.name={}", target.name));
        self.watches.spawn(async move { cache.follow(api, config, |_| true).await });
    }
}
