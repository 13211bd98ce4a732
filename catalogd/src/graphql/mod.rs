//! Answers GraphQL queries about one catalog, under a schema discovered from its blobs.

mod budget;
mod limits;
mod names;
mod rows;
mod schema;
mod shape;
#[cfg(test)]
mod tests;

use std::{io, num::NonZeroUsize, sync::Arc, time::Duration};

use async_graphql::{
    Request, ServerError, Value, Variables, dynamic::Schema, parser::types::ExecutableDocument,
};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{StatusCode, header};
use lru::LruCache;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Semaphore;

use self::{budget::Budget, rows::Rows};
use crate::{
    store::{Content, Digest},
    unsent::{Unsent, counted},
};

const MAX_QUERY_BYTES: usize = 100_000;
const MAX_ERRORS: usize = 100;
const SCHEMAS_KEPT: NonZeroUsize = NonZeroUsize::new(16).expect("it is not zero");
/// Each running query may hold a few blobs and a whole reply.
const RUNNING_QUERIES: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

type SchemaSlot = Arc<Mutex<Option<Schema>>>;

/// The endpoint, shared by all catalogs.
#[derive(Debug)]
pub struct Graphql {
    schemas: Mutex<LruCache<Digest, SchemaSlot>>,
    running: Arc<Semaphore>,
    unsent: Unsent,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    #[serde(default)]
    query: String,
    operation_name: Option<String>,
    #[serde(default)]
    variables: Variables,
}

enum Refusal {
    BadRequest(String),
    Busy,
    Unreadable(io::Error),
}

impl Graphql {
    pub fn new(unsent: Unsent) -> Self {
        Self {
            schemas: Mutex::new(LruCache::new(SCHEMAS_KEPT)),
            running: Arc::new(Semaphore::new(RUNNING_QUERIES)),
            unsent,
        }
    }

    /// Answers one POST. Whatever is wrong with the query itself is reported in `errors`, with status 200.
    pub async fn answer(&self, content: Arc<Content>, body: Bytes) -> Response {
        match self.reply(content, body).await {
            Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
            Err(Refusal::BadRequest(why)) => (StatusCode::BAD_REQUEST, format!("{why}\n")).into_response(),
            Err(Refusal::Busy) => {
                let why = "too many GraphQL queries are in progress; try again\n";
                (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")], why).into_response()
            }
            Err(Refusal::Unreadable(error)) => {
                tracing::warn!(%error, "cannot answer a GraphQL query");
                (StatusCode::INTERNAL_SERVER_ERROR, "cannot read the catalog\n").into_response()
            }
        }
    }

    async fn reply(&self, content: Arc<Content>, body: Bytes) -> Result<Bytes, Refusal> {
        let turn = tokio::time::timeout(LONGEST_WAIT, self.running.clone().acquire_owned()).await;
        let Ok(Ok(turn)) = turn else { return Err(Refusal::Busy) };
        let slot = self.schemas.lock().get_or_insert(content.digest(), SchemaSlot::default).clone();
        let job = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            Ok(budget::serialize(run(parse(&body)?, &slot, content).map_err(Refusal::Unreadable)?))
        });
        let json = job.await.map_err(|error| Refusal::Unreadable(error.into()))??;
        let share = self.unsent.claim(json.len()).ok_or(Refusal::Busy)?;
        Ok(counted(json, share))
    }
}

fn parse(body: &[u8]) -> Result<Body, Refusal> {
    let body: Body = serde_json::from_slice(body)
        .map_err(|error| Refusal::BadRequest(format!(r#"the body must be {{"query": "…"}}: {error}"#)))?;
    match body.query.len() {
        0 => Err(Refusal::BadRequest("the query is empty".into())),
        1..=MAX_QUERY_BYTES => Ok(body),
        _ => Err(Refusal::BadRequest(format!("the query is longer than {MAX_QUERY_BYTES} bytes"))),
    }
}

fn run(mut body: Body, slot: &SchemaSlot, content: Arc<Content>) -> io::Result<async_graphql::Response> {
    let document = match limits::parse(&body.query) {
        Ok(document) => document,
        Err(error) => return Ok(async_graphql::Response::from_errors(vec![error])),
    };
    fill_in_nulls(&mut body.variables, &document);
    let mut request = Request::new(body.query).variables(body.variables);
    request.operation_name = body.operation_name.filter(|name| !name.is_empty());
    request.set_parsed_query(document);

    let schema = match &mut *slot.lock() {
        Some(schema) => schema.clone(),
        empty => empty.insert(schema::build(shape::discover(&content)?).map_err(io::Error::other)?).clone(),
    };
    let mut response = Budget::execute(&schema, request.data(Rows::new(content)));
    response.errors.truncate(MAX_ERRORS);
    Ok(response)
}

/// GraphQL lets a request leave out an optional variable, but the executor calls that an error.
fn fill_in_nulls(variables: &mut Variables, document: &ExecutableDocument) {
    for (_, operation) in document.operations.iter() {
        for definition in operation.node.variable_definitions.iter().map(|definition| &definition.node) {
            if definition.var_type.node.nullable && definition.default_value.is_none() {
                variables.entry(definition.name.node.clone()).or_insert(Value::Null);
            }
        }
    }
}

fn refusal(message: impl Into<String>) -> ServerError {
    ServerError::new(message, None)
}
