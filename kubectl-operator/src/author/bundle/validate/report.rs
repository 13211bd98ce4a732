//! Collects findings, and words them for a terminal.

use std::fmt::Write;

use olm_bundle::{Findings, Object, Origin};
use olm_image::Files;
use serde::Serialize;

use super::locate;
use crate::author::bundle::input::Input;
use crate::terminal::{brief, count};

/// A message can quote a bundle at any length.
const LINE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The bundle would not install.
    Error,
    Warning,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: Option<usize>,
    pub severity: Severity,
    pub field: String,
    pub message: String,
    pub fix: String,
}

/// The findings about one bundle.
#[derive(Debug, Default)]
pub struct Report(Vec<Finding>);

/// The part of a report that is about one document.
pub struct Found<'a> {
    report: &'a mut Report,
    origin: Origin,
}

impl Found<'_> {
    pub fn error(&mut self, field: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Error, field, message.into(), fix.into());
    }

    pub fn warning(&mut self, field: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.add(Severity::Warning, field, message.into(), fix.into());
    }

    fn add(&mut self, severity: Severity, field: &str, message: String, fix: String) {
        let Origin { file, line } = self.origin.clone();
        self.report.0.push(Finding { file, line, severity, field: field.to_owned(), message, fix });
    }
}

impl Report {
    pub(super) fn at(&mut self, file: &str, line: Option<usize>) -> Found<'_> {
        Found { report: self, origin: Origin { file: file.to_owned(), line } }
    }

    pub(super) fn about(&mut self, object: &Object) -> Found<'_> {
        match object.origin() {
            Some(origin) => self.at(&origin.file, origin.line),
            None => self.at("manifests/", None),
        }
    }

    /// Adds what the installer itself found.
    pub(super) fn take_in(&mut self, findings: &Findings) {
        let kinds = [
            (Severity::Error, "", &findings.errors),
            (Severity::Warning, "left out: ", &findings.left_out),
            (Severity::Warning, "", &findings.warnings),
        ];
        for (severity, prefix, findings) in kinds {
            for it in findings {
                let mut found = self.at(&it.origin.file, it.origin.line);
                found.add(severity, &it.field, format!("{prefix}{}", it.message), it.fix.to_owned());
            }
        }
    }

    /// Moves each finding from its document's line to its field's, and puts them in reading order.
    pub(super) fn finish(&mut self, files: &Files) {
        self.0.sort();
        self.0.dedup();
        for findings in self.0.chunk_by_mut(|a, b| a.file == b.file) {
            if let Some(bytes) = files.get(&findings[0].file) {
                locate::refine(bytes, findings);
            }
        }
        self.0.sort();
    }

    pub fn findings(&self) -> &[Finding] {
        &self.0
    }

    pub fn only_errors(mut self) -> Self {
        self.0.retain(|it| it.severity == Severity::Error);
        self
    }

    pub fn errors(&self) -> usize {
        self.0.iter().filter(|it| it.severity == Severity::Error).count()
    }

    pub fn warnings(&self) -> usize {
        self.0.len() - self.errors()
    }

    pub fn tally(&self) -> String {
        format!("{}, {}", count(self.errors(), "error"), count(self.warnings(), "warning"))
    }

    /// The findings as compilers write theirs, so that editors can jump to them.
    pub fn text(&self, input: &Input) -> String {
        let mut text = String::new();
        for Finding { file, line, severity, message, fix, .. } in &self.0 {
            let mut place = match input {
                Input::Folder(folder) => folder.join(file).display().to_string(),
                Input::Image(_) => file.clone(),
            };
            place.extend(line.map(|line| format!(":{line}")));
            let severity = if *severity == Severity::Error { "error" } else { "warning" };
            let (place, message, fix) = (brief(&place, LINE), brief(message, LINE), brief(fix, LINE));
            let _ = writeln!(text, "{place}: {severity}: {message}\n  fix: {fix}");
        }
        text
    }
}
