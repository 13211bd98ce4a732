//! Decides which files count, by `.indexignore`, and in what order.

use std::{collections::BTreeMap, path::Path};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use itertools::Itertools;

use super::parse::{Parsed, Slot};
use crate::failure::Failure;

pub(super) const IGNORE_FILE: &str = ".indexignore";

/// The files that are not ignored, depth first and by name, as upstream reads them.
pub(super) fn select(files: BTreeMap<String, Slot>) -> Result<Vec<(String, Slot)>, Failure> {
    let (ignore_files, mut files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(path, _)| Path::new(path).ends_with(IGNORE_FILE));
    files.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
    // Compiled patterns are large, so one file's are held at a time. The deepest has the last word.
    let mut ignored = vec![false; files.len()];
    for (path, slot) in ignore_files.iter().sorted_by_key(|(path, _)| path.len()) {
        let rules =
            compile(slot).map_err(|why| Failure::Invalid(format!("{}: {why}", path.escape_debug())))?;
        let directory = path.strip_suffix(IGNORE_FILE).unwrap_or_default();
        let first = files.partition_point(|(file, _)| file.split('/').lt(directory.split('/')));
        let below = files[first..].iter().map_while(|(file, _)| file.strip_prefix(directory));
        for (file, ignored) in below.zip(&mut ignored[first..]) {
            let verdict = rules.matched_path_or_any_parents(file, false);
            *ignored = verdict.is_ignore() || (*ignored && verdict.is_none());
        }
    }
    Ok(files.into_iter().zip(ignored).filter_map(|(file, ignored)| (!ignored).then_some(file)).collect())
}

fn compile(slot: &Slot) -> Result<Gitignore, String> {
    let patterns = match slot.get() {
        Some(Parsed::Patterns(patterns)) => patterns,
        Some(Parsed::Broken(why)) => return Err(why.clone()),
        _ => return Err(format!("it links to a file that is not named {IGNORE_FILE}")),
    };
    let mut builder = GitignoreBuilder::new(".");
    for (line, number) in patterns.trim_start_matches('\u{feff}').lines().zip(1..) {
        builder.add_line(None, line.trim()).map_err(|error| format!("line {number}: {error}"))?;
    }
    builder.build().map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(files: &[(&str, &str)]) -> Vec<String> {
        let slot = |text: &str| Slot::new(Parsed::Patterns(text.into()).into());
        let files = files.iter().map(|(path, text)| ((*path).into(), slot(text))).collect();
        select(files).unwrap().into_iter().map(|(path, _)| path).collect()
    }

    #[test]
    fn a_directory_is_read_before_a_name_that_it_begins() {
        assert_eq!(selected(&[("a.json", ""), ("a-b/x", ""), ("a/z", "")]), ["a/z", "a-b/x", "a.json"]);
    }

    #[test]
    fn patterns_are_relative_to_their_file_and_the_deepest_wins() {
        let files = [
            (".indexignore", "\u{feff}*.md\r\n# comment\r\n  objects/  \r\n/top.txt"),
            ("a/.indexignore", "!keep.md\n/own"),
            ("a/keep.md", ""),
            ("a/objects/x.yaml", ""),
            ("a/other.md", ""),
            ("a/own", ""),
            ("a/top.txt", ""),
            ("ab/keep.md", ""),
            ("ab/own", ""),
            ("top.txt", ""),
        ];
        assert_eq!(selected(&files), ["a/keep.md", "a/top.txt", "ab/own"]);
    }

    #[test]
    fn everything_may_be_ignored_and_some_of_it_taken_back() {
        let rules = "**/*\n!*.json\n**/objects/*.json";
        let files = [(".indexignore", rules), ("p/c.json", ""), ("p/objects/o.json", ""), ("p/x.sh", "")];
        assert_eq!(selected(&files), ["p/c.json"]);
    }
}
