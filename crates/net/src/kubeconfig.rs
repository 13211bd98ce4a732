//! Finds the API server and the user as kubectl does.
//!
//! kube reads the files. Its own way from there to a `Config` fails on a missing file in `KUBECONFIG` and on
//! an odd entry in `NO_PROXY`, and sends loopback through the proxy.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{
    Config,
    config::{Cluster, InClusterError, Kubeconfig, KubeconfigError},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::proxy::Proxies;

/// Why there is no cluster to talk to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// None of these files exists.
    #[error("cannot read the kubeconfig: there is no file at {0}")]
    Missing(String),
    /// A file is unreadable or malformed.
    #[error("cannot read the kubeconfig")]
    Read(#[source] KubeconfigError),
    /// The files lack the context or its cluster.
    #[error("cannot use the kubeconfig")]
    Incomplete(#[from] KubeconfigError),
    /// A field of the cluster has an unusable value.
    #[error("cannot use the kubeconfig's {0}")]
    Field(&'static str, #[source] Box<dyn std::error::Error + Send + Sync>),
    /// The pod's ServiceAccount is not mounted.
    #[error("cannot use the pod's ServiceAccount")]
    InCluster(#[from] InClusterError),
    /// One from a Secret is malformed, or asks for more than it may.
    #[error("its kubeconfig is refused: {0}")]
    Refused(String),
}

/// Reads `file`, or else those in `KUBECONFIG`, or else `~/.kube/config`. In a pod that has none of them, the
/// result is the pod's own account. Blocks.
pub fn load(file: Option<&Path>, context: Option<&str>) -> Result<Config, Error> {
    // kube builds its TLS settings from the process's default provider. Only the first call can set that.
    let _ = crate::tls::provider().install_default();
    let may_use_pod = file.is_none() && context.is_none() && is_in_pod();
    match merge(&paths(file)) {
        Err(Error::Missing(_)) if may_use_pod => Ok(Config::incluster()?),
        Ok(merged) if may_use_pod && merged.current_context.is_none() => Ok(Config::incluster()?),
        merged => configure(merged?, context, &Proxies::from_env()),
    }
}

/// Reads a kubeconfig that someone else wrote, so it must not reach this machine's files, run any program but these
/// `plugins`, or go without TLS. The error quotes none of its credentials.
pub fn confined(text: &[u8], plugins: &[String]) -> Result<Config, Error> {
    let _ = crate::tls::provider().install_default();
    let refuse = |why: &str| Err(Error::Refused(why.into()));
    // The parser's own message shows the lines around the fault.
    let parsed = str::from_utf8(text).ok().and_then(|text| Kubeconfig::from_yaml(text).ok());
    let Some(file) = parsed else { return refuse("it is not a kubeconfig in YAML or JSON") };
    for cluster in file.clusters.iter().filter_map(|it| it.cluster.as_ref()) {
        let server = given(&cluster.server).and_then(|it| url::Url::parse(it).ok());
        if given(&cluster.certificate_authority).is_some() {
            return refuse("certificate-authority names a file: use certificate-authority-data");
        } else if cluster.insecure_skip_tls_verify == Some(true) {
            return refuse("it sets insecure-skip-tls-verify: use certificate-authority-data");
        } else if !server.is_some_and(|it| it.scheme() == "https" && !it.authority().contains('@')) {
            return refuse("its server must be an https URL, without a user name or password");
        }
    }
    for user in file.auth_infos.iter().filter_map(|it| it.auth_info.as_ref()) {
        let files = [
            ("tokenFile", &user.token_file),
            ("client-certificate", &user.client_certificate),
            ("client-key", &user.client_key),
        ];
        if let Some((field, _)) = files.iter().find(|(_, path)| path.is_some()) {
            return refuse(&format!("{field} names a file: put its content into the kubeconfig"));
        } else if user.auth_provider.is_some() {
            return refuse("it has an auth-provider: use a token or a client certificate");
        }
        let Some(exec) = &user.exec else { continue };
        let command = exec.command.clone().unwrap_or_default();
        let mut variables = exec.env.iter().flatten().filter_map(|it| it.get("name"));
        if !plugins.contains(&command) {
            return refuse(&format!("it runs {command:?}, which --member-exec-plugin doesn't name"));
        } else if let Some(name) = variables.find(|name| *name == "PATH" || name.starts_with("LD_")) {
            return refuse(&format!("it sets {name} for its exec plugin, which could then be any program"));
        }
    }
    configure(file, None, &Proxies::from_env()).map_err(|error| match error {
        Error::Field(field, _) => Error::Refused(format!("its {field} is unusable")),
        _ => Error::Refused("it needs a current-context, with a cluster whose URLs are valid".into()),
    })
}

/// The names of the contexts in the files that [`load`] reads.
pub fn contexts(file: Option<&Path>) -> Result<Vec<String>, Error> {
    Ok(merge(&paths(file))?.contexts.into_iter().map(|context| context.name).collect())
}

fn paths(file: Option<&Path>) -> Vec<PathBuf> {
    match (file, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(file), _) => vec![file.to_owned()],
        (None, Some(list)) => env::split_paths(&list).collect(),
        (None, None) => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    }
}

/// Whether this process runs in a Kubernetes pod.
pub fn is_in_pod() -> bool {
    env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// The first file that sets something wins. A file that doesn't exist is passed over.
fn merge(paths: &[PathBuf]) -> Result<Kubeconfig, Error> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths.iter().filter(|path| !matches!(path.try_exists(), Ok(false))) {
        let mut next = Kubeconfig::read_from(path).map_err(Error::Read)?;
        next.current_context.take_if(|name| name.is_empty());
        merged = Some(merged.unwrap_or_default().merge(next).map_err(Error::Read)?);
    }
    let names = || paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" or ");
    merged.ok_or_else(|| Error::Missing(names()))
}

fn configure(file: Kubeconfig, context: Option<&str>, proxies: &Proxies) -> Result<Config, Error> {
    let name = context.or(file.current_context.as_deref()).ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = file.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.ok_or_else(|| KubeconfigError::LoadContext(name.to_owned()))?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster);
    let cluster = cluster.ok_or(KubeconfigError::LoadClusterOfContext(context.cluster))?;
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
    let mut user = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into()?);
    }

    let roots = authorities(&cluster).map_err(|cause| Error::Field("certificate-authority", cause))?;
    let insecure = cluster.insecure_skip_tls_verify.unwrap_or_default();
    let has_certificate = given(&user.client_certificate).or(given(&user.client_certificate_data)).is_some();
    let server = match given(&cluster.server).ok_or(KubeconfigError::MissingClusterUrl)? {
        url if url.contains("://") => url.to_owned(),
        host if roots.is_some() || insecure || has_certificate => format!("https://{host}"),
        host => format!("http://{host}"),
    };
    // NO_PROXY has no say over a proxy that the kubeconfig names.
    let of_environment = server.parse().ok().and_then(|url| proxies.of(&url)).map(url::Url::as_str);
    let proxy = given(&cluster.proxy_url).or(of_environment).map(str::parse).transpose();

    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    config.proxy_url = proxy.map_err(KubeconfigError::ParseProxyUrl)?;
    config.default_namespace = given(&context.namespace).unwrap_or("default").to_owned();
    config.root_cert = roots;
    config.accept_invalid_certs = insecure;
    config.tls_server_name = given(&cluster.tls_server_name).map(str::to_owned);
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.auth_info = user;
    Ok(config)
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, Box<dyn std::error::Error + Send + Sync>> {
    let pem = match (given(&cluster.certificate_authority_data), given(&cluster.certificate_authority)) {
        (Some(data), _) => BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?,
        (None, Some(path)) => fs::read(path).map_err(|error| format!("{path}: {error}"))?,
        (None, None) => return Ok(None),
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|it| it.map(|der| der.to_vec()));
    Ok(Some(certificates.collect::<Result<_, _>>()?))
}

/// Go doesn't tell an empty field from a missing one.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(cluster: &str) -> String {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u, namespace: ''}}}}]\n\
             users: [{{name: u, user: {{username: me}}}}]\nclusters: [{{name: k, cluster: {{{cluster}}}}}]"
        )
    }

    fn config(cluster: &str, no_proxy: &str) -> Config {
        let proxies = Proxies::read(|name| match name {
            "HTTPS_PROXY" => Some("proxy.test:3128".into()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        });
        configure(Kubeconfig::from_yaml(&file(cluster)).unwrap(), None, &proxies).unwrap()
    }

    #[test]
    fn the_proxy_is_the_one_that_kubectl_takes() {
        for (cluster, no_proxy, expected) in [
            ("server: 'https://api.test:6443'", "", Some("proxy.test")),
            ("server: 'https://api.test:6443'", "api.test:6443,", None),
            ("server: 'https://127.0.0.1:6443'", "", None),
            ("server: 'http://api.test'", "", None),
            ("server: 'https://127.0.0.1', proxy-url: 'http://own.test'", "*", Some("own.test")),
        ] {
            let proxy = config(cluster, no_proxy).proxy_url;
            assert_eq!(proxy.as_ref().and_then(|it| it.host()), expected, "{cluster}");
        }
    }

    #[test]
    fn a_server_needs_no_scheme_and_an_empty_field_is_unset() {
        let secure = config("server: 'api.test:6443', insecure-skip-tls-verify: true", "");
        assert_eq!(secure.cluster_url, "https://api.test:6443/");
        let plain = config("server: 'api.test:8080', certificate-authority-data: '', proxy-url: ''", "");
        assert_eq!(plain.cluster_url, "http://api.test:8080/");
        assert_eq!((plain.root_cert, &*plain.default_namespace), (None, "default"));
        assert_eq!(plain.auth_info.username.as_deref(), Some("me"));
    }

    #[test]
    fn a_kubeconfig_from_a_secret_reaches_no_file_and_no_program() {
        let read = |cluster: &str, user: &str| {
            let text = file(cluster).replace("username: me", user);
            confined(text.as_bytes(), &["login".into()]).map_err(|error| error.to_string())
        };
        let secure = "server: 'https://proxy.test/k8s/clusters/c-1'";
        for (cluster, user, named) in [
            ("server: 'http://api.test'", "token: hush", "https"),
            ("server: 'https://me:hush@api.test'", "", "password"),
            ("server: 'https://api.test', insecure-skip-tls-verify: true", "", "insecure-skip-tls-verify"),
            ("server: 'https://api.test', certificate-authority: ca.crt", "", "certificate-authority names"),
            (secure, "tokenFile: token", "tokenFile"),
            (secure, "client-key: key.pem", "client-key"),
            (secure, "auth-provider: {name: gcp, config: {cmd-path: sh}}", "auth-provider"),
            (secure, "exec: {command: ./login}", "\"./login\""),
            (secure, "exec: {command: login, env: [{name: LD_PRELOAD, value: x}]}", "LD_PRELOAD"),
            (secure, "token: [hush", "not a kubeconfig"),
        ] {
            let refusal = read(cluster, user).unwrap_err();
            assert!(refusal.contains(named) && !refusal.contains("hush"), "{refusal}");
        }
        assert_eq!(read(secure, "exec: {command: login}").unwrap().cluster_url.path(), "/k8s/clusters/c-1");
    }

    #[test]
    fn a_missing_file_is_passed_over_but_a_broken_one_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let [absent, blank, whole, broken] =
            ["absent", "blank", "whole", "broken"].map(|name| folder.path().join(name));
        fs::write(&blank, "current-context: ''").unwrap();
        fs::write(&whole, file("server: 'https://api.test'")).unwrap();
        fs::write(&broken, "clusters: 7").unwrap();
        let merged = merge(&[absent.clone(), PathBuf::new(), blank, whole.clone()]).unwrap();
        assert_eq!(merged.current_context.as_deref(), Some("c"));
        assert!(matches!(merge(&[whole, broken]), Err(Error::Read(_))));
        assert!(merge(&[absent]).unwrap_err().to_string().ends_with("absent"));
    }
}
