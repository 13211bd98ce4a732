//! Makes a model's releases, and keeps each in an immutable Secret.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use olm_api::model::ReleaseSummary;
use olm_api::{ClusterExtensionModel, keys};
use olm_cluster::{Apis, Error, Propagation, Target, kinds};
use olm_model::{Content, Refusal, Release, SecretCopy, Secrets, request_digest};
use olm_resolve::World;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Hub;
use crate::queue::Next;

const KEY: &str = "release.json.gz";
/// The most that a Secret holds.
const MOST_BYTES: usize = 1 << 20;
/// All that is copied of a catalog's login. So naming another Secret as one gives little of it away.
const LOGIN_KEYS: [&str; 5] = [".dockerconfigjson", ".dockercfg", "username", "password", "token"];

/// One model's releases. All of it can be read or worked out again.
#[derive(Default)]
pub struct Releases {
    /// `None` for one whose Secret is gone.
    stored: BTreeMap<i64, Option<Stored>>,
    /// What the spec came to, and a digest of all that went into that.
    pinned: Option<(String, Result<Content, Refusal>)>,
    /// While a catalog is down: since when, and when to ask again.
    outage: Option<(Instant, Instant)>,
}

struct Stored {
    release: Arc<Release>,
    pull_secrets: Vec<String>,
}

impl From<Release> for Stored {
    fn from(release: Release) -> Self {
        Self { pull_secrets: release.content.pull_secret_names(), release: release.into() }
    }
}

impl Releases {
    pub fn has(&self, number: i64) -> bool {
        self.get(number).is_some()
    }

    fn get(&self, number: i64) -> Option<Arc<Release>> {
        Some(self.stored.get(&number)?.as_ref()?.release.clone())
    }

    pub fn all(&self) -> BTreeMap<i64, Arc<Release>> {
        self.stored.values().flatten().map(|it| (it.release.number(), it.release.clone())).collect()
    }

    /// When to try again for a release that couldn't be made.
    pub fn next(&self) -> Next {
        self.outage
            .map_or(Next::OnChange, |(_, retry)| Next::After(retry.saturating_duration_since(Instant::now())))
    }

    /// Makes a release if one is due. Gives all of them, the newest first, and why none could be made.
    pub async fn update(
        &mut self,
        model: &ClusterExtensionModel,
        hub: &Hub,
    ) -> Result<(Vec<ReleaseSummary>, Option<Refusal>), Error> {
        let mut summaries = model.status.as_ref().map(|it| it.releases.clone()).unwrap_or_default();
        for summary in &summaries {
            if let Entry::Vacant(entry) = self.stored.entry(summary.number) {
                entry.insert(load(&target(model, summary.number, hub), hub).await?);
            }
        }
        let newest = summaries.first().and_then(|it| self.get(it.number));
        let content = match self.wanted(model, newest.as_deref(), hub).await? {
            Ok(content) => content,
            Err(refusal) => return Ok((summaries, Some(refusal))),
        };
        let is_released = newest.as_ref().is_some_and(|newest| match model.spec.rollback_to {
            Some(_) => newest.content == content,
            None => newest.content.is_same_release(&content),
        });
        if is_released {
            summaries[0].request = request_digest(&model.spec);
            return Ok((summaries, None));
        }

        let number = summaries.first().map_or(1, |it| it.number + 1);
        let release = Release::new(number, content, &model.spec, newest.as_deref());
        let mut packed = Vec::new();
        let packing = GzEncoder::new(json!(release).to_string().as_bytes(), Compression::default())
            .read_to_end(&mut packed);
        if packing.map_err(|error| Error::other("packing a release", error))? > MOST_BYTES {
            let fault = "the release, with its Secrets, takes more than 1 MiB compressed: split the model";
            return Ok((summaries, Some(Refusal::Invalid(fault.into()))));
        }
        let target = target(model, number, hub);
        let stored = match hub.writer.create::<IgnoredAny>(&target, &secret(model, &target, packed)).await {
            Ok(_) => release.into(),
            // An earlier pass made it, and didn't get to write status. A number never has two contents.
            Err(error) if error.is_conflict() => load(&target, hub).await?.ok_or(error)?,
            Err(error) => return Err(error),
        };
        summaries.insert(0, stored.release.summary.clone());
        self.stored.insert(number, Some(stored));
        Ok((summaries, None))
    }

    async fn wanted(
        &mut self,
        model: &ClusterExtensionModel,
        newest: Option<&Release>,
        hub: &Hub,
    ) -> Result<Result<Content, Refusal>, Error> {
        if let Some(number) = model.spec.rollback_to {
            self.outage = None;
            let unknown = || Refusal::Invalid(format!("spec.rollbackTo: release {number} is not retained"));
            return Ok(self.get(number).map(|it| it.content.clone()).ok_or_else(unknown));
        }
        let mut content = self.pin(model, newest, hub).await?;
        if let Ok(content) = &mut content {
            for name in content.setting_names() {
                content.secrets.extend(hub.distributed(&name).await?.map(|copy| (name, copy)));
            }
        }
        Ok(content)
    }

    /// Resolves only if the spec or one of its catalogs has changed.
    async fn pin(
        &mut self,
        model: &ClusterExtensionModel,
        newest: Option<&Release>,
        hub: &Hub,
    ) -> Result<Result<Content, Refusal>, Error> {
        let catalogs: Vec<_> =
            model.spec.catalogs.iter().filter_map(|name| hub.catalogs.get("", name)).collect();
        let versions: Vec<_> = catalogs.iter().map(|it| it.resource_version()).collect();
        let inputs = olm_model::digest(&(request_digest(&model.spec), versions));
        if let Some((_, known)) = self.pinned.as_ref().filter(|(digest, _)| *digest == inputs)
            && self.outage.is_none_or(|(_, retry)| Instant::now() < retry)
        {
            return Ok(known.clone());
        }
        let managed = Apis::managed(&hub.reader).await?;
        let platform = &Apis::discover(&hub.reader, |it| managed.contains(&it.id()), None).await?.platform();
        let resolve = |name: String, members: Arc<_>, catalogs: Vec<_>| async move {
            hub.catalogd.resolve(&name, &World { members: &members, catalogs: &catalogs, platform }).await
        };
        let earlier = newest.map(|it| it.content.pins.clone()).unwrap_or_default();
        let content = olm_model::pin((&model.name_any(), &model.spec), &catalogs, &earlier, resolve).await;
        let since = self.outage.map_or_else(Instant::now, |(since, _)| since);
        let retry =
            Instant::now() + (since.elapsed() / 4).clamp(Duration::from_secs(1), Duration::from_mins(2));
        self.outage = matches!(content, Err(Refusal::Unavailable(_))).then_some((since, retry));
        Ok(self.pinned.insert((inputs, content)).1.clone())
    }

    /// The logins that any release names, as they are now.
    pub async fn logins(&self, hub: &Hub) -> Result<Secrets, Error> {
        let mut logins = Secrets::new();
        for Stored { release, pull_secrets } in self.stored.values().flatten() {
            for name in pull_secrets {
                logins.extend(hub.distributed(name).await?.map(|copy| (name.clone(), copy)));
            }
            for name in release.content.login_names() {
                let Some(secret) = hub.secret(&hub.options.system_namespace, &name).await? else { continue };
                let mut copy = copy_of(&secret);
                copy.data.retain(|key, _| LOGIN_KEYS.contains(&key.as_str()));
                logins.extend(Some((name, copy)).filter(|(_, copy)| !copy.data.is_empty()));
            }
        }
        Ok(logins)
    }

    /// Deletes the others. Call it once status has stopped listing them.
    pub async fn keep_only(
        &mut self,
        kept: &[ReleaseSummary],
        model: &ClusterExtensionModel,
        hub: &Hub,
    ) -> Result<(), Error> {
        while let Some(&number) =
            self.stored.keys().find(|number| kept.iter().all(|it| it.number != **number))
        {
            hub.writer
                .delete(&target(model, number, hub), &ObjectMeta::default(), Propagation::Background)
                .await?;
            self.stored.remove(&number);
        }
        Ok(())
    }
}

impl Hub {
    /// Neither a member's credentials nor a release ever leaves the hub, whoever names it.
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Arc<Secret>>, Error> {
        let secret =
            self.secrets.get(namespace, name).await.map_err(|why| Error::other("making a release", why))?;
        let withheld = [olm_model::MEMBER_TYPE, keys::MODEL_RELEASE, "kubernetes.io/service-account-token"];
        Ok(secret.filter(|it| !withheld.contains(&it.type_.as_deref().unwrap_or_default())))
    }

    /// A Secret that an extension names, if the hub has one to give. Otherwise each cluster needs its own.
    async fn distributed(&self, name: &str) -> Result<Option<SecretCopy>, Error> {
        let secret = self.secret(&self.options.namespace, name).await?;
        Ok(secret
            .filter(|it| it.labels().get(keys::DISTRIBUTE).is_some_and(|it| it == "true"))
            .map(|it| copy_of(&it)))
    }
}

fn copy_of(secret: &Secret) -> SecretCopy {
    SecretCopy { type_: secret.type_.clone(), data: secret.data.clone().unwrap_or_default() }
}

/// A model that is made again under its old name counts from 1, so the name has its UID.
fn target(model: &ClusterExtensionModel, number: i64, hub: &Hub) -> Target {
    let name = format!("{}-{:.8}-release-{number}", model.name_any(), model.uid().unwrap_or_default());
    kinds::SECRET.object(&hub.options.namespace, &name)
}

fn secret(model: &ClusterExtensionModel, target: &Target, packed: Vec<u8>) -> Secret {
    let metadata = ObjectMeta {
        name: Some(target.name.clone()),
        labels: Some([(keys::MODEL.into(), model.name_any())].into()),
        owner_references: model.owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let data = Some([(KEY.into(), ByteString(packed))].into());
    Secret {
        metadata,
        data,
        immutable: Some(true),
        type_: Some(keys::MODEL_RELEASE.into()),
        string_data: None,
    }
}

async fn load(target: &Target, hub: &Hub) -> Result<Option<Stored>, Error> {
    let Some(secret) = hub.reader.get::<Secret>(target).await? else { return Ok(None) };
    let packed = secret.data.unwrap_or_default().remove(KEY).unwrap_or_default();
    let release = serde_json::from_reader::<_, Release>(std::io::BufReader::new(GzDecoder::new(&*packed.0)));
    // The parser's message could quote a setting.
    release
        .map(|it| Some(it.into()))
        .map_err(|_| Error::other(format!("reading {target}"), "it is not a release"))
}
