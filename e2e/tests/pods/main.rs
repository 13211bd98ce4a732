//! Scenarios that need running pods. `cargo xtask e2e` runs them; see docs/contributing/testing.md.

mod catalogd;
mod charts;
mod cluster;
mod operations;
mod operator;
mod scenarios;
