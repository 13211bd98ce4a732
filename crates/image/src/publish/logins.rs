//! Finds logins where `docker login` and `podman login` keep them: in files, and behind helper programs.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::Deserialize;
use tokio::{io::AsyncWriteExt, sync::Mutex};

use crate::{
    credentials::{Credentials, Login},
    error::Cause,
};

/// The name under which Docker files its Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// A person's logins.
pub struct Logins {
    /// The last has the last word.
    files: Vec<File>,
    /// A helper may prompt or be slow, so each is asked once for a registry and its mirrors, and one at a time.
    known: Mutex<HashMap<Vec<String>, Credentials>>,
    warn: fn(&str),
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
    /// Reads files such as Docker's `config.json`, of which later ones win. `warn` is told of helpers that fail.
    pub fn read(paths: &[PathBuf], warn: fn(&str)) -> Result<Self, Cause> {
        let read = |path: &PathBuf| File::read(path).map_err(|error| Cause::of_file("read", path, error));
        Ok(Self { files: paths.iter().map(read).collect::<Result<_, _>>()?, known: Mutex::default(), warn })
    }

    /// All logins of the files, and what their helpers have for these registries.
    pub(super) async fn at(&self, registries: Vec<String>) -> Credentials {
        let mut known = self.known.lock().await;
        if let Some(credentials) = known.get(&registries) {
            return credentials.clone();
        }
        let mut all = Credentials::default();
        for file in &self.files {
            all.merge(file.credentials.clone());
            for registry in &registries {
                file.ask_helper(registry, self.warn)
                    .await
                    .into_iter()
                    .for_each(|login| all.insert(registry, login));
            }
        }
        known.insert(registries, all.clone());
        all
    }
}

impl File {
    fn read(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        let text =
            Some(text.trim_start_matches('\u{feff}').trim()).filter(|it| !it.is_empty()).unwrap_or("{}");
        let credentials = Credentials::from_docker_config(text.as_bytes()).map_err(io::Error::other)?;
        // serde's own message would quote the value.
        let wrong = |_| io::Error::other("\"credsStore\" must be a name, and \"credHelpers\" a map of names");
        Ok(Self { path: path.to_owned(), credentials, helpers: serde_json::from_str(text).map_err(wrong)? })
    }

    async fn ask_helper(&self, registry: &str, warn: fn(&str)) -> Option<Login> {
        let is_hub = ["docker.io", "index.docker.io", "registry-1.docker.io"].contains(&registry);
        let server = if is_hub { DOCKER_HUB } else { registry };
        let own = self.helpers.cred_helpers.as_ref().and_then(|it| it.get(registry).or(it.get(server)));
        let helper = own.or(self.helpers.creds_store.as_ref()).filter(|it| !it.is_empty())?;
        let program = format!("docker-credential-{helper}");
        // Public images need no login, and a registry that wants one will say so.
        ask(&program, server).await.unwrap_or_else(|error| {
            warn(&format!("{program}, which {} names, failed: {error}", self.path.display()));
            None
        })
    }
}

async fn ask(program: &str, server: &str) -> io::Result<Option<Login>> {
    let mut command = tokio::process::Command::new(program);
    let mut child = command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    match child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(server.as_bytes()).await {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error),
        _ => {}
    }
    let output = child.wait_with_output().await?;
    if output.stdout.starts_with(b"credentials not found") {
        return Ok(None);
    }
    if !output.status.success() {
        return Err(io::Error::other(output.status.to_string()));
    }
    let Answer { username, secret } = serde_json::from_slice(&output.stdout)
        .map_err(|_| io::Error::other("it gave no Username and Secret"))?;
    Ok(match username.as_str() {
        _ if secret.is_empty() => None,
        "<token>" => Some(Login::IdentityToken(secret)),
        _ => Some(Login::Password { username, password: secret }),
    })
}
