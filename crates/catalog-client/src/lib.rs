//! Client of catalogd's HTTP API.
