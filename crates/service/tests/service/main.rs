//! The parts of the crate that need no network. The rest is tested in `e2e/tests/libraries`.

mod flags;
mod pki;
