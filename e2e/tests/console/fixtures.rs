//! The console that the tests share.

use std::sync::LazyLock;

use olm_e2e::{Bundle, Console, Reply, World, json};

/// The shared world, and its administrator's console.
pub fn shared() -> (&'static World, &'static Console) {
    static CONSOLE: LazyLock<Console> = LazyLock::new(|| World::shared().plugin().console());
    (World::shared(), &CONSOLE)
}

/// Publishes a catalog named after the package, and installs version 1.0.0 from it. Gives the extension's path.
pub fn installed(package: &str) -> String {
    let world = World::shared();
    world.publish(package, &Bundle::chain(package, &["1.0.0", "1.1.0"]));
    let extension = world.install(package, package, json!({"source": {"catalog": {"version": "1.0.0"}}}));
    world.reaches(&extension, "1.0.0");
    extension
}

#[track_caller]
pub fn assert_says(reply: &Reply, status: u16, text: &str) {
    assert!(reply.status == status && reply.text().contains(text), "{}: {}", reply.status, reply.text());
}
