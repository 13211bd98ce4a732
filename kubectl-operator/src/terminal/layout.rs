//! Prints one thing at length: as resources, or as fields and sections for people.

use anyhow::Result;
use serde_json::{Value, json};

use super::{out, print_json, print_yaml, table};

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Syntax {
    #[default]
    Yaml,
    Json,
}

impl Syntax {
    /// Prints resources so that `kubectl apply -f` takes them.
    pub fn print(self, resources: &[Value]) -> Result<()> {
        match (self, resources) {
            (Self::Yaml, _) => print_yaml(resources),
            (Self::Json, [one]) => print_json(one),
            (Self::Json, _) => print_json(&json!({"apiVersion": "v1", "kind": "List", "items": resources})),
        }
    }
}

/// Prints a heading and its lines, unless there are none.
pub fn section(heading: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    for (place, line) in lines.into_iter().enumerate() {
        if place == 0 {
            out!("\n{heading}:");
        }
        line.as_ref().lines().for_each(|line| out!("{}", format!("  {line}").trim_end()));
    }
}

/// Prints `Key:  value` lines, aligned, leaving out the empty ones.
pub fn fields<const N: usize>(pairs: [(&str, String); N]) {
    let rows = pairs
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| vec![format!("{key}:"), value]);
    out!("{}", table(rows));
}
