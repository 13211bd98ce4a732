//! Decides which clusters may move to a release now.
//!
//! A cluster moves in two steps. First it is *checked*, by dry runs, and one that is out of reach or unfit is skipped
//! without taking anyone's turn. Then it is given an *attempt*, which status records before anything is written. An
//! attempt holds one of the stage's places until the cluster is Ready or has failed. So a hub that starts anew needs
//! only the last status and the clusters' reports.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use olm_api::conditions::{moment, time};
use olm_api::model::{
    Attempt, ClusterExtensionModelSpec, ClusterState, Counts, Stage, StageApproval, StageState, StageStatus,
};

use crate::Fleet;

/// Bounds the size of status, and so how many clusters of a stage can be changing or have failed.
const MOST_ATTEMPTS: usize = 500;

/// What the hub knows of one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The last release that it is known to have been written, in whole or in part.
    pub release: Option<i64>,
    /// How it does with that.
    pub health: Health,
    /// Whether it could take the releases that it was checked for, or why not.
    pub checks: BTreeMap<i64, Result<(), String>>,
    /// The installed version of each of the model's extensions.
    pub versions: BTreeMap<String, String>,
}

/// How a cluster does with its release.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Health {
    /// It has yet to be looked at.
    #[default]
    Unknown,
    /// It doesn't answer, or doesn't accept the hub.
    Unreachable(String),
    /// It may become Ready without help.
    Progressing(String),
    /// It won't.
    Stalled(String),
    /// All is Ready, and has been since then by its own clock.
    Ready(Timestamp),
}

impl Health {
    fn cause(&self) -> &str {
        match self {
            Self::Unknown => "connecting",
            Self::Unreachable(cause) | Self::Progressing(cause) | Self::Stalled(cause) => cause,
            Self::Ready(_) => "",
        }
    }
}

/// One of a model's clusters.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// Its name.
    pub name: String,
    /// The place of its stage.
    pub stage: Option<usize>,
    /// What is known of it.
    pub report: Report,
}

/// All that a decision depends on.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// For its approvals and its pause.
    pub spec: &'a ClusterExtensionModelSpec,
    /// Its stages.
    pub fleet: &'a Fleet,
    /// The number of the newest release.
    pub release: i64,
    /// The stages of the last decision.
    pub before: &'a [StageStatus],
    /// In the order in which they take their turns.
    pub clusters: &'a [Cluster],
    /// The time.
    pub now: Timestamp,
}

/// What the hub is to do with one cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    /// The release to write. Without one, the cluster keeps the release that it has.
    pub release: Option<i64>,
    /// The release to check it for.
    pub candidate: Option<i64>,
}

/// Where one cluster stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    /// Its state.
    pub state: ClusterState,
    /// What is wrong or under way. It is empty for a cluster that only waits for its turn.
    pub cause: String,
    /// What to do with it.
    pub assignment: Assignment,
}

/// What to record, and then to do.
#[derive(Clone, Debug)]
pub struct Decision {
    /// For status. No assignment may be acted on before these are stored.
    pub stages: Vec<StageStatus>,
    /// For each of the situation's clusters.
    pub standings: Vec<Standing>,
    /// When the decision may change with the clock alone.
    pub recheck_at: Option<Timestamp>,
}

/// Takes the stages in order. Each may start on the newest release only while all before it are done and healthy.
pub fn decide(situation: &Situation) -> Decision {
    let earlier: HashMap<_, _> =
        situation.before.iter().flat_map(|it| &it.attempts).map(|it| (it.cluster.as_str(), it)).collect();
    let unstaged = Standing {
        state: ClusterState::Skipped,
        cause: "no stage selects it".into(),
        assignment: Assignment::default(),
    };
    let mut decision = Decision {
        stages: Vec::new(),
        standings: vec![unstaged; situation.clusters.len()],
        recheck_at: None,
    };
    for (place, stage) in situation.fleet.stages().enumerate() {
        let own = situation.clusters.iter().enumerate().filter(|(_, it)| it.stage == Some(place));
        let (indices, clusters): (Vec<_>, Vec<_>) = own.unzip();
        let ahead = decision.stages.iter().find(|it| it.state != StageState::Done);
        let mut round = Round::new(situation, stage, &clusters, &earlier);
        let status = round.play(ahead.map(|it| it.name.as_str()));
        decision.stages.push(status);
        decision.recheck_at = decision.recheck_at.into_iter().chain(round.recheck_at).min();
        indices
            .into_iter()
            .zip(round.entries)
            .for_each(|(index, it)| decision.standings[index] = it.standing);
    }
    decision
}

struct Entry<'a> {
    cluster: &'a Cluster,
    attempt: Option<Attempt>,
    standing: Standing,
}

impl Entry<'_> {
    /// The release that it has or is getting.
    fn release(&self) -> Option<i64> {
        self.attempt.as_ref().map(|it| it.release).or(self.cluster.report.release)
    }

    fn holds_a_place(&self) -> bool {
        self.attempt.as_ref().is_some_and(|it| !it.failed)
    }

    fn set(&mut self, state: ClusterState, cause: impl Into<String>) {
        (self.standing.state, self.standing.cause) = (state, cause.into());
    }
}

/// The decision for one stage.
struct Round<'a> {
    situation: &'a Situation<'a>,
    stage: &'a Stage,
    before: Option<&'a StageStatus>,
    last_good: Option<i64>,
    entries: Vec<Entry<'a>>,
    recheck_at: Option<Timestamp>,
}

impl<'a> Round<'a> {
    fn new(
        situation: &'a Situation,
        stage: &'a Stage,
        clusters: &[&'a Cluster],
        earlier: &HashMap<&str, &Attempt>,
    ) -> Self {
        let before = situation.before.iter().find(|it| it.name == stage.name);
        let last_good = before.and_then(|it| it.last_good);
        let mut round = Self { situation, stage, before, last_good, entries: Vec::new(), recheck_at: None };
        for &cluster in clusters {
            let entry = round.observe(cluster, earlier.get(cluster.name.as_str()).copied().cloned());
            round.entries.push(entry);
        }
        round
    }

    fn is_done(&self) -> bool {
        self.last_good == Some(self.situation.release)
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.recheck_at = self.recheck_at.into_iter().chain([time]).min();
    }

    /// Ends or fails a cluster's attempt, and gives its state before anyone else moves.
    fn observe(&mut self, cluster: &'a Cluster, attempt: Option<Attempt>) -> Entry<'a> {
        let (Report { release, health, .. }, now) = (&cluster.report, self.situation.now);
        let is_on_newest = *release == Some(self.situation.release);
        let mut attempt =
            attempt.filter(|it| !(*release == Some(it.release) && matches!(health, Health::Ready(_))));
        let mut cause = health.cause().to_owned();
        if let Some(attempt) = &mut attempt {
            let deadline = moment(&attempt.since) + self.stage.time_limit();
            let is_its_own = *release == Some(attempt.release);
            attempt.failed |= now >= deadline
                || matches!(health, Health::Unreachable(_))
                || is_its_own && matches!(health, Health::Stalled(_));
            if !attempt.failed {
                self.wake_at(deadline);
            }
            if !is_its_own && !matches!(health, Health::Unknown | Health::Unreachable(_)) {
                cause = format!("release {} has yet to be written", attempt.release);
            }
        } else if is_on_newest && !self.is_done() && matches!(health, Health::Unreachable(_)) {
            // The release may be what has cut it off, and a hub that restarts couldn't tell that it had it.
            let (cluster, release) = (cluster.name.clone(), self.situation.release);
            attempt = Some(Attempt { cluster, release, since: time(now), failed: true });
        }
        let state = match (&attempt, health) {
            (Some(attempt), _) if attempt.failed => ClusterState::Failed,
            (Some(_), _) => ClusterState::Updating,
            (None, Health::Unreachable(_)) => ClusterState::Skipped,
            (None, Health::Ready(_)) if is_on_newest => ClusterState::Ready,
            (None, Health::Progressing(_) | Health::Stalled(_)) if is_on_newest => ClusterState::Failed,
            (None, _) => ClusterState::Waiting,
        };
        let assignment = Assignment { release: attempt.as_ref().map(|it| it.release), candidate: None };
        Entry { cluster, attempt, standing: Standing { state, cause, assignment } }
    }

    /// `ahead` is an earlier stage that is not done.
    fn play(&mut self, ahead: Option<&str>) -> StageStatus {
        let Situation { spec, release, now, .. } = *self.situation;
        let (name, budget) = (&self.stage.name, self.stage.failure_budget(self.entries.len()));
        let is_against_it =
            |it: &&Entry| it.standing.state == ClusterState::Failed && it.release() == Some(release);
        let failures: Vec<_> = self.entries.iter().filter(is_against_it).collect();
        let lacks_approval = self.stage.approval == StageApproval::Manual
            && spec.approved.get(name) != Some(&release)
            && !self.entries.is_empty();
        let hold = if let Some(Entry { cluster, standing, .. }) = failures.get(budget) {
            let (count, first) = (failures.len(), format!("{}: {}", cluster.name, standing.cause));
            Some((StageState::Failed, format!("{count} of its clusters failed, and {budget} may; {first}")))
        } else if self.is_done() {
            None
        } else if let Some(ahead) = ahead {
            Some((StageState::Pending, format!("it follows stage {ahead}")))
        } else {
            let advice = || format!("it needs approval: set spec.approved.{name} to {release}");
            lacks_approval.then(|| (StageState::AwaitingApproval, advice()))
        };
        let opens =
            self.stage.window.as_ref().and_then(|it| it.next_opening(now).ok()).filter(|it| *it > now);
        let kept_out = !spec.paused && self.admit(hold.is_none(), opens.is_none());
        opens.filter(|_| kept_out).inspect(|opens| self.wake_at(*opens));

        let mut status = StageStatus {
            name: name.clone(),
            release,
            last_good: self.last_good,
            clusters: self.counts(),
            attempts: self.entries.iter().filter_map(|it| it.attempt.clone()).collect(),
            ..StageStatus::default()
        };
        (status.state, status.message) = match (hold, opens) {
            (Some(hold), _) => hold,
            _ if self.is_done() => (StageState::Done, String::new()),
            (_, Some(opens)) if kept_out && status.clusters.updating == 0 => {
                (StageState::AwaitingWindow, format!("its window opens at {opens}"))
            }
            _ => self.conclude(&mut status),
        };
        status
    }

    /// Has clusters checked for the release that is due to them, and starts on as many as there are places for.
    /// Tells whether any waits for the window.
    fn admit(&mut self, offers_newest: bool, window_is_open: bool) -> bool {
        let Situation { release: newest, now, .. } = *self.situation;
        let taken = self.entries.iter().filter(|it| it.holds_a_place()).count();
        let mut places = self.stage.concurrency(self.entries.len()).saturating_sub(taken);
        let mut room =
            MOST_ATTEMPTS.saturating_sub(self.entries.iter().filter(|it| it.attempt.is_some()).count());
        let mut kept_out = false;
        for entry in &mut self.entries {
            let (report, current) = (&entry.cluster.report, entry.release());
            let refusal = |release: &i64| report.checks.get(release)?.as_ref().err();
            // One that is behind gets the last good release first, unless that can't help it.
            let good = self.last_good.filter(|good| current < Some(*good) && *good != newest);
            let newest = Some(newest).filter(|newest| offers_newest && current < Some(*newest));
            let Some(goal) = good.filter(|good| refusal(good).is_none()).or(newest).or(good) else {
                continue;
            };
            if matches!(report.health, Health::Unknown | Health::Unreachable(_)) {
                continue;
            }
            if !window_is_open && current.is_some() {
                kept_out = true;
                continue;
            }
            entry.standing.assignment.candidate = Some(goal);
            let (has_place, has_room) = (entry.holds_a_place(), entry.attempt.is_some());
            match report.checks.get(&goal) {
                Some(Err(why)) if !has_place => entry.set(ClusterState::Skipped, why),
                Some(Ok(())) if (has_place || places > 0) && (has_room || room > 0) => {
                    (places, room) = (places - usize::from(!has_place), room - usize::from(!has_room));
                    let cluster = entry.cluster.name.clone();
                    entry.attempt = Some(Attempt { cluster, release: goal, since: time(now), failed: false });
                    entry.standing.assignment = Assignment { release: Some(goal), candidate: None };
                    entry.set(ClusterState::Updating, format!("release {goal} has yet to be written"));
                }
                _ => {}
            }
        }
        kept_out
    }

    /// The state of a stage that nothing holds back, which is Done once its clusters have soaked.
    fn conclude(&mut self, status: &mut StageStatus) -> (StageState, String) {
        let (Situation { release, now, spec, .. }, counts) = (*self.situation, status.clusters);
        let before = self.before.filter(|it| it.release == release);
        // One that failed on an earlier release has yet to try this one.
        let is_owed_a_turn = |it: &Entry| match it.standing.state {
            ClusterState::Failed if it.release() < Some(release) => {
                !matches!(it.cluster.report.health, Health::Unreachable(_))
            }
            state => state == ClusterState::Waiting,
        };
        let awaits_some = self.entries.iter().any(is_owed_a_turn);
        // Clusters that are only being looked at, as after a restart of the hub, don't undo a soak.
        status.ready_since = before.and_then(|it| it.ready_since.clone()).filter(|_| counts.updating == 0);
        if counts.updating > 0 || awaits_some {
            let first = self.entries.iter().find(|it| it.standing.state == ClusterState::Updating);
            let first =
                first.map(|it| format!("; {}: {}", it.cluster.name, it.standing.cause)).unwrap_or_default();
            return (
                StageState::RollingOut,
                format!("{} of {} clusters are Ready{first}", counts.ready, counts.total),
            );
        }
        if counts.ready == 0 {
            status.ready_since = None;
            let was_under_way = before.is_some_and(|it| {
                use StageState::{Blocked, Failed, RollingOut, Soaking};
                matches!(it.state, RollingOut | Soaking | Failed | Blocked)
                    && (it.clusters.total > 0 || it.state == Blocked)
            });
            if let Some(Entry { cluster, standing, .. }) = self.entries.first() {
                let first = format!("{}: {}", cluster.name, standing.cause);
                return (
                    StageState::Blocked,
                    format!("none of its clusters is Ready on the release; {first}"),
                );
            } else if was_under_way {
                return (StageState::Blocked, "its clusters have left: add one, or remove the stage".into());
            }
        } else if !self.stage.soak_time().is_zero() {
            // Whole seconds are stored, and rounding down would cut the soak short.
            let seen =
                status.ready_since.get_or_insert_with(|| time(now + jiff::SignedDuration::from_secs(1)));
            let since = |it: &Entry| match it.cluster.report.health {
                Health::Ready(since) if it.standing.state == ClusterState::Ready => Some(since),
                _ => None,
            };
            let end =
                self.entries.iter().filter_map(since).fold(moment(seen), Ord::max) + self.stage.soak_time();
            if now < end {
                self.wake_at(end);
                return (StageState::Soaking, format!("it soaks until {end}"));
            }
        }
        if spec.paused {
            return (StageState::Pending, "the model is paused".into());
        }
        // A stage without clusters vouches for nothing.
        (status.ready_since, status.last_good) =
            (None, if counts.total > 0 { Some(release) } else { self.last_good });
        (StageState::Done, String::new())
    }

    fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for entry in &self.entries {
            counts.total += 1;
            *match entry.standing.state {
                ClusterState::Ready => &mut counts.ready,
                ClusterState::Updating => &mut counts.updating,
                ClusterState::Failed => &mut counts.failed,
                ClusterState::Skipped => &mut counts.skipped,
                ClusterState::Waiting => &mut counts.waiting,
            } += 1;
        }
        counts
    }
}
