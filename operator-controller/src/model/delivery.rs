//! The task that looks after one model on one cluster: it takes orders, and reports.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use olm_cluster::kinds;
use olm_model::{Assignment, Health, Labels, Release, Report, Secrets};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::member::{Member, PATIENCE, Seen, View};
use super::sync::{self, Fault, Progress};
use super::wanted::Wanted;
use crate::queue::Waker;

const LONGEST_RETRY: Duration = Duration::from_mins(2);

/// What holds for all of a model's clusters.
#[derive(Default, PartialEq)]
pub struct Terms {
    pub model: String,
    pub uid: String,
    pub releases: BTreeMap<i64, Arc<Release>>,
    pub logins: Secrets,
    /// The hub's other models, whose objects are never adopted.
    pub rivals: BTreeSet<String>,
    pub adopts: bool,
}

#[derive(Clone)]
pub struct Order {
    pub terms: Arc<Terms>,
    pub labels: Labels,
    pub assignment: Assignment,
    pub may_write: bool,
}

impl Order {
    fn renders_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.terms, &other.terms) && self.labels == other.labels
    }
}

/// Dropping it ends the task, and leaves the cluster as it is.
pub struct Delivery {
    member: Arc<Member>,
    orders: watch::Sender<Order>,
    reporter: Reporter,
    _task: AbortOnDropHandle<()>,
}

impl Delivery {
    /// It only reads, until it is given an order.
    pub fn start(member: &Arc<Member>, terms: &Arc<Terms>, labels: &Labels, queue: Waker) -> Self {
        let order = Order {
            terms: terms.clone(),
            labels: labels.clone(),
            assignment: Assignment::default(),
            may_write: false,
        };
        let (orders, inbox) = watch::channel(order);
        let reporter = Reporter { report: Arc::default(), model: terms.model.clone(), queue };
        let task = tokio::spawn(work(inbox, member.view.clone(), reporter.clone()));
        Self { member: member.clone(), orders, reporter, _task: AbortOnDropHandle::new(task) }
    }

    pub fn is_to(&self, member: &Arc<Member>) -> bool {
        Arc::ptr_eq(&self.member, member)
    }

    pub fn report(&self) -> Report {
        self.reporter.get()
    }

    pub fn give(&self, new: Order) {
        self.orders.send_if_modified(|order| {
            let old = std::mem::replace(order, new);
            !old.renders_as(order) || (old.assignment, old.may_write) != (order.assignment, order.may_write)
        });
    }
}

#[derive(Clone)]
struct Reporter {
    report: Arc<Mutex<Report>>,
    model: String,
    queue: Waker,
}

impl Reporter {
    fn get(&self) -> Report {
        self.report.lock().clone()
    }

    fn edit(&self, change: impl FnOnce(&mut Report)) {
        let mut report = self.report.lock();
        let before = report.clone();
        change(&mut report);
        if *report != before {
            self.queue.wake(&self.model);
        }
    }
}

/// When to repeat something that has failed: after a quarter of the time that it has been failing.
#[derive(Default)]
struct Retry(Option<(Instant, Instant)>);

impl Retry {
    fn record(&mut self, has_failed: bool) {
        let since = self.0.map_or_else(Instant::now, |(since, _)| since);
        let delay = (since.elapsed() / 4).clamp(Duration::from_millis(200), LONGEST_RETRY);
        self.0 = has_failed.then(|| (since, Instant::now() + delay));
    }

    fn at(&self) -> Option<Instant> {
        self.0.map(|(_, time)| time)
    }
}

#[derive(Default)]
struct Worker {
    /// The objects of the cluster's release.
    wanted: Option<(i64, Result<Wanted, String>)>,
    progress: Progress,
    delivering: Retry,
    checking: Retry,
}

async fn work(mut orders: watch::Receiver<Order>, mut views: watch::Receiver<View>, reporter: Reporter) {
    let (mut worker, mut last) = (Worker::default(), None::<Order>);
    loop {
        let (order, view) = (orders.borrow_and_update().clone(), views.borrow_and_update().clone());
        if last.replace(order.clone()).is_some_and(|last| !last.renders_as(&order)) {
            (worker.wanted, worker.checking) = (None, Retry::default());
            reporter.edit(|report| report.checks.clear());
        }
        let pass = async {
            match view {
                View::Connecting => {}
                View::Unreachable(why) => {
                    worker = Worker::default();
                    reporter.edit(|report| {
                        (report.health, report.checks) = (Health::Unreachable(why), BTreeMap::new())
                    });
                }
                View::Connected(seen) => worker.pass(&order, &seen, &reporter).await,
            }
            match worker.delivering.at().into_iter().chain(worker.checking.at()).min() {
                Some(retry) => drop(tokio::time::timeout_at(retry, views.changed()).await),
                None if views.changed().await.is_ok() => {}
                None => sleep_until(Instant::now() + LONGEST_RETRY).await,
            }
        };
        // A new order, such as a pause, ends a pass between any two requests.
        tokio::select! {
            biased;
            changed = orders.changed() => if changed.is_err() { return },
            () = pass => {}
        }
    }
}

impl Worker {
    async fn pass(&mut self, order: &Order, seen: &Seen, reporter: &Reporter) {
        let candidate = order.assignment.candidate;
        let mut pass = pin!(async {
            self.deliver(order, seen, reporter).await;
            self.check(order, seen, reporter).await;
        });
        if timeout(PATIENCE, &mut pass).await.is_err() {
            let slow = format!("it has not answered in {PATIENCE:?}");
            reporter.edit(|report| {
                if let Some(release) = candidate {
                    report.checks.entry(release).or_insert(Err(slow.clone()));
                }
                if report.health == Health::Unknown {
                    report.health = Health::Unreachable(slow);
                }
            });
            pass.await;
        }
    }

    /// Writes the assigned release, or else repairs the one that the cluster has.
    async fn deliver(&mut self, order: &Order, seen: &Seen, reporter: &Reporter) {
        let (terms, had) = (&*order.terms, reporter.get().release.max(seen.release_of(&order.terms.uid)));
        let Some(release) = order.assignment.release.max(had) else {
            return reporter.edit(|report| report.health = Health::Progressing(String::new()));
        };
        if had != Some(release) {
            let health = Health::Progressing(format!("release {release} is being written"));
            reporter.edit(|report| (report.release, report.health) = (Some(release), health));
        }
        self.wanted.take_if(|(number, _)| *number != release);
        let (_, wanted) = self.wanted.get_or_insert_with(|| (release, Wanted::of(release, order, seen)));
        let result = match wanted {
            Ok(wanted) => sync::write(wanted, order, seen, &mut self.progress).await,
            Err(fault) => Ok(Health::Stalled(fault.clone())),
        };
        self.delivering.record(result.is_err());
        let own = seen
            .all(&kinds::EXTENSION)
            .into_iter()
            .flatten()
            .filter(|(_, it)| it.release_of(&terms.uid).is_some());
        let versions = own.filter_map(|(name, it)| Some((name.clone(), it.version.clone()?))).collect();
        reporter.edit(|report| {
            (report.release, report.versions) = (Some(release), versions);
            report.health = result.unwrap_or_else(Fault::health);
        });
    }

    async fn check(&mut self, order: &Order, seen: &Seen, reporter: &Reporter) {
        let known = |release| reporter.get().checks.remove(&release);
        let Some(release) = order.assignment.candidate.filter(|release| known(*release) != Some(Ok(())))
        else {
            return self.checking = Retry::default();
        };
        if known(release).is_some() && self.checking.at().is_some_and(|retry| Instant::now() < retry) {
            return;
        }
        let verdict = match Wanted::of(release, order, seen) {
            Ok(wanted) => sync::check(&wanted, &order.terms, seen).await.map_err(|fault| fault.to_string()),
            Err(fault) => Err(fault),
        };
        self.checking.record(verdict.is_err());
        reporter.edit(|report| drop(report.checks.insert(release, verdict)));
    }
}
