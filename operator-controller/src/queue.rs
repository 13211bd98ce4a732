//! Runs a reconciler for each key: never twice at once for one key, and side by side for different ones.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use olm_service::metrics::{Outcome, ReconcileMetrics};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

/// How many passes start at once. This bounds memory when everything wakes up together.
const SLOTS: usize = 12;
/// A pass that runs longer than this gives its slot away, so that slow keys can't starve the rest.
const SLOT_TIME: Duration = Duration::from_secs(2);
const SHORTEST_RETRY: Duration = Duration::from_millis(200);

/// When a key needs its next pass. A wake-up always brings it forward.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// Not until something changes.
    OnChange,
    /// After this long.
    After(Duration),
    /// The pass failed: soon, but ever less often, and at the latest after this long.
    Retry(Duration),
    /// Never: nothing by that key exists.
    Forget,
}

impl Next {
    pub fn at(time: jiff::Timestamp) -> Self {
        Self::After(time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    }

    /// Whichever of the two comes first. A retry outranks a timer that is due later than it could be.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Forget, next) | (next, Self::Forget) => next,
            (Self::OnChange, next) | (next, Self::OnChange) => next,
            (Self::After(a), Self::After(b)) => Self::After(a.min(b)),
            (Self::Retry(a) | Self::After(a), Self::Retry(b) | Self::After(b)) => Self::Retry(a.min(b)),
        }
    }
}

/// Brings the things named by keys to where they should be.
pub trait Reconciler: Send + Sync + 'static {
    /// The `controller` label of its metrics.
    const NAME: &str;
    /// What one pass leaves for the next pass of the same key. Losing it costs requests, never correctness.
    type State: Default + Send;

    fn reconcile(&self, key: &str, state: &mut Self::State) -> impl Future<Output = Next> + Send;
}

/// Asks for passes. Wake-ups wait in line until the queue runs.
#[derive(Clone)]
pub struct Waker(mpsc::UnboundedSender<String>);

impl Waker {
    pub fn wake(&self, key: &str) {
        // The queue is gone only while the process exits.
        let _ = self.0.send(key.to_owned());
    }
}

/// The receiving end of a [`Waker`].
pub struct Queue(mpsc::UnboundedReceiver<String>);

struct Shared<R> {
    reconciler: R,
    metrics: Arc<ReconcileMetrics>,
    slots: Semaphore,
    workers: Mutex<HashMap<String, Arc<Notify>>>,
}

pub fn channel() -> (Waker, Queue) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Waker(sender), Queue(receiver))
}

impl Queue {
    /// Gives each key that is woken a task of its own. Dropping the future stops them all.
    pub async fn run<R: Reconciler>(mut self, reconciler: R, metrics: Arc<ReconcileMetrics>) {
        let shared =
            Arc::new(Shared { reconciler, metrics, slots: Semaphore::new(SLOTS), workers: Mutex::default() });
        let mut tasks = JoinSet::new();
        while let Some(key) = self.0.recv().await {
            while tasks.try_join_next().is_some() {}
            let mut known = shared.workers.lock();
            if let Some(woken) = known.get(&key) {
                woken.notify_one();
                continue;
            }
            let woken = Arc::new(Notify::new());
            known.insert(key.clone(), woken.clone());
            tasks.spawn(work(key, woken, shared.clone()));
        }
    }
}

impl<R: Reconciler> Shared<R> {
    async fn pass(&self, key: &str, woken: &Notify, state: &mut R::State) -> Next {
        let slot = self.slots.acquire().await;
        // This pass sees whatever happened while it waited for the slot.
        woken.notified().now_or_never();
        let start = Instant::now();
        let mut pass = Box::pin(AssertUnwindSafe(self.reconciler.reconcile(key, state)).catch_unwind());
        let quick = tokio::time::timeout(SLOT_TIME, &mut pass).await;
        drop(slot);
        let result = match quick {
            Ok(result) => result,
            Err(_) => (&mut pass).await,
        };
        drop(pass);
        let outcome = match result {
            Ok(Next::OnChange | Next::Forget) => Outcome::Success,
            Ok(Next::After(_)) => Outcome::RequeueAfter,
            Ok(Next::Retry(_)) => Outcome::Error,
            Err(_) => Outcome::Panic,
        };
        self.metrics.record(R::NAME, outcome, start.elapsed());
        result.unwrap_or_else(|_| {
            tracing::error!(key, "a reconcile panicked");
            *state = R::State::default();
            Next::Retry(Duration::from_secs(60))
        })
    }
}

async fn work<R: Reconciler>(key: String, woken: Arc<Notify>, shared: Arc<Shared<R>>) {
    let mut state = R::State::default();
    let mut failing_since = None;
    loop {
        let next = shared.pass(&key, &woken, &mut state).await;
        if !matches!(next, Next::Retry(_)) {
            failing_since = None;
        }
        let delay = match next {
            Next::OnChange => Duration::MAX,
            Next::After(delay) => delay,
            Next::Retry(longest) => {
                backoff(failing_since.get_or_insert_with(Instant::now).elapsed(), longest)
            }
            Next::Forget => {
                let mut known = shared.workers.lock();
                if woken.notified().now_or_never().is_some() {
                    continue;
                }
                known.remove(&key);
                return;
            }
        };
        tokio::select! {
            () = woken.notified() => {}
            () = sleep(delay) => {}
        }
    }
}

/// Recovery is noticed within a quarter of the time that the fault lasted.
fn backoff(failing_for: Duration, longest: Duration) -> Duration {
    (failing_for / 4).max(SHORTEST_RETRY).min(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Script(mpsc::UnboundedSender<(String, u32)>);

    impl Reconciler for Script {
        const NAME: &str = "script";
        type State = u32;

        async fn reconcile(&self, key: &str, passes: &mut u32) -> Next {
            *passes += 1;
            self.0.send((key.to_owned(), *passes)).unwrap();
            match key {
                "fails" if *passes < 3 => Next::Retry(Duration::from_secs(5)),
                "gone" => Next::Forget,
                _ if key.starts_with("hangs") => std::future::pending().await,
                _ => Next::OnChange,
            }
        }
    }

    fn start() -> (Waker, mpsc::UnboundedReceiver<(String, u32)>) {
        let (waker, queue) = channel();
        let (sender, passes) = mpsc::unbounded_channel();
        tokio::spawn(queue.run(Script(sender), ReconcileMetrics::register(&mut Default::default()).into()));
        (waker, passes)
    }

    #[tokio::test]
    async fn hanging_keys_do_not_starve_the_others() {
        let (waker, mut passes) = start();
        (0..SLOTS).for_each(|i| waker.wake(&format!("hangs-{i}")));
        waker.wake("healthy");
        while passes.recv().await.unwrap().0 != "healthy" {}
    }

    #[tokio::test]
    async fn a_failed_pass_is_retried_with_its_state() {
        let (waker, mut passes) = start();
        waker.wake("fails");
        for pass in 1..=3 {
            assert_eq!(passes.recv().await.unwrap().1, pass);
        }
    }

    #[tokio::test]
    async fn a_forgotten_key_starts_afresh() {
        let (waker, mut passes) = start();
        for _ in 0..2 {
            waker.wake("gone");
            assert_eq!(passes.recv().await.unwrap().1, 1);
        }
    }
}
