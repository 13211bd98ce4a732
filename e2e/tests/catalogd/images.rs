//! What becomes of an image's layers.

use olm_e2e::{Compression, Image, Layer, Registry};

use crate::{
    fixtures::{listing, package},
    serve::Serve,
};

const NO_FILES: &[(&str, &str)] = &[];

fn source(name: &str, image: &Image) -> String {
    format!("c={}", Registry::shared().push(&format!("images/{name}:1"), image).tagged)
}

fn served(name: &str, layers: impl IntoIterator<Item = Layer>) -> Vec<String> {
    Serve::start(NO_FILES, &[&source(name, &Image::catalog(layers))]).packages()
}

#[test]
fn layers_of_any_compression_stack_with_their_whiteouts() {
    let lower =
        ["kept", "gone", "opaque", "replaced"].map(|name| (format!("configs/{name}/c.json"), package(name)));
    let layers = [
        Layer::of(lower).file("bin/opm", "\x7fELF"),
        Layer::of([("configs/.wh.gone", ""), ("configs/opaque/.wh..wh..opq", "")])
            .compression(Compression::Zstd),
        Layer::new().file("configs/replaced/c.json", package("new")).compression(Compression::None),
    ];
    assert_eq!(served("stack", layers), ["kept", "new"]);
}

#[test]
fn a_whiteout_of_the_catalog_directory_itself_empties_it() {
    let upper = Layer::new().file(".wh.configs", "").file("configs/b.json", package("new"));
    assert_eq!(served("emptied", [Layer::new().file("configs/a.json", package("old")), upper]), ["new"]);
}

#[test]
fn a_malformed_file_does_not_count_if_it_is_replaced_removed_or_ignored() {
    let lower =
        Layer::of(["a.json", "b.json", "README.md"].map(|name| (format!("configs/{name}"), "{\"name\": [")));
    let upper = Layer::of([
        ("configs/a.json", &*package("a")),
        ("configs/.wh.b.json", ""),
        ("configs/.indexignore", "*.md"),
    ]);
    assert_eq!(served("mended", [lower, upper]), ["a"]);
}

#[test]
fn links_work_inside_the_catalog_and_nothing_reaches_outside_it() {
    let host = olm_e2e::scratch_dir("host");
    let secret = host.path().join("secret.json");
    std::fs::write(&secret, package("from-the-host")).unwrap();
    let layer = Layer::of([("configs/.indexignore", "data/"), ("configs/data/a.json", &package("a"))])
        .file("etc/b.json", package("outside"))
        .file("configs/../escaped.json", package("escaped"))
        .file(&format!("../../../../..{}/written.json", host.path().display()), package("written"))
        .file("/configs/0.json", package("absolute"))
        .symlink("configs/1.json", "data/a.json")
        .hard_link("configs/2.json", "configs/data/a.json")
        .symlink("configs/3", "/configs/data")
        .symlink("configs/4.json", "../etc/b.json")
        .symlink("configs/6.json", secret.to_str().unwrap())
        .symlink("configs/7", host.path().to_str().unwrap())
        .file("configs/7/through.json", package("through"))
        .symlink("configs/loop", "loop");
    assert_eq!(served("links", [layer]), ["absolute", "a", "a", "a"]);
    assert_eq!(listing(host.path()), ["secret.json"]);
}

#[test]
fn a_hard_link_to_outside_the_catalog_is_refused_and_not_served_as_missing() {
    let layer = Layer::new().file("build/a.json", package("a")).hard_link("configs/a.json", "build/a.json");
    let refusal = Serve::refusal(NO_FILES, &[&source("linked-out", &Image::catalog([layer]))]);
    assert!(refusal.contains("a.json, it is a hard link to \"build/a.json\""), "{refusal}");
}

#[test]
fn an_index_gives_the_image_for_linux() {
    let [linux, windows] =
        ["linux", "windows"].map(|os| Image::catalog([Layer::new().file("configs/c", package(os))]));
    let platforms = [("windows/amd64", &windows), ("linux/amd64", &linux), ("linux/arm64", &linux)];
    let pushed = Registry::shared().push_index("images/index:1", &platforms);
    assert_eq!(Serve::start(NO_FILES, &[&format!("c={}", pushed.tagged)]).packages(), ["linux"]);
}

#[test]
fn an_unusable_image_is_refused_with_the_cause() {
    let good = Layer::new().file("configs/a.json", package("a").repeat(100));
    let yaml = "schema: olm.package\nname: a\n---\nschema: olm.package\nname: [b]\n";
    for (name, image, cause) in [
        ("unlabelled", Image::new([good.clone()]), "lacks the label"),
        ("elsewhere", Image::catalog([Layer::new().file("other/a.json", "")]), "no directory \"/configs\""),
        ("cut-tar", Image::catalog([Layer::verbatim(&good.tar()[..1000])]), "truncated"),
        ("cut-gzip", Image::catalog([Layer::verbatim(&good.stored()[..60])]), "corrupt"),
        (
            "blob",
            Image::catalog([Layer::new().file("configs/p/c.yaml", yaml)]),
            "p/c.yaml, line 4: \"name\" must be a string",
        ),
    ] {
        let refusal = Serve::refusal(NO_FILES, &[&source(name, &image)]);
        assert!(refusal.contains(cause), "{name}: {refusal}");
    }
}
