//! Clients that are slow, stuck or overtaken by an update.

use std::{
    fs,
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use olm_e2e::{block_on, certificates, client, json};
use olm_service::tls::Profile;
use rustls::{
    ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{
    fixtures::{listing, package},
    serve::{Serve, TOKEN},
};

/// More than the kernel buffers on both ends of a connection.
fn large(name: &str) -> String {
    format!("{{\"data\":\"{}\",\"name\":\"{name}\"}}\n", "x".repeat(1 << 20)).repeat(24)
}

/// Connects, sends these bytes, and reads nothing.
pub fn send(serve: &Serve, bytes: &str) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    let ca = fs::read(&certificates().ca).expect("the CA is readable");
    roots.add_parsable_certificates(CertificateDer::from_pem_slice(&ca));
    let config = Profile::default().client().expect("TLS can be set up").with_root_certificates(roots);
    let name = "localhost".try_into().expect("it is a host name");
    let tls = ClientConnection::new(Arc::new(config.with_no_client_auth()), name).expect("TLS can be set up");
    let socket = TcpStream::connect(("127.0.0.1", serve.port)).expect("the server listens");
    socket.set_read_timeout(Some(Duration::from_secs(90))).expect("a timeout can be set");
    let mut stream = StreamOwned::new(tls, socket);
    stream.write_all(bytes.as_bytes()).expect("the server accepts the connection");
    stream
}

pub fn head(method: &str, route: &str) -> String {
    format!(
        "{method} /catalogs/c/api/v1/{route} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    )
}

/// What arrives until the server ends the connection, as it must.
fn rest_of(mut stream: impl Read) -> Vec<u8> {
    let mut received = Vec::new();
    let ended = stream.read_to_end(&mut received).map_err(|error| error.kind());
    assert!(!matches!(ended, Err(ErrorKind::WouldBlock | ErrorKind::TimedOut)), "the connection stayed open");
    received
}

#[test]
fn a_download_in_flight_finishes_on_the_content_that_it_began_with() {
    let old = large("old");
    let serve = Serve::start(&[("c.json", &old)], &["c=c.json", "--client-timeout=5m"]);
    let response =
        block_on(async { client().get(serve.url("c", "all")).bearer_auth(TOKEN).send().await }).unwrap();
    serve.write("c.json", package("new"));
    serve.wait_serves(&["new"]);
    serve.wait_until("the old files to be deleted", || listing(&serve.path("cache/v1/content")).len() == 1);
    assert!(block_on(response.bytes()).unwrap() == old);
}

#[test]
fn clients_that_do_not_read_hold_little_memory_delay_nobody_and_are_dropped() {
    const CLIENTS: usize = 16;
    let content = large("a") + &package("small");
    let serve = Serve::start(&[("c.json", &content)], &["c=c.json", "--client-timeout=5s", "-v2"]);
    let before = serve.peak_bytes();
    let stuck: Vec<_> = (0..CLIENTS).map(|_| send(&serve, &(head("GET", "all") + "\r\n"))).collect();
    assert_eq!(serve.packages(), ["small"]);
    serve.wait_until("all to be dropped", || serve.log().matches("stopped reading").count() >= CLIENTS);
    assert!(serve.peak_bytes().saturating_sub(before) < content.len() as u64);
    assert!(stuck.into_iter().all(|stream| rest_of(stream).len() < content.len()));
}

#[test]
fn a_client_that_does_not_read_over_http2_is_dropped_too() {
    let serve = Serve::start(&[("c.json", large("a"))], &["c=c.json", "--client-timeout=2s", "-v2"]);
    let ca = reqwest::Certificate::from_pem(&fs::read(&certificates().ca).unwrap());
    let client = reqwest::Client::builder().tls_certs_only(ca).no_proxy().build().unwrap();
    let reply =
        block_on(async { client.get(serve.url("c", "all")).bearer_auth(TOKEN).send().await }).unwrap();
    assert_eq!(reply.version(), reqwest::Version::HTTP_2);
    serve.wait_logs("stopped reading");
}

#[test]
fn unread_icons_hold_no_copies() {
    const ICON_BYTES: usize = 3 << 20;
    let icon = json!({"mediatype": "image/png", "base64data": "AAAA".repeat(ICON_BYTES / 3)});
    let blob = json!({"schema": "olm.package", "name": "a", "icon": icon}).to_string();
    let serve = Serve::start(&[("c.json", blob)], &["c=c.json", "--client-timeout=5m"]);
    let ca = reqwest::Certificate::from_pem(&fs::read(&certificates().ca).unwrap());
    let client = reqwest::Client::builder().tls_certs_only(ca).no_proxy().build().unwrap();
    let ask =
        || block_on(async { client.get(serve.url("c", "packages/a/icon")).bearer_auth(TOKEN).send().await });
    assert_eq!(block_on(ask().unwrap().bytes()).unwrap(), vec![0; ICON_BYTES]);
    let before = serve.peak_bytes();
    let unread: Vec<_> = (0..24).map(|_| ask().unwrap()).collect();
    assert!(unread.iter().all(|reply| reply.status() == 200));
    assert!(serve.peak_bytes().saturating_sub(before) < 12 * ICON_BYTES as u64);
}

#[test]
fn a_request_that_never_ends_is_dropped() {
    let serve = Serve::start(&[("c.json", package("a"))], &["c=c.json", "--client-timeout=5s"]);
    let silent = TcpStream::connect(("127.0.0.1", serve.port)).unwrap();
    silent.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let in_the_head = send(&serve, &head("GET", "all"));
    let in_the_body = send(&serve, &(head("POST", "graphql") + "Content-Length: 100\r\n\r\n{"));
    assert_eq!(serve.packages(), ["a"]);
    assert_eq!(rest_of(silent), b"");
    assert!(!rest_of(in_the_head).starts_with(b"HTTP/1.1 200"));
    assert!(rest_of(in_the_body).starts_with(b"HTTP/1.1 408"));
}
