//! `metadata/extension.yaml`: the values, actions and endpoints that a publisher declares.

use std::collections::BTreeMap;

use itertools::Itertools;
use olm_api::declarations::Declarations;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::fields::{entries, is_empty, items};
use crate::load::Reader;
use crate::names::{is_label, is_subdomain};
use crate::{Findings, Origin, Values, actions};

const FILES: [&str; 3] = ["metadata/extension.yaml", "metadata/extension.yml", "metadata/extension.json"];
const FIELDS: [&str; 4] = ["values", "actions", "provides", "requires"];

/// What the file holds. A package need not have one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declared {
    pub values: Option<Values>,
    pub declarations: Declarations,
}

impl Declared {
    /// Takes the file out of a package's files.
    pub fn take(files: &mut BTreeMap<String, Vec<u8>>, reader: &mut Reader, findings: &mut Findings) -> Self {
        let Some((origin, document)) = read(files, reader, findings) else { return Self::default() };
        let mut file = File { origin, findings };
        entries(&document)
            .filter(|(key, _)| !FIELDS.contains(&key.as_str()))
            .for_each(|it| file.unknown(it.0));
        let values = document.get("values").map(|values| Values::parse(values, &file.origin));
        let values = values.and_then(|parsed| parsed.map_err(|fault| file.findings.errors.push(fault)).ok());
        let declarations = Declarations {
            actions: file.list(&document, "actions", actions::fault),
            provides: file.list(&document, "provides", |it: &olm_api::declarations::Provided| {
                (!is_subdomain(&it.secret)).then(|| format!("{:?} is not the name of a Secret", it.secret))
            }),
            requires: file.list(&document, "requires", |_| None),
            tests: Vec::new(),
        };
        if json!(declarations).to_string().len() > Declarations::MAX_BYTES {
            let limit = Declarations::MAX_BYTES >> 10;
            let finding =
                file.origin.finding(format!("its actions and endpoints take more than {limit} KiB"));
            file.findings.errors.push(finding.fix("move long scripts into an image or a ConfigMap"));
        }
        Self { values, declarations }
    }
}

fn read(
    files: &mut BTreeMap<String, Vec<u8>>,
    reader: &mut Reader,
    findings: &mut Findings,
) -> Option<(Origin, Value)> {
    let (path, bytes) = FILES.iter().find_map(|path| files.remove_entry(*path))?;
    let mut documents = reader.documents(&path, &bytes).map_err(|it| findings.errors.push(it)).ok()?;
    let (origin, document) = documents.pop()?;
    if !documents.is_empty() || !document.is_object() {
        let fix = "put values, actions, provides and requires at its top";
        findings.errors.push(origin.finding("it must hold one map").fix(fix));
        return None;
    }
    Some((origin, document))
}

struct File<'a> {
    origin: Origin,
    findings: &'a mut Findings,
}

impl File<'_> {
    /// The sound items of a list, each of which has a name of its own.
    fn list<T: DeserializeOwned + Serialize>(
        &mut self,
        document: &Value,
        field: &str,
        fault_of: impl Fn(&T) -> Option<String>,
    ) -> Vec<T> {
        let (list, mut sound) = (&document[field], Vec::new());
        if !list.is_null() && !list.is_array() {
            self.fault(field, "it must be a list");
        }
        for name in items(list).iter().filter_map(|item| item["name"].as_str()).duplicates() {
            self.fault(field, &format!("the name {name:?} is there twice"));
        }
        for (index, item) in items(list).iter().enumerate() {
            let field = format!("{field}[{index}]");
            let parsed = T::deserialize(item).map_err(|error| error.to_string()).and_then(|parsed| {
                let is_named = item["name"].as_str().is_some_and(is_label);
                let unnamed = (!is_named).then(|| "its name must be a DNS label".to_owned());
                unnamed.or_else(|| fault_of(&parsed)).map_or(Ok(parsed), Err)
            });
            match parsed {
                Ok(parsed) => {
                    let known = json!(parsed);
                    let unknown =
                        entries(item).filter(|(key, value)| known[key].is_null() && !is_empty(value));
                    unknown.for_each(|(key, _)| self.unknown(&format!("{field}.{key}")));
                    sound.push(parsed);
                }
                Err(fault) => self.fault(&field, &fault),
            }
        }
        sound
    }

    fn fault(&mut self, field: &str, fault: &str) {
        let finding = self.origin.finding(format!("{field}: {fault}")).at(field);
        self.findings.errors.push(finding.fix("correct the declaration"));
    }

    fn unknown(&mut self, field: &str) {
        let finding = self.origin.finding(format!("unknown field {field:?} is ignored")).at(field);
        self.findings.warnings.push(finding.fix("check its spelling, or remove it"));
    }
}
