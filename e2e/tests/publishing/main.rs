//! The plugin's commands that make, check, publish and mirror catalogs.

mod checking;
mod desk;
mod mirroring;
mod pushing;
mod rendering;
