//! What Helm has stored about its releases: a Secret, or a ConfigMap, for each of their revisions.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use olm_cluster::{List, Objects, Target, Writer, kinds};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::connection::{Connection, text};

/// Unpacked. Packed, it fits in an object of 1 MiB.
const LARGEST: u64 = 128 << 20;

/// One release.
pub struct Record {
    pub namespace: String,
    pub name: String,
    /// The objects that hold its revisions, with their labels, oldest first.
    revisions: Vec<(Target, Value)>,
}

/// One revision, as far as it is needed.
#[derive(Deserialize)]
pub struct Deployed {
    pub chart: Chart,
    /// The user's values.
    #[serde(default)]
    pub config: Option<Map<String, Value>>,
    #[serde(default)]
    pub manifest: String,
}

#[derive(Deserialize)]
pub struct Chart {
    /// Its Chart.yaml.
    pub metadata: Value,
}

impl Record {
    /// Those of one namespace, or of all.
    pub async fn all(cluster: &Connection, namespace: Option<&str>) -> Result<Vec<Self>> {
        let mut releases = BTreeMap::<_, Vec<_>>::new();
        for kind in [&kinds::SECRET, &kinds::CONFIG_MAP] {
            let list = List::metadata_of(kind)
                .within(namespace.unwrap_or(""))
                .labelled("owner=helm,name,version,status");
            for mut object in list.all(&cluster.reader).await? {
                let (target, labels) = (kind.locate(&object), object["metadata"]["labels"].take());
                if target.name.starts_with("sh.helm.release.v1.") {
                    let key = (target.namespace.clone(), text(&labels["name"]).to_owned());
                    releases.entry(key).or_default().push((target, labels));
                }
            }
        }
        let record = |((namespace, name), mut revisions): (_, Vec<(Target, Value)>)| {
            revisions.sort_by_key(|(_, labels)| text(&labels["version"]).parse::<u64>().ok());
            Self { namespace, name, revisions }
        };
        Ok(releases.into_iter().map(record).collect())
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// A label of the newest revision, such as its `status` or its `version`.
    pub fn label(&self, key: &str) -> &str {
        self.revisions.last().map_or("", |(_, labels)| text(&labels[key]))
    }

    /// The newest revision. After any other ending, the cluster has some mixture of two.
    pub async fn deployed(&self, cluster: &Connection) -> Result<Deployed> {
        let status = self.label("status");
        ensure!(
            status == "deployed",
            "its status is {status}: finish that with `helm upgrade` or `helm rollback`"
        );
        let (target, _) = self.revisions.last().context("it has no revision")?;
        let object = cluster.reader.object(target).await?.with_context(|| format!("{target} is gone"))?;
        let decode = || {
            let mut packed = BASE64_STANDARD.decode(text(&object["data"]["release"]))?;
            if target.kind.is(&kinds::SECRET) {
                packed = BASE64_STANDARD.decode(packed)?;
            }
            let mut json = Vec::new();
            olm_image::decompress(&packed[..])?.take(LARGEST).read_to_end(&mut json)?;
            // The parser's own words may quote a value.
            serde_json::from_slice(&json).ok().context("it holds no release")
        };
        decode().with_context(|| format!("cannot read {target}"))
    }

    /// Its objects, as `kubectl create` takes them back.
    pub async fn saved(&self, cluster: &Connection) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for (target, _) in &self.revisions {
            objects.extend(cluster.reader.object(target).await?);
        }
        for metadata in objects.iter_mut().filter_map(|object| object["metadata"].as_object_mut()) {
            metadata.retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
        }
        Ok(objects)
    }

    /// The newest revision goes last, so that an interrupted run finds the same release again.
    pub async fn retire(&self, cluster: &Connection) -> Result<()> {
        let writer = Writer::new(cluster.client.clone());
        for (target, _) in &self.revisions {
            if let Some(object) = cluster.reader.object(target).await? {
                writer.delete_by_uid(target, text(&object["metadata"]["uid"])).await?;
            }
        }
        Ok(())
    }
}
