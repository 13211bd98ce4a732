//! Turns operator bundles into Kubernetes objects, and compares CRDs.
