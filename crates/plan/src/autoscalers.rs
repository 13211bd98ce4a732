//! Whether a workload is under an autoscaler.
//!
//! Its field managers don't always tell. Scaling to zero leaves none on `replicas`, whether KEDA or a person did
//! it, and an autoscaler that is content with the shipped number has not written yet.

use olm_bundle::fields::text;
use olm_cluster::{Apis, Error, List, Objects, Target};
use serde_json::Value;

use crate::fate::would_rescale;

const KINDS: [&str; 2] = ["HorizontalPodAutoscaler", "ScaledObject"];

/// The kind and the name of what an object scales, if it is an autoscaler. KEDA's default is a Deployment.
pub(crate) fn scaled_by(object: &Value) -> Option<(&str, &str)> {
    let scaled = &object["spec"]["scaleTargetRef"];
    Some((scaled["kind"].as_str().unwrap_or("Deployment"), scaled["name"].as_str()?))
}

/// Whether applying `wanted` would change replicas that an autoscaler on the cluster is in charge of. Autoscalers
/// are listed only if the replicas would change.
pub async fn would_be_overruled(
    wanted: &Value,
    live: &Value,
    workload: &Target,
    apis: &Apis,
    cluster: &impl Objects,
) -> Result<bool, Error> {
    if !would_rescale(wanted, live) {
        return Ok(false);
    }
    let identity = (text(&wanted["kind"]), workload.name.as_str());
    for kind in apis.kinds().filter(|kind| KINDS.contains(&kind.name.as_str())) {
        let if_its = |it: Value| (scaled_by(&it) == Some(identity)).then_some(());
        match List::of(kind).within(&workload.namespace).filter_map(cluster, if_its).await {
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
            Ok(found) if found.is_empty() => {}
            Ok(_) => return Ok(true),
        }
    }
    Ok(false)
}
