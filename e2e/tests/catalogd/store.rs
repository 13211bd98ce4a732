//! The store through crashes, damage and a full disk.

use std::fs;

use olm_e2e::{Fault, Registry, World};
use olm_image::Digest;

use crate::{
    fixtures::{bulky, decoded, image_of, listing, package},
    serve::Serve,
};

fn content_directory(serve: &Serve) -> std::path::PathBuf {
    serve.path("cache/v1/content").join(Digest::of(&serve.get("all").body).hex())
}

#[test]
fn equal_content_is_stored_once_and_replaced_content_is_collected() {
    let serve =
        Serve::start(&[("c.json", package("a")), ("d.json", package("a"))], &["c=c.json", "d=d.json"]);
    let stored = || listing(&serve.path("cache/v1/content")).len();
    assert_eq!(stored(), 1);
    serve.write("c.json", package("b"));
    serve.wait_serves(&["b"]);
    assert_eq!(stored(), 2);
    serve.write("d.json", package("b"));
    serve.wait_until("the old content to go", || stored() == 1);
}

#[test]
fn a_changed_byte_in_any_stored_file_is_never_served() {
    let content = bulky("a", 2);
    let serve = Serve::start(&[("c.json", &content)], &["c=c.json"]);
    let check = || {
        for encoding in ["identity", "gzip", "zstd"] {
            assert!(
                decoded(&serve.request("all").header("accept-encoding", encoding).send())
                    == content.as_bytes()
            );
        }
        assert_eq!(serve.packages(), ["a"]);
        assert_eq!(serve.get("packages").json()["packages"][0]["name"], "a");
    };
    check();
    let directory = content_directory(&serve);
    let files: Vec<_> = listing(&directory).iter().map(|name| directory.join(name)).collect();
    assert_eq!(files.len(), 5);
    for file in files.into_iter().chain([serve.path("cache/v1/catalogs/c")]) {
        serve.kill();
        let mut bytes = fs::read(&file).unwrap();
        bytes[40] ^= 1;
        fs::write(&file, bytes).unwrap();
        serve.restart();
        check();
    }
}

#[test]
fn content_that_is_cut_short_while_serving_is_rebuilt() {
    let content = bulky("a", 2);
    let serve = Serve::start(&[("c.json", &content)], &["c=c.json", "--reload-interval=1h"]);
    fs::write(content_directory(&serve).join("all.jsonl"), &content[..1000]).unwrap();
    serve.wait_until("the content to be rebuilt", || match serve.request("all").try_send() {
        Ok(reply) if reply.status == 200 => {
            assert!(reply.body == content, "damaged content passed for whole");
            true
        }
        _ => false,
    });
}

#[test]
fn damage_that_no_request_runs_into_is_found_by_the_periodic_check() {
    let world = World::builder().without_controller().catalogd_flags(&["--gc-interval=100ms"]).start();
    world.serve("c", &image_of(&bulky("a", 1)));
    let content = world.fetch("c", "all").send().body;
    let file = world.catalogd.cache.join("v1/content").join(Digest::of(&content).hex()).join("all.jsonl");
    fs::write(&file, content.to_ascii_uppercase()).unwrap();
    world.catalogd.wait_until("the file to be rebuilt", || fs::read(&file).is_ok_and(|now| now == content));

    let compressed = || world.fetch("c", "all").header("accept-encoding", "gzip").send().body;
    let (intact, directory) = (compressed(), file.parent().unwrap());
    let form = listing(directory).into_iter().find(|name| name.starts_with("gzip.")).unwrap();
    fs::write(directory.join(form), vec![0; intact.len()]).unwrap();
    world.catalogd.wait_until("the form to be made again", || compressed() == intact);
}

#[test]
fn another_format_is_dropped_and_other_peoples_files_are_not() {
    let others = ["cache/v0/catalogs/c", "cache/v0/content/x", "cache/v2/notes.txt", "cache/notes.txt"];
    let files = [&[("c.json", package("a"))][..], &others.map(|path| (path, String::new()))].concat();
    let serve = Serve::start(&files, &["c=c.json"]);
    assert_eq!(listing(&serve.path("cache")), ["lock", "notes.txt", "v1", "v2"]);
}

#[test]
fn an_update_works_after_the_store_was_deleted_under_the_server() {
    let serve = Serve::start(&[("c.json", package("a"))], &["c=c.json"]);
    fs::rename(serve.path("cache/v1"), serve.path("trash")).unwrap();
    assert_eq!(serve.packages(), ["a"]);
    serve.write("c.json", package("b"));
    serve.wait_serves(&["b"]);
}

#[test]
fn two_servers_cannot_share_a_store() {
    let first = Serve::start(&[("c.json", package("a"))], &["c=c.json"]);
    let cache = format!("--cache-dir={}", first.path("cache").display());
    assert!(Serve::refusal(&[("c.json", package("b"))], &["c=c.json", &cache]).contains("another catalogd"));
    assert_eq!(first.packages(), ["a"]);
}

#[test]
fn after_kill_9_during_an_ingest_the_old_content_is_served_without_the_registry() {
    let registry = Registry::private();
    let source = format!("c={}", registry.push("killed:latest", &image_of(&package("old"))).tagged);
    let serve = Serve::start(&[("unused", "")], &[&source, "--poll-interval=50ms"]);
    let layer = registry.push("killed:next", &image_of(&bulky("new", 32))).layers.remove(0);
    registry.fail(&layer, Fault::StallMidway);
    registry.push("killed:latest", &image_of(&bulky("new", 32)));
    serve.wait_until("the download to begin", || !registry.requests(&layer).is_empty());
    assert_eq!(serve.packages(), ["old"]);
    serve.kill();
    registry.stop();
    serve.write("cache/v1/scratch/.tmp1/all.jsonl", "half a draft");
    serve.restart();
    assert_eq!(serve.packages(), ["old"]);
    assert!(!serve.path("cache/v1/scratch/.tmp1").exists());
    registry.heal(&layer);
    registry.start();
    serve.wait_serves(&["new"]);
}

#[test]
fn what_is_stored_does_not_stand_in_for_another_image() {
    let (registry, cache) = (Registry::shared(), olm_e2e::scratch_dir("cache"));
    let first = registry.push("swapped:1", &image_of(&package("first"))).tagged;
    let start = |image: &str| {
        let mut command = std::process::Command::new(olm_e2e::tools::binary("catalogd"));
        command
            .args(["serve", &format!("c={image}"), "--listen=127.0.0.1:0"])
            .arg("--cache-dir")
            .arg(cache.path());
        command.arg("--pull-cas-dir").arg(&olm_e2e::certificates().ca_dir);
        let log = tempfile::NamedTempFile::new_in(cache.path()).unwrap().into_temp_path().keep().unwrap();
        let process = olm_e2e::Process::spawn(command, &log);
        olm_e2e::until_some("a verdict", || {
            Some(process.log()).filter(|log| log.contains("curl ") || log.contains("not found"))
        })
    };
    assert!(start(&first).contains("curl "));
    assert!(!start(&first.replace("swapped:1", "swapped:typo")).contains("curl "));
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_the_old_content_stays_and_the_new_follows_when_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let old = bulky("old", 16);
    let serve = Serve::start(&[("c.json", &old)], &["c=c.json"]);
    let room = |bytes| {
        let limit = Rlimit { current: bytes, maximum: None };
        prlimit(Pid::from_raw(serve.pid().cast_signed()), Resource::Fsize, limit).unwrap()
    };
    room(Some(100_000));
    serve.write("c.json", bulky("new", 16));
    serve.wait_logs("cannot write to the cache directory");
    for route in ["all", "packages/old"] {
        assert!(decoded(&serve.request(route).header("accept-encoding", "gzip").send()) == old.as_bytes());
    }
    room(None);
    serve.wait_serves(&["new"]);
}
