//! Steps that many stories share.

use olm_e2e::{Bundle, EXTENSIONS, Plugin, World, sample_catalog};

/// The shared world, with the bundles in a catalog that is named after the first one's package.
pub fn offering(bundles: &[Bundle]) -> (&'static World, Plugin) {
    let world = World::shared();
    world.publish(&bundles[0].package, bundles);
    (world, world.plugin())
}

/// The shared world, with the sample catalog as `samples`.
pub fn samples() -> Plugin {
    static SERVED: std::sync::Once = std::sync::Once::new();
    let world = World::shared();
    SERVED.call_once(|| drop(world.serve("samples", &sample_catalog(&world.registry))));
    world.plugin()
}

/// A command line as arguments.
pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

pub fn extension(name: &str) -> String {
    format!("{EXTENSIONS}/{name}")
}

/// The cells of the table's row that begins with `first`.
#[track_caller]
pub fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let found = table.lines().map(words).find(|cells| cells.first() == Some(&first));
    found.unwrap_or_else(|| panic!("no row {first:?} in:\n{table}"))
}

#[track_caller]
pub fn says(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "{part:?} is not in:\n{output}");
    }
}
