//! Tests of the public API, on a small made-up operator.

mod actions;
mod blobs;
mod charts;
mod config;
mod customizing;
mod fixture;
mod loading;
mod mangled;
mod permissions;
mod rendering;
mod stored_data;
mod strict;
mod values;
