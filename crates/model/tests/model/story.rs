//! A hub and its clusters in memory.

use jiff::{SignedDuration, Timestamp};
use olm_api::ClusterExtensionModel;
use olm_api::conditions::{self, READY};
use olm_api::model::{ClusterExtensionModelStatus, StageState};
use olm_model::{Cluster, Content, Decision, Fleet, Health, Release, Report, Situation, decide, summarise};
use serde_json::{Value, json};

pub struct Story {
    pub model: ClusterExtensionModel,
    pub release: i64,
    pub clusters: Vec<Cluster>,
    pub now: Timestamp,
}

impl Story {
    /// With so many empty clusters in each stage. The first of stage `canary` is `canary0`.
    pub fn new(stages: Value, sizes: &[usize]) -> Self {
        let spec =
            serde_json::from_value(json!({"clusters": {"selector": {}}, "stages": stages})).expect("a spec");
        let now = "2026-01-05T12:00:00Z".parse().expect("a time");
        let mut story =
            Self { model: ClusterExtensionModel::new("shop", spec), release: 1, clusters: Vec::new(), now };
        for (stage, size) in sizes.iter().enumerate() {
            (0..*size).for_each(|index| {
                story.join(&format!("{}{index}", stages[stage]["name"].as_str().unwrap_or_default()), stage)
            });
        }
        story
    }

    pub fn join(&mut self, name: &str, stage: usize) {
        let report = Report { health: Health::Progressing(String::new()), ..Report::default() };
        self.clusters.push(Cluster { name: name.into(), stage: Some(stage), report });
    }

    pub fn report(&mut self, name: &str) -> &mut Report {
        &mut self.clusters.iter_mut().find(|it| it.name == name).expect("it is a cluster").report
    }

    pub fn status(&self) -> ClusterExtensionModelStatus {
        self.model.status.clone().unwrap_or_default()
    }

    /// One decision. Only its status is kept, as the API server would store it.
    pub fn pass(&mut self) -> Decision {
        let (spec, before) = (&self.model.spec, self.status().stages);
        let fleet = Fleet::of(spec).expect("its selectors are valid");
        let (release, clusters, now) = (self.release, &self.clusters, self.now);
        let decision = decide(&Situation { spec, fleet: &fleet, release, before: &before, clusters, now });
        let releases = vec![Release::new(release, Content::default(), spec, None).summary];
        self.model.status = Some(summarise(&self.model, releases, None, Some((clusters, &decision))));
        decision
    }

    /// Lets checks pass and writes begin, until nothing more happens. Gives the clusters that were written, as `name@release`.
    pub fn settle(&mut self) -> Vec<String> {
        let mut written = Vec::new();
        for _ in 0..3 {
            let decision = self.pass();
            for (Cluster { name, report, .. }, standing) in self.clusters.iter_mut().zip(decision.standings) {
                if matches!(report.health, Health::Unreachable(_)) {
                    continue;
                }
                standing.assignment.candidate.inspect(|it| _ = report.checks.entry(*it).or_insert(Ok(())));
                if let Some(release) = standing.assignment.release.filter(|it| report.release < Some(*it)) {
                    (report.release, report.health) = (Some(release), Health::Progressing("starting".into()));
                    written.push(format!("{name}@{release}"));
                }
            }
        }
        written
    }

    /// Those that are on their way become Ready, and the hub goes on.
    pub fn succeed(&mut self) -> Vec<String> {
        let reports = self.clusters.iter_mut().map(|it| &mut it.report);
        let under_way =
            reports.filter(|it| it.release.is_some() && matches!(it.health, Health::Progressing(_)));
        under_way.for_each(|it| it.health = Health::Ready(self.now));
        self.settle()
    }

    pub fn becomes(&mut self, name: &str, health: Health) -> Vec<String> {
        self.report(name).health = health;
        self.settle()
    }

    pub fn after(&mut self, minutes: i64) -> Vec<String> {
        self.now += SignedDuration::from_mins(minutes);
        self.settle()
    }

    /// Takes the first release everywhere, and makes the second.
    pub fn at_second_release(mut self) -> Self {
        let wanted = self.model.spec.clone();
        self.model.spec.stages.iter_mut().for_each(|it| (it.soak, it.approval) = Default::default());
        while !self.succeed().is_empty() {}
        assert_eq!(self.ready().0, "Succeeded");
        (self.release, self.model.spec) = (2, wanted);
        self
    }

    pub fn states(&self) -> Vec<StageState> {
        self.status().stages.iter().map(|it| it.state).collect()
    }

    /// The reason and the message.
    pub fn ready(&self) -> (String, String) {
        let ready = conditions::find(&self.status().conditions, READY).cloned().expect("it is always set");
        (ready.reason, ready.message)
    }
}
