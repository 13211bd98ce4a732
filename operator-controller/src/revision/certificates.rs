//! Issues and renews serving certificates, and keeps their CAs in the objects that must trust them.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use olm_api::object_set::CollisionProtection;
use olm_service::pki::{self, Verdict};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::claim::{self, Claim, Marks};
use super::outline::Outline;
use super::settle::Found;
use super::{Pass, Stop};
use crate::cluster::{Target, kinds};

/// Annotations on the Secrets of the other providers, which we take over when the provider changes.
const PROVIDER_MARKS: [&str; 2] =
    ["cert-manager.io/certificate-name", "service.beta.openshift.io/originating-service-name"];

/// A certificate for a Service.
pub struct Request {
    pub secret: Target,
    service: String,
}

/// A certificate that needs nothing for now.
pub struct Issued {
    /// The CAs to trust, in base64.
    pub bundle: String,
    pub until: SystemTime,
    /// The digest of the Secret when this was found.
    digest: u64,
}

impl Request {
    /// What `object` asks for by naming `secret`, as `namespace/name`.
    pub fn of(object: &Value, secret: &str) -> Option<Self> {
        let (namespace, name) = secret.split_once('/')?;
        let clients = ["/webhooks/0/clientConfig", "/spec/conversion/webhook/clientConfig", "/spec"];
        let service = clients.iter().find_map(|client| object.pointer(client)?.get("service"))?;
        let request =
            Self { secret: kinds::SECRET.object(namespace, name), service: service["name"].as_str()?.into() };
        (service["namespace"] == namespace).then_some(request)
    }

    fn names(&self) -> Vec<String> {
        [".svc", "", ".svc.cluster.local"]
            .map(|suffix| format!("{}.{}{suffix}", self.service, self.secret.namespace))
            .into()
    }
}

/// Sets `caBundle` wherever a webhook configuration, a CRD or an APIService names a Service.
pub fn inject(object: &mut Value, bundle: &str) {
    let hooks = object["webhooks"].as_array().map_or(0, Vec::len);
    let clients = (0..hooks).map(|i| format!("/webhooks/{i}/clientConfig"));
    for pointer in clients.chain(["/spec/conversion/webhook/clientConfig".into(), "/spec".into()]) {
        if let Some(client) = object.pointer_mut(&pointer).filter(|client| client["service"].is_object()) {
            client["caBundle"] = bundle.into();
        }
    }
}

impl Pass<'_> {
    /// Makes sure that each certificate exists, and takes the next step of any rotation that is due.
    pub async fn issue_certificates(&mut self, outline: &Outline) -> Result<(), Stop> {
        for (index, request) in outline.certificates.iter().enumerate() {
            let (seen, known) =
                (self.context.live.get(&request.secret), self.memory.certificates.get(&index));
            if seen
                .zip(known)
                .is_some_and(|(seen, known)| seen.digest == known.digest && SystemTime::now() < known.until)
            {
                continue;
            }
            let issued = self.issue(request).await?;
            if self.memory.certificates.get(&index).is_none_or(|known| known.bundle != issued.bundle) {
                self.memory.published = false;
                for target in
                    outline.entries().filter(|e| e.trusts == Some(index)).filter_map(|e| e.target(&self.apis))
                {
                    self.memory.settled.remove(&target.id());
                }
            }
            self.memory.certificates.insert(index, issued);
        }
        Ok(())
    }

    /// Updates `caBundle` and nothing else, for objects that a pause or an unready phase keeps from being applied.
    pub async fn publish_authorities(&mut self, outline: &Outline) -> Result<(), Stop> {
        for entry in outline.entries().filter(|_| !self.memory.published) {
            let issued = entry.trusts.and_then(|index| self.memory.certificates.get(&index));
            let Some((issued, target)) = issued.zip(entry.target(&self.apis)) else { continue };
            let Some(found) = self.context.cluster.get::<Found>(&target).await? else { continue };
            let mut updated = found.object.clone();
            inject(&mut updated, &issued.bundle);
            if updated != found.object && claim::belongs(&Marks::on(found.metadata()), self.family, self.set)
            {
                self.actor.patch::<IgnoredAny>(&target, &updated).await?;
            }
        }
        self.memory.published = true;
        Ok(())
    }

    async fn issue(&mut self, request: &Request) -> Result<Issued, Stop> {
        let existing: Secret = self.context.cluster.get(&request.secret).await?.unwrap_or_default();
        let protection = match PROVIDER_MARKS.iter().any(|key| existing.annotations().contains_key(*key)) {
            true => CollisionProtection::None,
            false => self.set.spec.collision_protection,
        };
        let held_by_successor = self.claim(&existing.metadata, protection) == Claim::Yield;
        let mut data: pki::Data =
            existing.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
        let (names, lifetime, now) =
            (request.names(), self.context.settings.certificate_lifetime, SystemTime::now());
        let until = loop {
            match pki::review(&data, &names, lifetime, now) {
                Ok(Verdict::Keep { until }) => break until,
                _ if held_by_successor => break now + lifetime,
                Ok(Verdict::Replace(next)) => data = next,
                Err(error) => return Err(Stop::Retry(format!("issuing {}: {error}", request.secret))),
            }
        };
        let bundle = STANDARD.encode(data.get(pki::CA_CRT).map_or(&[][..], Vec::as_slice));
        let data: serde_json::Map<_, _> =
            data.into_iter().map(|(key, value)| (key, json!(ByteString(value)))).collect();
        let metadata = json!({"namespace": request.secret.namespace, "name": request.secret.name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls", "data": data});
        let digest = self.settle(&request.secret, secret, protection).await?.digest;
        Ok(Issued { bundle, until, digest })
    }
}
