//! A real registry (`crane registry serve`) behind a TLS front that can misbehave on demand.

use std::{
    fs,
    process::Command,
    sync::{Arc, LazyLock},
    time::Duration,
};

use olm_image::Digest;
use olm_service::{
    flags::BindAddress,
    listener::{Limits, Listener},
    tls::{Identity, Profile},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Compression, Fault, Image, Process, Request, certificates,
    faults::Front,
    free_port,
    http::{RUNTIME, wait_for},
    scratch_dir,
    tools::tool,
};

const OCI: &str = "application/vnd.oci.image";

/// A registry on loopback. Pushes bypass the front: they are not counted, and no fault touches them.
pub struct Registry {
    /// `localhost:<port>`, as references start.
    pub host: String,
    port: u16,
    front: Arc<Front>,
    serving: Mutex<Option<(DropGuard, JoinHandle<()>)>>,
    _crane: Process,
    _directory: TempDir,
}

/// Where an image went.
#[derive(Clone, Debug)]
pub struct Pushed {
    /// Its reference by tag.
    pub tagged: String,
    /// Its reference by digest.
    pub pinned: String,
    /// The digest of its manifest, or of its index.
    pub digest: String,
    /// The digests of its layers.
    pub layers: Vec<String>,
}

impl Registry {
    /// One registry for all tests of this binary that need no cluster.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Registry> = LazyLock::new(Registry::private);
        &SHARED
    }

    /// A registry for the caller alone. It is cheap.
    pub fn private() -> Self {
        let (directory, port, backend) = (scratch_dir("registry"), free_port(), free_port());
        let mut command = Command::new(tool("crane"));
        command.args(["registry", "serve", &format!("--address=127.0.0.1:{backend}")]);
        let crane = Process::spawn(command, &directory.path().join("crane.log"));
        let (host, backend) = (format!("localhost:{port}"), format!("http://127.0.0.1:{backend}"));
        crane.wait_until("the registry", || Request::get(&format!("{backend}/v2/")).succeeds());
        let front = Arc::new(Front::new(&host, backend));
        let registry =
            Self { host, port, front, serving: Mutex::new(None), _crane: crane, _directory: directory };
        registry.start();
        registry
    }

    /// Closes the port and every connection. The content is kept.
    pub fn stop(&self) {
        if let Some((stop, task)) = self.serving.lock().take() {
            drop(stop);
            wait_for(task).expect("the front did not panic");
        }
    }

    /// Opens the port again.
    pub fn start(&self) {
        self.stop();
        let read = |path| fs::read(path).expect("the certificate is readable");
        let identity = Identity::from_pem(&read(&certificates().cert), &read(&certificates().key));
        let tls =
            identity.and_then(|identity| Profile::default().server(identity)).expect("TLS can be set up");
        let address = BindAddress::Host("127.0.0.1".into(), self.port);
        let listener = wait_for(async move { Listener::bind(&address).await }).expect("the port is ours");
        let listener = listener.tls(tls).limits(Limits { drain: Duration::ZERO, ..Limits::default() });
        let stop = CancellationToken::new();
        let task = RUNTIME.spawn(listener.serve(self.front.clone().router(), stop.clone()));
        *self.serving.lock() = Some((stop.drop_guard(), task));
    }

    /// Spoils every request whose path contains `matching`, such as `my/repository/blobs/`.
    pub fn fail(&self, matching: &str, fault: Fault) {
        self.fail_times(matching, usize::MAX, fault);
    }

    /// Spoils the next `times` such requests.
    pub fn fail_times(&self, matching: &str, times: usize, fault: Fault) {
        self.front.add(matching, times, fault);
    }

    /// Ends the faults that were set for `matching`. Stalled requests go on.
    pub fn heal(&self, matching: &str) {
        self.front.heal(matching);
    }

    /// The requests so far that contain `matching`, each as `METHOD /path`.
    pub fn requests(&self, matching: &str) -> Vec<String> {
        self.front.requests(matching)
    }

    /// Pushes an image as `repository:tag`.
    pub fn push(&self, name: &str, image: &Image) -> Pushed {
        let (repository, tag) = split(name);
        self.put_manifest(repository, Some(tag), &self.manifest(repository, image, "amd64")).0
    }

    /// Pushes a multi-platform index, with an image for each `os/architecture`.
    pub fn push_index(&self, name: &str, images: &[(&str, &Image)]) -> Pushed {
        let (repository, tag) = split(name);
        let entry = |(platform, image): &(&str, &Image)| {
            let (os, architecture) = platform.split_once('/').expect("a platform is os/architecture");
            let (_, mut entry) =
                self.put_manifest(repository, None, &self.manifest(repository, image, architecture));
            entry["platform"] = json!({"os": os, "architecture": architecture});
            entry
        };
        let entries: Vec<_> = images.iter().map(entry).collect();
        let index =
            json!({"schemaVersion": 2, "mediaType": format!("{OCI}.index.v1+json"), "manifests": entries});
        self.put_manifest(repository, Some(tag), &index).0
    }

    /// Pushes an image whose manifest `edit` has changed.
    pub fn push_edited(&self, name: &str, image: &Image, edit: impl FnOnce(&mut Value)) -> Pushed {
        let (repository, tag) = split(name);
        let mut manifest = self.manifest(repository, image, "amd64");
        edit(&mut manifest);
        self.put_manifest(repository, Some(tag), &manifest).0
    }

    fn manifest(&self, repository: &str, image: &Image, architecture: &str) -> Value {
        let diff_ids: Vec<_> =
            image.layers.iter().map(|layer| Digest::of(&layer.tar()).to_string()).collect();
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": {"Labels": image.labels},
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        });
        let layers = image.layers.iter().map(|layer| {
            let suffix = match layer.compression {
                Compression::Gzip => "+gzip",
                Compression::Zstd => "+zstd",
                Compression::None => "",
            };
            self.put_blob(repository, &format!("{OCI}.layer.v1.tar{suffix}"), layer.stored())
        });
        json!({
            "schemaVersion": 2,
            "mediaType": format!("{OCI}.manifest.v1+json"),
            "config": self.put_blob(repository, &format!("{OCI}.config.v1+json"), config.to_string().into()),
            "layers": layers.collect::<Vec<_>>(),
        })
    }

    fn put_blob(&self, repository: &str, media_type: &str, bytes: Vec<u8>) -> Value {
        let (digest, size) = (Digest::of(&bytes).to_string(), bytes.len());
        self.upload("POST", &format!("{repository}/blobs/uploads/?digest={digest}"), media_type, bytes);
        json!({"mediaType": media_type, "digest": digest, "size": size})
    }

    /// Also gives the manifest's descriptor.
    fn put_manifest(&self, repository: &str, tag: Option<&str>, manifest: &Value) -> (Pushed, Value) {
        let (bytes, media_type) = (manifest.to_string(), manifest["mediaType"].as_str().unwrap_or_default());
        let digest = Digest::of(bytes.as_bytes()).to_string();
        let descriptor = json!({"mediaType": media_type, "digest": digest, "size": bytes.len()});
        let version = tag.unwrap_or(&digest);
        self.upload("PUT", &format!("{repository}/manifests/{version}"), media_type, bytes.into());
        let layers = manifest["layers"].as_array().into_iter().flatten();
        let pushed = Pushed {
            tagged: format!("{}/{repository}:{version}", self.host),
            pinned: format!("{}/{repository}@{digest}", self.host),
            layers: layers.filter_map(|layer| Some(layer["digest"].as_str()?.to_owned())).collect(),
            digest,
        };
        (pushed, descriptor)
    }

    fn upload(&self, method: &str, path: &str, media_type: &str, bytes: Vec<u8>) {
        let url = format!("{}/v2/{path}", self.front.backend);
        let reply = Request::new(method, &url).body(media_type, bytes).send();
        assert_eq!(reply.status, 201, "the registry refused {path}: {}", reply.text());
    }
}

fn split(name: &str) -> (&str, &str) {
    name.split_once(':').expect("a name is repository:tag")
}
