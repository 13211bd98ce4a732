//! Shares memory among passes, so that what they hold together doesn't grow with their number.
//!
//! What a step takes is often known only afterwards. So steps take turns: one begins when those before it hold
//! little enough, and then says what it holds. Each step has a limit of its own, and the total stays below that
//! plus [`CEILING`].

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

/// No step begins while more than this is held.
const CEILING: usize = 64 << 20;
/// A share that is held for longer counts only towards the ceiling, so that a slow pass doesn't stall the others.
const PATIENCE: Duration = Duration::from_secs(4);

/// One budget for each kind of memory. A pass asks in this order and holds one share of each, so none waits in a
/// circle.
pub struct Budgets {
    /// Layers of bundles, as they are stored.
    pub downloads: Budget,
    /// Parsed bundles, and the drafts made of them.
    pub drafts: Budget,
    /// The objects of revisions, as they are stored.
    pub contents: Budget,
    /// Parsed objects that are being applied.
    pub objects: Budget,
}

impl Default for Budgets {
    fn default() -> Self {
        let [downloads, drafts, contents, objects] =
            [4, 4, 2, 8].map(|mebibytes| Budget::new(mebibytes << 20));
        Self { downloads, drafts, contents, objects }
    }
}

pub struct Budget {
    /// Steps begin while recent shares hold no more than this.
    usual: usize,
    line: tokio::sync::Mutex<()>,
    ledger: Arc<Ledger>,
}

#[derive(Default)]
struct Ledger {
    shares: Mutex<slab::Slab<(Instant, usize)>>,
    freed: Notify,
}

/// The right to take the next step.
pub struct Turn<'a> {
    ledger: &'a Arc<Ledger>,
    _line: tokio::sync::MutexGuard<'a, ()>,
}

/// Memory that is counted until this is dropped.
pub struct Share {
    ledger: Arc<Ledger>,
    key: usize,
}

impl Budget {
    fn new(usual: usize) -> Self {
        Self { usual, line: tokio::sync::Mutex::default(), ledger: Arc::default() }
    }

    /// Waits, first come first served, until there is room.
    pub async fn turn(&self) -> Turn<'_> {
        let _line = self.line.lock().await;
        while !self.has_room() {
            drop(timeout(PATIENCE / 8, self.ledger.freed.notified()).await);
        }
        Turn { ledger: &self.ledger, _line }
    }

    /// A share for a step whose size is known.
    pub async fn take(&self, bytes: usize) -> Share {
        self.turn().await.hold(bytes)
    }

    fn has_room(&self) -> bool {
        let shares = self.ledger.shares.lock();
        let held = |age| {
            shares.iter().filter(|(_, (since, _))| since.elapsed() < age).map(|(_, it)| it.1).sum::<usize>()
        };
        held(PATIENCE) <= self.usual && held(Duration::MAX) <= CEILING
    }
}

impl Turn<'_> {
    pub fn hold(self, bytes: usize) -> Share {
        Share { key: self.ledger.shares.lock().insert((Instant::now(), bytes)), ledger: self.ledger.clone() }
    }
}

impl Share {
    pub fn is_of(&self, budget: &Budget) -> bool {
        Arc::ptr_eq(&self.ledger, &budget.ledger)
    }

    /// Corrects an estimate.
    pub fn resize(&self, bytes: usize) {
        self.ledger.shares.lock()[self.key].1 = bytes;
        self.ledger.freed.notify_one();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.ledger.shares.lock().remove(self.key);
        self.ledger.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_step_waits_for_those_before_it_to_hold_little() {
        let budget = Budget::new(10);
        let (first, second) = (budget.take(10).await, budget.take(500).await);
        assert!(budget.turn().now_or_never().is_none());
        second.resize(1);
        assert!(budget.turn().now_or_never().is_none());
        drop(first);
        assert!(budget.turn().now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn slow_passes_let_others_by_up_to_the_ceiling() {
        let (budget, start) = (Budget::new(10), Instant::now());
        let slow = [budget.take(CEILING).await, budget.take(1).await];
        assert_eq!(start.elapsed(), PATIENCE);
        assert!(timeout(PATIENCE * 100, budget.turn()).await.is_err());
        drop(slow);
        assert!(budget.turn().now_or_never().is_some());
    }
}
