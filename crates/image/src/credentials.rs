//! Who to be at which registry, as Docker's and Podman's files and Kubernetes' pull secrets say.

use std::{collections::BTreeMap, fmt};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::{
    reference::{ImageRef, canonical_host},
    settings::without_bom,
};

/// What proves an identity to one registry. Its `Debug` tells nothing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Login {
    /// For basic authentication, at the registry or at its token service.
    Password {
        /// The account.
        username: String,
        /// Its password or access token.
        password: String,
    },
    /// An OAuth refresh token, which the token service exchanges.
    IdentityToken(String),
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Login(..)")
    }
}

/// Logins by scope: a registry, a path within one, or `*.example.com`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Credentials {
    logins: BTreeMap<String, Login>,
    /// What is wrong with each entry that holds no login. It matters only to an image of that scope.
    faults: BTreeMap<String, &'static str>,
}

/// A file that is no Docker configuration. The message quotes no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("not a Docker configuration: {0}")]
pub struct InvalidCredentials(String);

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
}

impl Credentials {
    /// Reads Docker's `config.json`, Podman's `auth.json`, or the older `.dockercfg`.
    ///
    /// ```
    /// let file = br#"{"auths": {"quay.io/team": {"username": "robot", "password": "s3cret"}}}"#;
    /// let credentials = olm_image::Credentials::from_docker_config(file)?;
    /// assert!(credentials.lookup(&"quay.io/team/catalog:1".parse()?).is_some());
    /// assert!(credentials.lookup(&"quay.io/other/catalog:1".parse()?).is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_docker_config(bytes: &[u8]) -> Result<Self, InvalidCredentials> {
        // serde's own messages quote values.
        let unreadable = |error: serde_json::Error| {
            InvalidCredentials(format!("expected a JSON object, but line {} is something else", error.line()))
        };
        let mut file: serde_json::Map<_, _> =
            serde_json::from_slice(without_bom(bytes)).map_err(unreadable)?;
        let entries = match file.remove("auths") {
            Some(serde_json::Value::Object(entries)) => entries,
            Some(serde_json::Value::Null) => serde_json::Map::new(),
            Some(_) => return Err(InvalidCredentials("\"auths\" must be an object".into())),
            None => file,
        };
        let mut credentials = Self::default();
        for (scope, entry) in entries.into_iter().filter(|(_, entry)| entry.is_object()) {
            let entry = Entry::deserialize(entry).map_err(|_| "has a field that is no string");
            match entry.and_then(Entry::login) {
                Ok(Some(login)) => credentials.insert(&scope, login),
                Ok(None) => {}
                Err(fault) => drop(credentials.faults.insert(scope_of(&scope), fault)),
            }
        }
        Ok(credentials)
    }

    /// Sets the login for a scope. Of a URL, such as `https://index.docker.io/v1/`, only the host counts.
    pub fn insert(&mut self, scope: &str, login: Login) {
        self.logins.insert(scope_of(scope), login);
    }

    /// Adds other logins, which win where the scope is the same.
    pub fn merge(&mut self, later: Self) {
        self.faults.retain(|scope, _| !later.logins.contains_key(scope));
        self.faults.extend(later.faults);
        self.logins.extend(later.logins);
    }

    /// The login whose scope fits the image most closely.
    pub fn lookup(&self, image: &ImageRef) -> Option<&Login> {
        image.scopes().iter().find_map(|scope| self.logins.get(scope))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.logins.is_empty()
    }

    /// Why the entry that fits the image most closely was passed over, if it was.
    pub(crate) fn fault(&self, image: &ImageRef) -> Option<String> {
        let has_entry = |scope: &String| self.faults.contains_key(scope) || self.logins.contains_key(scope);
        let scope = image.scopes().into_iter().find(has_entry)?;
        self.faults.get(&scope).map(|fault| format!("the login for {scope:?} {fault}"))
    }
}

fn scope_of(key: &str) -> String {
    let url = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://"));
    let name = url.unwrap_or(key);
    let (host, path) = name.split_once('/').unwrap_or((name, ""));
    let path = if url.is_some() { "" } else { path };
    format!("{}/{path}", canonical_host(host)).trim_end_matches('/').into()
}

impl Entry {
    fn login(self) -> Result<Option<Login>, &'static str> {
        let given = |field: Option<String>| field.filter(|text| !text.is_empty());
        if let Some(token) = given(self.identitytoken) {
            return Ok(Some(Login::IdentityToken(token)));
        }
        let Some(auth) = given(self.auth) else {
            let pair = given(self.username).zip(self.password);
            return Ok(pair.map(|(username, password)| Login::Password { username, password }));
        };
        // `base64` wraps its lines, and `echo` adds one.
        let decoded = BASE64_STANDARD.decode(auth.replace(['\r', '\n'], "")).ok();
        let text = decoded.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let (username, password) = (text.trim_end_matches(['\r', '\n']).split_once(':'))
            .ok_or("has an \"auth\" that is not the base64 of user:password")?;
        Ok(Some(Login::Password { username: username.into(), password: password.into() }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn user(file: &serde_json::Value, image: &str) -> Option<String> {
        let credentials = Credentials::from_docker_config(format!("\u{feff}{file}\r\n").as_bytes()).unwrap();
        match credentials.lookup(&image.parse().unwrap())? {
            Login::Password { username, password } => Some(format!("{username}:{password}")),
            Login::IdentityToken(token) => Some(token.clone()),
        }
    }

    #[test]
    fn the_closest_scope_wins_and_no_other_host_matches() {
        let auths = json!({
            "quay.io": {"auth": BASE64_STANDARD.encode("host:a:b\n")},
            "quay.io/team": {"username": "team", "password": "p"},
            "https://index.docker.io/v1/": {"identitytoken": "hub"},
            "*.example.com": {"username": "wild", "password": "p"},
            "helped.io": {},
        });
        for file in [json!({"auths": auths, "credsStore": "desktop"}), auths] {
            for (image, expected) in [
                ("quay.io/teamster/a:1", Some("host:a:b")),
                ("Quay.io/team/a:1", Some("team:p")),
                ("docker.io/a:1", Some("hub")),
                ("eu.r.example.com/a:1", Some("wild:p")),
                ("example.com/a:1", None),
                ("quay.io:5000/a:1", None),
                ("quay.io.example.org/a:1", None),
                ("helped.io/a:1", None),
            ] {
                assert_eq!(user(&file, image).as_deref(), expected, "{image}");
            }
        }
    }

    #[test]
    fn a_refusal_quotes_no_secret() {
        for file in [r#""hunter2""#, r#"{"auths": "hunter2"}"#] {
            let message = Credentials::from_docker_config(file.as_bytes()).unwrap_err().to_string();
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn an_odd_entry_concerns_only_its_own_registry() {
        let token = BASE64_STANDARD.encode("hunter2");
        for odd in [json!({"auth": "hunter2"}), json!({"auth": token}), json!({"password": ["hunter2"]})] {
            let file = json!({"auths": {"odd.io": odd, "good.io": {"username": "u", "password": "p"}}});
            assert_eq!(user(&file, "good.io/a:1").as_deref(), Some("u:p"));
            assert_eq!(user(&file, "odd.io/a:1"), None);
            let credentials = Credentials::from_docker_config(file.to_string().as_bytes()).unwrap();
            assert_eq!(credentials.fault(&"good.io/a:1".parse().unwrap()), None);
            let fault = credentials.fault(&"odd.io/a:1".parse().unwrap()).unwrap();
            assert!(fault.contains("odd.io") && !fault.contains("hunter2"), "{fault}");
        }
    }
}
