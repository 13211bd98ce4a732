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

use super::{
    Access, Denial, TokenHash,
    rations::{Client, Ration, Rations},
};

/// How long a revoked permission may still work.
const ALLOWED_FOR: Duration = Duration::from_secs(30);
/// How long a new permission may still be refused.
const REFUSED_FOR: Duration = Duration::from_secs(5);
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");
/// For tokens that are known to be good, when they ask for something new.
const REVIEWS_PER_SECOND: f64 = 20.0;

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
    for_strangers: Rations,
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
            for_good_tokens: Ration::full(REVIEWS_PER_SECOND),
            for_strangers: Rations::new(),
        };
        let [cached, shared, reviewed, throttled] =
            ["cached", "shared", "reviewed", "throttled"].map(counter);
        Self { state: Mutex::new(state), cached, shared, reviewed, throttled }
    }

    pub(super) async fn decide<F>(
        self: &Arc<Self>,
        client: &Client,
        key: Key,
        review: impl FnOnce() -> F,
    ) -> Verdict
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
            } else if state.may_review(client, &key) {
                self.reviewed.inc();
                let review = self.start(client.clone(), key.clone(), review());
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
    fn start(
        self: &Arc<Self>,
        client: Client,
        key: Key,
        review: impl Future<Output = Verdict> + Send + 'static,
    ) -> Review {
        let this = self.clone();
        let task = tokio::spawn(async move {
            let verdict = review.await;
            this.state.lock().record(&client, key, &verdict);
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

    fn may_review(&mut self, client: &Client, key: &Key) -> bool {
        self.allowed.contains(key)
            || (self.good_tokens.contains(&key.0) && self.for_good_tokens.take())
            || self.for_strangers.take(client)
    }

    fn record(&mut self, client: &Client, key: Key, verdict: &Verdict) {
        self.under_review.remove(&key);
        match verdict {
            Ok(()) => {
                self.for_strangers.record(client, false);
                self.good_tokens.put(key.0, ());
                self.allowed.put(key, Instant::now());
            }
            Err(Denial::Unavailable) => {}
            Err(denial) => {
                self.for_strangers.record(client, true);
                if *denial == Denial::InvalidToken {
                    self.good_tokens.pop(&key.0);
                }
                self.allowed.pop(&key);
                self.refused.put(key, (Instant::now(), denial.clone()));
            }
        }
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

    fn from(host: u8) -> Client {
        Client::new([10, 0, 0, host].into())
    }

    fn age(verdicts: &Verdicts, key: &Key) {
        *verdicts.state.lock().allowed.get_mut(key).unwrap() -= ALLOWED_FOR;
    }

    #[tokio::test]
    async fn concurrent_misses_share_one_review() {
        let verdicts = verdicts();
        let client = from(1);
        let checks = (0..50).map(|_| verdicts.decide(&client, key("t", "/a"), || ready(Ok(()))));
        assert!(futures::future::join_all(checks).await.iter().all(Result::is_ok));
        assert_eq!(verdicts.reviewed.get(), 1);
    }

    #[tokio::test]
    async fn a_verdict_is_remembered_briefly_and_for_one_access_only() {
        let verdicts = verdicts();
        let revoked = || ready(Err(Denial::InvalidToken));
        verdicts.decide(&from(1), key("t", "/a"), || ready(Ok(()))).await.unwrap();
        assert_eq!(verdicts.decide(&from(1), key("t", "/a"), revoked).await, Ok(()));
        assert_eq!(verdicts.decide(&from(1), key("t", "/b"), revoked).await, Err(Denial::InvalidToken));
        age(&verdicts, &key("t", "/a"));
        assert_eq!(verdicts.decide(&from(1), key("t", "/a"), revoked).await, Err(Denial::InvalidToken));
    }

    #[tokio::test]
    async fn an_outage_is_not_remembered() {
        let verdicts = verdicts();
        let outage = verdicts.decide(&from(1), key("t", "/a"), || ready(Err(Denial::Unavailable))).await;
        assert_eq!(outage, Err(Denial::Unavailable));
        assert_eq!(verdicts.decide(&from(1), key("t", "/a"), || ready(Ok(()))).await, Ok(()));
    }

    #[tokio::test]
    async fn a_new_good_token_is_reviewed_amid_a_flood_from_other_clients() {
        for flooders in [1, 40] {
            let verdicts = verdicts();
            let clients: Vec<_> = (1..=flooders).map(from).collect();
            for (n, client) in clients.iter().cycle().take(2000).enumerate() {
                let forged =
                    verdicts.decide(client, key(&n.to_string(), "/a"), || ready(Err(Denial::InvalidToken)));
                assert!(forged.await.is_err());
            }
            assert!(verdicts.throttled.get() > verdicts.reviewed.get());
            // The second shares a flooder's address, as behind a load balancer.
            for (name, client) in [("elsewhere", from(200)), ("neighbour", from(1))] {
                for n in 0..20 {
                    let good = verdicts.decide(&client, key(&format!("{name}{n}"), "/a"), || ready(Ok(())));
                    assert_eq!(good.await, Ok(()), "{name} {n}, beside {flooders}");
                }
            }
        }
    }

    #[tokio::test]
    async fn a_flood_of_strangers_is_throttled_and_a_good_token_is_not() {
        let verdicts = verdicts();
        verdicts.decide(&from(1), key("good", "/a"), || ready(Ok(()))).await.unwrap();
        for n in 0..2 * REMEMBERED.get() {
            let forged = verdicts
                .decide(&from(1), key(&n.to_string(), "/a"), || ready(Err(Denial::InvalidToken)))
                .await;
            assert!(forged.is_err());
        }
        assert!(verdicts.throttled.get() > verdicts.reviewed.get());
        age(&verdicts, &key("good", "/a"));
        for path in ["/a", "/b"] {
            assert_eq!(verdicts.decide(&from(1), key("good", path), || ready(Ok(()))).await, Ok(()));
        }
    }
}
