//! The API server, for objects of any kind: what it serves, how to read it, and how to write to it.
//!
//! A [`Reader`] has no method that writes, so a signature shows whether a function can change the cluster. Rules
//! read through [`Objects`], which tests answer from values.

mod definition;
mod discovery;
mod error;
mod list;
mod reader;
mod request;
pub mod storage;
mod target;
mod writer;

pub use definition::Definition;
pub use discovery::Apis;
pub use error::Error;
pub use list::{List, Objects, Page, Pages};
pub use olm_bundle::is_built_in;
pub use reader::Reader;
pub use target::{Id, Kind, Target, kinds};
pub use writer::{Precondition, Propagation, Writer};

/// The field manager of everything that a revision applies. It is upstream's, so a takeover shares no fields.
pub const MANAGER: &str = olm_api::GROUP;

/// Runs work that may take long. On a runtime with worker threads, other tasks move off this one meanwhile,
/// and such work takes turns, since it tends to need much memory too.
pub fn compute<T>(work: impl FnOnce() -> T) -> T {
    use tokio::runtime::{Handle, RuntimeFlavor};
    static TURN: parking_lot::ReentrantMutex<()> = parking_lot::ReentrantMutex::new(());
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(|| {
            let _turn = TURN.lock();
            work()
        }),
        _ => work(),
    }
}

/// The same for work on so many bytes of JSON. Moving tasks to another thread costs more than a little work does.
fn compute_on<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > 256 << 10 { compute(work) } else { work() }
}
