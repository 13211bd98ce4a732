//! Notices a connection on which nothing gets done.
//!
//! Only requests and the bytes of replies count. Traffic does not: a client can have HTTP/2's PINGs and
//! SETTINGS answered for ever.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use super::Limits;

#[derive(Default)]
pub(super) struct Progress {
    /// Something was done since the last look.
    moved: AtomicBool,
    /// Requests whose reply has not been sent in full.
    pub(super) open: AtomicUsize,
    /// Those of them whose reply has not begun.
    pub(super) unanswered: AtomicUsize,
    /// Some reply was no refusal, so the client has whatever token it needs.
    pub(super) served: AtomicBool,
}

pub(super) enum Lull {
    /// The client asks for nothing.
    Unused,
    /// A request is under way and gets nowhere, for this reason.
    Stuck(&'static str),
}

impl Progress {
    pub(super) fn record(&self) {
        self.moved.store(true, Relaxed);
    }

    /// Resolves once the connection has passed one of its limits.
    pub(super) async fn lull(&self, limits: &Limits) -> Lull {
        let step = limits.stalled_write.min(limits.header_read).min(limits.idle) / 4;
        let mut quiet = Duration::ZERO;
        loop {
            tokio::time::sleep(step).await;
            quiet = if self.moved.swap(false, Relaxed) { Duration::ZERO } else { quiet + step };
            let open = self.open.load(Relaxed);
            if open == 0 && quiet >= limits.header_read {
                return Lull::Unused;
            }
            if open > self.unanswered.load(Relaxed) && quiet >= limits.stalled_write {
                return Lull::Stuck("the client stopped reading");
            }
            if quiet >= limits.idle {
                return Lull::Stuck("the connection was idle");
            }
        }
    }
}
