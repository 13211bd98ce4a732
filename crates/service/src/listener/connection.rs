//! The life of one connection: handshake, requests, and its end by timeout or shutdown.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{BoxError, Router, http::Request};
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
    exchange::Room,
    progress::{Lull, Progress},
};
use crate::auth::Client;

/// Bounds a request's head, the bodies that no handler has read yet, and what is queued of a reply.
const BUFFER_BYTES: usize = 64 << 10;
/// How long an unused connection has to acknowledge its end, or to slip in a last request.
const FAREWELL: Duration = Duration::from_secs(1);
const STREAMS_PER_CONNECTION: u32 = 100;

pub(super) struct Server {
    pub(super) router: Router,
    pub(super) tls: Option<Arc<ServerConfig>>,
    pub(super) limits: Limits,
    pub(super) room: Room,
}

impl Server {
    pub(super) async fn serve(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        progress: &Arc<Progress>,
        shutdown: CancellationToken,
    ) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        // Left alone, the kernel queues megabytes for a client that does not read, and charges them to the
        // container. Bytes that are in flight do not count here, so a long link stays full.
        #[cfg(target_os = "linux")]
        if let Err(error) = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(2 * BUFFER_BYTES as u32) {
            tracing::debug!(%error, "cannot limit a socket's queue");
        }
        let Some(config) = self.tls.clone() else {
            return self.speak(stream, false, peer, progress, shutdown).await;
        };
        let stream = timeout(self.limits.handshake, TlsAcceptor::from(config).accept(stream)).await??;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        self.speak(stream, http2, peer, progress, shutdown).await
    }

    async fn speak(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        http2: bool,
        peer: SocketAddr,
        progress: &Arc<Progress>,
        shutdown: CancellationToken,
    ) -> Result<(), BoxError> {
        let (client, reporting) = (Client::new(peer.ip()), progress.clone());
        let (router, room) = (self.router.clone(), self.room.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(client.clone());
            room.clone().exchange(reporting.clone(), router.clone().oneshot(request))
        });
        if http2 {
            let connection = http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(STREAMS_PER_CONNECTION)
                .initial_connection_window_size(BUFFER_BYTES as u32)
                .max_send_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            self.supervise(connection, progress, shutdown).await
        } else {
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.limits.header_read)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service);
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
        let mut limits = self.limits;
        let mut is_closing = false;
        loop {
            tokio::select! {
                biased;
                outcome = connection.as_mut() => return Ok(outcome?),
                lull = progress.lull(&limits) => match lull {
                    Lull::Stuck(reason) => return Err(reason.into()),
                    Lull::Unused if is_closing => return Err("the client asked for nothing".into()),
                    // A request may be on its way, so the client is told first.
                    Lull::Unused => {
                        connection.as_mut().graceful_shutdown();
                        (is_closing, limits.header_read) = (true, FAREWELL);
                    }
                },
                () = shutdown.cancelled() => break,
            }
        }
        connection.as_mut().graceful_shutdown();
        Ok(timeout(self.limits.drain, connection).await??)
    }
}
