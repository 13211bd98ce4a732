//! The way to a registry: mirrors, blocks and proxies.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::mpsc,
    thread,
};

use olm_e2e::{Image, Process, Registry, certificates, scratch_dir, tools::binary};
use olm_image::{CacheOptions, Puller, PullerOptions};

use crate::{
    assert_refused,
    gate::{self, Gate},
    one_file, options, package, pull,
};

#[test]
fn mirrors_are_tried_in_order_and_the_source_gets_no_request_for_what_they_have() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let (source, plain) = (Gate::new(registry, gate::open), Gate::with_tls(registry, None, gate::open));
    let puller = Puller::new(options(&settings)).unwrap();
    registry.push("copy/app:1", &one_file("mirrored"));
    registry.push("origin/app:2", &one_file("original"));
    let conf = format!(
        "[[registry]]\nlocation = '{}/origin'\n[[registry.mirror]]\nlocation = '{}/empty'\n\
         [[registry.mirror]]\nlocation = '{}/copy'\ninsecure = true\npull-from-mirror = 'tag-only'",
        source.host, registry.host, plain.host
    );
    fs::create_dir(settings.path().join("registries.conf.d")).unwrap();
    fs::write(settings.path().join("registries.conf.d/mirrors.conf"), conf).unwrap();

    assert_eq!(pull(&puller, &source.to("r/origin/app:1")).unwrap()["file"], b"mirrored");
    assert!(source.seen().is_empty());
    assert_eq!(registry.requests("/v2/empty/").len(), 1);
    assert_eq!(pull(&puller, &source.to("r/origin/app:2")).unwrap()["file"], b"original");
    assert_refused(pull(&puller, &source.to("r/origin/app:3")), &format!("at {}: not found", plain.host));
}

#[test]
fn a_block_or_a_broken_file_refuses_even_what_is_cached() {
    let (registry, settings) = (Registry::shared(), scratch_dir("settings"));
    let cache = Some(CacheOptions { directory: settings.path().join("cache"), max_bytes: 1 << 20 });
    let puller = Puller::new(PullerOptions { cache, ..options(&settings) }).unwrap();
    let image = registry.push("blocked:1", &one_file("x")).pinned;
    pull(&puller, &image).unwrap();
    let block = format!("[[registry]]\nlocation = '{}'\nblocked = true", registry.host);
    for (conf, says) in [(block.as_str(), "is blocked by registries.conf"), ("\n[[registry", "line 2")] {
        fs::write(settings.path().join("registries.conf"), conf).unwrap();
        assert_refused(pull(&puller, &image), says);
    }
}

/// A proxy that leads to `registry` alone. It gives its URL, and the first line of each request.
fn proxy(registry: &'static Registry) -> io::Result<(String, mpsc::Receiver<String>)> {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0")?, mpsc::channel());
    let url = format!("http://{}", listener.local_addr()?);
    let tunnel = move |mut client: TcpStream| {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let _ = sender.send(head.first().cloned().unwrap_or_default());
        let server = TcpStream::connect(&registry.host)?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            thread::spawn(move || io::copy(&mut from, &mut to));
        }
        io::Result::Ok(())
    };
    thread::spawn(move || listener.incoming().try_for_each(|client| tunnel(client?)));
    Ok((url, requests))
}

#[test]
fn https_proxy_is_used_except_for_this_machine() {
    let registry = Registry::shared();
    let local = registry.push("proxied:1", &Image::of_blobs(&[package("a")])).tagged;
    // Only the proxy knows this name, which the registry's certificate lacks.
    let remote = local.replace(&registry.host, "registry.invalid");
    for (image, expected) in
        [(remote, Some("CONNECT registry.invalid:443 HTTP/1.1".to_owned())), (local, None)]
    {
        let ((url, requests), directory) = (proxy(registry).unwrap(), scratch_dir("proxied"));
        let conf = directory.path().join("registries.conf");
        fs::write(&conf, "[[registry]]\nlocation = 'registry.invalid'\ninsecure = true").unwrap();
        let mut command = Command::new(binary("catalogd"));
        command.args(["serve", &format!("c={image}"), "--listen=127.0.0.1:0", "--pull-cas-dir"]);
        command.arg(&certificates().ca_dir).env_clear().env("TMPDIR", directory.path());
        command.env("HTTPS_PROXY", url).env("NO_PROXY", "registry.invalid:5000,");
        command.env("CONTAINERS_REGISTRIES_CONF", conf);
        let catalogd = Process::spawn(command, &directory.path().join("log"));
        catalogd.wait_until("the catalog to load", || catalogd.log().contains("curl"));
        assert_eq!(requests.try_recv().ok(), expected);
    }
}
