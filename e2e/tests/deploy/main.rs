//! The chart on a real API server, and the servers as the chart runs them.

mod certificates;
mod chart;
mod exposure;
mod fixtures;
mod models;
mod network;
mod policies;
mod release;
