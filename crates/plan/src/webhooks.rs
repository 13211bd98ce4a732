//! Keeps an extension's admission webhooks from locking out what would bring their server back.
//!
//! A webhook on pods that fails closed admits no pod once its own is gone: not the one that would serve it, nor
//! those of olm-rs. One on Deployments or ConfigMaps refuses the upgrade that would repair it.

use std::collections::BTreeMap;

use olm_bundle::fields::{items, items_mut, name, text, texts};
use olm_cluster::is_built_in;
use serde::Deserialize;
use serde_json::{Value, json};

const CONDITION: &str = "olm.operatorframework.io/can-recover";

/// Something that keeps pods running.
#[derive(Clone, Debug)]
pub struct Workload {
    namespace: String,
    name: String,
    /// Labels that all its pods have.
    labels: BTreeMap<String, String>,
}

impl Workload {
    pub(crate) fn of(object: &Value) -> Option<Self> {
        let spec = text(&object["apiVersion"]).starts_with("apps/").then(|| &object["spec"])?;
        let labels = [&spec["selector"]["matchLabels"], &spec["template"]["metadata"]["labels"]];
        let labels =
            labels.iter().filter_map(|it| BTreeMap::deserialize(*it).ok()).find(|it| !it.is_empty())?;
        Some(Self {
            namespace: text(&object["metadata"]["namespace"]).into(),
            name: name(object).into(),
            labels,
        })
    }
}

/// The requests that an extension's webhooks must not be asked about.
pub struct Exemptions<'a> {
    /// Where olm-rs runs.
    pub system_namespace: &'a str,
    /// The extension's family.
    pub family: &'a str,
    /// The user that writes its objects.
    pub writer: &'a str,
    /// Its workloads.
    pub workloads: &'a [Workload],
}

impl Exemptions<'_> {
    /// Adds a match condition to each webhook of a configuration that the extension itself serves, and that fails
    /// closed on Kubernetes' own kinds or on ours. Those on other custom resources stay as they are.
    pub fn add_to(&self, configuration: &mut Value) {
        for webhook in items_mut(configuration, "/webhooks") {
            let home = text(&webhook["clientConfig"]["service"]["namespace"]);
            let servers: Vec<_> = self.workloads.iter().filter(|it| it.namespace == home).collect();
            let can_lock_out = (items(&webhook["rules"]).iter().flat_map(|rule| texts(&rule["apiGroups"])))
                .any(|group| is_built_in(group) || group == olm_api::GROUP);
            if can_lock_out && !servers.is_empty() && webhook["failurePolicy"] != "Ignore" {
                let condition = json!({"name": CONDITION, "expression": self.expression(home, &servers)});
                webhook["matchConditions"] =
                    [items(&webhook["matchConditions"]), &[condition]].concat().into();
            }
        }
    }

    /// CEL that is true for the requests that the webhook is still asked about. A JSON string is a CEL string.
    fn expression(&self, home: &str, servers: &[&Workload]) -> String {
        let has = |(key, value): (&str, &str)| {
            format!("{0} in labels && labels[{0}] == {1}", json!(key), json!(value))
        };
        let is_its_pod = |server: &&Workload| {
            let labels: Vec<_> = server.labels.iter().map(|(key, value)| has((key, value))).collect();
            // A binding or an eviction has the pod's name, and not its labels.
            format!(
                "{} || has(request.subResource) && request.name.startsWith({})",
                labels.join(" && "),
                json!(format!("{}-", server.name)),
            )
        };
        let its_pods: Vec<_> = servers.iter().map(is_its_pod).collect();
        let is_in =
            |namespace: &str| format!("has(request.namespace) && request.namespace == {}", json!(namespace));
        let exempt = [
            is_in(self.system_namespace),
            format!("request.resource.group == {}", json!(olm_api::GROUP)),
            // Its own objects, and the EndpointSlices that get its Services' labels.
            format!(
                "{} && (request.userInfo.username in [{}, 'system:kube-controller-manager'] \
                 || request.userInfo.username.startsWith('system:serviceaccount:kube-system:'))",
                has((olm_api::keys::OWNER_NAME, self.family)),
                json!(self.writer),
            ),
            format!(
                "{} && request.resource.resource in ['pods', 'replicasets', 'controllerrevisions'] && ({})",
                is_in(home),
                its_pods.join(" || "),
            ),
            // A bundle's webhooks change only once its new pods run, and those may have other labels. Each has an
            // annotation that says what it watches, and a ReplicaSet has the annotations of its Deployment.
            format!(
                "{} && request.resource.resource in ['pods', 'replicasets'] && object != null \
                 && has(object.metadata) && has(object.metadata.annotations) \
                 && ['olm.targetNamespaces', {}].exists(key, key in object.metadata.annotations)",
                is_in(home),
                json!(olm_api::keys::REVISION),
            ),
            // The install namespace gets the labels that are shipped for it, and not ours.
            format!(
                "request.resource.resource == 'namespaces' && has(request.name) && request.name == {} \
                 && request.userInfo.username == {}",
                json!(home),
                json!(self.writer),
            ),
        ];
        format!(
            "![object != null ? object : oldObject].map(o, \
             o != null && has(o.metadata) && has(o.metadata.labels) ? o.metadata.labels : {{}}\
             ).exists(labels, {})",
            exempt.join(" || "),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_webhook_that_could_lock_its_server_out_gets_the_condition() {
        let deployment = json!({
            "apiVersion": "apps/v1",
            "metadata": {"namespace": "home", "name": "app"},
            "spec": {"selector": {"matchLabels": {"app": "app"}}},
        });
        let workloads = [Workload::of(&deployment).unwrap()];
        let exemptions =
            Exemptions { system_namespace: "system", family: "app", writer: "olm", workloads: &workloads };
        for (group, policy, home, wanted) in [
            ("", json!(null), "home", 1),
            ("*", json!("Fail"), "home", 1),
            ("", json!("Ignore"), "home", 0),
            ("app.example.com", json!("Fail"), "home", 0),
            ("", json!("Fail"), "elsewhere", 0),
        ] {
            let client = json!({"service": {"namespace": home}});
            let webhook =
                json!({"rules": [{"apiGroups": [group]}], "failurePolicy": policy, "clientConfig": client});
            let mut configuration = json!({"webhooks": [webhook]});
            exemptions.add_to(&mut configuration);
            assert_eq!(items(&configuration["webhooks"][0]["matchConditions"]).len(), wanted, "{webhook}");
        }
    }
}
