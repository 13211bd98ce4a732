//! Makes the C library's allocator give large buffers back.

/// Left alone, glibc raises these thresholds to the largest buffer that it has seen freed, and every
/// thread's arena then keeps that much for good. Ingests, which come and go on new threads, add up.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "it lowers peak memory by about a sixth, and has no safe wrapper")]
pub fn tune() {
    let settings =
        [(libc::M_MMAP_THRESHOLD, 512 << 10), (libc::M_TRIM_THRESHOLD, 1 << 20), (libc::M_ARENA_MAX, 4)];
    for (parameter, value) in settings {
        // SAFETY: `mallopt` takes plain integers, and `main` calls this before it starts any thread.
        unsafe { libc::mallopt(parameter, value) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune() {}
