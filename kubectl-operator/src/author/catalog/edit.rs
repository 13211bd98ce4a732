//! Changes a catalog file, and keeps the rest of it as its author wrote it: comments, order and line ends.
//!
//! Each edit is read back, and counts only if the file then holds exactly the blobs that it should.

use std::ops::Range;

use anyhow::{Context, Result};
use olm_fbc::{Blob, ChannelEntry, Limits};
use serde_json::{Value, json};

use super::Syntax;

pub struct Draft {
    pub text: String,
    pub blobs: Vec<Blob>,
}

impl Draft {
    pub fn new(text: String) -> Result<Self> {
        let blobs = olm_fbc::blobs(text.as_bytes(), Limits::default()).collect::<Result<_, _>>()?;
        Ok(Self { text, blobs })
    }

    pub fn append(&mut self, blob: &Blob) -> Result<()> {
        let end = self.lines().len();
        let mut edits = Vec::new();
        for syntax in self.syntaxes() {
            edits.push((end..end, syntax.document(blob)?));
        }
        self.apply(edits, self.blobs.len(), blob)
    }

    /// Adds an entry to the channel that is blob number `at`.
    pub fn add_entry(&mut self, at: usize, entry: &ChannelEntry) -> Result<()> {
        let mut channel: Value = serde_json::from_slice(&self.blobs[at].json)?;
        let entries = member(&mut channel, "entries");
        *entries = entries.as_array().into_iter().flatten().cloned().chain([json!(entry)]).collect();

        let (lines, span) = (self.lines(), self.span(at));
        let mut edits = Vec::new();
        if let Some((end, indent)) = end_of_entries(&lines[span.clone()]) {
            let item = Syntax::Yaml.text(&json!([entry]))?;
            let item = item.split_inclusive('\n').map(|line| format!("{indent}{line}")).collect();
            edits.push((span.start + end..span.start + end, item));
        }
        for syntax in self.syntaxes() {
            edits.push((span.clone(), syntax.text(&channel)?));
        }
        self.apply(edits, at, &Blob::of(&channel)?)
    }

    /// Makes the first of the edits that puts `blob` at `at`, and changes no other.
    fn apply(&mut self, edits: Vec<(Range<usize>, String)>, at: usize, blob: &Blob) -> Result<()> {
        let mut expected: Vec<_> = self.blobs.iter().map(|blob| &blob.json).collect();
        expected.splice(at..expected.len().min(at + 1), [&blob.json]);
        let (lines, line_end) = (self.lines(), if self.text.contains("\r\n") { "\r\n" } else { "\n" });
        let bom = if self.text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let edited = edits.into_iter().filter_map(|(span, new)| {
            let (before, after) = (lines[..span.start].concat(), lines[span.end..].concat());
            let unended = if before.is_empty() || before.ends_with('\n') { "" } else { line_end };
            Self::new([bom, &before, unended, &new.replace('\n', line_end), &after].concat()).ok()
        });
        let sound = edited.into_iter().find(|it| it.blobs.iter().map(|blob| &blob.json).eq(expected.clone()));
        *self =
            sound.context("its layout allows no safe edit; `catalog render` rewrites it in one that does")?;
        Ok(())
    }

    fn lines(&self) -> Vec<&str> {
        self.text.trim_start_matches('\u{feff}').split_inclusive('\n').collect()
    }

    /// The file's own comes first. One that opens with a brace can still be YAML.
    fn syntaxes(&self) -> Vec<Syntax> {
        let opens_as_json = self.text.trim_start_matches('\u{feff}').trim_start().starts_with('{');
        if opens_as_json { vec![Syntax::Json, Syntax::Yaml] } else { vec![Syntax::Yaml] }
    }

    /// The lines of a blob, less the separators and comments after it.
    fn span(&self, at: usize) -> Range<usize> {
        let lines = self.lines();
        let next = self.blobs.get(at + 1).map_or(lines.len(), |next| next.line - 1).min(lines.len());
        let start = (self.blobs[at].line - 1).min(next);
        let is_content =
            |line: &&str| !is_blank(line) && !line.starts_with("---") && !line.starts_with("...");
        start..lines[start..next].iter().rposition(is_content).map_or(start, |last| start + last + 1)
    }
}

/// An object's member, whose key may be written in any case.
pub fn member<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    let written = object.as_object().and_then(|it| it.keys().find(|it| it.eq_ignore_ascii_case(key)));
    let key = written.map_or(key, String::as_str).to_owned();
    &mut object[key]
}

/// In block YAML: the line after the last entry, and the indentation of the entries.
fn end_of_entries<'a>(lines: &[&'a str]) -> Option<(usize, &'a str)> {
    let key = lines.iter().position(|line| line.starts_with("entries:"))?;
    let content = lines.iter().enumerate().skip(key + 1).filter(|(_, line)| !is_blank(line));
    let items: Vec<_> = content.take_while(|(_, line)| line.starts_with([' ', '-'])).collect();
    let ((_, first), (last, _)) = (items.first()?, items.last()?);
    Some((last + 1, &first[..first.len() - first.trim_start().len()]))
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str) -> Result<String> {
        let mut draft = Draft::new(text.into())?;
        draft.add_entry(0, &ChannelEntry { name: "b".into(), ..ChannelEntry::default() })?;
        draft.append(&Blob::of(&json!({"schema": "new"}))?)?;
        Ok(draft.text)
    }

    #[test]
    fn comments_a_bom_and_line_ends_survive_an_edit() -> Result<()> {
        let before =
            "\u{feff}# top\nentries: # all\n  - name: a # first\n\n# key\nname: x\n---\n---\nschema: end";
        let after = before.replace("first\n", "first\n  - name: b\n") + "\n---\nschema: new\n";
        assert_eq!(edited(&before.replace('\n', "\r\n"))?, after.replace('\n', "\r\n"));
        Ok(())
    }

    #[test]
    fn other_layouts_have_only_the_channel_rewritten() -> Result<()> {
        let flow = edited("entries: [{name: a}]\n# next\n---\nschema:   end\n")?;
        assert!(flow.contains("- name: b\n# next\n---\nschema:   end\n"), "{flow}");
        let json = edited("{\"Entries\": []}\n{\"schema\":   \"end\"}")?;
        assert!(json.contains("\"name\": \"b\"") && json.contains("{\"schema\":   \"end\"}\n{"), "{json}");
        assert!(edited("{\"entries\": []} {\"schema\": \"end\"}").is_err());
        Ok(())
    }
}
