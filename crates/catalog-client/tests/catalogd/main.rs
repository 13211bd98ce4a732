//! The client against a real `catalogd serve`, which must have been built.

mod caching;
mod connection;
mod routes;
mod server;
