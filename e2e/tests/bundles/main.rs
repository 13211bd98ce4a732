//! The plugin's commands for authors of bundles.

mod converting;
mod generating;
mod inspecting;
mod project;
mod running;
mod tutorial;
mod validating;
