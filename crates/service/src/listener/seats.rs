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
    /// Tells the connection to make room.
    pub(super) evicted: CancellationToken,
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
    pub(super) async fn take(self: &Arc<Self>) -> Seat {
        loop {
            {
                let mut taken = self.taken.lock();
                if taken.len() < self.count {
                    let number = taken.last_key_value().map_or(0, |(last, _)| last + 1);
                    let (progress, evicted) = Default::default();
                    let occupant = Arc::new(Occupant { since: Instant::now(), progress, evicted });
                    taken.insert(number, occupant.clone());
                    return Seat { seats: self.clone(), number, occupant };
                }
                if let Some(stranger) = taken.values().find(|occupant| occupant.is_stranger()) {
                    stranger.evicted.cancel();
                }
            }
            let _ = tokio::time::timeout(GRACE / 10, self.freed.notified()).await;
        }
    }
}

impl Occupant {
    fn is_stranger(&self) -> bool {
        let Progress { served, unanswered, .. } = &*self.progress;
        !served.load(Relaxed) && unanswered.load(Relaxed) == 0 && self.since.elapsed() >= GRACE
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.taken.lock().remove(&self.number);
        self.seats.freed.notify_one();
    }
}
