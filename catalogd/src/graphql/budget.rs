//! Stops a running query that takes too long or whose reply grows too large.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use async_graphql::{
    Request, Response, ServerResult, Value,
    dynamic::Schema,
    extensions::{Extension, ExtensionContext, ExtensionFactory, NextResolve, ResolveInfo},
};
use futures::future::{AbortHandle, Abortable};

use super::refusal;

pub const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_DURATION: Duration = Duration::from_secs(5);
/// What a value takes in memory beside its text.
const VALUE_BYTES: usize = 128;

/// What one query has spent.
pub struct Budget {
    deadline: Instant,
    bytes: AtomicUsize,
    abort: AbortHandle,
}

impl Budget {
    /// Runs a query on this thread, against a schema that has the [`Meter`].
    pub fn execute(schema: &Schema, request: Request) -> Response {
        Self::execute_until(schema, request, Instant::now() + MAX_DURATION)
    }

    pub(super) fn execute_until(schema: &Schema, request: Request, deadline: Instant) -> Response {
        let (abort, registration) = AbortHandle::new_pair();
        let budget = Arc::new(Self { deadline, bytes: AtomicUsize::new(0), abort });
        let query = Abortable::new(schema.execute(request.data(budget.clone())), registration);
        futures::executor::block_on(query).unwrap_or_else(|_| {
            if budget.is_overspent() {
                return too_large();
            }
            let why = format!("the query ran for more than {} s; ask for less", MAX_DURATION.as_secs());
            Response::from_errors(vec![refusal(why)])
        })
    }

    fn is_overspent(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) > MAX_REPLY_BYTES
    }

    /// An error would only null one field and go on to the next, so this drops the whole query.
    async fn check(&self) {
        if self.is_overspent() || Instant::now() >= self.deadline {
            self.abort.abort();
            std::future::pending::<()>().await;
        }
    }
}

/// Charges every value, introspection's too, to its query's [`Budget`].
pub struct Meter;

impl ExtensionFactory for Meter {
    fn create(&self) -> Arc<dyn Extension> {
        Arc::new(Self)
    }
}

#[async_graphql::async_trait::async_trait]
impl Extension for Meter {
    async fn resolve(
        &self,
        context: &ExtensionContext<'_>,
        info: ResolveInfo<'_>,
        next: NextResolve<'_>,
    ) -> ServerResult<Option<Value>> {
        let budget = context.data::<Arc<Budget>>().map_err(|error| refusal(error.message))?;
        budget.check().await;
        let value = next.run(context, info).await?;
        // What is inside a list or an object has been through here already.
        let bytes = match &value {
            Some(Value::String(text)) => text.len(),
            Some(Value::List(items)) => items.len() * VALUE_BYTES,
            Some(Value::Object(fields)) => fields.keys().map(|key| key.len() + VALUE_BYTES).sum(),
            _ => 0,
        };
        budget.bytes.fetch_add(bytes, Ordering::Relaxed);
        budget.check().await;
        Ok(value)
    }
}

/// Escapes can make a reply larger than its values were, so it is measured again.
pub fn serialize(response: Response) -> Vec<u8> {
    let mut reply = Capped(Vec::new());
    match serde_json::to_writer(&mut reply, &response) {
        Ok(()) => reply.0,
        Err(_) => serde_json::to_vec(&too_large()).unwrap_or_default(),
    }
}

struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(MAX_REPLY_BYTES - self.0.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn too_large() -> Response {
    let limit = MAX_REPLY_BYTES >> 20;
    let why = format!("the reply would be larger than {limit} MiB; lower `limit`, or ask for fewer fields");
    Response::from_errors(vec![refusal(why)])
}
