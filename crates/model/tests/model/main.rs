//! The rules of models, with values.

mod pinning;
mod rollouts;
mod simulation;
mod story;
