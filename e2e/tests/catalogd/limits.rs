//! Each limit refuses by name, and bounds memory.

use olm_e2e::{Layer, Registry, json};

use crate::{
    fixtures::{bulky, image_of, package},
    serve::Serve,
};

fn blob_of(bytes: usize) -> String {
    format!("{{\"schema\":\"olm.package\",\"name\":\"big\",\"data\":\"{}\"}}\n", "x".repeat(bytes))
}

fn alias_bomb(levels: usize) -> String {
    let level = |n: usize| format!("l{}: &l{0} [{}]\n", n + 1, vec![format!("*l{n}"); 9].join(", "));
    format!("l0: &l0 {}\n{}", "x".repeat(1000), (0..levels).map(level).collect::<String>())
}

#[test]
fn past_each_limit_the_refusal_names_it() {
    let many = |count, content: &str| Layer::of((0..count).map(|n| (format!("{n}.yaml"), content))).stored();
    let linked =
        (0..40).fold(Layer::new().file("a", bulky("a", 1)), |layer, n| layer.symlink(&format!("l{n}"), "a"));
    let packages = |count| (0..count).map(|n| package(&format!("p{n}"))).collect::<String>();
    let channel =
        json!({"schema": "olm.channel", "package": "a", "name": "s", "entries": vec![json!({}); 1000]});
    for (file, content, flag, cause) in [
        ("c.json", blob_of(63 << 20).into_bytes(), "-v0", "blob limit of 16 MiB (--max-blob-size)"),
        // Their entries fit, and their summaries do not.
        ("c.json", packages(150).into(), "--max-index-size=64Ki", "--max-index-size"),
        ("c.json", format!("{}{channel}", package("a")).into(), "--max-index-size=64Ki", "--max-index-size"),
        ("c.json", blob_of(2 << 20).into_bytes(), "--max-blob-size=1Mi", "--max-blob-size"),
        ("c.yaml", alias_bomb(12).into(), "--max-blob-size=8Mi", "aliases expand"),
        ("c.json", format!("{{\"a\":{}", "[".repeat(100_000)).into(), "-v0", "nesting limit of 512"),
        ("c.json", bulky("a", 20).into(), "--max-catalog-size=1Mi", "--max-catalog-size"),
        ("c.tgz", many(20, &bulky("a", 1)), "--max-catalog-size=1Mi", "--max-catalog-size"),
        ("c.tgz", many(20, &alias_bomb(2)), "--max-catalog-size=1Mi", "--max-catalog-size"),
        ("c.tgz", linked.stored(), "--max-catalog-size=1Mi", "--max-catalog-size"),
        ("c.json", "{}".repeat(10_000).into(), "--max-index-size=64Ki", "--max-index-size"),
        ("c.tgz", many(1000, ""), "--max-index-size=64Ki", "--max-index-size"),
    ] {
        let refusal = Serve::refusal(&[(file, content)], &[&format!("c={file}"), flag]);
        assert!(refusal.contains(cause), "{file} with {flag}: {refusal}");
    }
}

#[test]
fn a_catalog_that_does_not_fit_beside_the_others_waits_for_room() {
    let blobs = |name: &str| package(name) + &format!("{{\"name\":\"{name}\"}}").repeat(3400);
    let files = [("a.json", blobs("a")), ("b.json", blobs("b")), ("c.json", package("old"))];
    let flags = ["a=a.json", "b=b.json", "c=c.json", "--max-index-size=1Mi", "--max-total-index-size=2560Ki"];
    let serve = Serve::start(&files, &flags);
    serve.write("c.json", blobs("new") + &"{}".repeat(500));
    serve.wait_logs("--max-total-index-size");
    assert_eq!(serve.packages(), ["old"]);
    serve.write("a.json", package("a"));
    serve.wait_serves(&["new"]);
}

#[test]
fn the_memory_of_a_large_ingest_is_given_back() {
    let serve = Serve::start(&[("c.json", package("a"))], &["c=c.json"]);
    let anonymous_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", serve.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    };
    let before = anonymous_kib();
    let blobs: String = (0..2000).map(|n| format!("{{\"name\":\"{n}{}\"}}", "x".repeat(10_000))).collect();
    serve.write("c.json", package("large") + &blobs);
    serve.wait_serves(&["large"]);
    assert!(anonymous_kib() > before + 16_000);
    serve.write("c.json", package("small"));
    serve.wait_serves(&["small"]);
    serve.wait_until("the memory to be given back", || anonymous_kib() < before + 4000);
}

#[test]
fn a_manifest_past_its_limit_is_refused() {
    let pushed = Registry::shared().push("limits/manifest:1", &image_of(&package("a")));
    let refusal =
        Serve::refusal(&[("unused", "")], &[&format!("c={}", pushed.tagged), "--max-manifest-size=100"]);
    assert!(refusal.contains("the manifest is larger than the limit of 100 bytes"), "{refusal}");
}

#[test]
fn a_blob_between_the_ordinary_and_the_limit_is_served_once_in_its_place() {
    let serve =
        Serve::start(&[("c.json", [package("a"), blob_of(5 << 20), package("z")].concat())], &["c=c.json"]);
    assert_eq!(serve.packages(), ["a", "big", "z"]);
}

#[test]
fn many_catalogs_at_the_limit_take_little_more_memory_than_one() {
    const LIMIT: u64 = 24 << 20;
    let peak = |catalogs: usize| {
        let names: Vec<_> = (0..catalogs).map(|n| format!("c{n}")).collect();
        let files: Vec<_> = names.iter().map(|name| (name.as_str(), Layer::new().stored())).collect();
        let mut arguments: Vec<_> = names.iter().map(|name| format!("{name}={name}")).collect();
        arguments.push(format!("--max-blob-size={LIMIT}"));
        let serve = Serve::start(&files, &arguments.iter().map(String::as_str).collect::<Vec<_>>());
        let oversized = Layer::new().file("c.json", blob_of(2 * LIMIT as usize)).stored();
        names.iter().for_each(|name| serve.write(name, &oversized));
        serve.wait_until("every refusal", || serve.log().matches("--max-blob-size").count() >= catalogs);
        serve.peak_bytes()
    };
    let (one, eight) = (peak(1), peak(8));
    assert!(eight < one + LIMIT, "one catalog took {one} bytes, and eight took {eight}");
}

#[test]
fn an_answer_of_many_scattered_blobs_is_whole() {
    let blob = |n: usize| format!("{{\"name\":\"{n}\",\"package\":\"p{}\"}}\n", n % 2);
    let serve = Serve::start(&[("c.json", (0..20_000).map(blob).collect::<String>())], &["c=c.json"]);
    let even: String = (0..20_000).step_by(2).map(blob).collect();
    for route in ["metas?package=p0", "packages/p0"] {
        assert!(serve.get(route).text() == even, "{route}");
    }
}
