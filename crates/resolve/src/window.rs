//! Maintenance windows.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use olm_api::extension::Window;

use crate::Hold;

/// What keeps an upgrade from starting now, if anything.
pub(crate) fn hold(window: &Window, now: Timestamp) -> Option<Hold> {
    match next_opening(window, now) {
        Ok(opens) => (opens > now).then_some(Hold::Window { opens }),
        Err(cause) => Some(Hold::InvalidWindow(cause)),
    }
}

/// The first opening whose window has not closed yet.
fn next_opening(window: &Window, now: Timestamp) -> Result<Timestamp, String> {
    let Window { schedule, duration, time_zone } = window;
    let start = window.length().and_then(|length| now.checked_sub(length).ok());
    let start = start.ok_or_else(|| format!("{duration:?} is not a duration such as 4h"))?;
    let zone = time_zone.as_deref().map_or(Ok(TimeZone::UTC), TimeZone::get);
    let zone =
        zone.map_err(|_| format!("{:?} is not a known time zone", time_zone.as_deref().unwrap_or_default()))?;
    let start = Timestamp::from_second(start.as_second()).unwrap_or(start).to_zoned_datetime(zone);
    let cron: Cron = schedule.parse().map_err(|error| format!("schedule {schedule:?}: {error}"))?;
    let opening = cron.find_next_occurrence(&start, false);
    Ok(opening.map_err(|_| format!("schedule {schedule:?} never occurs"))?.timestamp())
}
