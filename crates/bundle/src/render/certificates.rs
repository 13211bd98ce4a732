//! Serving certificates: asking for them, mounting them, and having their CA trusted.

use olm_api::keys::INJECT_CA_FROM;
use serde_json::{Value, json};

use super::servers::Server;
use super::{Install, object};
use crate::fields::{items, items_mut, list_at, map_at, set, text};
use crate::{Object, names};

/// Where controller-runtime and the generic API server look: volume, directory, and file name less extension.
const MOUNTS: [(&str, &str, &str); 2] = [
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
    ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
];

/// Who issues serving certificates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Certificates {
    /// The controller, for objects marked with [`INJECT_CA_FROM`]. No Secret and no `caBundle` is rendered.
    #[default]
    BuiltIn,
    /// cert-manager, from a self-signed Issuer.
    CertManager,
    /// OpenShift's service CA.
    ServiceCa,
}

impl Certificates {
    /// As the controller's flag spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::BuiltIn => "built-in",
            Self::CertManager => "cert-manager",
            Self::ServiceCa => "service-ca",
        }
    }

    /// Asks for the CA of `server` to be written into `client`.
    pub(super) fn inject(self, client: &mut Object, namespace: &str, server: &Server) {
        let certificate = format!("{namespace}/{}", server.certificate);
        let requests = [
            (Self::BuiltIn, INJECT_CA_FROM, certificate.as_str()),
            (Self::CertManager, "cert-manager.io/inject-ca-from", certificate.as_str()),
            (Self::ServiceCa, "service.beta.openshift.io/inject-cabundle", "true"),
        ];
        for (issuer, key, value) in requests {
            if issuer == self {
                client.annotate(key, value);
            } else {
                // A shipped CRD may still ask another injector, which would overwrite the right CA.
                map_at(client.value_mut(), &["metadata", "annotations"]).remove(key);
            }
        }
    }

    /// Asks for a certificate, where that is done on the Service.
    pub(super) fn request(self, service: &mut Object, server: &Server) {
        if self == Self::ServiceCa {
            service.annotate("service.beta.openshift.io/serving-cert-secret-name", &server.certificate);
        }
    }
}

pub(super) fn generate(install: &Install) -> Vec<Object> {
    if install.options.certificates != Certificates::CertManager {
        return Vec::new();
    }
    let resource = |kind, name: &str, spec: Value| {
        object("cert-manager.io/v1", kind, Some(install.namespace), name, json!({"spec": spec}))
    };
    let pair = |server: &Server| {
        let issuer = names::join(&server.certificate, "selfsigned-issuer");
        let host = format!("{}.{}", server.service, install.namespace);
        let certificate = json!({
            "secretName": server.certificate,
            // X.509 allows a common name 64 bytes, and clients only read the DNS names.
            "commonName": if host.len() <= 64 { &host } else { &server.service },
            "dnsNames": [host, format!("{host}.svc"), format!("{host}.svc.cluster.local")],
            "usages": ["server auth"],
            "duration": "17520h0m0s",
            "renewBefore": "24h0m0s",
            "issuerRef": {"name": issuer},
        });
        [
            resource("Issuer", &issuer, json!({"selfSigned": {}})),
            resource("Certificate", &server.certificate, certificate),
        ]
    };
    install.servers.iter().flat_map(pair).collect()
}

/// Mounts `secret` in every container, in place of whatever the bundle had there.
pub(super) fn mount(pod: &mut Value, secret: &str) {
    let mut replaced: Vec<String> = MOUNTS.iter().map(|(name, ..)| (*name).to_owned()).collect();
    let mut covered = Vec::new();
    for mount in items(&pod["containers"]).iter().flat_map(|container| items(&container["volumeMounts"])) {
        let (name, path) = (text(&mount["name"]).to_owned(), text(&mount["mountPath"]));
        if MOUNTS.iter().any(|ours| ours.1 == path) {
            replaced.push(name);
        } else if MOUNTS.iter().any(|ours| ours.1 == path.trim_end_matches('/')) {
            covered.push(name);
        }
    }
    let stays = |item: &Value| !replaced.iter().any(|name| item["name"] == **name);

    let volumes = list_at(pod, "volumes");
    volumes.retain(stays);
    // Upstream keeps a mount whose path ends in a slash. Ours covers it, so the pod must not wait for its Secret.
    for volume in volumes.iter_mut().filter(|it| covered.iter().any(|name| it["name"] == **name)) {
        if let Some(secret) = volume.get_mut("secret") {
            set(secret, &[], "optional", true);
        }
    }
    volumes.extend(MOUNTS.map(|(name, _, file)| {
        let items = ["crt", "key"]
            .map(|part| json!({"key": format!("tls.{part}"), "path": format!("{file}.{part}")}));
        json!({"name": name, "secret": {"secretName": secret, "items": items}})
    }));
    for container in items_mut(pod, "/containers") {
        let mounts = list_at(container, "volumeMounts");
        mounts.retain(stays);
        mounts.extend(MOUNTS.map(|(name, path, _)| json!({"name": name, "mountPath": path})));
    }
    // An init container gets no new mounts, but may not keep one of a volume that is gone.
    let ours = |mount: &Value| MOUNTS.iter().any(|(name, ..)| mount["name"] == *name);
    for container in items_mut(pod, "/initContainers") {
        if let Some(Value::Array(mounts)) = container.get_mut("volumeMounts") {
            mounts.retain(|mount| stays(mount) || ours(mount));
        }
    }
}
