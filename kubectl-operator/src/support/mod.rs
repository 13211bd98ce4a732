//! Collects what it takes to find out what is wrong with extensions, for someone without access to the cluster.

mod redaction;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

use anyhow::Result;
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::{ClusterExtension, keys};
use olm_bundle::fields::{name, text};
use olm_cluster::{List, Objects, Target, kinds};
use olm_plan::Configuration;
use serde_json::{Value, json};

use self::redaction::{Secrets, secrets_of, state_of, tidy_metadata};
use crate::connection::{Connection, explain};
use crate::extensions::{self, Run};

const LOG_LINES: i64 = 5000;
const ALWAYS_LEFT_OUT: [&str; 5] = [
    "Secrets and ConfigMaps, and so the objects of revisions",
    "the values of inline settings, the text of patches, and the content of spec.objects",
    "of workloads and pods: variables, arguments, volumes, termination messages and most annotations",
    "in logs and messages: those settings and the values of the Secrets that pods use, from 6 characters on",
    "custom resources of the extensions' APIs, and pods that operators made",
];

/// The files of a support bundle, by path.
pub struct SupportBundle {
    pub files: BTreeMap<String, String>,
    /// What it lacks, and why. This is among the files too.
    pub left_out: Vec<String>,
}

struct Collector<'a> {
    cluster: &'a Connection,
    with_logs: bool,
    documents: BTreeMap<String, Vec<Value>>,
    logs: BTreeMap<String, Vec<String>>,
    secrets: Secrets,
    /// Whether the values of each Secret that was asked for are known.
    known: HashMap<Target, bool>,
    left_out: Vec<String>,
}

/// What can't be read is named and passed over, since a broken cluster is what this is for.
pub async fn collect(
    cluster: &Connection,
    extensions: &[ClusterExtension],
    with_logs: bool,
) -> Result<SupportBundle> {
    let (documents, logs, secrets, known) = Default::default();
    let left_out = ALWAYS_LEFT_OUT.map(str::to_owned).into();
    let mut collector = Collector { cluster, with_logs, documents, logs, secrets, known, left_out };
    collector.left_out.push(if with_logs {
        format!("all but the last {LOG_LINES} lines of a log")
    } else {
        "logs".into()
    });
    for extension in extensions {
        collector.extension(extension).await;
    }
    collector.system().await;

    let Collector { documents, logs, secrets, mut left_out, .. } = collector;
    let (filter, mut files) = (secrets.into_filter()?, BTreeMap::new());
    for (path, mut objects) in documents {
        objects.iter_mut().update(|object| tidy_metadata(object)).for_each(|object| filter.document(object));
        files.insert(
            path,
            serde_saphyr::to_string(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
        );
    }
    files.extend(logs.into_iter().map(|(path, lines)| (path, filter.text(&lines.join("\n")) + "\n")));
    left_out.iter_mut().skip(ALWAYS_LEFT_OUT.len()).for_each(|line| *line = filter.text(line));
    files.insert("left-out.txt".into(), left_out.join("\n") + "\n");
    Ok(SupportBundle { files, left_out })
}

impl Collector<'_> {
    async fn extension(&mut self, extension: &ClusterExtension) {
        let (cluster, name) = (self.cluster, extension.name_any());
        let (folder, mut resource) = (format!("extensions/{name}"), json!(extension));
        self.secrets.take_from_extension(&mut resource);
        self.documents.insert(format!("{folder}/extension.yaml"), vec![resource]);
        let mut are_known = true;
        for source in Configuration::sources(&extension.spec).iter().filter(|it| it.kind.is(&kinds::SECRET)) {
            are_known &= self.learn(source).await;
        }
        let revisions = List::of(&kinds::OBJECT_SET).labelled(format!(
            "{}={}",
            keys::OWNER_NAME,
            keys::label_value(&name)
        ));
        let mut revisions =
            self.or_note(&format!("the revisions of {name}"), revisions.all(&cluster.reader).await);
        revisions.iter_mut().for_each(|revision| self.secrets.take_from_revision(revision));
        self.documents.insert(format!("{folder}/revisions.yaml"), revisions);
        let about = List {
            fields: format!("involvedObject.uid={}", extension.uid().unwrap_or_default()),
            ..List::of(&kinds::EVENT)
        };
        self.list(format!("{folder}/events.yaml"), about).await;
        self.events_in(&extension.spec.namespace).await;

        let workloads = self
            .or_note(&format!("the workloads of {name}"), extensions::workloads(cluster, extension).await);
        self.documents
            .insert(format!("{folder}/workloads.yaml"), workloads.iter().map(|it| state_of(&it.1)).collect());
        let pods = self.or_note(&format!("the pods of {name}"), extensions::pods(cluster, extension).await);
        self.pods(&folder, &pods, are_known).await;
    }

    async fn system(&mut self) {
        let (cluster, home) = (self.cluster, self.cluster.flags.system_namespace());
        let catalogs =
            self.or_note("the catalogs", crate::catalogs::list(cluster, "").await.map_err(|it| explain(&it)));
        self.documents.insert("catalogs.yaml".into(), catalogs.iter().map(|it| json!(it)).collect());
        // The controller's log is about the extensions that weren't asked for too.
        for other in extensions::list(cluster, "").await.unwrap_or_default() {
            self.secrets.take_from_extension(&mut json!(other));
        }
        let version = cluster.client.apiserver_version().await.map(|it| it.git_version);
        let version = self.or_note("the cluster's version", version);
        self.logs.insert(
            "versions.txt".into(),
            vec![format!("plugin {}", env!("CARGO_PKG_VERSION")), format!("Kubernetes {version}")],
        );
        self.events_in(home).await;
        let pods = List::of(&kinds::POD).within(home).labelled("app.kubernetes.io/part-of=olm");
        let pods = self.or_note("the pods of olm-rs", pods.all(&cluster.reader).await);
        self.pods("system", &pods, true).await;
    }

    /// A log is left out if it could quote a Secret that can't be read, since its values can't be blanked.
    async fn pods(&mut self, folder: &str, pods: &[Value], are_known: bool) {
        self.documents.insert(format!("{folder}/pods.yaml"), pods.iter().map(state_of).collect());
        for pod in pods {
            let mut are_known = are_known;
            for secret in secrets_of(&pod["spec"]) {
                are_known &=
                    self.learn(&kinds::SECRET.object(text(&pod["metadata"]["namespace"]), &secret)).await;
            }
            if self.with_logs && !are_known {
                self.left_out.push(format!(
                    "the logs of pod {}: they may quote a Secret that you can't read",
                    name(pod)
                ));
            }
            for run in Run::all(pod).into_iter().filter(|_| are_known).collect::<Vec<_>>() {
                let suffix = if run.is_previous { ".previous" } else { "" };
                if self.with_logs {
                    let lines = run.tail(self.cluster, LOG_LINES).await.map_err(|error| explain(&error));
                    let lines = self.or_note("a log", lines);
                    self.logs
                        .insert(format!("{folder}/logs/{}/{}{suffix}.log", run.pod, run.container), lines);
                }
            }
        }
    }

    /// Takes in a Secret's values, and tells whether they are known now.
    async fn learn(&mut self, secret: &Target) -> bool {
        if !self.known.contains_key(secret) {
            let read = self.cluster.reader.object(secret).await;
            read.iter().flatten().for_each(|secret| self.secrets.add_secret(secret));
            self.known.insert(secret.clone(), read.is_ok());
        }
        self.known[secret]
    }

    async fn events_in(&mut self, namespace: &str) {
        let path = format!("events/{namespace}.yaml");
        if !self.documents.contains_key(&path) {
            self.list(path, List::of(&kinds::EVENT).within(namespace)).await;
        }
    }

    async fn list(&mut self, path: String, list: List) {
        let objects = self.or_note(&path, list.all(&self.cluster.reader).await);
        self.documents.insert(path, objects);
    }

    fn or_note<T: Default>(&mut self, what: &str, read: Result<T, impl Display>) -> T {
        read.map_err(|error| self.left_out.push(format!("{what}: {error}"))).unwrap_or_default()
    }
}
