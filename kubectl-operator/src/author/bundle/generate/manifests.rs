//! The manifests that a bundle is made from. Each step takes out those that it absorbs.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::author::bundle::fields::{compact, items, map_at, name, remove, text};
use crate::author::bundle::input::{documents, is_manifest, read_files};
use crate::connection::title;
use crate::terminal::note;

#[derive(Default)]
pub struct Manifests(pub Vec<Value>);

impl Manifests {
    pub fn read(paths: &[PathBuf], kustomize: Option<&Path>) -> Result<Self> {
        let mut manifests = Self::default();
        for path in paths {
            if path.as_os_str() == "-" {
                let mut bytes = Vec::new();
                io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
                manifests.add_file("standard input", &bytes)?;
            } else if path.is_dir() {
                for (name, bytes) in read_files(path, &[""])?.iter().filter(|(name, _)| is_manifest(name)) {
                    manifests.add_file(&path.join(name).display().to_string(), bytes)?;
                }
            } else {
                let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
                manifests.add_file(&path.display().to_string(), &bytes)?;
            }
        }
        if let Some(folder) = kustomize {
            let mut kubectl = Command::new("kubectl");
            let built = kubectl.args(["kustomize", "--"]).arg(folder).stderr(Stdio::inherit()).output();
            let built = built.context("cannot run kubectl, which builds kustomizations")?;
            ensure!(built.status.success(), "`kubectl kustomize {}` failed", folder.display());
            manifests.add_file("the output of kubectl kustomize", &built.stdout)?;
        }
        // The order of files and documents must not change the bundle.
        manifests.0.sort_by_cached_key(title);
        manifests.0.dedup();
        let identity = |it: &Value| (group(it).to_owned(), title(it));
        if let Some(twice) = manifests.0.windows(2).find(|it| identity(&it[0]) == identity(&it[1])) {
            bail!("{} is defined twice, in different ways", title(&twice[0]));
        }
        Ok(manifests)
    }

    fn add_file(&mut self, file: &str, bytes: &[u8]) -> Result<()> {
        let is_kustomization = Path::new(file).file_stem().is_some_and(|stem| stem == "kustomization");
        ensure!(!is_kustomization, "{file} must be built first: name its folder with -k");
        for (line, document) in documents(bytes).map_err(|error| anyhow::anyhow!("{file}, {error}"))? {
            let objects =
                if document["kind"] == "List" { items(&document["items"]).to_vec() } else { vec![document] };
            for object in objects {
                let complete = !text(&object["kind"]).is_empty() && !text(&object["apiVersion"]).is_empty();
                ensure!(
                    complete,
                    "{file}, line {line}: not a Kubernetes object: it needs an apiVersion and a kind"
                );
                self.0.push(object);
            }
        }
        Ok(())
    }

    pub fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn take(&mut self, mut wanted: impl FnMut(&Value) -> bool) -> Vec<Value> {
        self.0.extract_if(.., |object| wanted(object)).collect()
    }

    /// What is left, without the namespace that the installer chooses, and without what it supplies itself.
    pub fn into_shipped(mut self) -> Vec<Value> {
        let supplied = |it: &Value| it["kind"] == "Namespace" || group(it) == "cert-manager.io";
        for object in self.take(supplied) {
            let what = match object["spec"]["secretName"].as_str() {
                _ if object["kind"] == "Namespace" => "the user chooses the namespace".to_owned(),
                Some(secret) => format!(
                    "Secret {secret} is not made, and the installer issues the certificate of webhooks"
                ),
                None => "the installer issues the certificate of webhooks".to_owned(),
            };
            note!("warning: {} {} is left out: {what}", text(&object["kind"]), name(&object));
        }
        for object in &mut self.0 {
            remove(object, "", "status");
            remove(object, "/metadata/annotations", "cert-manager.io/inject-ca-from");
            map_at(object, &["metadata"]).retain(|key, value| {
                key == "name"
                    || (matches!(key.as_str(), "labels" | "annotations")
                        && value.as_object().is_some_and(|it| !it.is_empty()))
            });
        }
        self.0.into_iter().map(compact).collect()
    }
}

pub fn group(object: &Value) -> &str {
    text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}

/// Whether two namespaces can be the same. Manifests often leave theirs to `kubectl apply -n`.
pub fn same_namespace(a: &Value, b: &Value) -> bool {
    text(a).is_empty() || text(b).is_empty() || a == b
}
