//! Cron schedules in a time zone.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Recurring moments.
#[derive(Clone, Debug)]
pub struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    /// From five cron fields or a word such as `@daily`, in UTC unless a zone is named. The error says what is wrong.
    pub fn new(schedule: &str, zone: Option<&str>) -> Result<Self, String> {
        let unknown = |_| format!("{:?} is not a known time zone", zone.unwrap_or_default());
        let zone = zone.map_or(Ok(TimeZone::UTC), TimeZone::get).map_err(unknown)?;
        if !schedule.trim_start().starts_with('@') && schedule.split_whitespace().count() != 5 {
            return Err(format!(
                "schedule {schedule:?} must have five cron fields: minute, hour, day of month, month, day of week"
            ));
        }
        let cron = schedule.parse().map_err(|error| format!("schedule {schedule:?}: {error}"))?;
        let timetable = Self { cron, zone };
        match timetable.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(timetable),
            None => Err(format!("schedule {schedule:?} never occurs")),
        }
    }

    /// The first of its moments that is later than `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start =
            Timestamp::from_second(time.as_second()).unwrap_or(time).to_zoned_datetime(self.zone.clone());
        Some(self.cron.find_next_occurrence(&start, false).ok()?.timestamp())
    }
}
