//! Spreads parsing over the machine's cores.

use std::{panic, thread};

use itertools::Itertools;
use parking_lot::Mutex;

/// Each thread holds a parsed file, so more of them would cost more memory than they save time.
const MAX_THREADS: usize = 4;
/// The parsers recurse once for each level of nesting.
const STACK_BYTES: usize = 8 << 20;

/// Like `map`, with the results in the order of the items.
pub fn map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let queue = Mutex::new(items.into_iter().enumerate().collect_vec().into_iter());
    let drain = || {
        let taken = std::iter::from_fn(|| queue.lock().next());
        taken.map(|(place, item)| (place, work(item))).collect_vec()
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let done = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drain).ok();
        let helpers = (1..threads).filter_map(spawn).collect_vec();
        let mut done = drain();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        done
    });
    done.into_iter().sorted_by_key(|(place, _)| *place).map(|(_, result)| result).collect()
}
