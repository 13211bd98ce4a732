//! The leader's writes to a ClusterCatalog: its label and finalizer, its status, and Events.

use std::{sync::Arc, time::Duration};

use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::events::{Event, EventType},
};
use olm_api::{
    ClusterCatalog,
    conditions::{self, READY},
    keys::{DELETE_SERVER_CACHE, METADATA_NAME},
};
use serde_json::json;

use super::{
    Context,
    goal::{View, is_available},
    status::{Report, summarise},
    webhook::name_label,
};

const PATIENCE: Duration = Duration::from_secs(30);
/// The longest note that the API server accepts in an Event.
const NOTE_LIMIT: usize = 1024;

pub struct Writer {
    context: Arc<Context>,
    /// The result of our last write, and the versions that it is newer than, which the watch may still show.
    written: Option<Arc<ClusterCatalog>>,
    overwritten: Vec<Option<String>>,
}

impl Writer {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, written: None, overwritten: Vec::new() }
    }

    /// Writes whatever differs, if this replica leads. False means that it should be tried again.
    pub async fn write(&mut self, view: &View, report: &Report) -> bool {
        let Some(seen) = view.catalog.as_ref().filter(|_| view.leading) else { return true };
        if !self.overwritten.contains(&seen.metadata.resource_version) {
            (self.written, self.overwritten) = (None, Vec::new());
        }
        let catalog = self.written.clone().unwrap_or_else(|| seen.clone());
        let error = match tokio::time::timeout(PATIENCE, self.update(catalog, report)).await {
            Ok(Ok(())) => return true,
            // Every write names the version that it is based on. The watch will bring the newer one.
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => return false,
            Ok(Err(error)) => olm_service::chain(&error),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(catalog = seen.name_any(), error, "cannot update the ClusterCatalog");
        false
    }

    async fn update(&mut self, mut catalog: Arc<ClusterCatalog>, report: &Report) -> kube::Result<()> {
        if is_available(&catalog) {
            catalog = self.update_metadata(catalog, true).await?;
        }
        let exposure = self.context.exposure.borrow().clone();
        if let Some(status) = summarise(&catalog, report, &self.context.external_address, exposure.as_deref())
        {
            let wanted = ClusterCatalog { status: Some(status), ..(*catalog).clone() };
            let (name, options) = (catalog.name_any(), PostParams::default());
            let written = self.context.catalogs.replace_status(&name, &options, &wanted).await?;
            self.announce(&catalog, &written);
            catalog = self.remember(&catalog, written);
        }
        if !is_available(&catalog) {
            self.update_metadata(catalog, false).await?;
        }
        Ok(())
    }

    async fn update_metadata(
        &mut self,
        catalog: Arc<ClusterCatalog>,
        hold: bool,
    ) -> kube::Result<Arc<ClusterCatalog>> {
        let name = catalog.name_any();
        let mut finalizers = catalog.finalizers().to_vec();
        if !hold {
            finalizers.retain(|finalizer| finalizer != DELETE_SERVER_CACHE);
        } else if !finalizers.iter().any(|finalizer| finalizer == DELETE_SERVER_CACHE) {
            finalizers.push(DELETE_SERVER_CACHE.into());
        }
        let label = name_label(&name);
        if finalizers == catalog.finalizers()
            && catalog.labels().get(METADATA_NAME).map(String::as_str) == label
        {
            return Ok(catalog);
        }
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": catalog.resource_version(),
            "finalizers": finalizers,
            "labels": {METADATA_NAME: label},
        }}));
        let written = self.context.catalogs.patch(&name, &PatchParams::default(), &patch).await?;
        Ok(self.remember(&catalog, written))
    }

    fn remember(&mut self, old: &ClusterCatalog, new: ClusterCatalog) -> Arc<ClusterCatalog> {
        self.overwritten.push(old.resource_version());
        self.written.insert(Arc::new(new)).clone()
    }

    /// Emits an Event if the status tells something new, without waiting for it.
    fn announce(&self, old: &ClusterCatalog, new: &ClusterCatalog) {
        let Some((reason, note)) = news(new).filter(|told| Some(told) != news(old).as_ref()) else { return };
        let failed = matches!(reason.as_str(), "Retrying" | "Blocked");
        let event = Event {
            type_: if failed { EventType::Warning } else { EventType::Normal },
            reason,
            note: Some(conditions::shorten(&note, NOTE_LIMIT)),
            action: "Reconcile".into(),
            secondary: None,
        };
        let (events, about) = (self.context.events.clone(), new.object_ref(&()));
        tokio::spawn(async move {
            if let Err(error) = events.publish(&event, &about).await {
                tracing::warn!(error = olm_service::chain(&error), "cannot record an Event");
            }
        });
    }
}

fn news(catalog: &ClusterCatalog) -> Option<(String, String)> {
    let status = catalog.status.as_ref()?;
    let ready = conditions::find(&status.conditions, READY)?;
    let resolved = status.resolved_source.as_ref();
    match resolved.and_then(|it| it.image.as_ref().map(|image| &image.ref_).or(it.digest.as_ref())) {
        Some(source) if ready.status == "True" => {
            let packages = status.packages.unwrap_or_default();
            Some(("Serving".into(), format!("Serving {source} (packages: {packages})")))
        }
        _ => Some((ready.reason.clone(), ready.message.clone())),
    }
}
