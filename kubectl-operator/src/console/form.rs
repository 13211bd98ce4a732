//! The values of a form that edits something which others may change while it is open.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use itertools::Itertools;
use olm_bundle::fields::{items, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::page::{Choice, choices, given};

/// The field that holds the others as they were when the form was opened.
const OPENED_WITH: &str = "was";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Fields(BTreeMap<String, String>);

impl From<BTreeMap<String, String>> for Fields {
    fn from(values: BTreeMap<String, String>) -> Self {
        values.into_iter().collect()
    }
}

impl<K: Into<String>> FromIterator<(K, String)> for Fields {
    fn from_iter<I: IntoIterator<Item = (K, String)>>(values: I) -> Self {
        let mut fields = Self::default();
        values.into_iter().for_each(|(name, value)| fields.set(&name.into(), &value));
        fields
    }
}

impl Fields {
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn given(&self, name: &str) -> Option<String> {
        given(self.get(name))
    }

    /// Browsers send every line break as CRLF.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.into(), value.replace("\r\n", "\n"));
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub fn differs(&self, other: &Self, name: &str) -> bool {
        self.get(name).trim_end() != other.get(name).trim_end()
    }

    /// Gives each field that the user has left alone its value in `now`. It fails, once, if both the user and someone
    /// else have changed one.
    pub fn rebase(&mut self, now: &Self) -> Result<()> {
        let was: Option<Self> = serde_json::from_str(self.get(OPENED_WITH)).ok();
        let mut contested = Vec::new();
        for (name, value) in now.iter() {
            let was = was.as_ref().unwrap_or(now);
            if !self.0.contains_key(name) || !self.differs(was, name) {
                self.set(name, value);
            } else if now.differs(was, name) && now.differs(self, name) {
                let label = name.rsplit(':').next().unwrap_or_default().replace('_', " ");
                contested.push(format!("{label} is now: {}", given(value).as_deref().unwrap_or("(empty)")));
            }
        }
        self.set(OPENED_WITH, &json!(now).to_string());
        ensure!(
            contested.is_empty(),
            "Someone else has changed this meanwhile. Check your entry, which would replace theirs.\n{}",
            contested.iter().join("\n")
        );
        Ok(())
    }
}

/// A field for one property of a schema.
pub struct Control {
    pub name: String,
    pub label: String,
    pub hint: String,
    pub placeholder: String,
    pub value: String,
    /// Empty for a field that takes any text.
    pub options: Vec<Choice>,
}

impl Control {
    pub fn new(name: String, label: &str, property: &Value, is_required: bool, fields: &Fields) -> Self {
        let (value, default) = (fields.get(&name).to_owned(), property.get("default").map(as_text));
        let mut allowed = items(&property["enum"]).iter().map(as_text).collect_vec();
        if property["type"] == "boolean" {
            allowed = vec!["true".into(), "false".into()];
        }
        let unset = default.as_ref().map_or_else(String::new, |default| format!("Default ({default})"));
        let options = match allowed.is_empty() {
            true => Vec::new(),
            false => {
                let all = allowed.into_iter().chain(given(&value)).unique().map(|it| (it.clone(), it));
                choices([(String::new(), unset)].into_iter().chain(all), &value)
            }
        };
        let need = (is_required && default.is_none()).then_some("required");
        let kind = [Some(text(&property["type"])).filter(|it| !it.is_empty()), need]
            .into_iter()
            .flatten()
            .join(", ");
        let hint =
            format!("{} ({kind})", text(&property["description"])).trim_end_matches("()").trim().to_owned();
        Self { name, label: label.into(), hint, placeholder: default.unwrap_or_default(), value, options }
    }
}

/// A value as one types it.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(priority: &str, image: &str) -> Fields {
        [("priority", priority.to_owned()), ("image", image.to_owned())].into_iter().collect()
    }

    #[test]
    fn what_someone_else_changed_stays_and_a_field_that_both_changed_is_asked_about_once() {
        let mut form = Fields::default();
        form.rebase(&fields("1", "a\nb")).unwrap();
        form.set("priority", "2");
        form.set("image", "a\r\nb");
        form.rebase(&fields("1", "theirs")).unwrap();
        assert_eq!([form.get("priority"), form.get("image")], ["2", "theirs"]);
        assert!(form.rebase(&fields("7", "theirs")).unwrap_err().to_string().ends_with("priority is now: 7"));
        form.rebase(&fields("7", "theirs")).unwrap();
        assert_eq!(form.get("priority"), "2");
    }
}
