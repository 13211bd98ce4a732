//! The life of an extension that exists only because others need it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use olm_api::extension::Approval;
use olm_api::{ClusterExtension, keys};
use olm_cluster::{Error, MANAGER, Propagation, kinds};
use olm_resolve::Removal;
use serde_json::json;

use crate::context::Context;
use crate::queue::Next;

/// Custom resources are not watched, so whether the last has gone is asked ever less often, up to this interval.
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);

/// When to ask again whether an extension may go, and what status should say meanwhile.
pub struct Departure {
    pub next: Next,
    pub warning: Option<String>,
}

impl From<Next> for Departure {
    fn from(next: Next) -> Self {
        Self { next, warning: None }
    }
}

/// Deletes an automatic extension that nothing needs, or stops calling it automatic once a user declares it.
pub async fn leave_if_unneeded(
    extension: &Arc<ClusterExtension>,
    context: &Context,
    unneeded_since: &mut Option<Instant>,
) -> Result<Departure, Error> {
    let (extension, since) = (context.latest(extension), unneeded_since.take());
    if !extension.labels().contains_key(keys::AUTOMATIC) {
        return Ok(Next::OnChange.into());
    }
    if is_declared(&extension) {
        return declare(context, &extension).await.map(|()| Next::OnChange.into());
    }
    follow_account(context, &extension).await?;
    let name = extension.name_any();
    let removal = || {
        let members = context.roster.members();
        match olm_resolve::removal(&name, &members, &context.apis.current().platform()) {
            Removal::Now if !olm_plan::integrations::consumers(&name, &members).is_empty() => Removal::Keep,
            removal => removal,
        }
    };
    match removal() {
        Removal::At(time) => return Ok(Next::at(time).into()),
        Removal::Now if !extension.spec.paused => {}
        Removal::Now | Removal::Keep => return Ok(Next::OnChange.into()),
    }
    if let Some(resource) =
        olm_plan::uninstall::still_used(&name, &context.roster.members(), None, &context.reader).await?
    {
        let waited = unneeded_since.insert(since.unwrap_or_else(Instant::now)).elapsed();
        let next = Next::After((waited / 4).clamp(Duration::from_secs(2), LONGEST_INTERVAL));
        let warning = format!(
            "no declared extension needs this one, but it stays while resources such as {resource} exist"
        );
        return Ok(Departure { next, warning: Some(warning) });
    }
    let _agreement = context.roster.agreement.lock().await;
    if removal() == Removal::Now {
        let target = kinds::EXTENSION.object_of(&extension.metadata);
        context.writer.delete(&target, &extension.metadata, Propagation::Background).await?;
        context
            .announce(&extension, EventType::Normal, "Unneeded", "No extension needs this one any more")
            .await;
    }
    Ok(Next::OnChange.into())
}

/// Keeps the dependencies of an extension that goes but leaves its operator running.
pub async fn keep_for_orphan(orphan: &ClusterExtension, context: &Context) -> Result<(), Error> {
    for dependency in orphan.status.iter().flat_map(|status| &status.dependencies) {
        let extension = context.extensions.get("", &dependency.name);
        if let Some(extension) =
            extension.filter(|extension| extension.labels().contains_key(keys::AUTOMATIC))
        {
            declare(context, &extension).await?;
        }
    }
    Ok(())
}

async fn declare(context: &Context, extension: &ClusterExtension) -> Result<(), Error> {
    let annotations = json!({keys::REQUIRED_BY: null, keys::REQUIRED_AT: null});
    let patch = json!({"metadata": {"labels": {keys::AUTOMATIC: null}, "annotations": annotations}});
    context.patch_extension(extension, &patch).await.map(drop)
}

/// When the extension that a dependency was created for moves to another account, the dependency does too.
async fn follow_account(context: &Context, extension: &ClusterExtension) -> Result<(), Error> {
    let dependents =
        extension.annotations().get(keys::REQUIRED_BY).into_iter().flat_map(|names| names.split(','));
    let dependent = dependents.filter_map(|name| context.extensions.get("", name)).next();
    // Whoever writes the annotation must not gain an account by it, so the dependent has to agree.
    let neighbour = dependent.filter(|dependent| {
        let mut needed = dependent.status.iter().flat_map(|status| &status.dependencies);
        dependent.spec.namespace == extension.spec.namespace
            && needed.any(|it| it.name == extension.name_any())
    });
    match neighbour.and_then(|dependent| dependent.spec.act_as.clone()) {
        Some(account) if extension.spec.act_as.as_ref() != Some(&account) => {
            context.patch_extension(extension, &json!({"spec": {"actAs": account}})).await.map(drop)
        }
        _ => Ok(()),
    }
}

/// Whether someone has applied a manifest for the extension, or chosen its version, channels or gates. A tool that
/// merely copied it, as a restore does, wrote the automatic label as well.
fn is_declared(extension: &ClusterExtension) -> bool {
    let declares = |entry: &ManagedFieldsEntry| {
        let Some(fields) = entry.fields_v1.as_ref().filter(|_| entry.manager.as_deref() != Some(MANAGER))
        else {
            return false;
        };
        let metadata = &fields.0["f:metadata"];
        let applies =
            !metadata["f:annotations"]["f:kubectl.kubernetes.io/last-applied-configuration"].is_null();
        let (spec, upgrade) = (&fields.0["f:spec"], extension.spec.upgrade.clone().unwrap_or_default());
        let sets_gates = !spec["f:upgrade"]["f:window"].is_null()
            || !spec["f:upgrade"]["f:approval"].is_null() && upgrade.approval != Approval::Automatic;
        (applies || sets_gates || !spec["f:source"].is_null())
            && metadata["f:labels"][format!("f:{}", keys::AUTOMATIC)].is_null()
    };
    extension.managed_fields().iter().any(declares)
}
