//! Finds the lines of fields in a YAML or JSON file.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle};

use super::report::Finding;

/// The line of each wanted field, by its document's first line and its path in lowercase.
type Lines = HashMap<usize, HashMap<String, Option<usize>>>;

/// Gives each finding the line of its field or, if that is missing, of the nearest field around it.
pub fn refine(bytes: &[u8], findings: &mut [Finding]) {
    let mut lines = Lines::new();
    for finding in findings.iter() {
        if let Some(document) = finding.line {
            lines.entry(document).or_default().extend(paths(&finding.field).into_iter().map(|it| (it, None)));
        }
    }
    let text = String::from_utf8_lossy(bytes);
    walk(text.trim_start_matches('\u{feff}'), None, &mut lines);
    for finding in findings {
        let Some(known) = finding.line.and_then(|document| lines.get(&document)) else { continue };
        finding.line = paths(&finding.field).iter().rev().find_map(|it| *known.get(it)?).or(finding.line);
    }
}

/// The paths that lead to a field, outermost first: `.a`, `.a.b`, `.a.b[0]`.
fn paths(field: &str) -> Vec<String> {
    let path = format!(".{}", field.to_lowercase());
    let ends = path.match_indices(['.', '[']).skip(1).map(|(at, _)| at).chain([path.len()]);
    ends.map(|end| path[..end].to_owned()).collect()
}

/// A map or list that is being read.
struct Open {
    /// The length of its own path.
    path: usize,
    is_list: bool,
    nodes: usize,
}

/// Where a text stands that is itself the value of a field, as the JSON in `alm-examples` is.
struct Embedded<'a> {
    document: usize,
    path: &'a str,
    line: usize,
}

fn walk(text: &str, within: Option<Embedded>, lines: &mut Lines) {
    let (mut document, base, offset) =
        within.as_ref().map_or((0, "", 0), |it| (it.document, it.path, it.line));
    let (mut path, mut key_line) = (base.to_owned(), 0);
    let mut open: Vec<Open> = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let line = offset + span.start.line();
        let scalar = match &event {
            Event::Scalar { value, .. } => value.as_ref(),
            Event::Alias { .. } | Event::MappingStart { .. } | Event::SequenceStart { .. } => "",
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        match open.last_mut() {
            None => {
                path.truncate(base.len());
                document = if within.is_some() { document } else { line };
            }
            Some(parent) => {
                let index = parent.nodes;
                parent.nodes += 1;
                if parent.is_list || index % 2 == 0 {
                    path.truncate(parent.path);
                    path += &if parent.is_list {
                        format!("[{index}]")
                    } else {
                        format!(".{}", scalar.to_lowercase())
                    };
                    key_line = line;
                    if let Some(wanted) = lines.get_mut(&document).and_then(|it| it.get_mut(&path)) {
                        *wanted = Some(line);
                    }
                }
            }
        }
        match &event {
            Event::MappingStart { .. } => open.push(Open { path: path.len(), is_list: false, nodes: 0 }),
            Event::SequenceStart { .. } => open.push(Open { path: path.len(), is_list: true, nodes: 0 }),
            Event::Scalar { style: ScalarStyle::Literal { .. }, .. }
                if within.is_none() && lines.get(&document).is_some_and(|it| it.contains_key(&path)) =>
            {
                walk(scalar, Some(Embedded { document, path: &path, line: key_line }), lines);
            }
            _ => {}
        }
    }
}
