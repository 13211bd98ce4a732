//! A thousand clusters that fail at random, judged by what really happens to them and not by what the hub believes.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use olm_model::{Assignment, Health, Report};
use serde_json::json;

use crate::story::Story;

const SIZES: [usize; 3] = [10, 190, 800];
const CONCURRENT: [usize; 3] = [3, 47, 120];
const BUDGET: [usize; 3] = [0, 9, 40];
const SOAK: SignedDuration = SignedDuration::from_mins(4);
/// This release fails wherever it goes.
const BAD: i64 = 2;

/// What is true of a cluster.
#[derive(Clone, Default)]
struct Truth {
    release: Option<i64>,
    /// Minutes until it has finished with that.
    busy: u32,
    is_broken: bool,
    ready_since: Option<Timestamp>,
    /// Minutes until the hub reaches it again.
    away: u32,
    /// It was cut off while it changed, which makes it a failure and frees its place.
    was_lost: bool,
}

impl Truth {
    fn live(&mut self, dice: &mut Rng, now: Timestamp, is_stormy: bool) {
        (self.away, self.busy) = (self.away.saturating_sub(1), self.busy.saturating_sub(1));
        if is_stormy && dice.u32(..300) == 0 {
            (self.away, self.was_lost) = (dice.u32(1..30), self.busy > 0);
        }
        self.is_broken &= self.release == Some(BAD) || dice.u32(..8) > 0;
        if self.release.is_some() && self.busy == 0 && !self.is_broken {
            self.ready_since.get_or_insert(now);
        }
    }

    fn tell(&self, report: &mut Report) {
        if self.away > 0 {
            return (report.health, report.checks) = (Health::Unreachable("away".into()), [].into());
        }
        report.release = self.release;
        report.health = match self.ready_since {
            Some(since) => Health::Ready(since),
            None if self.is_broken && self.busy == 0 => Health::Stalled("broken".into()),
            None => Health::Progressing("busy".into()),
        };
    }
}

fn check_limits(truths: &[Truth], stage_of: &[usize], when: &str) {
    for stage in 0..3 {
        let own = || truths.iter().zip(stage_of).filter(|it| *it.1 == stage).map(|it| it.0);
        let changing = own().filter(|it| it.busy > 0 && !it.was_lost).count();
        assert!(changing <= CONCURRENT[stage], "{when}: {changing} at once in stage {stage}");
        let harmed = own().filter(|it| it.release == Some(BAD)).count();
        assert!(
            harmed <= [CONCURRENT[0], 0, 0][stage],
            "{when}: {harmed} got the bad release in stage {stage}"
        );
    }
}

fn simulate(seed: u64) {
    let stages = json!([
        {"name": "a", "soak": "4m", "maxConcurrent": 3},
        {"name": "b", "soak": "4m", "maxConcurrent": "25%", "maxFailed": "5%"},
        {"name": "c", "maxConcurrent": 120, "maxFailed": 40},
    ]);
    let (mut story, mut dice) = (Story::new(stages, &SIZES), Rng::with_seed(seed));
    let mut truths = vec![Truth::default(); story.clusters.len()];
    let stage_of: Vec<_> = story.clusters.iter().filter_map(|it| it.stage).collect();
    // For each stage, the releases that have really soaked in it.
    let mut proven = [const { Vec::new() }; 3];
    for minute in 0..600 {
        let (now, is_stormy) = (story.now + SignedDuration::from_mins(1), minute < 220);
        (story.now, story.release) =
            (now, [0, 90, 120, 170].iter().filter(|start| minute >= **start).count() as i64);
        let has_restarted = is_stormy && dice.u32(..25) == 0;
        for (truth, cluster) in truths.iter_mut().zip(&mut story.clusters) {
            truth.live(&mut dice, now, is_stormy);
            if has_restarted {
                cluster.report = Report::default();
            }
            if cluster.report.health != Health::Unknown || dice.u32(..10) > 0 {
                truth.tell(&mut cluster.report);
            }
        }
        for (stage, proven) in proven.iter_mut().enumerate() {
            let own = || truths.iter().zip(&stage_of).filter(|it| *it.1 == stage).map(|it| it.0);
            let has_soaked = |it: &Truth| {
                it.release == Some(story.release) && it.ready_since.is_some_and(|it| it + SOAK <= now)
            };
            if own().any(has_soaked)
                && own().filter(|it| it.away == 0 && !has_soaked(it)).count() <= BUDGET[stage]
            {
                proven.push(story.release);
            }
        }

        let decision = story.pass();
        for ((truth, cluster), standing) in truths.iter_mut().zip(&mut story.clusters).zip(decision.standings)
        {
            let (Assignment { release, candidate }, stage) =
                (standing.assignment, cluster.stage.unwrap_or_default());
            if truth.away > 0 || cluster.report.health == Health::Unknown {
                continue;
            }
            cluster.report.checks.extend(candidate.map(|release| (release, Ok(()))));
            let Some(release) = release.filter(|it| truth.release != Some(*it)) else { continue };
            assert!(truth.release < Some(release), "seed {seed}: {} went back", cluster.name);
            let is_early = proven[..stage].iter().any(|proven| !proven.contains(&release));
            assert!(
                !is_early,
                "seed {seed}: {} got release {release} early, in minute {minute}",
                cluster.name
            );
            let is_broken = release == BAD || is_stormy && dice.u32(..50) == 0;
            let was_lost = story
                .model
                .status
                .iter()
                .flat_map(|it| &it.stages[stage].attempts)
                .any(|it| it.cluster == cluster.name && it.failed);
            *truth = Truth {
                release: Some(release),
                busy: dice.u32(1..5),
                is_broken,
                was_lost,
                ..Truth::default()
            };
            truth.tell(&mut cluster.report);
        }
        check_limits(&truths, &stage_of, &format!("seed {seed}, minute {minute}"));
        if !is_stormy && story.ready().0 == "Succeeded" {
            return assert!(
                truths.iter().all(|it| it.release == Some(4) && it.ready_since.is_some()),
                "seed {seed}"
            );
        }
    }
    panic!("seed {seed}: it never ended: {:?}", story.ready());
}

#[test]
fn no_stage_is_written_early_or_too_fast_and_every_cluster_arrives() {
    (0..8).for_each(simulate);
}
