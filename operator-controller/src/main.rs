//! Resolves, installs, upgrades and removes Kubernetes extensions.
fn main() {}
