//! The web console against a real API server: over plain HTTP, and in headless Chromium.

mod browser;
mod fixtures;
mod guards;
mod hostile;
mod journeys;
mod operating;
mod pages;
mod trouble;
mod truth;
