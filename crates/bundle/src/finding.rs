//! What is wrong with a bundle, where, and how to say many things in little room.

use std::fmt::{self, Display, Write};

/// A place in a bundle.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// The path within the bundle, such as `manifests/widgets.yaml`.
    pub file: String,
    /// The line of the fault or the first line of its document, counted from 1.
    pub line: Option<usize>,
}

impl Origin {
    pub(crate) fn file(file: &str) -> Self {
        Self { file: file.to_owned(), line: None }
    }

    pub(crate) fn finding(&self, message: impl Into<String>) -> Finding {
        Finding { origin: self.clone(), message: message.into(), field: String::new(), fix: "" }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}", self.file),
            None => f.write_str(&self.file),
        }
    }
}

/// One remark about one place in a bundle.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// Where it applies.
    pub origin: Origin,
    /// What was found.
    pub message: String,
    /// The field within the document, such as `spec.installModes[1]`, or empty for all of it.
    pub field: String,
    /// What the bundle's author can do about it.
    pub fix: &'static str,
}

impl Finding {
    pub(crate) fn at(self, field: impl Into<String>) -> Self {
        Self { field: field.into(), ..self }
    }

    pub(crate) fn fix(self, fix: &'static str) -> Self {
        Self { fix, ..self }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)
    }
}

/// Everything that reading a bundle turned up.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Faults that keep the bundle from installing.
    pub errors: Vec<Finding>,
    /// Files and documents that are not installed, and why.
    pub left_out: Vec<Finding>,
    /// Flaws that were mended, such as an unknown field or a removed API version.
    pub warnings: Vec<Finding>,
}

/// A bundle that cannot be installed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid bundle: {}", summarize(&.0.errors, 4096))]
pub struct InvalidBundle(pub Findings);

/// Joins `items` with semicolons into one line of at most `limit` bytes, and counts those that don't fit.
///
/// ```
/// let fields = ["spec.size is too large", "spec.colour is required", "spec.shape would be lost"];
/// assert_eq!(olm_bundle::summarize(fields, 45), "spec.size is too large; ... and 2 more");
/// ```
pub fn summarize<T: Display>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let tail = |left: usize| if left == 0 { String::new() } else { format!("; ... and {left} more") };
    let mut line = String::new();
    for (index, item) in items.iter().enumerate() {
        let before = line.len();
        let _ = write!(line, "{}{item}", if index == 0 { "" } else { "; " });
        let rest = tail(items.len() - index - 1);
        if line.len() + rest.len() <= limit {
            continue;
        }
        if index == 0 {
            line.truncate(line.floor_char_boundary(limit.saturating_sub(rest.len() + 3)));
            line = line + "..." + &rest;
        } else {
            line.truncate(before);
            line += &tail(items.len() - index);
        }
        break;
    }
    line.truncate(line.floor_char_boundary(limit));
    // Bundle text is untrusted, and this line ends up in terminals.
    line.replace(char::is_control, " ")
}
