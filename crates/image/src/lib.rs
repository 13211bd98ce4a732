//! Registries, credentials, mirrors, signatures and layers.
