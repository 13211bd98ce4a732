//! What authors do with images: build, sign and copy them, among registries and OCI layouts.

mod built;
mod copy;
mod layout;
mod logins;
mod remote;
mod sign;
mod store;

pub use self::{
    built::Built,
    copy::Copier,
    layout::Layout,
    logins::Logins,
    remote::Remote,
    sign::{InvalidSigningKey, SigningKey},
    store::{Place, Store},
};
