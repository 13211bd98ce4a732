//! One budget of memory for the replies that clients have yet to read, and for those kept for reuse.
//!
//! A reply from the disk never waits for it: with the budget spent, it goes on in one small chunk at a time.
//! So clients that stop reading can slow the others down, and cannot stop them.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::Stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::store::{CHUNK, Slices};

/// Kept for replies that can only be in memory. It fits the largest of GraphQL.
const RESERVED: usize = 32 << 20;
/// For reading ahead of clients.
const SPARE: usize = 16 << 20;
/// What a request may hold without asking. The listener limits the number of requests.
pub const ALLOWANCE: usize = 8 << 10;

/// Part of the budget, which returns when this is dropped.
pub type Share = OwnedSemaphorePermit;

/// Clones share one budget.
#[derive(Clone, Debug)]
pub struct Unsent(Arc<Semaphore>);

impl Unsent {
    /// With room for `cached` bytes more, which the reply cache keeps for good.
    pub fn new(cached: u64) -> Self {
        let cached = usize::try_from(cached).unwrap_or(usize::MAX);
        Self(Arc::new(Semaphore::new(cached.saturating_add(RESERVED + SPARE).min(Semaphore::MAX_PERMITS))))
    }

    pub fn left(&self) -> usize {
        self.0.available_permits()
    }

    /// A share for memory that a request cannot do without.
    pub fn claim(&self, bytes: usize) -> Option<Share> {
        let counted = if bytes <= ALLOWANCE { 0 } else { bytes };
        self.0.clone().try_acquire_many_owned(counted.try_into().ok()?).ok()
    }

    /// A share for bytes that could stay on the disk.
    pub fn claim_spare(&self, bytes: usize) -> Option<Share> {
        (bytes <= ALLOWANCE || self.left() >= RESERVED + bytes).then(|| self.claim(bytes))?
    }

    /// The bytes, in chunks that count until the connection lets go of them.
    pub fn stream(&self, slices: Slices) -> impl Stream<Item = io::Result<Bytes>> + Send + use<> {
        let start = (slices.length(), slices, self.clone(), Arc::new(Semaphore::new(1)));
        futures::stream::try_unfold(start, |(left, slices, unsent, allowance)| async move {
            if left == 0 {
                return Ok(None);
            }
            let wanted = left.min(CHUNK as u64) as usize;
            let (size, share) = match (wanted > ALLOWANCE).then(|| unsent.claim_spare(wanted)).flatten() {
                Some(share) => (wanted, share),
                None => (
                    wanted.min(ALLOWANCE),
                    allowance.clone().acquire_owned().await.map_err(io::Error::other)?,
                ),
            };
            let (slices, chunk) = slices.next_chunk(size).await?;
            Ok(Some((counted(chunk, share), (left - size as u64, slices, unsent, allowance))))
        })
    }
}

/// Bytes that keep `share` for as long as any part of them lives.
pub fn counted(mut bytes: Vec<u8>, share: Share) -> Bytes {
    struct Counted {
        bytes: Vec<u8>,
        _share: Share,
    }
    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    bytes.shrink_to_fit();
    Bytes::from_owner(Counted { bytes, _share: share })
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::{FutureExt, TryStreamExt};

    use super::*;

    #[tokio::test]
    async fn a_reply_that_is_not_read_leaves_the_next_one_small_chunk_at_a_time() {
        let (unsent, file) = (Unsent::new(0), tempfile::tempfile().unwrap());
        file.set_len(2 * SPARE as u64).unwrap();
        let all = Slices::whole(Arc::new(file), 2 * SPARE as u64);
        let (mut first, mut unread) = (pin!(unsent.stream(all.clone())), Vec::new());
        for _ in 0..SPARE / CHUNK {
            unread.push(first.try_next().await.unwrap().unwrap());
        }
        assert_eq!(unsent.left(), RESERVED);

        let mut second = pin!(unsent.stream(all));
        let small = second.try_next().await.unwrap().unwrap();
        assert_eq!(small.len(), ALLOWANCE);
        assert!(second.try_next().now_or_never().is_none());
        drop((small, unread));
        assert_eq!(second.try_next().await.unwrap().unwrap().len(), ALLOWANCE);
        assert_eq!(second.try_next().await.unwrap().unwrap().len(), CHUNK);
    }
}
