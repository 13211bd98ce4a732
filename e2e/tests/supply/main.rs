//! Where content comes from, and who may supply it: credentials, mirrors, signatures and the kinds of source.

mod catalogs;
mod charts;
mod cosign;
mod extensions;
mod gate;
mod logins;
mod routes;
mod secrets;
mod signatures;

use olm_e2e::{Image, Layer, Value, World, block_on, certificates, json};
use olm_image::{Files, Limits, Puller, PullerOptions, SettingsFile};

/// Options that no file of this machine bears on. `directory` may hold a registries.conf and a policy.json.
fn options(directory: &tempfile::TempDir) -> PullerOptions {
    PullerOptions {
        ca_dir: Some(certificates().ca_dir.clone()),
        registries_conf: SettingsFile::IfPresent(directory.path().join("registries.conf")),
        policy: SettingsFile::IfPresent(directory.path().join("policy.json")),
        retries: 0,
        ..PullerOptions::default()
    }
}

fn pull(puller: &Puller, reference: &str) -> Result<Files, String> {
    let reference = reference.parse().expect("the reference is usable");
    block_on(puller.pull_files(&reference, Limits::default())).map_err(|error| error.to_string())
}

fn one_file(content: &str) -> Image {
    Image::new([Layer::new().file("file", content)])
}

#[track_caller]
fn assert_refused(outcome: Result<Files, String>, says: &str) {
    let message = outcome.expect_err("the pull is refused");
    assert!(message.contains(says), "{message}");
}

fn package(name: &str) -> Value {
    json!({"schema": "olm.package", "name": name})
}

/// The names of the blobs that a catalog serves.
fn served(world: &World, catalog: &str) -> Vec<String> {
    let reply = world.fetch(catalog, "all").send();
    let blobs = if reply.status == 200 { reply.json_lines() } else { Vec::new() };
    blobs.iter().filter_map(|blob| Some(blob["name"].as_str()?.to_owned())).collect()
}

/// Makes a manifest that of an artifact as `oras push` writes it, with a title for each layer.
fn as_artifact(manifest: &mut Value, titles: &[&str]) {
    manifest["config"]["mediaType"] = "application/vnd.oci.empty.v1+json".into();
    for (index, title) in titles.iter().enumerate() {
        manifest["layers"][index]["annotations"] = json!({"org.opencontainers.image.title": title});
    }
}
