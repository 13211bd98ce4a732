//! Slows down the repair of an object that someone keeps changing back.

use std::time::{Duration, Instant};

use itertools::Itertools;
use olm_plan::fate::Change;

/// A person may undo a few things by hand, and each is repaired at once.
const PROMPT_REPAIRS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// After this long without a repair, the other writer counts as gone.
const TRUCE: Duration = Duration::from_secs(600);

/// The recent repairs of one object.
#[derive(Clone, Copy)]
pub struct Contention {
    repairs: u32,
    last: Instant,
}

impl Contention {
    /// The same, with one more repair at `now`.
    pub fn after_repair(earlier: Option<Self>, now: Instant) -> Self {
        let recent = earlier.filter(|it| now.duration_since(it.last) < TRUCE);
        Self { repairs: recent.map_or(0, |it| it.repairs) + 1, last: now }
    }

    /// When the next repair may be made, unless that is at once.
    pub fn postponed_until(self, now: Instant) -> Option<Instant> {
        let doublings = self.repairs.checked_sub(PROMPT_REPAIRS)?.min(16);
        Some(self.last + (FIRST_PAUSE * (1 << doublings)).min(LONGEST_PAUSE)).filter(|until| *until > now)
    }
}

/// Who does what to the object, as the rest of a sentence about it. Without changes, it was deleted.
pub fn describe(changes: &[Change]) -> String {
    let (named, removed): (Vec<_>, Vec<_>) =
        changes.iter().filter(|it| it.by_others).partition(|it| it.manager.is_some());
    let fields = |changes: &[&Change]| olm_bundle::summarize(changes.iter().map(|it| &it.field), 256);
    let cause = match (named.is_empty(), removed.is_empty()) {
        (false, _) => {
            let managers =
                named.iter().flat_map(|it| &it.manager).unique().map(|it| format!("{it:?}")).join(" and ");
            format!("field manager {managers} keeps changing {}", fields(&named))
        }
        (true, false) => format!("someone keeps removing {}", fields(&removed)),
        (true, true) => "someone keeps deleting it".into(),
    };
    format!("is repaired only now and then, since {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_slow_down_to_one_in_five_minutes_and_speed_up_after_a_truce() {
        let (start, mut pauses) = (Instant::now(), Vec::new());
        let (mut now, mut contention) = (start, None);
        for _ in 0..11 {
            let next = contention
                .insert(Contention::after_repair(contention, now))
                .postponed_until(now)
                .unwrap_or(now);
            pauses.push((next - now).as_secs());
            now = next;
        }
        assert_eq!(pauses, [0, 0, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert_eq!(Contention::after_repair(contention, now + TRUCE).postponed_until(now + TRUCE), None);
    }
}
