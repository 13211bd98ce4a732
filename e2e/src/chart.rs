//! Made-up Helm charts, and repositories of them.

use std::{
    collections::BTreeMap,
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use crate::{Layer, Registry, certificates, http::RUNTIME, scratch_dir, tools::tool};

const DEPLOYMENT: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.copies }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        checksum: {{ include (print $.Template.BasePath "/login.yaml") . | sha256sum }}
    spec:
      containers:
        - name: main
          image: {{ .Values.image }}
          envFrom: [{secretRef: {name: {{ .Release.Name }}}}]
          resources:
"#;
const LOGIN: &str = r#"apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  {{- $password := .Values.password | default (randAlphaNum 20) }}
  password: {{ quote $password }}
  url: db://admin:{{ $password }}@{{ .Values.host }}
"#;

/// A chart's files. It starts with a Deployment, and the Secret of a generated password that its pods use. Both are
/// named after the release.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chart {
    /// Its Chart.yaml.
    pub metadata: Value,
    /// The others, by path.
    pub files: BTreeMap<String, String>,
}

/// Charts on a web server, with the index that Helm makes for them.
pub struct ChartRepository {
    /// As `helm repo add` takes it.
    pub url: String,
    directory: TempDir,
    _server: AbortOnDropHandle<()>,
}

/// Runs the real Helm with no settings of the user's, expects success, and gives its output.
#[track_caller]
pub fn helm(arguments: &[&str]) -> String {
    let (home, mut command) = (scratch_dir("helm"), Command::new(tool("helm")));
    command.args(arguments).env_clear().env("HOME", home.path()).env("SSL_CERT_FILE", &certificates().ca);
    let output = command.output().expect("helm starts");
    assert!(output.status.success(), "helm {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

impl Chart {
    /// With the values `copies`, `host`, `image` and `password`.
    pub fn new(name: &str, version: &str) -> Self {
        let metadata =
            json!({"apiVersion": "v2", "name": name, "version": version, "description": "Keeps a light on"});
        let schema =
            json!({"properties": {"copies": {"type": "integer"}, "password": {"pattern": "^[^ ]+$"}}});
        Self { metadata, files: BTreeMap::new() }
            .file("values.yaml", "copies: 1\nhost: here\nimage: registry.invalid/main:1\n")
            .file("values.schema.json", schema)
            .file("templates/deployment.yaml", DEPLOYMENT)
            .file("templates/login.yaml", LOGIN)
    }

    /// Adds or replaces a file.
    pub fn file(mut self, path: &str, text: impl ToString) -> Self {
        self.files.insert(path.into(), text.to_string());
        self
    }

    /// Adds an object as a hook for these events, with further annotations under `helm.sh/hook-`.
    pub fn hook(self, mut object: Value, events: &str, more: &[(&str, &str)]) -> Self {
        object["metadata"]["annotations"]["helm.sh/hook"] = events.into();
        for (key, value) in more {
            object["metadata"]["annotations"][format!("helm.sh/hook-{key}")] = (*value).into();
        }
        let path = format!("templates/hook-{}.yaml", self.files.len());
        self.file(&path, object)
    }

    /// Writes it as a folder.
    pub fn write(&self, folder: &Path) {
        for (path, text) in self.all_files() {
            let path = folder.join(path);
            let written =
                fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(path, text));
            written.expect("the folder is writable");
        }
    }

    /// Writes its package into a folder, and gives that file.
    pub fn package(&self, folder: &Path) -> PathBuf {
        let [name, version] = ["name", "version"].map(|key| self.metadata[key].as_str().unwrap_or_default());
        let layer = Layer::of(self.all_files().map(|(path, text)| (format!("{name}/{path}"), text)));
        let file = folder.join(format!("{name}-{version}.tgz"));
        fs::write(&file, layer.stored()).expect("the folder is writable");
        file
    }

    /// Has Helm push it below `charts/`, and gives its reference by tag.
    pub fn push(&self, registry: &Registry) -> String {
        let (folder, repository) = (scratch_dir("chart"), format!("{}/charts", registry.host));
        let authority = format!("--ca-file={}", certificates().ca.display());
        helm(&[
            "push",
            &self.package(folder.path()).to_string_lossy(),
            &format!("oci://{repository}"),
            &authority,
        ]);
        let [name, version] = ["name", "version"].map(|key| self.metadata[key].as_str().unwrap_or_default());
        format!("{repository}/{name}:{}", version.replace('+', "_"))
    }

    fn all_files(&self) -> impl Iterator<Item = (String, String)> {
        self.files.clone().into_iter().chain([("Chart.yaml".into(), self.metadata.to_string())])
    }
}

impl ChartRepository {
    /// One that anyone may read.
    pub fn new(charts: &[Chart]) -> Self {
        Self::private(charts, None)
    }

    /// One that asks for this `Authorization`.
    pub fn private(charts: &[Chart], authorization: Option<&'static str>) -> Self {
        let directory = scratch_dir("charts");
        charts.iter().for_each(|chart| drop(chart.package(directory.path())));
        helm(&["repo", "index", &directory.path().to_string_lossy()]);
        let root = directory.path().to_owned();
        let reply = async move |uri: Uri, headers: HeaderMap| {
            if headers.get("authorization").and_then(|it| it.to_str().ok()) != authorization {
                return Err(StatusCode::UNAUTHORIZED);
            }
            let name = uri.path().rsplit('/').next().unwrap_or_default();
            tokio::fs::read(root.join(name)).await.map_err(|_| StatusCode::NOT_FOUND)
        };
        let listener =
            crate::block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a port is free");
        let url = format!("http://{}/stable", listener.local_addr().expect("it is bound"));
        let server =
            RUNTIME.spawn(async { drop(axum::serve(listener, Router::new().fallback(reply)).await) });
        Self { url, directory, _server: AbortOnDropHandle::new(server) }
    }

    /// The folder that it serves.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }
}
