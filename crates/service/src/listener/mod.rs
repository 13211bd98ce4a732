//! Serves an axum `Router` on a port, with TLS or without, and keeps slow clients from piling up.

mod connection;
mod exchange;
mod progress;
mod seats;

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::Router;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Error, flags::BindAddress};
use connection::Server;
use exchange::Room;
use seats::Seats;

/// What a client is allowed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Open connections. A further one replaces one that has only ever been refused, or else an unused one, or waits.
    pub connections: usize,
    /// Requests under way on all connections, not counting the first of each. Further ones get 503.
    pub requests: usize,
    /// Time for the TLS handshake.
    pub handshake: Duration,
    /// Time for the head of a request, counted from the end of the reply before it.
    pub header_read: Duration,
    /// How long a client may take no byte of a reply that is waiting for it.
    pub stalled_write: Duration,
    /// How long a connection may go without a request or a byte of a reply, whatever the reason.
    pub idle: Duration,
    /// How long requests in flight get at shutdown.
    pub drain: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 256,
            requests: 1024,
            handshake: Duration::from_secs(10),
            header_read: Duration::from_secs(30),
            stalled_write: Duration::from_secs(60),
            idle: Duration::from_secs(180),
            drain: Duration::from_secs(20),
        }
    }
}

/// A bound port that is not yet served.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Arc<ServerConfig>>,
    limits: Limits,
}

impl Listener {
    /// Binds `address`, for plain HTTP/1.1 until [`tls`](Self::tls) is called.
    pub async fn bind(address: &BindAddress) -> Result<Self, Error> {
        let failed = |error| Error::Bind(address.to_string(), error);
        let socket = match address {
            BindAddress::Off => Err(io::Error::other("this listener cannot be turned off")),
            BindAddress::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await,
            // The first takes IPv4 too. The second is for kernels without IPv6.
            BindAddress::Any(port) => {
                let any: [SocketAddr; 2] =
                    [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
                TcpListener::bind(&any[..]).await
            }
        };
        let socket = socket.map_err(failed)?;
        Ok(Self {
            address: socket.local_addr().map_err(failed)?,
            socket,
            tls: None,
            limits: Limits::default(),
        })
    }

    /// Serves HTTPS, with a configuration from [`Profile::server`](crate::tls::Profile::server).
    #[must_use]
    pub fn tls(self, config: Arc<ServerConfig>) -> Self {
        Self { tls: Some(config), ..self }
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The address in use, which tells the port if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `shutdown`, then lets requests in flight finish. Each has a [`Client`](crate::auth::Client).
    pub async fn serve(self, router: Router, shutdown: CancellationToken) {
        let Self { socket, tls, limits, .. } = self;
        // Giving the state builds the routes once, where each request would otherwise do it.
        let server =
            Arc::new(Server { router: router.with_state(()), tls, limits, room: Room::new(limits.requests) });
        let seats = Seats::new(limits.connections);
        let connections = TaskTracker::new();
        let accepting = async {
            loop {
                match socket.accept().await {
                    Ok((stream, peer)) => {
                        let seat = seats.take(&shutdown).await;
                        let server = server.clone();
                        connections.spawn(async move {
                            let seat = seat;
                            let serving = server.serve(
                                stream,
                                peer,
                                &seat.occupant.progress,
                                seat.occupant.dismissed.clone(),
                            );
                            let ended = seat.occupant.evicted.run_until_cancelled(serving).await;
                            if let Err(error) =
                                ended.unwrap_or_else(|| Err("it made room for another".into()))
                            {
                                tracing::debug!(%peer, %error, "connection ended");
                            }
                        });
                    }
                    // Most likely out of file descriptors, which only time can mend.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        shutdown.run_until_cancelled(accepting).await;
        drop(socket);
        connections.close();
        connections.wait().await;
    }
}
