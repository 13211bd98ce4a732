//! Runs `catalogd serve` on directories that a test writes.

use std::{fs, ops::Deref, path::PathBuf, process::Command, sync::LazyLock};

use olm_e2e::{Process, Reply, Request, certificates, free_port, scratch_dir, tools::binary};
use tempfile::TempDir;

use crate::fixtures::{names, operator};

pub const TOKEN: &str = "test-token";

pub struct Serve {
    pub port: u16,
    process: Process,
    directory: TempDir,
}

impl Serve {
    /// For tests that only read: catalog `c`, with three operators.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Serve> = LazyLock::new(|| {
            let files = [
                ("c/box-kite/catalog.json", operator("box-kite", "Square.", &["1.0.0"])),
                ("c/glider/catalog.json", operator("glider", "Like a kite, without a string.", &["2.0.0"])),
                ("c/kite/catalog.json", operator("kite", "Flies.", &["1.0.0", "2.0.0"])),
            ];
            Serve::start(&files, &["c=c"])
        });
        &SHARED
    }

    /// Writes the files, runs the server among them, and waits until it has loaded every catalog.
    pub fn start(files: &[(&str, impl AsRef<[u8]>)], arguments: &[&str]) -> Self {
        let serve = Self::spawn(files, arguments);
        serve.wait_loaded(1);
        serve
    }

    /// The message with which the server refuses to start.
    pub fn refusal(files: &[(&str, impl AsRef<[u8]>)], arguments: &[&str]) -> String {
        let serve = Self::spawn(files, arguments);
        assert_eq!(serve.wait_exit().code(), Some(1), "{}", serve.log());
        serve.log()
    }

    pub fn spawn(files: &[(&str, impl AsRef<[u8]>)], arguments: &[&str]) -> Self {
        let (directory, port, tls) = (scratch_dir("serve"), free_port(), certificates());
        write(&directory, "token", TOKEN);
        files.iter().for_each(|(path, content)| write(&directory, path, content));
        // With SIGXFSZ ignored, a limit on file sizes makes writes fail as a full disk does.
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", r#"trap "" XFSZ; exec "$@""#, "sh"])
            .arg(binary("catalogd"))
            .current_dir(&directory);
        command.args(["serve", "--cache-dir=cache", "--token-file=token", "--reload-interval=50ms"]);
        command.arg(format!("--listen=127.0.0.1:{port}")).arg("--pull-cas-dir").arg(&tls.ca_dir);
        command.arg("--tls-cert").arg(&tls.cert).arg("--tls-key").arg(&tls.key).args(arguments);
        command.env("NO_PROXY", "localhost");
        let process = Process::spawn(command, &directory.path().join("log"));
        process.show_log_on_failure();
        Self { port, process, directory }
    }

    fn wait_loaded(&self, times: usize) {
        self.wait_until("the catalogs to load", || self.log().matches("curl ").count() >= times);
    }

    /// `kill -9` if it runs, and a start on the same cache.
    pub fn restart(&self) {
        self.kill();
        let announced = self.log().matches("curl ").count();
        self.respawn(&[]);
        self.wait_loaded(announced + 1);
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        write(&self.directory, path, content);
    }

    pub fn url(&self, catalog: &str, route: &str) -> String {
        format!("https://localhost:{}/catalogs/{catalog}/api/v1/{route}", self.port)
    }

    /// A request to catalog `c`, to finish and send.
    pub fn request(&self, route: &str) -> Request {
        Request::get(&self.url("c", route)).token(TOKEN)
    }

    pub fn get(&self, route: &str) -> Reply {
        self.request(route).send()
    }

    /// The packages of catalog `c`, in its order.
    pub fn packages(&self) -> Vec<String> {
        names(&self.get("metas?schema=olm.package"))
    }

    pub fn wait_serves(&self, packages: &[&str]) {
        self.wait_until(&format!("{packages:?} to be served"), || self.packages() == packages);
    }

    pub fn wait_logs(&self, text: &str) {
        self.wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }
}

impl Deref for Serve {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// By rename, so that the server never sees half a file.
fn write(directory: &TempDir, path: &str, content: impl AsRef<[u8]>) {
    let (draft, path) = (directory.path().join("draft"), directory.path().join(path));
    fs::create_dir_all(path.parent().expect("it is below the directory")).expect("the directory is writable");
    fs::write(&draft, content).and_then(|()| fs::rename(draft, path)).expect("the directory is writable");
}
