//! Shields the API server from requests: remembers verdicts, shares reviews and rations new ones.

use std::{collections::HashMap, num::NonZeroUsize, sync::Arc, time::Duration};

use futures::future::{BoxFuture, FutureExt, Shared};
use lru::LruCache;
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tokio::time::Instant;

use super::{Access, Denial, TokenHash};

/// How long a revoked permission may still work.
const ALLOWED_FOR: Duration = Duration::from_secs(30);
/// How long a new permission may still be refused.
const REFUSED_FOR: Duration = Duration::from_secs(5);
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");
const REVIEWS_PER_SECOND: f64 = 20.0;
const REVIEW_BURST: f64 = 100.0;

type Key = (TokenHash, Access);
type Verdict = Result<(), Denial>;
type Review = Shared<BoxFuture<'static, Verdict>>;

pub(super) struct Verdicts {
    state: Mutex<State>,
    cached: Counter,
    shared: Counter,
    reviewed: Counter,
    throttled: Counter,
}

/// What is good is kept apart from what is not, so that a flood of the one cannot displace the other.
struct State {
    allowed: LruCache<Key, Instant>,
    refused: LruCache<Key, (Instant, Denial)>,
    good_tokens: LruCache<TokenHash, ()>,
    under_review: HashMap<Key, Review>,
    for_good_tokens: Ration,
    for_strangers: Ration,
}

impl Verdicts {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let checks = Family::<[(&str, &str); 1], Counter>::default();
        registry.register("auth_checks", "Tokens checked, by where the verdict came from", checks.clone());
        let counter = |verdict| checks.get_or_create(&[("verdict", verdict)]).clone();
        let state = State {
            allowed: LruCache::sparse(REMEMBERED),
            refused: LruCache::sparse(REMEMBERED),
            good_tokens: LruCache::sparse(REMEMBERED),
            under_review: HashMap::new(),
            for_good_tokens: Ration::full(),
            for_strangers: Ration::full(),
        };
        let [cached, shared, reviewed, throttled] =
            ["cached", "shared", "reviewed", "throttled"].map(counter);
        Self { state: Mutex::new(state), cached, shared, reviewed, throttled }
    }

    pub(super) async fn decide<F>(self: &Arc<Self>, key: Key, review: impl FnOnce() -> F) -> Verdict
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        let review = {
            let mut state = self.state.lock();
            if let Some(verdict) = state.recall(&key) {
                self.cached.inc();
                return verdict;
            }
            if let Some(review) = state.under_review.get(&key) {
                self.shared.inc();
                review.clone()
            } else if state.may_review(&key) {
                self.reviewed.inc();
                let review = self.start(key.clone(), review());
                state.under_review.insert(key, review.clone());
                review
            } else {
                self.throttled.inc();
                return Err(Denial::Throttled);
            }
        };
        review.await
    }

    /// A task of its own, so that the review ends and is recorded even if every caller hangs up.
    fn start(self: &Arc<Self>, key: Key, review: impl Future<Output = Verdict> + Send + 'static) -> Review {
        let this = self.clone();
        let task = tokio::spawn(async move {
            let verdict = review.await;
            this.state.lock().record(key, &verdict);
            verdict
        });
        task.map(|ended| ended.unwrap_or(Err(Denial::Unavailable))).boxed().shared()
    }
}

impl State {
    fn recall(&mut self, key: &Key) -> Option<Verdict> {
        if self.allowed.get(key).is_some_and(|at| at.elapsed() < ALLOWED_FOR) {
            return Some(Ok(()));
        }
        let (at, denial) = self.refused.get(key)?;
        (at.elapsed() < REFUSED_FOR).then(|| Err(denial.clone()))
    }

    fn may_review(&mut self, key: &Key) -> bool {
        self.allowed.contains(key)
            || (self.good_tokens.contains(&key.0) && self.for_good_tokens.take())
            || self.for_strangers.take()
    }

    fn record(&mut self, key: Key, verdict: &Verdict) {
        self.under_review.remove(&key);
        match verdict {
            Ok(()) => {
                self.good_tokens.put(key.0, ());
                self.allowed.put(key, Instant::now());
            }
            Err(Denial::Unavailable) => {}
            Err(denial) => {
                if *denial == Denial::InvalidToken {
                    self.good_tokens.pop(&key.0);
                }
                self.allowed.pop(&key);
                self.refused.put(key, (Instant::now(), denial.clone()));
            }
        }
    }
}

/// A token bucket.
struct Ration {
    left: f64,
    at: Instant,
}

impl Ration {
    fn full() -> Self {
        Self { left: REVIEW_BURST, at: Instant::now() }
    }

    fn take(&mut self) -> bool {
        let since = std::mem::replace(&mut self.at, Instant::now());
        self.left = REVIEW_BURST.min(self.left + (self.at - since).as_secs_f64() * REVIEWS_PER_SECOND);
        let granted = self.left >= 1.0;
        self.left -= f64::from(granted);
        granted
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::{super::hash, *};

    fn verdicts() -> Arc<Verdicts> {
        Arc::new(Verdicts::new(&mut Registry::default()))
    }

    fn key(token: &str, path: &'static str) -> Key {
        (hash(token), Access::path(path))
    }

    fn age(verdicts: &Verdicts, key: &Key) {
        *verdicts.state.lock().allowed.get_mut(key).unwrap() -= ALLOWED_FOR;
    }

    #[tokio::test]
    async fn concurrent_misses_share_one_review() {
        let verdicts = verdicts();
        let checks = (0..50).map(|_| verdicts.decide(key("t", "/a"), || ready(Ok(()))));
        assert!(futures::future::join_all(checks).await.iter().all(Result::is_ok));
        assert_eq!(verdicts.reviewed.get(), 1);
    }

    #[tokio::test]
    async fn a_verdict_is_remembered_briefly_and_for_one_access_only() {
        let verdicts = verdicts();
        let revoked = || ready(Err(Denial::InvalidToken));
        verdicts.decide(key("t", "/a"), || ready(Ok(()))).await.unwrap();
        assert_eq!(verdicts.decide(key("t", "/a"), revoked).await, Ok(()));
        assert_eq!(verdicts.decide(key("t", "/b"), revoked).await, Err(Denial::InvalidToken));
        age(&verdicts, &key("t", "/a"));
        assert_eq!(verdicts.decide(key("t", "/a"), revoked).await, Err(Denial::InvalidToken));
    }

    #[tokio::test]
    async fn an_outage_is_not_remembered() {
        let verdicts = verdicts();
        let outage = verdicts.decide(key("t", "/a"), || ready(Err(Denial::Unavailable))).await;
        assert_eq!(outage, Err(Denial::Unavailable));
        assert_eq!(verdicts.decide(key("t", "/a"), || ready(Ok(()))).await, Ok(()));
    }

    #[tokio::test]
    async fn a_flood_of_strangers_is_throttled_and_a_good_token_is_not() {
        let verdicts = verdicts();
        verdicts.decide(key("good", "/a"), || ready(Ok(()))).await.unwrap();
        for n in 0..2 * REMEMBERED.get() {
            let forged = verdicts.decide(key(&n.to_string(), "/a"), || ready(Err(Denial::InvalidToken)));
            assert!(forged.await.is_err());
        }
        assert!(verdicts.throttled.get() > verdicts.reviewed.get());
        age(&verdicts, &key("good", "/a"));
        for path in ["/a", "/b"] {
            assert_eq!(verdicts.decide(key("good", path), || ready(Ok(()))).await, Ok(()));
        }
    }
}
