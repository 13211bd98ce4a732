//! Puts a dead end into a sentence.

use std::iter::successors;

use itertools::Itertools;

use super::gate::Gate;
use super::verdict::{Run, Verdict};
use crate::solver::{CandidateId, DeadEnd, NeedId, Obstacle};
use crate::{Failure, FailureKind, Member};

/// How many unmet needs of one bundle are listed.
const MAX_LISTED: usize = 3;

struct Explanation<'v, 'a> {
    verdict: &'v Verdict<'a>,
    target: CandidateId,
    end: DeadEnd,
}

impl Verdict<'_> {
    /// Why the candidate wasn't chosen. The message calls it "it".
    pub fn explain(&self, run: &Run, target: CandidateId) -> Failure {
        let problem = &self.encoded.problem;
        let Some(end) = problem.dead_end(&run.goal, &run.solution, target) else {
            return Failure::new(FailureKind::Conflict, "it conflicts with what other extensions need");
        };
        let outage = end
            .need
            .is_some_and(|(_, need)| end.blocked.is_none() && self.universe.needs[need].outage.is_some());
        let kind = if outage { FailureKind::CatalogDown } else { FailureKind::Conflict };
        Failure::new(kind, Explanation { verdict: self, target, end }.sentence())
    }
}

impl Explanation<'_, '_> {
    fn sentence(&self) -> String {
        let Some((owner, need)) = self.end.need else {
            let describe = |(blocked, obstacle)| self.obstacle(blocked, obstacle, None);
            return self.end.blocked.map_or_else(|| "nothing can be chosen".to_owned(), describe);
        };
        match self.end.blocked {
            None => {
                let problem = &self.verdict.encoded.problem;
                let unmet =
                    problem.candidates[owner].needs.iter().filter(|&&need| problem.needs[need].is_empty());
                let unmet = unmet.map(|&need| {
                    format!("needs {}, {}{}", self.wording(need), self.lack(need), self.authors_message(need))
                });
                format!("{} {}", self.subject(owner), unmet.unique().take(MAX_LISTED).join("; and it "))
            }
            Some((_, Obstacle::Taken(other))) if other == self.target => {
                self.needs(owner, need) + &self.authors_message(need)
            }
            Some((_, Obstacle::Narrowed(other, theirs))) => {
                let mut both = [(other, theirs), (owner, need)];
                both.sort_by_key(|(candidate, _)| *candidate != self.target);
                let notes = self.authors_message(need) + &self.authors_message(theirs);
                both.map(|(candidate, need)| self.needs(candidate, need)).join(", but ") + &notes
            }
            Some((blocked, obstacle)) => {
                format!(
                    "{}, but {}{}",
                    self.needs(owner, need),
                    self.obstacle(blocked, obstacle, Some(need)),
                    self.authors_message(need)
                )
            }
        }
    }

    fn needs(&self, owner: CandidateId, need: NeedId) -> String {
        format!("{} needs {}", self.subject(owner), self.wording(need))
    }

    fn subject(&self, id: CandidateId) -> String {
        let release = self.verdict.universe.release(id);
        if id == self.target {
            "it".to_owned()
        } else if successors(Some(&id), |id| self.end.parents.get(id)).any(|&id| id == self.target) {
            format!("{release}, which it also needs,")
        } else {
            match self.member(id).map(Member::name).filter(|name| *name != release.package) {
                Some(name) => format!("{release} (extension {name:?})"),
                None => release.to_string(),
            }
        }
    }

    fn member(&self, id: CandidateId) -> Option<&Member> {
        let universe = &self.verdict.universe;
        universe.slots[universe.candidates[id].slot].member()
    }

    fn wording(&self, need: NeedId) -> String {
        self.verdict.universe.needs[need].ask.requirement.test.to_string()
    }

    /// The author's own words.
    fn authors_message(&self, need: NeedId) -> String {
        let message = &self.verdict.universe.needs[need].ask.requirement.message;
        if message.is_empty() { String::new() } else { format!(" ({message})") }
    }

    fn obstacle(&self, blocked: CandidateId, obstacle: Obstacle, need: Option<NeedId>) -> String {
        let Verdict { universe, encoded, gates, .. } = self.verdict;
        let release = universe.release(blocked);
        match obstacle {
            Obstacle::Banned => match (&gates[blocked], encoded.preempted.get(&blocked)) {
                (Gate::Closed(hold), _) => format!("the move to {release} is held: {hold}"),
                (_, Some((other, (group, kind)))) => {
                    format!(
                        "{release} provides {kind}.{group}, which belongs to extension {:?}",
                        other.name()
                    )
                }
                _ => format!("{release} is ruled out"),
            },
            Obstacle::Rival(other, resource) => {
                let (group, kind) = encoded.resources[resource];
                format!("{release} and {} both provide {kind}.{group}", universe.release(other))
            }
            Obstacle::Narrowed(other, theirs) => self.needs(other, theirs),
            Obstacle::Taken(other) => format!("{} is chosen instead of {release}", universe.release(other)),
            Obstacle::Unwanted => {
                let slot = universe.candidates[blocked].slot;
                match (self.verdict.actual().solution.chosen[slot], self.member(blocked).zip(need)) {
                    (Some(other), Some((member, _))) => {
                        format!("extension {:?} is to run {}", member.name(), universe.release(other))
                    }
                    _ => format!("{release} is ruled out"),
                }
            }
        }
    }

    /// Why nothing at all meets the need.
    fn lack(&self, need: NeedId) -> String {
        let universe = &self.verdict.universe;
        let need = &universe.needs[need];
        if let Some(member) = need.extension {
            let (name, menu) =
                (member.name(), universe.slot_of(member).map(|slot| &universe.slots[slot].menu));
            let passes = |release| need.ask.requirement.test.passes(release, &universe.meter);
            let refused = menu.and_then(|menu| menu.refused.iter().find(|(release, _)| passes(release)));
            let asked = member.filter().and_then(|filter| match (&filter.version, &filter.channels[..]) {
                (Some(version), _) => Some(format!("version {version:?}")),
                (None, []) => None,
                (None, channels) => Some(format!("channels [{}]", channels.join(" "))),
            });
            match (refused, menu.and_then(|menu| menu.problem.as_ref()), asked, member.current()) {
                (Some((release, refusal)), ..) => format!("but {release} {}", refusal.text()),
                _ if member.is_deleting() => format!("but extension {name:?} is being deleted"),
                (_, Some(problem), ..) => format!("but extension {name:?} is stuck: {problem}"),
                (_, _, Some(asked), _) => format!("but extension {name:?} asks for {asked}"),
                (.., Some(current)) => {
                    format!("but extension {name:?} runs {current} and has no upgrade that fits")
                }
                _ => format!("but no version that extension {name:?} can install fits"),
            }
        } else if let Some((release, reason)) = &need.refused {
            format!("but {release} {reason}")
        } else if let Some(outage) = need.outage {
            format!("but {outage}")
        } else {
            "which no selected catalog offers".to_owned()
        }
    }
}
