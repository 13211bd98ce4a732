//! Admission webhook configurations, and the conversion settings of CRDs.

use serde_json::{Value, json};

use super::servers::{Endpoint, Server};
use super::{Install, object, without_nulls};
use crate::Object;
use crate::config::Watch;
use crate::csv::{CONVERSION, MUTATING, VALIDATING, Webhook};
use crate::fields::set;

pub(super) fn configurations(install: &Install) -> Vec<Object> {
    let mut objects = Vec::new();
    for (wanted, kind) in
        [(VALIDATING, "ValidatingWebhookConfiguration"), (MUTATING, "MutatingWebhookConfiguration")]
    {
        for webhook in install.csv.spec.webhookdefinitions.iter().filter(|it| it.kind == wanted) {
            let Some(server) = install.servers.get(&webhook.deployment_name) else { continue };
            let body = json!({"webhooks": [admission(install, webhook, server)]});
            let mut configuration =
                object("admissionregistration.k8s.io/v1", kind, None, webhook.name(), body);
            install.options.certificates.inject(&mut configuration, install.namespace, server);
            objects.push(configuration);
        }
    }
    objects
}

fn admission(install: &Install, webhook: &Webhook, server: &Server) -> Value {
    let namespaces = match &install.config.watch {
        Watch::All => Value::Null,
        Watch::Selected(labels, _) => labels.clone(),
        listed => {
            let term = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": listed.namespaces()});
            json!({"matchExpressions": [term]})
        }
    };
    without_nulls(json!({
        "name": webhook.name(),
        "clientConfig": client_config(install, webhook, server, webhook.webhook_path.as_deref()),
        "rules": webhook.rules,
        "failurePolicy": webhook.failure_policy,
        "matchPolicy": webhook.match_policy,
        "namespaceSelector": namespaces,
        "objectSelector": webhook.object_selector,
        "sideEffects": webhook.side_effects,
        "timeoutSeconds": webhook.timeout_seconds,
        "admissionReviewVersions": webhook.admission_review_versions,
        "reinvocationPolicy": webhook.reinvocation_policy.as_ref().filter(|_| webhook.kind == MUTATING),
    }))
}

/// Points `crd` at its conversion webhook, if the CSV defines one.
pub(super) fn convert_by_webhook(install: &Install, crd: &mut Object) {
    let converts =
        |it: &&Webhook| it.kind == CONVERSION && it.conversion_crds.iter().any(|name| name == crd.name());
    let Some(webhook) = install.csv.spec.webhookdefinitions.iter().find(converts) else { return };
    let Some(server) = install.servers.get(&webhook.deployment_name) else { return };
    let conversion = json!({
        "strategy": "Webhook",
        "webhook": {
            "clientConfig": client_config(install, webhook, server, webhook.webhook_path.as_deref().or(Some("/"))),
            "conversionReviewVersions": webhook.admission_review_versions,
        },
    });
    set(crd.value_mut(), &["spec"], "conversion", conversion);
    install.options.certificates.inject(crd, install.namespace, server);
}

fn client_config(install: &Install, webhook: &Webhook, server: &Server, path: Option<&str>) -> Value {
    let endpoint = Endpoint::new(webhook.container_port, webhook.target_port.as_ref());
    json!({"service": server.reference(install.namespace, &endpoint, path)})
}
