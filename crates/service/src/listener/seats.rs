//! Limits the open connections, in such a way that strangers cannot keep them all.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::progress::Progress;

/// The time that a new connection has for its handshake and first request, however many others wait.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Seats {
    count: usize,
    /// By order of arrival.
    taken: Mutex<BTreeMap<u64, Arc<Occupant>>>,
    freed: Notify,
}

pub(super) struct Occupant {
    since: Instant,
    pub(super) progress: Arc<Progress>,
    /// Ends the connection at once.
    pub(super) evicted: CancellationToken,
    /// Ends it in good order, as at shutdown.
    pub(super) dismissed: CancellationToken,
}

/// Free again once it is dropped.
pub(super) struct Seat {
    seats: Arc<Seats>,
    number: u64,
    pub(super) occupant: Arc<Occupant>,
}

impl Seats {
    pub(super) fn new(count: usize) -> Arc<Self> {
        Arc::new(Self { count, taken: Mutex::default(), freed: Notify::new() })
    }

    /// Waits for a free seat. If there is none, the oldest connection that was never served gives up its own.
    /// Where all have been served, as on a port that needs no token, the oldest that is between requests does.
    pub(super) async fn take(self: &Arc<Self>, shutdown: &CancellationToken) -> Seat {
        loop {
            {
                let mut taken = self.taken.lock();
                if taken.len() < self.count {
                    let number = taken.last_key_value().map_or(0, |(last, _)| last + 1);
                    let (progress, evicted) = Default::default();
                    let occupant = Arc::new(Occupant {
                        since: Instant::now(),
                        progress,
                        evicted,
                        dismissed: shutdown.child_token(),
                    });
                    taken.insert(number, occupant.clone());
                    return Seat { seats: self.clone(), number, occupant };
                }
                let mut strangers = taken.values().filter(|it| !it.progress.served.load(Relaxed)).peekable();
                if strangers.peek().is_none() {
                    taken.values().find(|it| it.may_be_dismissed()).inspect(|it| it.dismissed.cancel());
                }
                strangers.find(|it| it.may_be_evicted()).inspect(|it| it.evicted.cancel());
            }
            let _ = tokio::time::timeout(GRACE / 10, self.freed.notified()).await;
        }
    }
}

impl Occupant {
    fn may_be_evicted(&self) -> bool {
        self.progress.unanswered.load(Relaxed) == 0 && self.since.elapsed() >= GRACE
    }

    fn may_be_dismissed(&self) -> bool {
        self.progress.open.load(Relaxed) == 0
            && self.since.elapsed() >= GRACE
            && !self.dismissed.is_cancelled()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.taken.lock().remove(&self.number);
        self.seats.freed.notify_one();
    }
}
