//! One pass over one revision, and what it remembers for the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use olm_api::ClusterObjectSet;

use super::Stop;
use super::certificates::Issued;
use super::content::Content;
use super::outline::Outline;
use crate::cluster::apis::Survey;
use crate::cluster::{Cluster, Error, Id};
use crate::context::Context;
use crate::family::Family;

/// What makes a pass over an unchanged revision free of requests.
#[derive(Default)]
pub struct Memory {
    pub outline: Option<Arc<Outline>>,
    /// Kept only while a rollout makes quick progress.
    pub content: Option<Arc<Content>>,
    /// The digest of each object when it was last known to be as the revision says.
    pub settled: HashMap<Id, u64>,
    pub certificates: HashMap<usize, Issued>,
    /// Whether the objects hold the CAs of those certificates.
    pub published: bool,
    /// When this process first saw the revision.
    pub first_seen: Option<Instant>,
}

impl Memory {
    pub fn time_to_renewal(&self) -> Option<Duration> {
        let due = self.certificates.values().map(|issued| issued.until).min()?;
        // Timers stand still while a machine is suspended, and certificates don't.
        Some(
            due.duration_since(SystemTime::now())
                .unwrap_or_default()
                .clamp(Duration::from_secs(1), Duration::from_secs(3600)),
        )
    }
}

/// Everything that the steps of a pass share.
pub struct Pass<'a> {
    pub context: &'a Context,
    pub family: &'a Family,
    pub set: &'a ClusterObjectSet,
    /// The connection that objects are written through. Reads use the controller's own.
    pub actor: Cluster,
    pub apis: Arc<Survey>,
    pub memory: &'a mut Memory,
}

impl<'a> Pass<'a> {
    pub fn new(
        context: &'a Context,
        family: &'a Family,
        set: &'a ClusterObjectSet,
        memory: &'a mut Memory,
    ) -> Result<Self, Error> {
        if memory.outline.as_ref().is_none_or(|outline| !outline.sealed) {
            (memory.outline, memory.content) = (None, None);
        }
        let actor = context.acting_as(family.account(set).as_ref())?;
        Ok(Self { context, family, set, actor, apis: context.apis.current(), memory })
    }

    pub async fn outline(&mut self) -> Result<Arc<Outline>, Stop> {
        if let Some(outline) = &self.memory.outline {
            return Ok(outline.clone());
        }
        let content = self.content().await?;
        let outline = content.digest(|| Outline::of(self.set, &content))?;
        // A set may be created empty, and be given its phases later.
        let outline =
            Arc::new(Outline { sealed: outline.sealed && !self.set.spec.phases.is_empty(), ..outline });
        Ok(self.memory.outline.insert(outline).clone())
    }

    pub async fn content(&mut self) -> Result<Arc<Content>, Stop> {
        if let Some(content) = &self.memory.content {
            return Ok(content.clone());
        }
        let content = Content::load(self.context, self.set).await?;
        Ok(self.memory.content.insert(content.into()).clone())
    }
}
