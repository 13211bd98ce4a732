//! One pass over one revision, and what it remembers for the next.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use olm_api::Revision;
use olm_api::revision::Runs;
use olm_cluster::storage::Content;
use olm_cluster::{Apis, Error, Id, Target, Writer};
use olm_plan::fate::Recreation;
use olm_plan::{Family, Outline};

use super::bindings::Bindings;
use super::content::{self, Predecessors};
use super::contention::Contention;
use super::setback::Setback;
use crate::budget::Share;
use crate::context::Context;
use crate::diagnosis::Diagnosis;

const KEPT_BYTES: usize = 128 << 10;

/// What makes a pass over an unchanged revision free of requests.
#[derive(Default)]
pub struct RevisionState {
    pub outline: Option<Arc<Outline>>,
    /// These two are kept beyond a pass only while they are small, and their rollout makes quick progress.
    content: Option<Arc<Content>>,
    predecessors: Option<Arc<Predecessors>>,
    pub verdicts: HashMap<Id, Verdict>,
    /// The extension's generation and the recorded Jobs that the verdicts were found with.
    premises: (Option<i64>, Runs),
    pub contentions: HashMap<Id, Contention>,
    /// What is to be created once the object that it replaces has gone.
    pub recreations: HashMap<Id, Box<Recreation>>,
    /// Earlier revisions' CRDs that were deleted to make way, and must not be repaired.
    pub displaced: HashSet<Id>,
    /// By CRD, the stored objects that its last check found in the way.
    pub suspects: HashMap<String, Vec<Target>>,
    pub certificates: HashMap<usize, Issued>,
    /// Whether the objects hold the CAs of those certificates.
    pub published: bool,
    /// The selected namespaces that have its roles, which its workloads are told to watch.
    pub watched: Vec<String>,
    pub bindings: Bindings,
    pub diagnosis: Diagnosis,
    /// When this process first saw the revision.
    pub first_seen: Option<Instant>,
    /// When it last wrote the revision's status.
    pub reported: Option<Instant>,
}

/// What came of settling an object. It holds for as long as the object stays the same.
#[derive(Clone)]
pub struct Verdict {
    pub settled: Settled,
    /// The digest of the object then, unless no cache had it.
    pub digest: Option<u64>,
    /// When it is to be tried again all the same.
    pub expires: Option<Instant>,
    /// Whether it rests on the extension's spec, or on the recorded Jobs.
    pub has_premises: bool,
}

#[derive(Clone)]
pub enum Settled {
    /// It is as the revision says, or a later revision or another extension sees to it.
    Present,
    /// There is nothing to write, and nothing to wait for.
    Done,
    /// It is left out, for this reason.
    Omitted(String),
    /// It is waited for, for this reason.
    Unready(String),
    /// It is not repaired for now, for this reason.
    Unrepaired(String),
    Refused(Setback),
}

/// A certificate that needs nothing for now.
pub struct Issued {
    /// The CAs to trust, in base64.
    pub bundle: String,
    pub until: SystemTime,
    /// The digest of the Secret when this was found.
    pub digest: Option<u64>,
}

impl RevisionState {
    /// How long until something is due with the clock alone: a renewal, or another try at an object.
    pub fn time_to_next_task(&self) -> Option<Duration> {
        let renewal = self.certificates.values().map(|issued| issued.until).min();
        // Timers stand still while a machine is suspended, and certificates don't.
        let renewal = renewal.map(|due| {
            due.duration_since(SystemTime::now()).unwrap_or_default().min(Duration::from_secs(3600))
        });
        let retries =
            self.verdicts.values().filter_map(|it| it.expires?.checked_duration_since(Instant::now()));
        renewal.into_iter().chain(retries).min().map(|time| time.max(Duration::from_secs(1)))
    }

    pub fn release_content(&mut self) {
        (self.content, self.predecessors) = (None, None);
    }
}

/// A revision, and the means to make the cluster hold what it says.
pub struct Pass<'a> {
    pub context: &'a Context,
    pub family: &'a Family,
    pub revision: &'a Revision,
    /// With the rights that the revision's objects are written with. Reads use the controller's own.
    pub writer: Writer,
    pub apis: Arc<Apis>,
    pub state: &'a mut RevisionState,
    /// The memory of content that this pass has loaded.
    share: Option<Share>,
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.state.content.as_ref().is_some_and(|content| content.size() > KEPT_BYTES) {
            self.state.release_content();
        }
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        context: &'a Context,
        family: &'a Family,
        revision: &'a Revision,
        state: &'a mut RevisionState,
    ) -> Result<Self, Error> {
        if state.outline.as_ref().is_none_or(|outline| !outline.sealed) {
            (state.outline, state.content) = (None, None);
        }
        let premises = (family.extension.as_ref().and_then(|it| it.metadata.generation), revision.runs());
        if state.premises != premises {
            state.premises = premises;
            state.verdicts.retain(|_, verdict| !verdict.has_premises);
        }
        let writer = context.writer_as(family.account(revision).as_ref())?;
        Ok(Self { context, family, revision, writer, apis: context.apis.current(), state, share: None })
    }

    pub async fn outline(&mut self) -> Result<Arc<Outline>, Setback> {
        if let Some(outline) = &self.state.outline {
            return Ok(outline.clone());
        }
        let content = self.content().await?;
        let outline = content.process(|| Outline::of(self.revision, &content))?;
        Ok(self.state.outline.insert(outline.into()).clone())
    }

    pub async fn content(&mut self) -> Result<Arc<Content>, Setback> {
        if let Some(content) = &self.state.content {
            return Ok(content.clone());
        }
        self.share = None;
        let (content, share) = content::load(self.context, self.revision).await?;
        self.share = Some(share);
        Ok(self.state.content.insert(content.into()).clone())
    }

    pub async fn predecessors(&mut self) -> Result<Arc<Predecessors>, Setback> {
        if let Some(predecessors) = &self.state.predecessors {
            return Ok(predecessors.clone());
        }
        let predecessors =
            content::predecessors(self.context, self.family, self.revision, &self.apis).await?;
        Ok(self.state.predecessors.insert(predecessors.into()).clone())
    }
}
