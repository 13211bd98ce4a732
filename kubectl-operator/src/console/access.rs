//! Asks the API server what the user may do, so that a button can say why it is disabled.

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::Resource;
use kube::api::PostParams;
use serde_json::json;

use crate::connection::Connection;

/// Why the user can't do all of `verbs`. Without an answer the action is offered: the API server still decides.
pub async fn denial<K: Resource<DynamicType = ()>>(
    cluster: &Connection,
    verbs: &[&str],
    name: &str,
) -> Option<String> {
    denial_in::<K>(cluster, "", verbs, name).await
}

/// The same within a namespace.
pub async fn denial_in<K: Resource<DynamicType = ()>>(
    cluster: &Connection,
    namespace: &str,
    verbs: &[&str],
    name: &str,
) -> Option<String> {
    let (group, resource) = (K::group(&()), K::plural(&()));
    for verb in verbs {
        let attributes =
            json!({"group": group, "resource": resource, "verb": verb, "name": name, "namespace": namespace});
        let review = json!({"metadata": {}, "spec": {"resourceAttributes": attributes}});
        let review: SelfSubjectAccessReview = serde_json::from_value(review).ok()?;
        if !cluster.api().create(&PostParams::default(), &review).await.ok()?.status?.allowed {
            return Some(format!("Your account may not {verb} {resource}."));
        }
    }
    None
}
