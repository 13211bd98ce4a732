//! The life of one connection: handshake, requests, and its end by timeout or shutdown.

use std::{net::SocketAddr, pin::pin, sync::Arc};

use axum::{BoxError, Router, body::Body, extract::ConnectInfo, http::Request};
use futures::TryFutureExt;
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::graceful::GracefulConnection,
};
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{
    Limits,
    progress::{Progress, Watched},
};

/// Bounds both a request's head and the part of a reply that is queued for a slow client.
const BUFFER_BYTES: usize = 128 << 10;
const STREAMS_PER_CONNECTION: u32 = 100;

pub(super) struct Server {
    pub(super) router: Router,
    pub(super) tls: Option<Arc<ServerConfig>>,
    pub(super) limits: Limits,
}

impl Server {
    pub(super) async fn serve(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        shutdown: CancellationToken,
    ) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        let (stream, progress) = Watched::new(stream);
        let Some(config) = self.tls.clone() else {
            return self.speak(stream, false, peer, &progress, shutdown).await;
        };
        let stream = timeout(self.limits.handshake, TlsAcceptor::from(config).accept(stream)).await??;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        self.speak(stream, http2, peer, &progress, shutdown).await
    }

    async fn speak(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        http2: bool,
        peer: SocketAddr,
        progress: &Progress,
        shutdown: CancellationToken,
    ) -> Result<(), BoxError> {
        let router = self.router.clone();
        let answer = move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.clone().oneshot(request)
        };
        if http2 {
            let replies = Arc::downgrade(&progress.replies);
            let service = service_fn(move |request| {
                let replies = replies.clone();
                answer(request).map_ok(move |reply| reply.map(|body| holding(body, replies.upgrade())))
            });
            let connection = http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(STREAMS_PER_CONNECTION)
                .max_send_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            self.supervise(connection, progress, shutdown).await
        } else {
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.limits.header_read)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service_fn(answer));
            self.supervise(connection, progress, shutdown).await
        }
    }

    async fn supervise(
        &self,
        connection: impl GracefulConnection<Error = hyper::Error>,
        progress: &Progress,
        shutdown: CancellationToken,
    ) -> Result<(), BoxError> {
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            outcome = connection.as_mut() => return Ok(outcome?),
            reason = progress.stalled(&self.limits) => return Err(reason.into()),
            () = shutdown.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        Ok(timeout(self.limits.drain, connection).await??)
    }
}

/// The same body, which keeps `token` for as long as it lives.
fn holding(body: Body, token: Option<Arc<()>>) -> Body {
    Body::new(body.map_err(move |error| {
        let _held = &token;
        error
    }))
}
