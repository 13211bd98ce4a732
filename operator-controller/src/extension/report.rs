//! Publishes an extension's status, and the Events that go with it.

use std::sync::Arc;

use kube::runtime::events::EventType;
use olm_api::ClusterExtension;
use olm_api::conditions::{self, PROGRESSING};
use olm_api::extension::ClusterExtensionStatus;
use olm_cluster::{Error, kinds};

use super::status::{RETRYING, ROLLING_OUT};
use crate::context::Context;

/// Whether this would be the extension's first status, and says only that its first revision has begun.
pub fn is_first_and_passing(extension: &ClusterExtension, status: &ClusterExtensionStatus) -> bool {
    extension.status.as_ref().is_none_or(|old| old.conditions.is_empty())
        && status.dependencies.is_empty()
        && !status.active_revisions.is_empty()
        && conditions::find(&status.conditions, PROGRESSING)
            .is_some_and(|progress| progress.reason == ROLLING_OUT)
}

/// Writes the status if it says anything new, with an Event for what people would want to hear of.
pub async fn publish(
    extension: &Arc<ClusterExtension>,
    status: ClusterExtensionStatus,
    context: &Context,
) -> Result<(), Error> {
    let extension = context.latest(extension);
    let old = extension.status.clone().unwrap_or_default();
    if old == status {
        return Ok(());
    }
    let news = news(&old, &status);
    let updated = ClusterExtension { status: Some(status), ..(*extension).clone() };
    match context.writer.put_status(&kinds::EXTENSION.object_of(&extension.metadata), &updated).await {
        Err(error) if error.is_not_found() => return Ok(()),
        written => context.extensions.record(written?),
    };
    for (type_, reason, message) in news {
        context.announce(&extension, type_, &reason, &message).await;
    }
    Ok(())
}

fn news(old: &ClusterExtensionStatus, new: &ClusterExtensionStatus) -> Vec<(EventType, String, String)> {
    let mut news = Vec::new();
    match [old, new].map(|status| status.install.as_ref().map(|install| &install.bundle.name)) {
        [None, Some(to)] => news.push((EventType::Normal, "Installed".into(), format!("Installed {to}"))),
        [Some(from), Some(to)] if from != to => {
            news.push((EventType::Normal, "Upgraded".into(), format!("Replaced {from} with {to}")))
        }
        _ => {}
    }
    if let Some(offer) = &new.available_upgrade
        && !offer.approved
        && old.available_upgrade.as_ref().is_none_or(|known| known.name != offer.name)
    {
        news.push((
            EventType::Normal,
            "UpgradeAvailable".into(),
            format!("{}: {}", offer.name, offer.message),
        ));
    }
    let [before, now] = [old, new].map(|status| conditions::find(&status.conditions, PROGRESSING));
    if let Some(now) =
        now.filter(|now| now.reason == RETRYING || now.status == "False" && now.reason != "Paused")
        && before.is_none_or(|before| before.message != now.message)
    {
        news.push((EventType::Warning, now.reason.clone(), now.message.clone()));
    }
    news
}
