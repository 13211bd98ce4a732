//! The plugin's answers to what planning asks, by request.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::Secret;
use olm_api::object_set::Account;
use olm_bundle::fields::{entries, items, set, text};
use olm_bundle::permissions::Rule;
use olm_cluster::{Error, List, Objects, Page, Reader, Target, kinds};
use olm_helm::Helm;
use olm_image::{ImageRef, Puller, PullerOptions, WebLogin};
use olm_plan::{AccountDenied, Family, PullSecrets, Reads, Stop};
use olm_resolve::{Resolution, World};
use serde_json::Value;
use url::Url;

use super::Planner;
use crate::connection::{Connection, Flags, explain};

impl Planner {
    /// It takes the permission to impersonate the account, which the first request tells.
    async fn reader_as(&self, account: &Account) -> Result<Reader, Error> {
        let username = format!("system:serviceaccount:{}:{}", account.namespace, account.service_account);
        if let Some(known) = self.accounts.lock().get(&username) {
            return Ok(known.clone());
        }
        let flags =
            Flags { as_user: Some(username.clone()), as_group: Vec::new(), ..self.cluster.flags.clone() };
        let connection = Connection::connect(&flags).await;
        let reader =
            connection.map_err(|error| Error::other(format!("acting as {username}"), error))?.reader.clone();
        reader.username().await?;
        self.accounts.lock().insert(username, reader.clone());
        Ok(reader)
    }

    /// Whether a binding that is about to be written gives the account more than it has now.
    pub(super) fn is_granted_more(&self, account: &Account) -> bool {
        self.assumed.values().flat_map(|object| items(&object["subjects"])).any(|subject| {
            subject["kind"] == "ServiceAccount"
                && subject["name"] == account.service_account
                && subject["namespace"].as_str().is_none_or(|namespace| namespace == account.namespace)
        })
    }
}

impl Objects for Planner {
    async fn object(&self, target: &Target) -> Result<Option<Value>, Error> {
        let live = self.cluster.reader.object(target).await;
        match self.assumed.get(&target.id()).filter(|_| target.kind.is(&kinds::NAMESPACE)) {
            Some(namespace) => Ok(live.ok().flatten().or_else(|| Some(namespace.clone()))),
            None => live,
        }
    }

    async fn page(&self, list: &List, position: &str) -> Result<Page, Error> {
        self.cluster.reader.page(list, position).await
    }
}

impl Reads for Planner {
    async fn resolve(&self, name: &str, world: &World<'_>) -> Resolution {
        match self.unserved.is_empty() {
            true => self.cluster.catalogd.resolve(name, world).await,
            false => self.resolve_with_unserved(name, world).await,
        }
    }

    async fn named_object(&self, target: &Target, account: Option<&Account>) -> Result<Option<Value>, Error> {
        let own = &self.cluster.reader;
        if let Some(manifest) = self.assumed.get(&target.id()) {
            return Ok(Some(as_stored(manifest.clone(), own.object(target).await.ok().flatten())));
        }
        let Some(account) = account.filter(|it| !self.is_granted_more(it)) else {
            return own.object(target).await;
        };
        match self.reader_as(account).await {
            Ok(reader) => reader.object(target).await.map_err(|error| match error.is_forbidden() {
                true => Error::other("the account in actAs", AccountDenied(error)),
                false => error,
            }),
            // The check of the account's permissions reports that it can't be impersonated.
            Err(error) if error.is_forbidden() => own.object(target).await,
            Err(error) => Err(error),
        }
    }

    async fn rules(&self, account: &Account, namespace: Option<&str>) -> Result<Option<Vec<Rule>>, Error> {
        match self.is_granted_more(account) {
            true => Ok(None),
            false => self.reader_as(account).await?.rules(namespace).await,
        }
    }

    /// The logins are the user's own. The cluster's pull secrets stay in the cluster.
    async fn puller(&self, image: Option<&ImageRef>, secrets: PullSecrets<'_>) -> Result<Puller, Stop> {
        if let Some((secret, account)) = secrets.own
            && let Ok(None) = self.named_object(secret, account).await
        {
            return Err(Stop::Unavailable(format!("pullSecret: {secret} doesn't exist")));
        }
        let puller = async {
            match image {
                Some(image) => Ok(self.cluster.registries().await?.puller(image).await),
                None => anyhow::Ok(Puller::new(PullerOptions::default())?),
            }
        };
        Ok(puller.await.map_err(|error| Error::other("setting up this machine's pulls", explain(&error)))?)
    }

    /// A repository's login is in no file of the user's, so this one is read from the cluster.
    async fn web_login(&self, secret: &str, server: &Url) -> Result<WebLogin, Stop> {
        let target = kinds::SECRET.object(&self.seen.settings.namespace, secret);
        let found = self.cluster.reader.get::<Secret>(&target).await?;
        let found = found.ok_or_else(|| Stop::Unavailable(format!("{target} doesn't exist")))?;
        let login = WebLogin::new(server, |key| Some(&found.data.as_ref()?.get(key)?.0));
        login.map_err(|fault| Stop::Unavailable(format!("{target} {fault}")))
    }

    fn helm(&self) -> &Helm {
        static ON_PATH: LazyLock<Helm> = LazyLock::new(Helm::default);
        &ON_PATH
    }

    fn family(&self, name: &str) -> Family {
        self.families.get(name).cloned().unwrap_or_else(|| Family::empty(name))
    }
}

/// A Secret or a ConfigMap as the API server would hold it. The UID counts, since it salts a revision's digest.
fn as_stored(mut manifest: Value, live: Option<Value>) -> Value {
    let plain = manifest["stringData"].clone();
    for (key, value) in entries(&plain) {
        set(&mut manifest, &["data"], key, STANDARD.encode(text(value)));
    }
    set(&mut manifest, &["metadata"], "uid", live.unwrap_or_default()["metadata"]["uid"].clone());
    manifest
}
