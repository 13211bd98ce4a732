//! The real cosign, with keys of its own making and no transparency log.

use std::{fs, process::Command, sync::LazyLock};

use olm_e2e::{certificates, scratch_dir, tools};
use olm_image::PublicKey;
use tempfile::TempDir;

pub static TRUSTED: LazyLock<Signer> = LazyLock::new(Signer::new);
pub static STRANGER: LazyLock<Signer> = LazyLock::new(Signer::new);

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Tag,
    Bundle,
}

pub struct Signer(TempDir);

impl Signer {
    fn new() -> Self {
        let signer = Self(scratch_dir("cosign"));
        signer.run(&["generate-key-pair"]);
        signer
    }

    pub fn pem(&self) -> String {
        fs::read_to_string(self.0.path().join("cosign.pub")).expect("cosign wrote the key")
    }

    pub fn key(&self) -> PublicKey {
        PublicKey::from_pem(self.pem().as_bytes()).expect("the key is usable")
    }

    pub fn sign(&self, format: Format, image: &str) {
        self.with_key(&["sign", &format!("--new-bundle-format={}", matches!(format, Format::Bundle)), image]);
    }

    /// Signs a statement about the image that does not vouch for it.
    pub fn attest(&self, image: &str) {
        fs::write(self.0.path().join("scan.json"), r#"{"passed": false}"#)
            .expect("the directory is writable");
        self.with_key(&["attest", "--predicate=scan.json", "--type=https://example.com/scan", image]);
    }

    fn with_key(&self, arguments: &[&str]) {
        let offline = ["--yes", "--key=cosign.key", "--use-signing-config=false", "--tlog-upload=false"];
        self.run(&[arguments, &offline].concat());
    }

    fn run(&self, arguments: &[&str]) {
        let mut command =
            Command::new(tools::find("cosign").expect("cosign is installed: run `cargo xtask tools`"));
        command.args(arguments).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        command.env("COSIGN_PASSWORD", "").env("SSL_CERT_FILE", &certificates().ca);
        let output = command.output().expect("cosign starts");
        assert!(output.status.success(), "cosign {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
