//! Serves file-based catalogs over an authenticated HTTPS API.
fn main() {}
