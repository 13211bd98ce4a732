//! Everything that reaches the terminal. Results go to stdout, and all else to stderr.

mod layout;
mod listing;
pub mod markdown;
mod text;

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

pub use self::layout::{Syntax, fields, section};
pub use self::listing::{Format, ListFlags, Row, document, table};
pub use self::text::{age, brief, count, json_escaped, or_none, printable};

/// Like `println!`, with control characters made harmless.
macro_rules! out {
    () => { $crate::terminal::write_out(b"\n") };
    ($($text:tt)+) => { $crate::terminal::write_out(($crate::terminal::printable(&format!($($text)+)) + "\n").as_bytes()) };
}

/// Like `eprintln!`, with control characters made harmless.
macro_rules! note {
    ($($text:tt)+) => { $crate::terminal::write_err(&($crate::terminal::printable(&format!($($text)+)) + "\n")) };
}

pub(crate) use {note, out};

/// An error that sets the exit code. Any other gives 1, and bad usage 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The command has said why.
    Failed = 1,
    /// A check found something, and has printed it.
    Findings = 3,
    TimedOut = 4,
}

impl Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::TimedOut { "timed out" } else { "failed" })
    }
}

impl std::error::Error for Exit {}

static READER_LEFT: AtomicBool = AtomicBool::new(false);

/// Whether the reader of the output has had enough, as `head` does.
pub fn reader_has_left() -> bool {
    READER_LEFT.load(Relaxed)
}

/// Writes bytes as they are. Without a reader the command goes on, so that no change is left half made and the
/// exit code stays true.
pub fn write_out(bytes: &[u8]) {
    match io::stdout().write_all(bytes) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => READER_LEFT.store(true, Relaxed),
        Err(error) => {
            note!("error: cannot write the output: {error}");
            std::process::exit(1);
        }
    }
}

pub fn write_err(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    write_out((json_escaped(&serde_json::to_string_pretty(value)?) + "\n").as_bytes());
    Ok(())
}

/// Prints each value as a YAML document.
pub fn print_yaml<T: Serialize>(documents: &[T]) -> Result<()> {
    for (place, document) in documents.iter().enumerate() {
        let text = serde_saphyr::to_string(document)?;
        out!("{}{}", if place > 0 { "---\n" } else { "" }, text.strip_suffix('\n').unwrap_or(&text));
    }
    Ok(())
}

/// Prints a line of a diff, in colour on a terminal unless `NO_COLOR` is set.
pub fn print_diff_line(indent: &str, line: &str) {
    let coloured = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let colour =
        [('+', 32), ('-', 31), ('~', 33)].into_iter().find(|(sign, _)| coloured && line.starts_with(*sign));
    match colour {
        Some((_, code)) => write_out(format!("{indent}\x1b[{code}m{}\x1b[0m\n", printable(line)).as_bytes()),
        None => out!("{indent}{line}"),
    }
}

/// Goes on only with the user's word: `--yes`, or an answer at the terminal.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        bail!("nothing was changed: pass --yes to confirm");
    }
    write_err(&format!("{} [y/N] ", printable(question)));
    let mut answer = String::new();
    tokio::task::block_in_place(|| io::stdin().read_line(&mut answer))?;
    anyhow::ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

/// Says what is going on: as a spinner on a terminal, and elsewhere as a line for each change.
pub struct Status {
    bar: ProgressBar,
    last: String,
}

impl Status {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let bar =
            ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(100));
        Self { bar, last: String::new() }
    }

    pub fn show(&mut self, text: &str) {
        let line = brief(text, 400);
        if self.bar.is_hidden() && line != self.last && !line.is_empty() {
            note!("{line}");
        }
        self.bar.set_message(line.clone());
        self.last = line;
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
