//! The console that the tests share.

use std::sync::LazyLock;

use olm_e2e::{Bundle, Console, Image, Reply, Value, World, catalog_blobs, json};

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

/// Sends a form, and confirms the plan that it leads to.
#[track_caller]
pub fn confirm(console: &Console, page: &str, form: &str) -> Reply {
    let review = console.post(page, form).send().text();
    let digest = review.split(r#"name="reviewed" value=""#).nth(1).and_then(|rest| rest.split('"').next());
    console
        .post(page, &format!("{form}&reviewed={}", digest.unwrap_or_else(|| panic!("no plan: {review}"))))
        .send()
}

/// Serves these bundles, once `edit` has changed the catalog's blobs.
pub fn publish_edited(name: &str, bundles: &[Bundle], edit: impl FnOnce(&mut Vec<Value>)) {
    let mut blobs = catalog_blobs(&World::shared().registry, bundles);
    edit(&mut blobs);
    World::shared().serve(name, &Image::of_blobs(&blobs));
}
