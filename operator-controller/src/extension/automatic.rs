//! The life of an extension that exists only because others need it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use olm_api::extension::Approval;
use olm_api::{ClusterExtension, keys};
use olm_resolve::Removal;
use serde_json::{Value, json};

use super::{Subject, until};
use crate::cluster::{Error, MANAGER, kinds};
use crate::context::Context;
use crate::queue::Next;

/// Deletes an automatic extension that nothing needs, or stops calling it automatic once a user declares it.
pub async fn leave_if_unneeded(subject: &Subject<'_>) -> Result<Next, Error> {
    let (context, extension) = (subject.context, subject.latest());
    if !extension.labels().contains_key(keys::AUTOMATIC) {
        return Ok(Next::OnChange);
    }
    if is_declared(&extension) {
        return declare(context, &extension).await.map(|()| Next::OnChange);
    }
    follow_account(context, &extension).await?;
    let _agreement = context.roster.agreement.lock().await;
    match olm_resolve::removal(
        &extension.name_any(),
        &context.roster.members(),
        &context.apis.current().facts(),
    ) {
        Removal::At(time) => return Ok(until(time)),
        Removal::Now if !extension.spec.paused => {
            context.cluster.delete(&subject.target(), &extension.metadata).await?;
            context
                .announce(&extension, EventType::Normal, "Unneeded", "No extension needs this one any more")
                .await;
        }
        Removal::Now | Removal::Keep => {}
    }
    Ok(Next::OnChange)
}

/// Keeps the dependencies of an extension that goes but leaves its operator running.
pub async fn keep_for_orphan(subject: &Subject<'_>) -> Result<(), Error> {
    for dependency in subject.extension.status.iter().flat_map(|status| &status.dependencies) {
        let extension = subject.context.extensions.get("", &dependency.name);
        if let Some(extension) =
            extension.filter(|extension| extension.labels().contains_key(keys::AUTOMATIC))
        {
            declare(subject.context, &extension).await?;
        }
    }
    Ok(())
}

async fn declare(context: &Context, extension: &ClusterExtension) -> Result<(), Error> {
    let annotations = json!({keys::REQUIRED_BY: null, keys::REQUIRED_AT: null});
    amend(
        context,
        extension,
        json!({"metadata": {"labels": {keys::AUTOMATIC: null}, "annotations": annotations}}),
    )
    .await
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
            amend(context, extension, json!({"spec": {"actAs": account}})).await
        }
        _ => Ok(()),
    }
}

async fn amend(context: &Context, extension: &ClusterExtension, patch: Value) -> Result<(), Error> {
    let target = kinds::EXTENSION.object_of(&extension.metadata);
    context.extensions.record(context.cluster.patch(&target, &patch).await?);
    Ok(())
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
