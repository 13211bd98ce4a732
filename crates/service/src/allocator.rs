//! The servers' allocator: jemalloc, set up to give memory back.
//!
//! Both servers work in bursts and then wait. glibc keeps most of a burst's memory for good, and mimalloc
//! until the next one. jemalloc has a thread that returns it meanwhile.

#[cfg(not(target_os = "linux"))]
pub use std::alloc::System as Allocator;

#[cfg(target_os = "linux")]
pub use tikv_jemallocator::Jemalloc as Allocator;

/// One arena, so that what one thread frees is there for the next; threads cache small sizes only; and unused
/// pages go back within a second. The environment's `MALLOC_CONF` overrides each setting.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "jemalloc reads its settings from this symbol, before `main`")]
// SAFETY: jemalloc declares a weak `const char *` of this name, and this points to a C string.
#[unsafe(export_name = "malloc_conf")]
static SETTINGS: &u8 =
    &c"narenas:1,tcache_max:1024,background_thread:true,dirty_decay_ms:1000,muzzy_decay_ms:0,thp:never"
        .to_bytes_with_nul()[0];
