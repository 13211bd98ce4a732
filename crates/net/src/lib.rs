//! Outgoing connections, by the rules of Go's standard library.
//!
//! Users set up their proxies, certificates and kubeconfig files until kubectl, crane and Podman work. Rust's
//! libraries read the same settings differently in places, and this crate closes those gaps.

#[cfg(feature = "kubeconfig")]
pub mod kubeconfig;
pub mod proxy;
pub mod tls;
