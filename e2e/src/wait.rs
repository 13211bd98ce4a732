//! Waiting for conditions, with deadlines that a loaded machine can meet.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `holds`.
#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    until_within(what, PATIENCE, holds);
}

/// Waits until `holds`, with a deadline of its own.
#[track_caller]
pub fn until_within(what: &str, patience: Duration, mut holds: impl FnMut() -> bool) {
    assert!(poll(patience, || holds().then_some(())).is_some(), "waited {patience:?} for {what}");
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn until_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(PATIENCE, probe) else { panic!("waited {PATIENCE:?} for {what}") };
    value
}

/// Checks for two seconds that `holds` does not stop holding.
#[track_caller]
pub fn stays(what: &str, mut holds: impl FnMut() -> bool) {
    let broke = poll(Duration::from_secs(2), || (!holds()).then_some(()));
    assert!(broke.is_none(), "this did not stay true: {what}");
}

pub(crate) fn poll<T>(patience: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let late = started.elapsed() > patience;
        match probe() {
            None if !late => {}
            outcome => return outcome,
        }
        // Quick at first, and then sparing of the CPU that the awaited thing needs.
        sleep((started.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}
