//! `kubectl operator`.

fn main() {}
