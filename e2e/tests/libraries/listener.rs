//! The TLS listener: protocols, profiles, reloading, slow clients and shutdown.

use std::{
    fs,
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{Router, body::Body, http::StatusCode, routing::get};
use clap::Parser;
use olm_e2e::{Request, block_on, certificates, scratch_dir, stays, until};
use olm_service::{
    listener::{Limits, Listener},
    pki,
    tls::{Identity, Profile, ProfileFlags},
};
use rustls::{ClientConfig, ServerConfig, pki_types::pem::PemObject};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const BRIEF: Duration = Duration::from_millis(300);
const FOREVER: Duration = Duration::from_secs(3600);
const LAX: Limits = Limits {
    connections: 100,
    requests: 100,
    handshake: FOREVER,
    header_read: FOREVER,
    stalled_write: FOREVER,
    idle: FOREVER,
    drain: FOREVER,
};

pub struct Running {
    pub url: String,
    address: SocketAddr,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

pub fn serve(router: Router, limits: Limits) -> Running {
    serve_with(router, limits, Profile::default().server(identity()).expect("the default profile works"))
}

fn identity() -> Arc<Identity> {
    block_on(Identity::from_files(&certificates().cert, &certificates().key)).expect("the certificate loads")
}

fn serve_with(router: Router, limits: Limits, tls: Arc<ServerConfig>) -> Running {
    block_on(async {
        let listener =
            Listener::bind(&"127.0.0.1:0".parse().expect("it is an address")).await.expect("a port is free");
        let (address, stop) = (listener.address(), CancellationToken::new());
        let task = tokio::spawn(listener.tls(tls).limits(limits).serve(router, stop.clone()));
        Running { url: format!("https://{address}"), address, stop, task }
    })
}

fn hello() -> Router {
    let endless =
        async || Body::from_stream(futures::stream::repeat_with(|| io::Result::Ok(vec![0u8; 1 << 16])));
    Router::new()
        .route("/", get("hello"))
        .route("/endless", get(endless))
        .fallback((StatusCode::UNAUTHORIZED, "no"))
}

fn tcp(server: &Running) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(server.address)?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    Ok(socket)
}

fn handshake(
    server: &Running,
    ca: &[u8],
    version: &'static rustls::SupportedProtocolVersion,
) -> io::Result<impl Read + Write + use<>> {
    handshake_for(server, ca, version, b"http/1.1")
}

fn handshake_for(
    server: &Running,
    ca: &[u8],
    version: &'static rustls::SupportedProtocolVersion,
    protocol: &[u8],
) -> io::Result<impl Read + Write + use<>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(PemObject::pem_slice_iter(ca).flatten());
    let mut config =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_protocol_versions(&[version])
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    let mut connection = rustls::ClientConnection::new(Arc::new(config), server.address.ip().into())
        .map_err(io::Error::other)?;
    let mut socket = tcp(server)?;
    connection.complete_io(&mut socket)?;
    Ok(rustls::StreamOwned::new(connection, socket))
}

fn send(server: &Running, text: &str) -> io::Result<impl Read + use<>> {
    let mut stream = handshake(server, &fs::read(&certificates().ca)?, &rustls::version::TLS13)?;
    stream.write_all(text.as_bytes())?;
    Ok(stream)
}

/// An HTTP/2 connection that allows the server no byte of any body.
struct Http2<S>(S);

const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;

fn http2(server: &Running) -> io::Result<Http2<impl Read + Write + use<>>> {
    let mut stream = handshake_for(server, &fs::read(&certificates().ca)?, &rustls::version::TLS13, b"h2")?;
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")?;
    let mut connection = Http2(stream);
    let no_window = [0, 4, 0, 0, 0, 0];
    connection.send(SETTINGS, 0, 0, &no_window)?;
    Ok(connection)
}

impl<S: Read + Write> Http2<S> {
    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> io::Result<()> {
        self.0.write_all(
            &[&[0, 0, payload.len() as u8, kind, flags], &stream.to_be_bytes()[..], payload].concat(),
        )
    }

    /// The flags and the payload of the next frame of this kind.
    fn next(&mut self, kind: u8) -> io::Result<(u8, Vec<u8>)> {
        loop {
            let mut head = [0; 9];
            self.0.read_exact(&mut head)?;
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            self.0.read_exact(&mut payload)?;
            if head[3] == kind {
                return Ok((head[4], payload));
            }
        }
    }

    fn ping(&mut self) -> io::Result<()> {
        self.send(PING, 0, 0, b"12345678")?;
        self.next(PING).map(drop)
    }

    /// Whether the reply is a 200, and whether it has a body.
    fn get(&mut self, stream: u32, path: &str) -> io::Result<(bool, bool)> {
        // In HPACK's static table, 2 is GET, 7 is https, 4 is :path and 8 is status 200.
        self.send(HEADERS, 5, stream, &[&[0x82, 0x87, 4, path.len() as u8], path.as_bytes()].concat())?;
        self.next(HEADERS).map(|(flags, head)| (head[0] == 0x88, flags & 1 == 0))
    }
}

fn is_closed_by_server(mut stream: impl Read) -> bool {
    !io::copy(&mut stream, &mut io::sink()).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

#[test]
fn both_http_versions_are_served() {
    let server = serve(hello(), LAX);
    assert_eq!(Request::get(&server.url).send().text(), "hello");
    let ca = reqwest::Certificate::from_pem(&fs::read(&certificates().ca).unwrap());
    let client = reqwest::Client::builder().tls_certs_only(ca).no_proxy().build().unwrap();
    let response = block_on(async { client.get(&server.url).send().await }).unwrap();
    assert_eq!(response.version(), reqwest::Version::HTTP_2);
    assert_eq!(block_on(response.text()).unwrap(), "hello");
}

#[test]
fn a_profile_decides_which_versions_connect() {
    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        flags: ProfileFlags,
    }
    let ca = fs::read(&certificates().ca).unwrap();
    let custom = |cipher| format!("--tls-profile=custom --tls-custom-ciphers={cipher}");
    for (flags, speaks_tls12) in [
        ("--tls-profile=intermediate", true),
        ("--tls-profile=old", true),
        ("--tls-profile=modern", false),
        ("--tls-profile=custom --tls-custom-version=TLSv1.3 --tls-custom-curves=prime256v1", false),
        (&custom("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"), true),
        // The certificate's key is not RSA.
        (&custom("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"), false),
    ] {
        let profile = Cli::parse_from(["test"].into_iter().chain(flags.split(' '))).flags.profile().unwrap();
        let server = serve_with(hello(), LAX, profile.server(identity()).unwrap());
        assert!(handshake(&server, &ca, &rustls::version::TLS13).is_ok(), "{flags}");
        assert_eq!(handshake(&server, &ca, &rustls::version::TLS12).is_ok(), speaks_tls12, "{flags}");
    }
}

#[test]
fn a_new_certificate_is_served_once_its_key_has_arrived_too() {
    let directory = scratch_dir("reload");
    let [old, new] = [(); 2].map(|()| pki::issue(&["127.0.0.1".into()], FOREVER, SystemTime::now()).unwrap());
    let place = |data: &pki::Data, name: &str| {
        fs::write(directory.path().join(name), &data[name]).unwrap();
        directory.path().join(name)
    };
    let identity = block_on(Identity::from_files(&place(&old, "tls.crt"), &place(&old, "tls.key"))).unwrap();
    let server = serve_with(hello(), LAX, Profile::default().server(identity).unwrap());
    let trusts = |data: &pki::Data| handshake(&server, &data["ca.crt"], &rustls::version::TLS13).is_ok();

    place(&new, "tls.crt");
    stays("the old pair is served", || trusts(&old));
    place(&new, "tls.key");
    until("the new pair is served", || trusts(&new));
}

#[test]
fn clients_that_never_finish_are_cut_off() {
    assert!(is_closed_by_server(tcp(&serve(hello(), Limits { handshake: BRIEF, ..LAX })).unwrap()));
    let server = serve(hello(), Limits { header_read: BRIEF * 10, ..LAX });
    assert!(is_closed_by_server(send(&server, "GET / HT").unwrap()));

    let server = serve(Router::new().fallback(async |body: String| body), Limits { idle: BRIEF * 10, ..LAX });
    assert!(is_closed_by_server(
        send(&server, "POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\nabc").unwrap()
    ));
}

#[test]
fn a_client_that_stops_reading_gives_up_its_place() {
    let server = serve(hello(), Limits { connections: 1, stalled_write: BRIEF, ..LAX });
    let _hog = send(&server, "GET /endless HTTP/1.1\r\nhost: x\r\n\r\n").unwrap();
    assert_eq!(Request::get(&server.url).send().text(), "hello");
}

#[test]
fn pings_keep_neither_an_unused_connection_nor_an_unread_reply() {
    let server = serve(hello(), Limits { header_read: BRIEF, ..LAX });
    let mut unused = http2(&server).unwrap();
    until("the unused connection to end", || unused.ping().is_err());

    let server = serve(hello(), Limits { stalled_write: BRIEF, ..LAX });
    for path in ["/", "/endless"] {
        let mut unread = http2(&server).unwrap();
        assert_eq!(unread.get(1, path).unwrap(), (true, true));
        until("the unread reply to end", || unread.ping().is_err());
    }
}

#[test]
fn strangers_make_room_for_a_new_client_and_a_served_one_stays() {
    let server = serve(hello(), Limits { connections: 3, ..LAX });
    let mut served = http2(&server).unwrap();
    assert_eq!(served.get(1, "/").unwrap(), (true, true));
    let mut refused = http2(&server).unwrap();
    assert_eq!(refused.get(1, "/secret").unwrap(), (false, true));
    let silent = tcp(&server).unwrap();

    let _newcomers = [(); 2].map(|()| {
        let mut newcomer = http2(&server).unwrap();
        assert_eq!(newcomer.get(1, "/").unwrap(), (true, true));
        newcomer
    });
    assert!(refused.ping().is_err() && is_closed_by_server(silent));
    served.ping().unwrap();
}

#[test]
fn where_all_have_been_served_one_that_is_between_requests_makes_room() {
    let server = serve(hello(), Limits { connections: 2, ..LAX });
    let mut busy = http2(&server).unwrap();
    assert_eq!(busy.get(1, "/").unwrap(), (true, true));
    let mut done = send(&server, "GET / HTTP/1.1\r\nhost: x\r\n\r\n").unwrap();
    done.read_exact(&mut [0]).unwrap();
    assert_eq!(Request::get(&server.url).send().text(), "hello");
    assert!(is_closed_by_server(done));
    assert_eq!(busy.get(3, "/").unwrap(), (true, true));
}

#[test]
fn unread_replies_share_their_room_and_each_connection_keeps_one_place() {
    let server = serve(hello(), Limits { requests: 2, ..LAX });
    let [mut stranger, mut hog] = [(); 2].map(|()| http2(&server).unwrap());
    let refusals = [1, 3, 5, 7].map(|stream| stranger.get(stream, "/secret").unwrap());
    assert_eq!(refusals, [(false, true), (false, true), (false, true), (false, false)]);
    let replies = [1, 3, 5, 7].map(|stream| hog.get(stream, "/").unwrap());
    assert_eq!(replies, [(true, true), (true, true), (true, true), (false, false)]);
    assert_eq!(Request::get(&server.url).send().text(), "hello");
}

#[test]
fn shutdown_closes_the_port_and_finishes_requests_in_flight() {
    let (entered, release) = (CancellationToken::new(), CancellationToken::new());
    let gates = (entered.clone(), release.clone());
    let slow = async move || {
        gates.0.cancel();
        gates.1.cancelled().await;
        "finished"
    };
    let server = serve(Router::new().route("/", get(slow)), LAX);
    let reply = send(&server, "GET / HTTP/1.1\r\nhost: x\r\n\r\n").unwrap();
    block_on(entered.cancelled());

    server.stop.cancel();
    until("the port to close", || tcp(&server).is_err());
    assert!(!server.task.is_finished());
    release.cancel();
    assert!(io::read_to_string(reply).unwrap().ends_with("finished"));
    until("the listener to end", || server.task.is_finished());
}
