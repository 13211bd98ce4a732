//! An author's folder, with the plugin and the standard tools at hand.

use std::{fs, path::PathBuf, process::Command};

use olm_e2e::{Bundle, Plugin, Ran, Registry, Value, certificates, json, json_lines, scratch_dir, tools};
use tempfile::TempDir;

pub const PASSWORD: &str = "open sesame";

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(scratch_dir("desk"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("it has a folder")).expect("the folder can be made");
        fs::write(path, text).expect("the file can be written");
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("the file can be read")
    }

    /// Writes the folder `name` as a catalog of these blobs.
    pub fn catalog(&self, name: &str, blobs: &[Value]) {
        self.write(&format!("{name}/catalog.json"), json_lines(blobs));
    }

    /// Writes a folder that is named after the bundle.
    pub fn bundle(&self, bundle: &Bundle) {
        let annotations =
            json!({"annotations": {"operators.operatorframework.io.bundle.package.v1": bundle.package}});
        for (file, value) in [
            ("metadata/annotations", &annotations),
            ("manifests/csv", &bundle.csv),
            ("manifests/crd", &bundle.crd),
        ] {
            self.write(&format!("{}/{file}.yaml", bundle.name()), value.to_string());
        }
    }

    /// The plugin, with arguments that have no spaces.
    pub fn plugin(&self, line: &str) -> Command {
        let plugin = Plugin { kubeconfig: self.path("no-cluster"), cache: self.path("cache") };
        self.at_home(plugin.command(&line.split(' ').collect::<Vec<_>>()))
    }

    /// A `catalog` command.
    pub fn command(&self, line: &str) -> Command {
        self.plugin(&format!("catalog {line}"))
    }

    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> Ran {
        exits(code, &mut self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.exits(0, line).stdout.trim_end().to_owned()
    }

    /// The blobs that `catalog render` prints.
    #[track_caller]
    pub fn render(&self, sources: &str) -> Vec<Value> {
        let text = self.ok(&format!("render {sources}"));
        serde_json::Deserializer::from_str(&text).into_iter().map(|blob| blob.expect("it is JSON")).collect()
    }

    /// Runs crane or cosign, and gives its standard output.
    #[track_caller]
    pub fn tool(&self, code: i32, name: &str, line: &str) -> String {
        let mut command = Command::new(tools::find(name).expect("`cargo xtask tools` has installed it"));
        command.args(line.split(' ')).env("SSL_CERT_FILE", &certificates().ca).env("NO_PROXY", "localhost");
        // With keys of its own for the logs, and a local mirror, cosign asks Sigstore for nothing.
        for variable in ["SIGSTORE_REKOR_PUBLIC_KEY", "SIGSTORE_CT_LOG_PUBLIC_KEY_FILE"] {
            command.env(variable, self.path("cosign.pub"));
        }
        // Should it try all the same, the request ends at our own registry, which is no proxy.
        command.env("HTTPS_PROXY", format!("http://{}", Registry::shared().host));
        command.env("TUF_MIRROR", format!("file://{}", self.path("no-tuf").display()));
        exits(code, &mut self.at_home(command)).stdout.trim_end().to_owned()
    }

    /// Expects cosign to find a signature by `cosign.pub`.
    #[track_caller]
    pub fn verify(&self, image: &str) {
        self.tool(0, "cosign", &format!("verify --key cosign.pub --insecure-ignore-tlog {image}"));
    }

    fn at_home(&self, mut command: Command) -> Command {
        for variable in ["DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"] {
            command.env_remove(variable);
        }
        command.current_dir(self.0.path()).env("HOME", self.0.path()).env("COSIGN_PASSWORD", PASSWORD);
        command
    }
}

#[track_caller]
pub fn exits(code: i32, command: &mut Command) -> Ran {
    let output = command.output().expect("it starts");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
    assert_eq!(output.status.code(), Some(code), "{command:?}:\n{stdout}{stderr}");
    Ran { code: Some(code), stdout, stderr }
}

#[track_caller]
pub fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

pub fn names(blobs: &[Value]) -> Vec<&str> {
    blobs.iter().filter_map(|blob| blob["name"].as_str()).collect()
}
