//! What both servers share: TLS, probes, metrics, leases and shutdown.
