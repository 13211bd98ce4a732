//! What a user does with the product: serve catalogs, read them, and install from them.

use serde_json::{Value, json};

use crate::{Bundle, CATALOGS, ChartRepository, EXTENSIONS, Image, Request, World, catalog_blobs, condition};

const API_VERSION: &str = "olm.operatorframework.io/v1";
const NAME_LABEL: &str = "olm.operatorframework.io/metadata.name";

impl World {
    /// Creates a ClusterCatalog for an image, with `spec` merged in, and gives its path. It does not wait.
    #[track_caller]
    pub fn create_catalog(&self, name: &str, reference: &str, spec: Value) -> String {
        let mut catalog = json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterCatalog",
            "metadata": {"name": name, "labels": {NAME_LABEL: name}},
            "spec": {"source": {"type": "Image", "image": {"ref": reference}}},
        });
        json_patch::merge(&mut catalog["spec"], &spec);
        self.create(CATALOGS, catalog)
    }

    /// Points a catalog at another image. It does not wait.
    #[track_caller]
    pub fn point_catalog(&self, name: &str, reference: &str) {
        self.patch(&format!("{CATALOGS}/{name}"), json!({"spec": {"source": {"image": {"ref": reference}}}}));
    }

    /// Pushes an image to `catalogs/<name>`, creates or updates the catalog, and waits until that image is
    /// served. Gives the ClusterCatalog.
    #[track_caller]
    pub fn serve(&self, name: &str, image: &Image) -> Value {
        let reference = self.registry.push(&format!("catalogs/{name}:latest"), image).pinned;
        let path = format!("{CATALOGS}/{name}");
        if self.exists(&path) {
            self.point_catalog(name, &reference);
        } else {
            self.create_catalog(name, &reference, json!({}));
        }
        self.wait_until(&path, "the pushed image to be served", |catalog| {
            condition(catalog, "Serving")["status"] == "True"
                && catalog["status"]["resolvedSource"]["image"]["ref"] == reference
        })
    }

    /// Pushes the bundles, and [serves](Self::serve) a catalog of exactly those.
    #[track_caller]
    pub fn publish(&self, name: &str, bundles: &[Bundle]) -> Value {
        self.serve(name, &Image::of_blobs(&catalog_blobs(&self.registry, bundles)))
    }

    /// Serves a Helm repository as a catalog, with `http` merged into that source, and gives its path.
    #[track_caller]
    pub fn serve_charts(&self, name: &str, repository: &ChartRepository, mut http: Value) -> String {
        http["url"] = format!("{}/index.yaml", repository.url).into();
        let path =
            self.create_catalog(name, "", json!({"source": {"type": "HTTP", "image": null, "http": http}}));
        self.wait_for(&path, "Serving", "True");
        path
    }

    /// A `GET` of `route` in a catalog's API, with the reader's token, to finish and send.
    pub fn fetch(&self, catalog: &str, route: &str) -> Request {
        Request::get(&self.catalogd.url(catalog, route)).token(&self.reader_token)
    }

    /// Creates a ClusterExtension, and gives its path. It does not wait.
    ///
    /// It and its namespace are named after the package, and it selects only `catalog`. `spec` is merged
    /// over that, and a null in it removes a field.
    #[track_caller]
    pub fn install(&self, catalog: &str, package: &str, spec: Value) -> String {
        self.install_as(package, catalog, package, spec)
    }

    /// Like [`install`](Self::install), with another name for the extension and its namespace.
    #[track_caller]
    pub fn install_as(&self, name: &str, catalog: &str, package: &str, spec: Value) -> String {
        let source = json!({"packageName": package, "selector": {"matchLabels": {NAME_LABEL: catalog}}});
        let mut extension = json!({
            "apiVersion": API_VERSION,
            "kind": "ClusterExtension",
            "metadata": {"name": name},
            "spec": {"namespace": name, "source": {"sourceType": "Catalog", "catalog": source}},
        });
        json_patch::merge(&mut extension["spec"], &spec);
        self.namespace(extension["spec"]["namespace"].as_str().unwrap_or(name));
        self.create(EXTENSIONS, extension)
    }

    /// Sets an extension's version or range.
    #[track_caller]
    pub fn pin(&self, extension: &str, version: &str) {
        self.patch(extension, json!({"spec": {"source": {"catalog": {"version": version}}}}));
    }

    /// The version that an extension's status calls installed.
    #[track_caller]
    pub fn installed_version(&self, extension: &str) -> Option<String> {
        Some(self.get(extension)["status"]["install"]["bundle"]["version"].as_str()?.to_owned())
    }

    /// Waits until an extension is Ready at `version`, and gives it.
    #[track_caller]
    pub fn reaches(&self, extension: &str, version: &str) -> Value {
        self.wait_until(extension, &format!("Ready at version {version}"), |extension| {
            condition(extension, "Ready")["status"] == "True"
                && extension["status"]["install"]["bundle"]["version"] == version
        })
    }

    /// Creates a Widget of a [`Bundle`]'s package in the namespace of the same name, and gives its path.
    #[track_caller]
    pub fn create_widget(&self, package: &str, name: &str, spec: Value) -> String {
        let version = format!("{package}.example.com/v1");
        let widget =
            json!({"apiVersion": version, "kind": "Widget", "metadata": {"name": name}, "spec": spec});
        self.create(&format!("/apis/{version}/namespaces/{package}/widgets"), widget)
    }
}
