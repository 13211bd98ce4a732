//! Parses the files of one bundle, all within one budget of memory.

use olm_fbc::{Budget, Cause, Limits};
use serde_json::Value;

use crate::fields::{items, text};
use crate::{Finding, Findings, InvalidBundle, Origin};

/// What an object or a finding takes, beside the text that it repeats.
const RECORD_BYTES: usize = 512;
const SHRINK: &str = "ship fewer or smaller objects, or raise the controller's --max-parsed-size";

pub(crate) struct Reader {
    budget: Budget,
    /// Names the file at which the budget ran out. No later one is parsed.
    refusal: Option<Finding>,
}

impl Reader {
    pub fn new(limits: Limits) -> Self {
        Self { budget: Budget::new(limits), refusal: None }
    }

    /// The documents of a JSON or YAML file, less the empty ones.
    pub fn documents(&mut self, path: &str, bytes: &[u8]) -> Result<Vec<(Origin, Value)>, Finding> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let at = |line| Origin { file: path.to_owned(), line: Some(line) };
        let documents = self.budget.documents(bytes).and_then(|documents| {
            for (line, document) in &documents {
                let spent = self.budget.spend(records(document, path.len()));
                spent.map_err(|cause| olm_fbc::Error { line: *line, cause })?;
            }
            Ok(documents)
        });
        let documents = documents.map_err(|error| {
            let finding = at(error.line).finding(error.cause.to_string());
            match error.cause {
                Cause::TooLargeParsed(_) => self.refusal.insert(finding.fix(SHRINK)).clone(),
                cause if cause.is_size_limit() => finding.fix("split the document, or make it smaller"),
                _ => finding.fix("correct the file's YAML or JSON"),
            }
        })?;
        Ok(documents.into_iter().map(|(line, value)| (at(line), value)).collect())
    }

    /// The memory that the documents take. Past the budget, whatever else seems wrong or missing may
    /// only be unread, so that is the one error.
    pub fn finish(self) -> Result<usize, InvalidBundle> {
        match self.refusal {
            Some(refusal) => Err(InvalidBundle(Findings { errors: vec![refusal], ..Findings::default() })),
            None => Ok(self.budget.spent()),
        }
    }
}

/// Each document, and each item of a `List`, becomes an object or a finding. That repeats the file's path,
/// and an item gets its list's `kind` and `apiVersion` too.
fn records(document: &Value, repeated: usize) -> usize {
    let own = RECORD_BYTES + 2 * repeated;
    let repeated = repeated + text(&document["kind"]).len() + text(&document["apiVersion"]).len();
    items(&document["items"]).iter().map(|item| records(item, repeated)).fold(own, usize::saturating_add)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::{Bundle, PlainManifests};

    fn files(texts: &[&str]) -> BTreeMap<String, Vec<u8>> {
        (1..).zip(texts).map(|(n, text)| (format!("manifests/{n}.yaml"), text.as_bytes().into())).collect()
    }

    #[test]
    fn the_file_that_passes_the_budget_of_all_is_the_one_error() {
        let limits = Limits { parsed_bytes: 1 << 20, ..Limits::default() };
        let rule = format!(
            "{{apiVersion: x/v1, kind: Rule, metadata: {{name: r}}, spec: [{}]}}",
            "{a: 0},".repeat(1000)
        );
        let size = PlainManifests::load_within(files(&[&rule]), limits).unwrap().parsed_size();
        assert!((704_000..710_000).contains(&size), "{size}");

        let long_kind = format!("{{kind: {}List, items: [{}]}}", "x".repeat(10_000), "{},".repeat(100));
        let strays = format!("{{kind: List, items: [{}]}}", "0,".repeat(2000));
        for second in [&rule, &long_kind, &strays, &"--- 0\n".repeat(2000)] {
            let files = files(&[&rule, second, &rule]);
            let plain = PlainManifests::load_within(files.clone(), limits).unwrap_err();
            for InvalidBundle(findings) in [plain, Bundle::load_within(files, limits).unwrap_err()] {
                let [error] = &findings.errors[..] else { panic!("{findings:?}") };
                assert_eq!(error.origin.file, "manifests/2.yaml");
                assert!(error.message.ends_with("more memory than the limit of 1 MiB"), "{error}");
            }
        }
    }
}
