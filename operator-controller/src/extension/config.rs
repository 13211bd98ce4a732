//! An extension's configuration: inline settings over those in Secrets and ConfigMaps, which are watched.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::runtime::watcher;
use olm_api::extension::ConfigSourceKind;
use olm_bundle::ConfigError;
use serde_json::{Map, Value};
use tokio::task::JoinSet;

use super::{Stop, Subject};
use crate::cluster::mirror::Mirror;
use crate::cluster::{Cluster, Sighting, Target, kinds, live};

/// The merged settings.
#[derive(Clone, Default)]
pub struct Config {
    pub values: Map<String, Value>,
    /// Whether some come from a Secret, and so must not be quoted anywhere.
    pub confidential: bool,
}

impl Config {
    pub fn refusal(&self, error: ConfigError) -> Stop {
        Stop::InvalidConfiguration(if self.confidential { error.redacted() } else { error }.to_string())
    }
}

/// The watches on an extension's sources, and what was last read from them.
#[derive(Default)]
pub struct Sources {
    watched: Vec<Target>,
    watches: JoinSet<()>,
    changed: Arc<AtomicBool>,
    /// The settings, and the generation of the extension that they are for.
    last: Option<(Option<i64>, Config)>,
}

impl Sources {
    pub async fn read(&mut self, subject: &Subject<'_>) -> Result<Config, Stop> {
        let (spec, generation) = (&subject.extension.spec, subject.extension.metadata.generation);
        let config = spec.config.clone().unwrap_or_default();
        let inline = config.inline.unwrap_or_default();
        let targets: Vec<_> =
            config.from.iter().map(|source| locate(source.kind, &spec.namespace, &source.name)).collect();
        self.watch(subject, &targets);
        if targets.is_empty() {
            return Ok(Config { values: inline, confidential: false });
        }
        let changed = self.changed.swap(false, Ordering::SeqCst);
        let last = self.last.take().filter(|(read_for, _)| !changed && *read_for == generation);
        if let Some(last) = last {
            return Ok(self.last.insert(last).1.clone());
        }

        let (reader, mut sources) = (subject.actor()?, Vec::new());
        for (source, target) in config.from.iter().zip(&targets) {
            match data(&reader, source.kind, target).await? {
                Some(data) => sources.push(olm_bundle::ConfigSource { name: target.to_string(), data }),
                None if source.optional => {}
                None => return Err(Stop::Retry(format!("spec.config.from: {target} doesn't exist"))),
            }
        }
        let confidential = config.from.iter().any(|source| source.kind == ConfigSourceKind::Secret);
        let values = olm_bundle::merge_config(&sources, &inline)
            .map_err(|e| Stop::InvalidConfiguration(e.to_string()))?;
        Ok(self.last.insert((generation, Config { values, confidential })).1.clone())
    }

    fn watch(&mut self, subject: &Subject, targets: &[Target]) {
        if self.watched == targets {
            return;
        }
        *self = Self { watched: targets.to_vec(), ..Self::default() };
        for target in targets {
            let (changed, queue, name) =
                (self.changed.clone(), subject.context.extension_queue.clone(), subject.name.to_owned());
            let mirror = Mirror::<Sighting>::new(
                |_| None,
                move |_, _| {
                    changed.store(true, Ordering::SeqCst);
                    queue.wake(&name);
                },
            );
            let client = subject.context.cluster.client.clone();
            let api = Api::namespaced_with(client, &target.namespace, &live::resource(&target.kind));
            let config = watcher::Config::default().fields(&format!("metadata.name={}", target.name));
            self.watches.spawn(async move { mirror.follow(api, config, |_| true).await });
        }
    }
}

pub fn locate(kind: ConfigSourceKind, namespace: &str, name: &str) -> Target {
    match kind {
        ConfigSourceKind::Secret => kinds::SECRET.object(namespace, name),
        ConfigSourceKind::ConfigMap => kinds::CONFIG_MAP.object(namespace, name),
    }
}

pub async fn data(
    reader: &Cluster,
    kind: ConfigSourceKind,
    target: &Target,
) -> Result<Option<BTreeMap<String, Vec<u8>>>, Stop> {
    Ok(match kind {
        ConfigSourceKind::Secret => (reader.get::<Secret>(target).await?)
            .map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()),
        ConfigSourceKind::ConfigMap => reader.get::<ConfigMap>(target).await?.map(|map| {
            let text = map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes()));
            text.chain(map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0))).collect()
        }),
    })
}
