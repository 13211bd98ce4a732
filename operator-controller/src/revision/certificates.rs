//! Issues and renews serving certificates, and keeps their CAs in the objects that must trust them.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use olm_api::object_set::CollisionProtection;
use olm_plan::fate::{Claim, Facts, Ownership};
use olm_plan::{CertificateRequest, Outline};
use olm_service::pki::{self, Verdict};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::pass::{Issued, Pass, Settled};
use super::setback::Setback;
use super::settle::Found;
use super::wanted::Wanted;

/// Annotations on the Secrets of the other providers, which we take over when the provider changes.
const PROVIDER_ANNOTATIONS: [&str; 2] =
    ["cert-manager.io/certificate-name", "service.beta.openshift.io/originating-service-name"];

fn names(CertificateRequest { secret, service }: &CertificateRequest) -> Vec<String> {
    [".svc", "", ".svc.cluster.local"].map(|suffix| format!("{service}.{}{suffix}", secret.namespace)).into()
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
    pub async fn issue_certificates(&mut self, outline: &Outline) -> Result<(), Setback> {
        for (index, request) in outline.certificates.iter().enumerate() {
            let (seen, known) =
                (self.context.managed.get(&request.secret), self.state.certificates.get(&index));
            if seen.zip(known).is_some_and(|(seen, known)| {
                Some(seen.digest) == known.digest && SystemTime::now() < known.until
            }) {
                continue;
            }
            let issued = self.issue(request).await?;
            if self.state.certificates.get(&index).is_none_or(|known| known.bundle != issued.bundle) {
                self.state.published = false;
                for target in
                    outline.entries().filter(|e| e.trusts == Some(index)).filter_map(|e| e.target(&self.apis))
                {
                    for name in outline.alias(&target, &self.family.name).into_iter().chain([target]) {
                        self.state.verdicts.remove(&name.id());
                    }
                }
            }
            self.state.certificates.insert(index, issued);
        }
        Ok(())
    }

    /// Updates `caBundle` and nothing else, for objects that a pause or an unready phase keeps from being applied.
    pub async fn publish_authorities(&mut self, outline: &Outline) -> Result<(), Setback> {
        for entry in outline.entries().filter(|_| !self.state.published) {
            let issued = entry.trusts.and_then(|index| self.state.certificates.get(&index));
            let Some((issued, target)) = issued.zip(entry.target(&self.apis)) else { continue };
            let target = self.existing_alias(&target, outline).await.unwrap_or(target);
            let Some(found) = self.context.reader.get::<Found>(&target).await? else { continue };
            let mut updated = found.object.clone();
            inject(&mut updated, &issued.bundle);
            if updated != found.object && found.summary.ownership().belongs_to(self.family, self.revision) {
                self.writer.patch::<IgnoredAny>(&target, &updated).await?;
            }
        }
        self.state.published = true;
        Ok(())
    }

    async fn issue(&mut self, request: &CertificateRequest) -> Result<Issued, Setback> {
        let existing: Secret = self.context.reader.get(&request.secret).await?.unwrap_or_default();
        let protection =
            match PROVIDER_ANNOTATIONS.iter().any(|key| existing.annotations().contains_key(*key)) {
                true => CollisionProtection::None,
                false => self.revision.spec.collision_protection,
            };
        let held_by_successor = self.claim(&Ownership::from(&existing.metadata), protection) == Claim::Yield;
        let mut data: pki::Data =
            existing.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
        let (names, lifetime, now) = (names(request), self.context.certificate_lifetime, SystemTime::now());
        let until = loop {
            match pki::review(&data, &names, lifetime, now) {
                Ok(Verdict::Keep { until }) => break until,
                _ if held_by_successor => break now + lifetime,
                Ok(Verdict::Replace(next)) => data = next,
                Err(error) => return Err(Setback::Refused(format!("issuing {}: {error}", request.secret))),
            }
        };
        let bundle = STANDARD.encode(data.get(pki::CA_CRT).map_or(&[][..], Vec::as_slice));
        let data: serde_json::Map<_, _> =
            data.into_iter().map(|(key, value)| (key, json!(ByteString(value)))).collect();
        let metadata = json!({"namespace": request.secret.namespace, "name": request.secret.name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls", "data": data});
        let (target, facts) = (request.secret.clone(), Facts { issued: true, ..Facts::default() });
        match self
            .settle(Wanted { target, manifest: (&secret).into(), protection, facts, _share: None })
            .await?
        {
            // Nobody must be told to trust a CA that the Secret doesn't have.
            (Settled::Unrepaired(why) | Settled::Unready(why), _) => {
                Err(Setback::Refused(format!("{}: {why}", request.secret)))
            }
            (_, summary) => Ok(Issued { bundle, until, digest: summary.map(|it| it.digest) }),
        }
    }
}
