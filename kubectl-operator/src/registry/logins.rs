//! Finds logins where `docker login` and `podman login` keep them: in files, and behind helper programs.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use olm_image::{Credentials, Login};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use super::user_folder;
use crate::terminal::note;

/// The name under which Docker files its Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

pub struct Logins {
    /// The last has the last word.
    files: Vec<File>,
    /// A helper may prompt or be slow, so each is asked once for a registry and its mirrors, and one at a time.
    known: Mutex<HashMap<Vec<String>, Credentials>>,
}

struct File {
    path: PathBuf,
    credentials: Credentials,
    helpers: Helpers,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Helpers {
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    username: String,
    secret: String,
}

impl Logins {
    /// Reads the named file, or else the usual ones in Podman's order of preference.
    pub fn find(named: Option<&Path>) -> Result<Self> {
        let usual = [
            user_folder("DOCKER_CONFIG", ".docker").map(|folder| folder.join("config.json")),
            user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("containers/auth.json")),
            env::var_os("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join("containers/auth.json")),
        ];
        let paths = match named {
            Some(path) => vec![path.to_owned()],
            None => usual.into_iter().flatten().filter(|path| path.is_file()).collect(),
        };
        let read =
            |path: &PathBuf| File::read(path).with_context(|| format!("cannot read {}", path.display()));
        Ok(Self { files: paths.iter().map(read).collect::<Result<_>>()?, known: Mutex::default() })
    }

    /// All logins of the files, and what their helpers have for these registries.
    pub async fn at(&self, registries: Vec<String>) -> Credentials {
        let mut known = self.known.lock().await;
        if let Some(credentials) = known.get(&registries) {
            return credentials.clone();
        }
        let mut all = Credentials::default();
        for file in &self.files {
            all.merge(file.credentials.clone());
            for registry in &registries {
                file.ask_helper(registry).await.into_iter().for_each(|login| all.insert(registry, login));
            }
        }
        known.insert(registries, all.clone());
        all
    }
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path)?;
        let text =
            Some(text.trim_start_matches('\u{feff}').trim()).filter(|it| !it.is_empty()).unwrap_or("{}");
        let credentials = Credentials::from_docker_config(text.as_bytes())?;
        // serde's own message would quote the value.
        let wrong = |_| anyhow!("\"credsStore\" must be a name, and \"credHelpers\" a map of names");
        Ok(Self { path: path.to_owned(), credentials, helpers: serde_json::from_str(text).map_err(wrong)? })
    }

    async fn ask_helper(&self, registry: &str) -> Option<Login> {
        let is_hub = ["docker.io", "index.docker.io", "registry-1.docker.io"].contains(&registry);
        let server = if is_hub { DOCKER_HUB } else { registry };
        let own = self.helpers.cred_helpers.as_ref().and_then(|it| it.get(registry).or(it.get(server)));
        let helper = own.or(self.helpers.creds_store.as_ref()).filter(|it| !it.is_empty())?;
        let program = format!("docker-credential-{helper}");
        // Public images need no login, and a registry that wants one will say so.
        ask(&program, server).await.unwrap_or_else(|error| {
            note!("warning: {program}, which {} names, failed: {error:#}", self.path.display());
            None
        })
    }
}

async fn ask(program: &str, server: &str) -> Result<Option<Login>> {
    let mut command = tokio::process::Command::new(program);
    let mut child = command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    match child.stdin.take().context("it has no input")?.write_all(server.as_bytes()).await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    let output = child.wait_with_output().await?;
    if output.stdout.starts_with(b"credentials not found") {
        return Ok(None);
    }
    ensure!(output.status.success(), "{}", output.status);
    let Answer { username, secret } =
        serde_json::from_slice(&output.stdout).map_err(|_| anyhow!("it gave no Username and Secret"))?;
    Ok(match username.as_str() {
        _ if secret.is_empty() => None,
        "<token>" => Some(Login::IdentityToken(secret)),
        _ => Some(Login::Password { username, password: secret }),
    })
}
