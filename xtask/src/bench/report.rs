//! Figures beside their yardsticks and goals, printed as a Markdown table.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;

/// What a ratio or an amount should be.
#[derive(Clone, Copy)]
pub enum Goal {
    AtMost(f64),
    AtLeast(f64),
    None,
}

impl Goal {
    fn judge(self, value: f64) -> String {
        let (bound, limit, met) = match self {
            Self::AtMost(limit) => ("≤", limit, value <= limit),
            Self::AtLeast(limit) => ("≥", limit, value >= limit),
            Self::None => return String::new(),
        };
        format!("{bound} {limit}{}", if met { "" } else { ", missed" })
    }
}

#[derive(Default)]
pub struct Report {
    rows: Vec<[String; 5]>,
}

impl Report {
    pub fn time(&mut self, figure: &str, ours: Duration, (yardstick, theirs): (&str, Duration), goal: Goal) {
        let [ours, theirs] = [ours, theirs].map(|time| time.as_secs_f64());
        self.ratio(
            figure,
            format!("{ours:.3} s"),
            format!("{yardstick}: {theirs:.3} s"),
            ours / theirs,
            goal,
        );
    }

    pub fn rate(&mut self, figure: &str, ours: f64, (yardstick, theirs): (&str, f64), goal: Goal) {
        self.ratio(
            figure,
            format!("{ours:.1}/s"),
            format!("{yardstick}: {theirs:.1}/s"),
            ours / theirs,
            goal,
        );
    }

    pub fn count(&mut self, figure: &str, amount: f64, goal: Goal) {
        self.rows.push([
            figure.into(),
            format!("{amount:.1}"),
            String::new(),
            String::new(),
            goal.judge(amount),
        ]);
    }

    pub fn memory(&mut self, figure: &str, bytes: u64, goal: Goal) {
        let amount = bytes as f64 / 1e6;
        self.rows.push([
            figure.into(),
            format!("{amount:.1} MB"),
            String::new(),
            String::new(),
            goal.judge(amount),
        ]);
    }

    fn ratio(&mut self, figure: &str, ours: String, theirs: String, ratio: f64, goal: Goal) {
        self.rows.push([figure.into(), ours, theirs, format!("{ratio:.2}"), goal.judge(ratio)]);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let header = ["Figure", "Measured", "Yardstick", "Ratio", "Goal"].map(String::from);
        let rows = || [&header].into_iter().chain(&self.rows);
        let widths = [0, 1, 2, 3, 4].map(|at| rows().map(|row| row[at].chars().count()).max().unwrap_or(0));
        let rule = widths.map(|width| "-".repeat(width));
        for row in [&header, &rule].into_iter().chain(&self.rows) {
            row.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "| {cell:width$} "))?;
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

pub fn timed(action: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    action().map(|()| start.elapsed())
}

/// The middle of `runs` measurements, of which there is at least one.
pub fn median(runs: u8, mut measure: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..runs.max(1)).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[times.len() / 2])
}

pub fn megabytes(bytes: usize) -> String {
    format!("{:.0} MB", bytes as f64 / 1e6)
}
