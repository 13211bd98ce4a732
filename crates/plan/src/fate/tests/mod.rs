//! Stories of one object, each with the fates that it meets.

mod claims;
mod data;
mod ignored;
mod others;
mod recreation;
mod runs;
mod server;
mod sharing;
mod stale;
mod story;
