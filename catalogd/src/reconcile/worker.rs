//! The life of one catalog on this replica: pursue the goal, report, and wait for a reason to go again.

use std::{
    future::pending,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use olm_service::metrics::Outcome;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    Context,
    changes::Changes,
    goal::{Goal, Published, View},
    peers::Miss,
    status::Report,
    writer::Writer,
};
use crate::{failure::Failure, loader::Fetched, source::Source, store::Candidate};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// A follower that fails is out of step with status, and nobody else can mend that.
const LONGEST_FOLLOWER_RETRY: Duration = Duration::from_secs(15);
/// A quicker ingest is not worth a status of its own.
const ANNOUNCE_AFTER: Duration = Duration::from_secs(2);
/// How often a new replica finds no peer with the content before it turns ready without: 15 s of retries. One
/// miss proves little, and being ready ends an older replica that may hold the last copy.
const PEER_MISSES: u32 = 5;
const WRITE_RETRY: Duration = Duration::from_secs(2);

pub struct Worker {
    replica: Replica,
    view: watch::Receiver<View>,
    writer: Writer,
}

/// The steps that change what is served. They know nothing of conditions.
struct Replica {
    context: Arc<Context>,
    name: String,
    /// Keeps the process from being ready.
    awaited: Option<TaskTrackerToken>,
    peer_misses: u32,
}

/// The goal has changed.
struct Superseded;

impl Worker {
    pub fn new(
        context: Arc<Context>,
        name: String,
        view: watch::Receiver<View>,
        awaited: Option<TaskTrackerToken>,
    ) -> Self {
        let writer = Writer::new(context.clone());
        Self { writer, replica: Replica { context, name, awaited, peer_misses: 0 }, view }
    }

    pub async fn run(mut self) {
        loop {
            let view = self.view.borrow_and_update().clone();
            if view.catalog.is_none() {
                self.replica.serve(None).await;
                return;
            }
            let Superseded = self.pursue(&view.goal()).await;
        }
    }

    async fn pursue(&mut self, goal: &Goal) -> Superseded {
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let changes = Changes::from_now(&self.replica.context.loader.sources);
            let Ok(report) = self.attempt(goal).await else { return Superseded };
            let failed = matches!(report, Report::Failed(_));
            let outcome = if failed { Outcome::Error } else { Outcome::Success };
            self.replica.context.metrics.record("clustercatalog", outcome, started.elapsed());
            failures = if failed { failures + 1 } else { 0 };
            if let Err(superseded) = self.rest(goal, &report, pause(goal, &report, failures), changes).await {
                return superseded;
            }
        }
    }

    async fn attempt(&mut self, goal: &Goal) -> Result<Report, Superseded> {
        let view = self.view.borrow().clone();
        self.replica.note_if_caught_up(view.published().as_ref());
        let Goal::Lead { source, .. } = goal else { return self.follow(goal).await };
        let announce = async {
            self.writer.write(&view, &Report::Nothing).await;
            sleep(ANNOUNCE_AFTER).await;
            self.writer.write(&view, &Report::Unpacking).await;
            pending().await
        };
        let fetched = tokio::select! {
            fetched = self.replica.fetch_latest(source, &view) => fetched,
            superseded = superseded(self.view.clone(), goal) => return Err(superseded),
            superseded = announce => return Err(superseded),
        };
        let report = match fetched {
            Ok(fetched) => self.replica.serve(Some(fetched)).await,
            Err(failure @ Failure::Withheld(_)) => {
                self.replica.serve(None).await;
                return Ok(self.replica.failed(failure));
            }
            Err(failure) => self.replica.failed(failure),
        };
        if matches!(report, Report::Failed(_)) {
            // Say so first. Then see to it that what the status still names is served.
            let view = self.view.borrow().clone();
            if view.goal() == *goal {
                self.writer.write(&view, &report).await;
            }
            self.follow(goal).await?;
        }
        Ok(report)
    }

    async fn follow(&mut self, goal: &Goal) -> Result<Report, Superseded> {
        let view = self.view.borrow().clone();
        let Some(published) = view.published() else {
            return Ok(self.replica.serve(None).await);
        };
        let fetched = tokio::select! {
            fetched = self.replica.fetch_published(published, &view) => fetched,
            superseded = superseded(self.view.clone(), goal) => return Err(superseded),
        };
        Ok(match fetched {
            Ok(fetched) => self.replica.serve(Some(fetched)).await,
            Err(failure) => self.replica.failed(failure),
        })
    }

    /// Keeps the status true to `report` until the pause is over, or the content is found damaged.
    async fn rest(
        &mut self,
        goal: &Goal,
        report: &Report,
        pause: Duration,
        mut changes: Changes,
    ) -> Result<(), Superseded> {
        let mut due = std::pin::pin!(sleep(pause));
        let served = match report {
            Report::Serving(catalog) => Some(catalog.clone()),
            _ => self.replica.context.loader.store.get(&self.replica.name),
        };
        let damaged = async || match &served {
            Some(catalog) => catalog.content.retirement().await,
            None => pending().await,
        };
        loop {
            let view = self.view.borrow_and_update().clone();
            if view.catalog.is_none() || view.goal() != *goal {
                return Err(Superseded);
            }
            let written = self.writer.write(&view, report).await;
            served.iter().for_each(|catalog| catalog.content.prepare_forms());
            tokio::select! {
                () = &mut due => return Ok(()),
                () = damaged() => return Ok(()),
                () = changes.bearing_on(goal, report) => return Ok(()),
                Ok(()) = self.view.changed() => {}
                () = sleep(WRITE_RETRY), if !written => {}
            }
        }
    }
}

async fn superseded(mut view: watch::Receiver<View>, goal: &Goal) -> Superseded {
    if view.wait_for(|view| view.goal() != *goal).await.is_err() {
        pending::<()>().await;
    }
    Superseded
}

impl Replica {
    async fn fetch_latest(&self, source: &Result<Source, Failure>, view: &View) -> Result<Fetched, Failure> {
        let (loader, handling, published) = (&self.context.loader, view.handling(), view.published());
        let fetched =
            async { loader.fetch(&self.name, source.as_ref().map_err(Clone::clone)?, &handling).await };
        let fetched = fetched.await;
        // Older content stands in for what cannot be loaded, unless it fails the keys or the policy too.
        if let (Err(failure), Some(old)) = (&fetched, &published)
            && let Err(refusal) = loader.sources.still_trusts(&old.origin, &handling).await
        {
            let why = format!("{failure}; the earlier content is withheld");
            let same = failure.to_string() == refusal.to_string();
            return Err(Failure::Withheld(if same { why } else { format!("{why}: {refusal}") }));
        }
        let mut fetched = fetched?;
        // Rebuilding what the status names already is no news, and must not look like it.
        if let Some(Published { origin, digest }) = published
            && (&origin.source, digest) == (&fetched.origin.source, Some(fetched.candidate.digest()))
        {
            fetched.origin.unpacked = origin.unpacked;
        }
        Ok(fetched)
    }

    /// From the store if it is there, or else from the registry, or else from another replica.
    async fn fetch_published(
        &mut self,
        Published { origin, digest }: Published,
        view: &View,
    ) -> Result<Fetched, Failure> {
        let (loader, peers) = (&self.context.loader, &self.context.peers);
        if let Some(held) = loader.store.find(|held| Some(held.content.digest()) == digest) {
            return Ok(Fetched { candidate: Candidate::Held(held.content.clone()), origin });
        }
        let fetched = async { loader.fetch(&self.name, &view.source_of(&origin)?, &view.handling()).await };
        let failure = match fetched.await {
            Ok(Fetched { candidate, .. }) if digest.is_none_or(|digest| digest == candidate.digest()) => {
                return Ok(Fetched { candidate, origin });
            }
            Ok(_) => format!("{} does not give the content that the status names", origin.source),
            Err(failure) => failure.to_string(),
        };
        let copied = match digest {
            Some(digest) => peers.fetch(&self.name, digest, loader).await,
            None => Err(Miss::Nobody("the status names no digest to ask for".into())),
        };
        if let Err(Miss::Nobody(_)) = copied {
            self.peer_misses += 1;
            // Staying unready for good would only keep the other catalogs from being served.
            self.awaited.take_if(|_| self.peer_misses >= PEER_MISSES);
        }
        let draft = copied.map_err(|miss| Failure::Transient(format!("{failure}; {miss}")))?;
        Ok(Fetched { candidate: Candidate::New(draft), origin })
    }

    /// Never interrupted, so that changes reach the store in the order that they were decided in.
    async fn serve(&mut self, fetched: Option<Fetched>) -> Report {
        let loader = &self.context.loader;
        let served = match fetched {
            Some(fetched) => loader.publish(&self.name, fetched).await.map(Report::Serving),
            None => loader.withdraw(&self.name).await.map(|()| Report::Withdrawn),
        };
        self.awaited.take_if(|_| served.is_ok());
        served.unwrap_or_else(|failure| self.failed(failure))
    }

    fn failed(&self, failure: Failure) -> Report {
        tracing::warn!(catalog = self.name, error = failure.to_string(), "cannot load the catalog");
        Report::Failed(failure)
    }

    fn note_if_caught_up(&mut self, published: Option<&Published>) {
        let held = self.context.loader.store.get(&self.name).map(|catalog| catalog.content.digest());
        self.awaited.take_if(|_| held.is_some() && held == published.and_then(|published| published.digest));
    }
}

/// How long until the same goal is pursued again.
fn pause(goal: &Goal, report: &Report, failures: u32) -> Duration {
    let backoff = FIRST_RETRY * 2_u32.pow(failures.saturating_sub(1).min(16));
    match (goal, report) {
        (Goal::Lead { .. }, Report::Failed(Failure::Blocked(_))) => LONGEST_RETRY,
        (Goal::Lead { poll, .. }, Report::Failed(_)) => {
            backoff.min(poll.unwrap_or(LONGEST_RETRY)).min(LONGEST_RETRY)
        }
        (_, Report::Failed(_)) => backoff.min(LONGEST_FOLLOWER_RETRY),
        // Up to 1% more, so that catalogs made together do not poll together for ever.
        (Goal::Lead { poll: Some(poll), .. }, _) => {
            *poll + *poll / 10_000 * (RandomState::new().hash_one(0) % 100) as u32
        }
        _ => Duration::MAX,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polling(poll: Option<Duration>) -> Goal {
        Goal::Lead {
            uid: None,
            generation: None,
            source: Source::image("example.com/catalog:1").into(),
            poll,
        }
    }

    #[test]
    fn success_waits_for_the_poll_and_failure_backs_off_no_further_than_that() {
        let (minute, failed) = (Duration::from_secs(60), Report::Failed(Failure::Transient(String::new())));
        assert!((minute..=minute.mul_f32(1.01)).contains(&pause(
            &polling(Some(minute)),
            &Report::Withdrawn,
            0
        )));
        assert_eq!(pause(&polling(None), &Report::Withdrawn, 0), Duration::MAX);
        let pauses = [1, 2, 3, 99].map(|failures| pause(&polling(Some(minute)), &failed, failures).as_secs());
        assert_eq!(pauses, [1, 2, 4, 60]);
        assert_eq!(pause(&polling(None), &failed, 99), LONGEST_RETRY);
    }
}
