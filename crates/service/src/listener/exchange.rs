//! Follows a request until the last byte of its reply has left, and limits how many are under way.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes},
    http::{Response, StatusCode, header},
    response::IntoResponse,
};
use hyper::body::{Buf, Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::progress::Progress;

/// Room for the requests beyond each connection's first, which only HTTP/2 has.
#[derive(Clone)]
pub(super) struct Room {
    requests: Arc<Semaphore>,
    /// Anyone can get a refusal and leave it unread, so those must not take the room of other requests.
    refusals: Arc<Semaphore>,
}

impl Room {
    pub(super) fn new(count: usize) -> Self {
        Self { requests: Arc::new(Semaphore::new(count)), refusals: Arc::new(Semaphore::new(count)) }
    }

    /// What `handler` replies, or 503 if there is no room for the request.
    pub(super) async fn exchange(
        self,
        progress: Arc<Progress>,
        handler: impl Future<Output = Result<Response<Body>, Infallible>>,
    ) -> Result<Response<Reply>, Infallible> {
        let is_first = progress.open.fetch_add(1, Relaxed) == 0;
        let place = if is_first { None } else { self.requests.try_acquire_owned().ok() };
        let mut exchange = Exchange { progress, place };
        let mut response = if is_first || exchange.place.is_some() {
            let _unanswered = Unanswered::new(&exchange.progress);
            handler.await?
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")]).into_response()
        };
        if response.status() < StatusCode::BAD_REQUEST {
            exchange.progress.served.store(true, Relaxed);
        } else if exchange.place.is_some() {
            exchange.place = self.refusals.try_acquire_owned().ok();
            if exchange.place.is_none() {
                // A head is sent without waiting for the client.
                response.headers_mut().remove(header::CONTENT_LENGTH);
                *response.body_mut() = Body::empty();
            }
        }
        Ok(response.map(|body| Reply { body, exchange: Arc::new(exchange) }))
    }
}

struct Exchange {
    progress: Arc<Progress>,
    place: Option<OwnedSemaphorePermit>,
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.progress.open.fetch_sub(1, Relaxed);
    }
}

/// Counts a running handler, which is dropped midway if the client hangs up.
struct Unanswered<'a>(&'a Progress);

impl<'a> Unanswered<'a> {
    fn new(progress: &'a Progress) -> Self {
        progress.record();
        progress.unanswered.fetch_add(1, Relaxed);
        Self(progress)
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.record();
        self.0.unanswered.fetch_sub(1, Relaxed);
    }
}

pub(super) struct Reply {
    body: Body,
    exchange: Arc<Exchange>,
}

impl hyper::body::Body for Reply {
    type Data = Piece;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Piece>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        frame.map_ok(|frame| frame.map_data(|bytes| Piece { bytes, exchange: self.exchange.clone() }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Bytes of a reply. hyper drops the body once it has queued the last of them, so they keep the exchange open.
pub(super) struct Piece {
    bytes: Bytes,
    exchange: Arc<Exchange>,
}

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        if count > 0 {
            self.exchange.progress.record();
        }
        self.bytes.advance(count);
    }
}
