//! Rations the reviews of unknown tokens by client, so that a flood from one leaves the others theirs.
//!
//! A caller that was refused a moment ago is likely to be refused again. So it draws on other rations than
//! a caller with a clean record, and a new connection from its address, which may be a proxy's, on a third.

use std::{
    net::IpAddr,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use lru::LruCache;
use tokio::time::Instant;

/// Reviews a second for all callers of one [`Record`], in its order.
const PER_SECOND: [f64; 3] = [20.0, 10.0, 10.0];
/// A full ration is that of this many seconds.
const BURST_SECONDS: f64 = 5.0;
/// The part of each ration that one address may take.
const ONE_ADDRESS: f64 = 0.5;
const REFUSAL_COUNTS_FOR: Duration = Duration::from_secs(60);
const ADDRESSES: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

/// The other end of one connection. The listener puts it among each request's extensions.
#[derive(Clone, Debug)]
pub struct Client {
    address: IpAddr,
    /// Whether the last verdict on this connection was a refusal.
    refused: Arc<AtomicBool>,
}

impl Client {
    /// A new connection from `address`.
    pub fn new(address: IpAddr) -> Self {
        Self { address: address.to_canonical(), refused: Arc::default() }
    }
}

#[derive(Clone, Copy)]
enum Record {
    Clean,
    AddressRefused,
    ConnectionRefused,
}

pub(super) struct Rations {
    shared: [Ration; 3],
    addresses: LruCache<IpAddr, Address>,
}

struct Address {
    own: [Ration; 3],
    refused_at: Option<Instant>,
}

impl Rations {
    pub(super) fn new() -> Self {
        Self { shared: PER_SECOND.map(Ration::full), addresses: LruCache::sparse(ADDRESSES) }
    }

    pub(super) fn take(&mut self, client: &Client) -> bool {
        let fresh =
            || Address { own: PER_SECOND.map(|all| Ration::full(all * ONE_ADDRESS)), refused_at: None };
        let address = self.addresses.get_or_insert_mut(client.address, fresh);
        let record = match address.refused_at.filter(|at| at.elapsed() < REFUSAL_COUNTS_FOR) {
            None => Record::Clean,
            Some(_) if client.refused.load(Relaxed) => Record::ConnectionRefused,
            Some(_) => Record::AddressRefused,
        };
        address.own[record as usize].take() && self.shared[record as usize].take()
    }

    /// Notes how a review that `client` caused has ended.
    pub(super) fn record(&mut self, client: &Client, refused: bool) {
        client.refused.store(refused, Relaxed);
        if refused && let Some(address) = self.addresses.get_mut(&client.address) {
            address.refused_at = Some(Instant::now());
        }
    }
}

/// A token bucket.
pub(super) struct Ration {
    per_second: f64,
    left: f64,
    at: Instant,
}

impl Ration {
    pub(super) fn full(per_second: f64) -> Self {
        Self { per_second, left: per_second * BURST_SECONDS, at: Instant::now() }
    }

    pub(super) fn take(&mut self) -> bool {
        let since = std::mem::replace(&mut self.at, Instant::now());
        let grown = self.left + (self.at - since).as_secs_f64() * self.per_second;
        self.left = grown.min(self.per_second * BURST_SECONDS);
        let granted = self.left >= 1.0;
        self.left -= f64::from(granted);
        granted
    }
}
