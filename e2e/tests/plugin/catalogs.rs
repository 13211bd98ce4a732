//! `catalog …` and `token`.

use std::fs;

use olm_e2e::{Bundle, CATALOGS, Image, Plugin, Request, World, catalog_blobs, json, scratch_dir};

use crate::fixtures::{offering, row, says, words};

#[test]
fn a_catalog_is_added_changed_and_removed() {
    let (world, path) = (World::shared(), format!("{CATALOGS}/shelf"));
    let push = |tag: &str, packages: &[&str]| {
        let bundles: Vec<_> = packages.iter().map(|package| Bundle::new(package, "1.0.0")).collect();
        world
            .registry
            .push(&format!("shelf:{tag}"), &Image::of_blobs(&catalog_blobs(&world.registry, &bundles)))
    };
    let (plugin, first, second) = (world.plugin(), push("1", &["jar"]), push("2", &["jar", "tin"]));
    let add = format!(
        "catalog add shelf {} --priority -5 --poll-interval 7 --labels tier=gold,old=yes",
        first.tagged
    );
    says(&plugin.ok(&words(&format!("{add} -o yaml"))), &["kind: ClusterCatalog", "pollIntervalMinutes: 7"]);
    assert!(!world.exists(&path));
    says(&plugin.ok(&words(&add)), &["serves 1 package"]);
    assert_eq!(
        row(&plugin.ok(&words("catalog list -l tier=gold")), "shelf")[..4],
        ["shelf", "-5", "1", "True"]
    );
    says(&plugin.ok(&words("catalog get shelf")), &[&first.digest, "every 7 min", "tier=gold"]);

    says(
        &plugin.ok(&words(&format!("catalog update shelf --image {} --labels old-", second.pinned))),
        &["serves 2 packages"],
    );
    let catalog = plugin.json(&words("catalog get shelf -o json"));
    assert_eq!(
        (&catalog["spec"]["priority"], &catalog["metadata"]["labels"]["old"]),
        (&json!(-5), &json!(null))
    );
    plugin.ok(&words("catalog update shelf --available=false"));
    says(&plugin.fails(&words("search --catalog shelf")), &["not being served"]);
    plugin.ok(&words("catalog remove shelf"));
    world.wait_gone(&path);
}

#[test]
fn update_follows_the_kind_of_source() {
    let (world, plugin) = (World::shared(), World::shared().plugin());
    let source =
        json!({"type": "HTTP", "http": {"url": format!("https://{}/absent.json", world.registry.host)}});
    let spec = json!({"source": source, "availabilityMode": "Unavailable"});
    let resource = json!({"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterCatalog", "metadata": {"name": "drift"}, "spec": spec});
    let path = world.create(CATALOGS, resource);
    plugin.ok(&words("catalog update drift --poll-interval 5"));
    assert_eq!(world.get(&path)["spec"]["source"]["http"]["pollIntervalMinutes"], 5);
    let image = format!("{}/drift:1", world.registry.host);
    plugin.ok(&["catalog", "update", "drift", "--image", &image]);
    assert_eq!(world.get(&path)["spec"]["source"], json!({"type": "Image", "image": {"ref": image}}));
}

#[test]
fn adding_a_catalog_that_cannot_be_pulled_gives_the_cause() {
    let world = World::shared();
    let add = format!("catalog add hollow {}/hollow:1 --priority -9", world.registry.host);
    says(&world.plugin().fails(&words(&add)), &["catalog \"hollow\" cannot be loaded", "hollow:1"]);
}

#[test]
fn export_gives_the_served_bytes_and_goes_on_from_a_partial_or_damaged_download() {
    let (world, plugin) = offering(&Bundle::chain("scroll", &["1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0"]));
    let (served, cache) = (world.fetch("scroll", "all").send().text(), scratch_dir("cache"));
    let plugin = Plugin { cache: cache.path().to_owned(), ..plugin };
    assert_eq!(plugin.ok(&words("catalog export scroll")), served);

    let entries = fs::read_dir(cache.path().join("operator/catalogs")).expect("the cache exists");
    let download = entries
        .flatten()
        .map(|entry| entry.path())
        .find(|path| path.extension().is_some_and(|it| it == "all"));
    let download = download.expect("the download is kept");
    let whole = fs::read(&download).expect("it is readable");
    let tag = download.with_extension("etag");
    let written = || fs::metadata(&tag).and_then(|it| it.modified()).expect("the ETag is kept");
    // Only a download from the start writes the ETag.
    for (left, resumes) in [(&whole[..], true), (&whole[..whole.len() / 2], true), (&b"rubbish"[..], false)] {
        fs::write(&download, left).expect("it is writable");
        let before = written();
        assert_eq!(plugin.ok(&words("catalog export scroll")), served);
        assert_eq!(written() == before, resumes);
    }
    let file = cache.path().join("scroll.json");
    plugin.ok(&["catalog", "export", "scroll", "-f", &file.to_string_lossy()]);
    assert_eq!(fs::read_to_string(file).ok(), Some(served));
}

#[test]
fn the_token_reads_catalogs_and_is_worthless_to_the_api_server() {
    let (world, plugin) = offering(&[Bundle::new("ticket", "1.0.0")]);
    let token = plugin.ok(&["token"]);
    assert_eq!(Request::get(&world.catalogd.url("ticket", "all")).token(token.trim()).send().status, 200);
    assert_eq!(Request::get(&format!("{}/api", world.url)).token(token.trim()).send().status, 401);
}
