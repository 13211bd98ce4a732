//! The spellings of upstream's plugin.

use olm_e2e::{Bundle, CATALOGS, Image, World, catalog_blobs};

use crate::fixtures::{extension, row, says, words};

#[test]
fn a_session_with_upstreams_spellings_works() {
    let (world, plugin) = (World::shared(), World::shared().plugin());
    let blobs = catalog_blobs(&world.registry, &Bundle::chain("relic", &["1.0.0", "1.1.0"]));
    let image = world.registry.push("relics:latest", &Image::of_blobs(&blobs)).tagged;
    plugin.ok(&words(&format!(
        "olmv1 create catalog relics {image} --labels era=old --source-poll-interval-minutes 5"
    )));
    plugin.ok(&words("olmv1 update catalog relics --priority -1"));
    assert_eq!(row(&plugin.ok(&words("olmv1 get catalog")), "relics")[1], "-1");
    let found = plugin.ok(&words("olmv1 search catalog -l era=old --package relic --list-versions -o name"));
    assert_eq!(found, "relic/stable/1.1.0\nrelic/stable/1.0.0\n");

    plugin.ok(&words("olmv1 install extension old -n museum -p relic -v 1.0.0 -c stable -s unused --catalog-selector era=old"));
    assert_eq!(
        world.get(&extension("old"))["spec"]["source"]["catalog"]["selector"]["matchLabels"]["era"],
        "old"
    );
    plugin.ok(&words("olmv1 update extension old --version 1.1.0 --upgrade-constraint-policy SelfCertified"));
    assert_eq!(row(&plugin.ok(&words("olmv1 get extension old")), "old")[1..3], ["1.1.0", "stable"]);
    says(&plugin.fails(&words("get relic")), &["that package is installed as \"old\""]);

    plugin.ok(&words("olmv1 delete extension old"));
    plugin.ok(&words("olmv1 delete catalog relics"));
    assert!(!world.exists(&extension("old")));
    world.wait_gone(&format!("{CATALOGS}/relics"));
}
