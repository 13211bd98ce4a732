//! Parses a query, and refuses one that is too complex before anything else looks at it.

use std::collections::HashSet;

use async_graphql::{
    Name, ServerError,
    parser::{
        parse_query,
        types::{ExecutableDocument, Selection, SelectionSet},
    },
};

use super::refusal;

const MAX_DEPTH: usize = 10;
const MAX_ALIASES: usize = 50;
const MAX_FIELDS: usize = 500;
/// The introspection query that GraphQL tools send is deeper than [`MAX_DEPTH`].
const MAX_INTROSPECTION_DEPTH: usize = 24;
/// The limits above count a fragment once, as upstream's do. These two count it wherever it is spread.
const MAX_SPREAD_DEPTH: usize = 32;
const MAX_SPREAD_SELECTIONS: usize = 5000;
/// The parser recurses on brackets without a limit of its own.
const MAX_BRACKETS: usize = 40;

pub fn parse(query: &str) -> Result<ExecutableDocument, ServerError> {
    check_brackets(query.as_bytes()).map_err(refusal)?;
    let document = parse_query(query)?;
    let mut count = Count { document: &document, seen: HashSet::new(), aliases: 0, fields: 0, selections: 0 };
    for (_, operation) in document.operations.iter() {
        count.walk(&operation.node.selection_set.node, 1, Some(MAX_DEPTH)).map_err(refusal)?;
    }
    // The validator would say so too, but only after walking fragments that nothing here has bounded.
    if let Some(unused) = document.fragments.keys().filter(|name| !count.seen.contains(name)).min() {
        return Err(refusal(format!("fragment \"{unused}\" is never used")));
    }
    Ok(document)
}

struct Count<'a> {
    document: &'a ExecutableDocument,
    seen: HashSet<&'a Name>,
    aliases: usize,
    fields: usize,
    selections: usize,
}

impl<'a> Count<'a> {
    /// `max_depth` is `None` inside a fragment that has been counted before.
    fn walk(&mut self, set: &'a SelectionSet, depth: usize, max_depth: Option<usize>) -> Result<(), String> {
        for selection in &set.items {
            self.selections += 1;
            at_most(depth, max_depth.unwrap_or(MAX_SPREAD_DEPTH), "depth")?;
            at_most(self.selections, MAX_SPREAD_SELECTIONS, "selection count, with fragments spread,")?;
            match &selection.node {
                Selection::Field(field) => {
                    let field = &field.node;
                    if max_depth.is_some() {
                        self.fields += 1;
                        self.aliases += usize::from(field.alias.is_some());
                    }
                    at_most(self.fields, MAX_FIELDS, "field count")?;
                    at_most(self.aliases, MAX_ALIASES, "alias count")?;
                    let introspects = matches!(field.name.node.as_str(), "__schema" | "__type");
                    let max_depth =
                        max_depth.map(|max| if introspects { MAX_INTROSPECTION_DEPTH } else { max });
                    self.walk(&field.selection_set.node, depth + 1, max_depth)?;
                }
                Selection::InlineFragment(inline) => {
                    self.walk(&inline.node.selection_set.node, depth + 1, max_depth)?;
                }
                Selection::FragmentSpread(spread) => {
                    let name = &spread.node.fragment_name.node;
                    let is_new = self.seen.insert(name);
                    if let Some(fragment) = self.document.fragments.get(name) {
                        self.walk(
                            &fragment.node.selection_set.node,
                            depth + 1,
                            max_depth.filter(|_| is_new),
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn at_most(count: usize, limit: usize, what: &str) -> Result<(), String> {
    if count > limit { Err(format!("query exceeds maximum {what} of {limit}")) } else { Ok(()) }
}

fn check_brackets(mut rest: &[u8]) -> Result<(), String> {
    const BLOCK: &[u8] = br#"""""#;
    let mut depth = 0_usize;
    while let [first, after @ ..] = rest {
        match first {
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at_most(depth, MAX_BRACKETS, "bracket depth")?;
        rest = match first {
            b'#' => &after[after.iter().take_while(|byte| !b"\r\n".contains(byte)).count()..],
            b'"' if rest.starts_with(BLOCK) => after_string(&rest[BLOCK.len()..], BLOCK, &[br#"\""""#])?,
            b'"' => after_string(after, b"\"", &[br"\\", br#"\""#])?,
            _ => after,
        };
    }
    Ok(())
}

fn after_string<'a>(mut rest: &'a [u8], quote: &[u8], escapes: &[&[u8]]) -> Result<&'a [u8], String> {
    loop {
        if let Some(after) = rest.strip_prefix(quote) {
            return Ok(after);
        }
        let escaped = escapes.iter().find_map(|escape| rest.strip_prefix(*escape));
        rest = escaped.or(rest.get(1..)).ok_or("a string in the query is never closed")?;
    }
}
