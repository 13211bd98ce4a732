//! A catalogd with one catalog, and clients for it.

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, io, thread};

use futures::FutureExt;
use olm_api::ClusterCatalog;
use olm_catalog_client::{Client, Error, Options};
use olm_e2e::tools::binary;
use olm_e2e::{
    Process, Request, Value, block_on, certificates, free_port, json, json_lines, scratch_dir, until_some,
};
use olm_resolve::{Answer, Query};
use tempfile::TempDir;

const TOKEN: &str = "open-sesame";

pub struct Server {
    pub process: Process,
    directory: TempDir,
    base: String,
    port: u16,
    requests: Arc<AtomicUsize>,
}

/// A package with an icon and one bundle, which provides an API and may need another package.
pub fn package(name: &str, needs: Option<&str>) -> Vec<Value> {
    let mut properties = vec![
        json!({"type": "olm.package", "value": {"packageName": name, "version": "1.0.0"}}),
        json!({"type": "olm.gvk", "value": {"group": name, "version": "v1", "kind": "Kite"}}),
    ];
    let requirement = |other| json!({"packageName": other, "versionRange": "1.x"});
    properties
        .extend(needs.map(|other| json!({"type": "olm.package.required", "value": requirement(other)})));
    let (icon, bundle) = (json!({"mediatype": "image/png", "base64data": "aWNvbg=="}), format!("{name}.v1"));
    vec![
        json!({"schema": "olm.package", "name": name, "defaultChannel": "stable", "icon": icon}),
        json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": [{"name": bundle}]}),
        json!({"schema": "olm.bundle", "package": name, "name": bundle, "image": "r.test/b:1", "properties": properties}),
    ]
}

pub fn packages(names: &[&str]) -> Vec<Value> {
    names.iter().flat_map(|name| package(name, None)).collect()
}

pub fn ask(client: &Client, catalog: &ClusterCatalog, package: &str) -> Result<Answer, Error> {
    block_on(client.answer(catalog, &Query::Package(package.into())))
}

impl Server {
    pub fn start(blobs: &[Value]) -> (Self, ClusterCatalog) {
        let (directory, port, tls) = (scratch_dir("client"), free_port(), certificates());
        fs::write(directory.path().join("token"), TOKEN).expect("the directory is writable");
        fs::write(directory.path().join("c.json"), json_lines(blobs)).expect("the directory is writable");
        let mut command = Command::new(binary("catalogd"));
        command.args([
            "serve",
            "c=c.json",
            "--cache-dir=cache",
            "--token-file=token",
            "--reload-interval=50ms",
        ]);
        command.arg(format!("--listen=127.0.0.1:{port}")).current_dir(&directory);
        command.arg("--tls-cert").arg(&tls.cert).arg("--tls-key").arg(&tls.key);
        let process = Process::spawn(command, &directory.path().join("log"));
        process.wait_until("the catalog to load", || process.log().contains("curl "));
        let base = format!("https://localhost:{port}/catalogs/c");
        let server = Self { process, directory, base, port, requests: Arc::default() };
        let catalog = server.catalog();
        (server, catalog)
    }

    /// The resource that would describe what is served now.
    fn catalog(&self) -> ClusterCatalog {
        let reply = Request::get(&format!("{}/api/v1/all", self.base)).token(TOKEN).send();
        let mut catalog = ClusterCatalog::new("c", Default::default());
        let status = json!({"urls": {"base": self.base}, "contentDigest": reply.header("x-catalogd-digest")});
        let status = catalog.status.insert(serde_json::from_value(status).expect("a status"));
        olm_api::conditions::Editor::new(&mut status.conditions, None).set("Serving", true, "Available", "");
        catalog
    }

    pub fn update(&self, blobs: &[Value]) -> ClusterCatalog {
        let digest =
            |catalog: &ClusterCatalog| catalog.status.clone().and_then(|status| status.content_digest);
        let (old, draft) = (digest(&self.catalog()), self.directory.path().join("draft"));
        fs::write(&draft, json_lines(blobs)).expect("the directory is writable");
        fs::rename(draft, self.directory.path().join("c.json")).expect("the directory is writable");
        until_some("the new content", || Some(self.catalog()).filter(|catalog| digest(catalog) != old))
    }

    /// The catalog behind a Service that gives its first connection to `first`, and the others to this server.
    pub fn behind(&self, first: &Self) -> ClusterCatalog {
        let (service, ports) =
            (TcpListener::bind("127.0.0.1:0").expect("a port is free"), [first.port, self.port]);
        let (mut catalog, port) = (self.catalog(), service.local_addr().expect("it is bound").port());
        let urls = catalog.status.as_mut().and_then(|status| status.urls.as_mut()).expect("it is served");
        urls.base = format!("https://localhost:{port}/catalogs/c");
        thread::spawn(move || {
            for (place, client) in service.incoming().flatten().enumerate() {
                let server = TcpStream::connect(("127.0.0.1", ports[place.min(1)])).expect("it listens");
                let (client, server) = (Arc::new(client), Arc::new(server));
                for (from, to) in [(client.clone(), server.clone()), (server, client)] {
                    thread::spawn(move || io::copy(&mut &*from, &mut &*to));
                }
            }
        });
        catalog
    }

    pub fn options(&self) -> Options {
        let requests = self.requests.clone();
        let token = move || {
            requests.fetch_add(1, Ordering::Relaxed);
            async { Ok(format!("{TOKEN}\n")) }.boxed()
        };
        Options {
            ca_dir: Some(certificates().ca_dir.clone()),
            token: Some(Arc::new(token)),
            timeout: Duration::from_secs(60),
            ..Options::default()
        }
    }

    pub fn client(&self) -> Client {
        Client::new(self.options())
    }

    /// How many requests clients have made since the last call.
    pub fn requests(&self) -> usize {
        self.requests.swap(0, Ordering::Relaxed)
    }
}
