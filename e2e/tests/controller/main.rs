//! operator-controller, as its users see it.

mod admission;
mod adoption;
mod bad_input;
mod chart_hooks;
mod charts;
mod configuration;
mod crd_upgrades;
mod data;
mod dependencies;
mod faults;
mod fixtures;
mod lifecycle;
mod limits;
mod manifests;
mod model;
mod object_sets;
mod other_writers;
mod permissions;
mod readiness;
mod restore;
mod scenarios;
mod settings;
mod takeover;
mod uninstall;
mod upgrade_control;
mod webhooks;
