//! The catalog API: its routes, and who gets to them. `openapi.yaml` describes it.

mod cache;
mod conditions;
mod negotiate;
mod queries;
mod refusal;
mod reply;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Extension, RequestExt, Router,
    body::{Bytes, HttpBody},
    extract::{DefaultBodyLimit, Path, Request, State},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderName, HeaderValue, header};
use olm_service::auth::{Access, Authorizer, Client, Denial};
use serde::Deserialize;

pub use self::cache::Cache;
use self::refusal::Refusal;
use crate::{
    graphql::Graphql,
    metrics::Metrics,
    roster::{Roster, is_catalog_name},
    store::{Catalog, Store},
};

/// Names the content that a reply was made from, which on a lagging replica is not yet the status's.
const DIGEST_HEADER: HeaderName = HeaderName::from_static("x-catalogd-digest");
const LARGEST_REQUEST_BODY: usize = 1 << 20;

pub struct Api {
    pub store: Arc<Store>,
    pub roster: Roster,
    pub authorizer: Authorizer,
    pub cache: Arc<Cache>,
    pub graphql: Graphql,
    pub metrics: Arc<Metrics>,
    /// How long a request's body may take.
    pub client_timeout: Duration,
}

/// The catalog that an admitted request is about. It stays the same throughout the reply.
type Served = Extension<Arc<Catalog>>;

impl Api {
    pub fn into_router(self) -> Router {
        let api = Arc::new(self);
        Router::new()
            .route("/catalogs/{catalog}/api/v1/all", get(all))
            .route("/catalogs/{catalog}/api/v1/metas", get(queries::metas))
            .route("/catalogs/{catalog}/api/v1/packages", get(queries::packages))
            .route("/catalogs/{catalog}/api/v1/packages/{package}", get(queries::package))
            .route("/catalogs/{catalog}/api/v1/packages/{package}/icon", get(queries::icon))
            .route("/catalogs/{catalog}/api/v1/providers", get(queries::providers))
            .route(
                "/catalogs/{catalog}/api/v1/graphql",
                post(graphql).layer(DefaultBodyLimit::max(LARGEST_REQUEST_BODY)),
            )
            .method_not_allowed_fallback(async || Refusal::WrongMethod)
            .route_layer(from_fn_with_state(api.clone(), gate))
            .fallback(async || Refusal::NoSuchRoute)
            .with_state(api)
    }

    /// Permission comes first, so that a stranger learns nothing of which catalogs exist.
    async fn admit(&self, request: &mut Request) -> Result<Arc<Catalog>, Refusal> {
        #[derive(Deserialize)]
        struct Route {
            catalog: String,
        }
        let route = request.extract_parts::<Path<Route>>().await;
        let Path(Route { catalog: name }) = route.map_err(|why| Refusal::BadRequest(why.body_text()))?;
        if !is_catalog_name(&name) {
            return Err(Refusal::BadRequest("a catalog's name must be a DNS subdomain".into()));
        }
        let (group, resource, subresource) = (olm_api::GROUP, "clustercatalogs", "content");
        let access = Access::Subresource { group, resource, subresource, name: name.clone() };
        let client = request.extensions().get::<Client>().ok_or(Denial::Unavailable)?;
        self.authorizer.check(client, request.headers(), &access).await?;
        self.store.get(&name).ok_or_else(|| match self.roster.expects(&name) {
            true => Refusal::NotYet(name),
            false => Refusal::NotFound(format!("no catalog {name:?} is served")),
        })
    }
}

/// Stands before every route.
async fn gate(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let mut response = match api.admit(&mut request).await {
        Ok(catalog) => {
            let digest = HeaderValue::try_from(catalog.content.digest().to_string());
            request.extensions_mut().insert(catalog);
            let mut response = next.run(request).await;
            response.headers_mut().extend(digest.map(|digest| (DIGEST_HEADER, digest)));
            response
        }
        Err(refusal) => refusal.into_response(),
    };
    // A shared cache must ask again each time, and so have its client's token checked.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    api.metrics.answered(response.status(), started.elapsed());
    response
}

async fn all(State(api): State<Arc<Api>>, Extension(catalog): Served, request: Request) -> Response {
    reply::all(&api.cache.unsent, &catalog, &request.into_parts().0.headers).await
}

async fn graphql(State(api): State<Arc<Api>>, Extension(catalog): Served, request: Request) -> Response {
    // The query waits its turn in memory.
    let announced = request.body().size_hint().upper().unwrap_or(u64::MAX);
    let Some(_share) = api.cache.unsent.claim(announced.min(LARGEST_REQUEST_BODY as u64) as usize) else {
        return Refusal::Busy.into_response();
    };
    match tokio::time::timeout(api.client_timeout, request.extract::<Bytes, _>()).await {
        Ok(Ok(body)) => api.graphql.answer(catalog.content.clone(), body).await,
        Ok(Err(rejection)) => rejection.into_response(),
        Err(_) => Refusal::SlowBody.into_response(),
    }
}
