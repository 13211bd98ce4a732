//! Upstream's rules for making GraphQL names of a catalog's schemas and keys.

use std::collections::HashSet;

/// `olm.bundle` is listed by `olmbundles`.
pub fn root_field(schema: &str) -> String {
    with_initial_letter(runs(schema).collect::<String>().to_ascii_lowercase() + "s")
}

/// `olm.bundle` has the type `OlmBundle`.
pub fn type_name(schema: &str) -> String {
    let name: String =
        runs(schema.trim_start_matches(|c: char| !c.is_ascii_alphabetic())).map(capitalised).collect();
    if name.is_empty() { "Unknown".into() } else { name }
}

/// `default-channel` and `DefaultChannel` are both `defaultChannel`.
pub fn field(key: &str) -> String {
    if key.is_empty() {
        return "value".into();
    }
    let mut runs = runs(key);
    let first = match runs.next() {
        Some(run) if run.contains(|c: char| c.is_ascii_lowercase()) => {
            run[..1].to_ascii_lowercase() + &run[1..]
        }
        run => run.unwrap_or_default().to_ascii_lowercase(),
    };
    with_initial_letter(first + &runs.map(capitalised).collect::<String>())
}

/// Names in one scope. Where upstream would refuse the catalog for a clash, the later name gets a number.
pub struct Scope(HashSet<String>);

impl Scope {
    pub fn reserving(names: &[&str]) -> Self {
        Self(names.iter().map(|&name| name.to_owned()).collect())
    }

    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut number = 1;
        while !self.0.insert(name.clone()) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| !run.is_empty())
}

fn capitalised(run: &str) -> String {
    run[..1].to_ascii_uppercase() + &run[1..].to_ascii_lowercase()
}

fn with_initial_letter(name: String) -> String {
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("field_{name}") }
}
