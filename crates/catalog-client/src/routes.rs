//! catalogd's routes, uncached.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, Request, StatusCode};
use olm_api::ClusterCatalog;
use olm_fbc::{Package, Summary};
use olm_resolve::Trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::client::request;
use crate::{Body, Client, Error};

/// Which blobs `metas` gives. Fields that are set must all match.
#[derive(Clone, Copy, Debug, Default)]
pub struct MetasFilter<'a> {
    /// Such as `olm.bundle`.
    pub schema: Option<&'a str>,
    /// The blob's `package`.
    pub package: Option<&'a str>,
    /// The blob's `name`.
    pub name: Option<&'a str>,
}

/// One page of package summaries.
#[derive(Clone, Debug, Deserialize)]
pub struct Page {
    /// Best match first, or by name without a search.
    pub packages: Vec<Summary>,
    /// How many there are on all pages.
    pub total: usize,
    /// Asks for the next page, if there is one.
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

/// A bundle that has what was asked for.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Provider {
    /// Its package.
    pub package: String,
    /// Its name.
    pub bundle: String,
}

#[derive(Deserialize)]
pub(crate) struct Providers {
    pub providers: Vec<Provider>,
}

impl Client {
    /// The whole catalog, as JSON lines.
    pub async fn all(&self, catalog: &ClusterCatalog) -> Result<Body, Error> {
        self.stream(request(catalog, &["all"], &[])?).await
    }

    /// The blobs that match, as JSON lines.
    pub async fn metas(&self, catalog: &ClusterCatalog, filter: MetasFilter<'_>) -> Result<Body, Error> {
        let query = given([("schema", filter.schema), ("package", filter.package), ("name", filter.name)]);
        self.stream(request(catalog, &["metas"], &query)?).await
    }

    /// Summaries of the packages that match a search, or of all. `after` is the previous page's `next`.
    pub async fn packages(
        &self,
        catalog: &ClusterCatalog,
        search: Option<&str>,
        limit: usize,
        after: Option<&str>,
    ) -> Result<Page, Error> {
        let limit = limit.to_string();
        let query = given([("q", search), ("limit", Some(&limit)), ("continue", after)]);
        self.json(request(catalog, &["packages"], &query)?).await
    }

    /// All of one package, unless the catalog lacks it.
    pub async fn package(&self, catalog: &ClusterCatalog, name: &str) -> Result<Option<Package>, Error> {
        self.view(catalog, name, &[]).await
    }

    /// A package without its icon, descriptions and embedded objects, which are most of its bytes.
    pub async fn outline(&self, catalog: &ClusterCatalog, name: &str) -> Result<Option<Package>, Error> {
        self.view(catalog, name, &[("view", "resolve")]).await
    }

    async fn view(
        &self,
        catalog: &ClusterCatalog,
        name: &str,
        query: &[(&str, &str)],
    ) -> Result<Option<Package>, Error> {
        let response = self.send(request(catalog, &["packages", name], query)?).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let (name, lines) = (name.to_owned(), self.read(response).await?);
        parse(lines, move |lines| Package::from_lines(&name, lines).map(Some).map_err(Error::malformed)).await
    }

    /// The media type and the bytes of a package's icon, if it has one.
    pub async fn icon(
        &self,
        catalog: &ClusterCatalog,
        package: &str,
    ) -> Result<Option<(String, Vec<u8>)>, Error> {
        let response = self.send(request(catalog, &["packages", package, "icon"], &[])?).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        Ok(Some((media_type.unwrap_or("application/octet-stream").to_owned(), self.read(response).await?)))
    }

    /// The bundles that provide an API, carry a label or have a type of property. To catalogd, the core
    /// group's empty name means any group.
    pub async fn providers(&self, catalog: &ClusterCatalog, wanted: &Trait) -> Result<Vec<Provider>, Error> {
        Ok(self.json::<Providers>(providers_request(catalog, wanted)?).await?.providers)
    }

    /// The reply to a GraphQL query, with its `data` and `errors`.
    pub async fn graphql(&self, catalog: &ClusterCatalog, query: &str) -> Result<Value, Error> {
        let mut request = request(catalog, &["graphql"], &[])?;
        *request.method_mut() = Method::POST;
        *request.body_mut() = json!({ "query": query }).to_string().into();
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.json(request).await
    }

    async fn stream(&self, request: Request<Bytes>) -> Result<Body, Error> {
        let response = self.send(request).await?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            status => Err(Error::Refused { status, message: "no such route".into() }),
        }
    }

    async fn json<T: DeserializeOwned + Send + 'static>(&self, request: Request<Bytes>) -> Result<T, Error> {
        let bytes = self.read(http::Response::new(self.stream(request).await?)).await?;
        parse(bytes, |bytes| serde_json::from_slice(bytes).map_err(Error::malformed)).await
    }
}

fn given<'a, const N: usize>(parameters: [(&'a str, Option<&'a str>); N]) -> Vec<(&'a str, &'a str)> {
    parameters.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

pub(crate) fn providers_request(catalog: &ClusterCatalog, wanted: &Trait) -> Result<Request<Bytes>, Error> {
    let query = match wanted {
        Trait::Api(api) => {
            let (group, version, kind) = api.parts();
            vec![("group", group), ("version", version), ("kind", kind)]
        }
        Trait::Label(label) => vec![("label", label.as_str())],
        Trait::Property(kind) => vec![("property", kind.as_str())],
    };
    request(catalog, &["providers"], &query)
}

/// Parses a large reply off the async threads. For a small one, the hand-over would cost more than the work.
pub(crate) async fn parse<T: Send + 'static>(
    bytes: Vec<u8>,
    parser: impl FnOnce(&[u8]) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    if bytes.len() < 64 << 10 {
        return parser(&bytes);
    }
    tokio::task::spawn_blocking(move || parser(&bytes)).await.map_err(Error::malformed)?
}
