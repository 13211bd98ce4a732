//! What this replica should do about a catalog, given what it sees.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use olm_api::{
    ClusterCatalog,
    catalog::AvailabilityMode,
    conditions::{SERVING, is_true},
};

use crate::{
    failure::Failure,
    source::{self, Handling, Source},
    store::{Digest, Origin},
};

#[derive(Clone)]
pub struct View {
    /// None once it is deleted.
    pub catalog: Option<Arc<ClusterCatalog>>,
    pub leading: bool,
}

/// Work on a catalog starts afresh whenever this changes, and is not repeated while it does not.
#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// Serve nothing.
    Withdraw,
    /// Serve what this spec names now.
    Lead {
        uid: Option<String>,
        generation: Option<i64>,
        source: Box<Result<Source, Failure>>,
        poll: Option<Duration>,
    },
    /// Serve what the status names, so that a moving tag cannot split the replicas.
    Follow(Published),
}

/// The content that a status names.
#[derive(Clone, Debug, PartialEq)]
pub struct Published {
    pub origin: Origin,
    /// Upstream's catalogd, which may have written the status, records none.
    pub digest: Option<Digest>,
}

impl View {
    fn available(&self) -> Option<&ClusterCatalog> {
        self.catalog.as_deref().filter(|catalog| is_available(catalog))
    }

    pub fn is_serving(&self) -> bool {
        let status = self.available().and_then(|catalog| catalog.status.as_ref());
        status.is_some_and(|status| is_true(&status.conditions, SERVING))
    }

    pub fn published(&self) -> Option<Published> {
        let status = self.available()?.status.as_ref()?;
        let unpacked = status.last_unpacked.as_ref().map_or(0, |time| time.0.as_second());
        // An HTTP date has four digits for the year, as Kubernetes' does, but none before 1970.
        let unpacked = SystemTime::UNIX_EPOCH + Duration::from_secs(unpacked.try_into().unwrap_or(0));
        let digest = status.content_digest.as_ref().and_then(|digest| digest.parse().ok());
        Some(Published { origin: source::from_status(status.resolved_source.as_ref()?, unpacked)?, digest })
    }

    pub fn handling(&self) -> Handling {
        self.catalog.as_ref().map(|catalog| (&catalog.spec).into()).unwrap_or_default()
    }

    /// Where to look for published content. Only an image can be asked for by digest; another source may
    /// have moved on.
    pub fn source_of(&self, origin: &Origin) -> Result<Source, Failure> {
        let spec = self.catalog.as_ref().map(|catalog| &catalog.spec.source);
        Source::image(&origin.source).or_else(|failure| spec.ok_or(failure)?.try_into())
    }

    pub fn goal(&self) -> Goal {
        match self.available() {
            Some(catalog) if self.leading => lead(catalog),
            _ => self.published().map_or(Goal::Withdraw, Goal::Follow),
        }
    }
}

pub fn is_available(catalog: &ClusterCatalog) -> bool {
    catalog.metadata.deletion_timestamp.is_none()
        && catalog.spec.availability_mode == AvailabilityMode::Available
}

fn lead(catalog: &ClusterCatalog) -> Goal {
    let spec = &catalog.spec.source;
    let source = Box::new(spec.try_into());
    let minutes = spec.poll_interval_minutes();
    let poll =
        minutes.map(|minutes| Duration::from_secs(60) * u32::try_from(minutes.max(1)).unwrap_or(u32::MAX));
    Goal::Lead { uid: catalog.metadata.uid.clone(), generation: catalog.metadata.generation, source, poll }
}
