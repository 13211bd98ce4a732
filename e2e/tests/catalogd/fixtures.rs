//! Small catalogs, and ways to look at what is served of them.

use std::{fs, io::Read, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{Image, Layer, Reply, Value, json, json_lines};
use olm_image::Digest;

pub const ICON: &str = "<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>";

/// A file with one bare package.
pub fn package(name: &str) -> String {
    json_lines(&[json!({"schema": "olm.package", "name": name})])
}

/// A file of one package and this many blobs of 64 KiB, which compress only to half.
pub fn bulky(name: &str, blobs: usize) -> String {
    let noise = |n| (0..1024).map(move |m| Digest::of(format!("{name}{n} {m}").as_bytes()).hex().to_owned());
    let blob = |n| {
        let data: String = noise(n).collect();
        format!("{{\"data\":\"{data}\",\"name\":\"b{n}\",\"package\":\"{name}\",\"schema\":\"bulk\"}}\n")
    };
    format!("{{\"name\":\"{name}\",\"schema\":\"olm.package\"}}\n")
        + &(0..blobs).map(blob).collect::<String>()
}

pub fn image_of(file: &str) -> Image {
    Image::catalog([Layer::new().file("configs/catalog.json", file)])
}

/// A package with an icon, a channel, and a bundle for each version.
pub fn operator(name: &str, about: &str, versions: &[&str]) -> String {
    let bundle_name = |version: &str| format!("{name}.v{version}");
    let entry = |(n, version): (usize, &&str)| match n {
        0 => json!({"name": bundle_name(version)}),
        _ => json!({"name": bundle_name(version), "replaces": bundle_name(versions[n - 1])}),
    };
    let icon = json!({"mediatype": "image/svg+xml", "base64data": BASE64_STANDARD.encode(ICON)});
    let entries: Vec<_> = versions.iter().enumerate().map(entry).collect();
    let mut blobs = vec![
        json!({"schema": "olm.package", "name": name, "defaultChannel": "stable", "icon": icon}),
        json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries}),
    ];
    blobs.extend(versions.iter().map(|version| {
        let metadata = json!({"displayName": name.to_uppercase(), "description": format!("{about}\n\n{}", "More. ".repeat(200))});
        let properties = json!([
            {"type": "olm.package", "value": {"packageName": name, "version": version}},
            {"type": "olm.gvk", "value": {"group": format!("{name}.example.com"), "version": "v1", "kind": "Kite"}},
            {"type": "olm.label", "value": {"label": if version.starts_with('1') { "lts" } else { "fast" }}},
            {"type": "example.note", "value": "Long enough to be worth compressing. ".repeat(10)},
            {"type": "olm.csv.metadata", "value": metadata},
        ]);
        let (bundle, image) = (bundle_name(version), format!("registry.invalid/{name}:{version}"));
        json!({"schema": "olm.bundle", "package": name, "name": bundle, "image": image, "properties": properties})
    }));
    json_lines(&blobs)
}

/// The names of the blobs in a reply, or nothing if it is a refusal.
pub fn names(reply: &Reply) -> Vec<String> {
    if reply.status == 200 { column(&reply.json_lines(), "name") } else { Vec::new() }
}

pub fn column(rows: &[Value], key: &str) -> Vec<String> {
    rows.iter().map(|row| row[key].as_str().unwrap_or_default().to_owned()).collect()
}

/// Reads one gzip member or zstd frame only, as some clients do.
pub fn decoded(reply: &Reply) -> Vec<u8> {
    let (body, mut plain) = (&reply.body[..], Vec::new());
    let read = match reply.header("content-encoding") {
        "gzip" => flate2::read::GzDecoder::new(body).read_to_end(&mut plain),
        "zstd" => zstd::Decoder::new(body).and_then(|decoder| decoder.single_frame().read_to_end(&mut plain)),
        _ => return body.to_vec(),
    };
    read.expect("the body is in the encoding that it names");
    plain
}

/// The names in a directory, sorted.
pub fn listing(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).expect("the directory is readable").flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}
