//! APIServices, and the bindings that let their servers check who calls them.

use serde_json::json;

use super::rbac::{binding, service_account};
use super::servers::Endpoint;
use super::{Install, object};
use crate::Object;

/// Names and priorities are OLM v0's. Kinds of one group and version yield the same objects.
pub(super) fn generate(install: &Install) -> Vec<Object> {
    let mut objects = Vec::new();
    for api in &install.csv.spec.apiservicedefinitions.owned {
        let Some(server) = install.servers.get(&api.deployment_name) else { continue };
        let spec = json!({
            "group": api.group,
            "version": api.version,
            "groupPriorityMinimum": 2000,
            "versionPriority": 15,
            "service": server.reference(install.namespace, &Endpoint::new(api.container_port, None), None),
        });
        let name = format!("{}.{}", api.version, api.group);
        let mut api_service =
            object("apiregistration.k8s.io/v1", "APIService", None, &name, json!({"spec": spec}));
        let owned = install.csv.spec.apiservicedefinitions.owned.iter();
        let served = owned.filter(|it| (&it.group, &it.version) == (&api.group, &api.version));
        let plurals: Vec<_> = served.filter_map(|it| it.name.split('.').next()).collect();
        api_service.annotate(olm_api::keys::SERVED_RESOURCES, &plurals.join(","));
        install.options.certificates.inject(&mut api_service, install.namespace, server);

        let subjects = vec![service_account(install, server.deployment.service_account())];
        let delegator = ("ClusterRole", "system:auth-delegator");
        let reader = ("Role", "extension-apiserver-authentication-reader");
        objects.extend([
            api_service,
            binding(None, &format!("{}-system:auth-delegator", server.service), delegator, subjects.clone()),
            binding(Some("kube-system"), &format!("{}-auth-reader", server.service), reader, subjects),
        ]);
    }
    objects
}
