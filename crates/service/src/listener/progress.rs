//! Notices a connection on which nothing gets written, at the cost of one store per write.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::Limits;

#[derive(Default)]
pub(super) struct Progress {
    /// Something was written since the last look.
    wrote: AtomicBool,
    /// The last write found the socket full.
    blocked: AtomicBool,
    /// Cloned for each HTTP/2 reply under way. A client that stops reading one fills its window, not the socket.
    pub(super) replies: Arc<()>,
}

impl Progress {
    /// Resolves, with the reason, once the connection has passed one of its limits.
    pub(super) async fn stalled(&self, limits: &Limits) -> &'static str {
        let step = limits.stalled_write.min(limits.idle) / 4;
        let mut quiet = Duration::ZERO;
        loop {
            tokio::time::sleep(step).await;
            quiet = if self.wrote.swap(false, Relaxed) { Duration::ZERO } else { quiet + step };
            let is_owed_bytes = self.blocked.load(Relaxed) || Arc::strong_count(&self.replies) > 1;
            if quiet >= limits.stalled_write && is_owed_bytes {
                return "the client stopped reading";
            }
            if quiet >= limits.idle {
                return "the connection was idle";
            }
        }
    }
}

/// A socket that reports its writes.
pub(super) struct Watched {
    stream: TcpStream,
    progress: Arc<Progress>,
}

impl Watched {
    pub(super) fn new(stream: TcpStream) -> (Self, Arc<Progress>) {
        let progress = Arc::<Progress>::default();
        (Self { stream, progress: progress.clone() }, progress)
    }

    fn note(&self, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.progress.blocked.store(write.is_pending(), Relaxed);
        if write.is_ready() {
            self.progress.wrote.store(true, Relaxed);
        }
        write
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.note(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.note(write)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
