//! What a run borrows from the machine (a directory, ports, a process group), and giving it back.

use std::{
    env, fs,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, SystemTime},
};

use olm_service::pki;
use parking_lot::Mutex;
use tempfile::TempDir;

/// Waits for its input to close, which the kernel sees to however this process ends, `kill -9` included.
/// A dying process can still create a file, hence the second removal.
const JANITOR: &str =
    r#"read -r _; kill -s KILL -- "-$1"; [ -z "$2" ] || rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;

struct Scratch {
    root: PathBuf,
    /// Leads the process group that every child joins.
    anchor: Child,
    _janitor: Child,
}

static SCRATCH: LazyLock<Scratch> = LazyLock::new(|| {
    // It holds keys and tokens, so other users are kept out.
    let made =
        tempfile::Builder::new().prefix("olm-e2e-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
    let root = made.expect("a temporary directory can be made").keep();
    let shell = |arguments: &[&str]| {
        let mut command = Command::new("/bin/sh");
        command.arg("-c").args(arguments).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh starts")
    };
    let anchor = shell(&["read -r _"]);
    let doomed = if keep_files() { "".into() } else { root.to_string_lossy() };
    let janitor = shell(&[JANITOR, "janitor", &anchor.id().to_string(), &doomed]);
    Scratch { root, anchor, _janitor: janitor }
});

fn keep_files() -> bool {
    env::var_os("OLM_E2E_KEEP").is_some()
}

pub(crate) fn process_group() -> i32 {
    SCRATCH.anchor.id().cast_signed()
}

/// A new directory, removed when it is dropped or at the latest when this process ends.
pub fn scratch_dir(name: &str) -> TempDir {
    let mut builder = tempfile::Builder::new();
    let made = builder.prefix(&format!("{name}-")).disable_cleanup(keep_files()).tempdir_in(&SCRATCH.root);
    made.expect("a scratch directory can be made")
}

/// A TCP port that stays ours while this process lives, even when nothing listens on it.
///
/// It lies below the range that the kernel hands out, and holding the UDP port of the same number tells
/// other runs of the harness that it is taken.
pub fn free_port() -> u16 {
    const FIRST: u32 = 12_000;
    const COUNT: u32 = 18_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(std::process::id() * 211));
    static HELD: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for _ in 0..COUNT {
        let port = (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16;
        if let Ok(claim) = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))
            && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
        {
            HELD.lock().push(claim);
            return port;
        }
    }
    panic!("no port is free");
}

/// The one certificate that everything on loopback serves, for `localhost` and `127.0.0.1`.
pub struct Certificates {
    /// A directory that holds only [`ca`](Self::ca).
    pub ca_dir: PathBuf,
    /// The CA's certificate.
    pub ca: PathBuf,
    /// The serving certificate.
    pub cert: PathBuf,
    /// Its key.
    pub key: PathBuf,
}

/// The certificates of this run.
pub fn certificates() -> &'static Certificates {
    static CERTIFICATES: LazyLock<Certificates> = LazyLock::new(|| {
        let names = ["localhost".into(), "127.0.0.1".into()];
        let data =
            pki::issue(&names, Duration::from_secs(30 * 86_400), SystemTime::now()).expect("issuing works");
        let ca_dir = SCRATCH.root.join("ca");
        fs::create_dir(&ca_dir).expect("the scratch directory is writable");
        let write = |directory: &PathBuf, name: &str| {
            fs::write(directory.join(name), &data[name]).expect("the scratch directory is writable");
            directory.join(name)
        };
        let (cert, key) = (write(&SCRATCH.root, pki::TLS_CRT), write(&SCRATCH.root, pki::TLS_KEY));
        Certificates { ca: write(&ca_dir, pki::CA_CRT), ca_dir, cert, key }
    });
    &CERTIFICATES
}
