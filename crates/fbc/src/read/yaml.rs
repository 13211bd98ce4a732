//! Builds trees from YAML events, with go-yaml's rules for aliases and merge keys.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};

use super::scalar::Scalar;
use super::tree::{Kind, Node, Ref, Tree};
use super::{Blob, Cause, Error, Limits, Stray};

/// What each value that an alias repeats counts for beside its text: about its size in memory.
const VALUE_WEIGHT: usize = 32;
/// An empty [`Blob`], or an anchor, takes about as much memory as this many values.
const VALUES_PER_RECORD: usize = 16;

/// A stretch of a YAML file that starts and ends between documents.
#[derive(Debug)]
pub struct YamlText {
    bytes: Vec<u8>,
    first_line: usize,
    limits: Limits,
    /// Why it is not JSON, if it looked like JSON.
    json_error: Option<Error>,
}

impl YamlText {
    pub(super) fn new(bytes: Vec<u8>, first_line: usize, limits: Limits) -> Self {
        Self { bytes, first_line, limits, json_error: None }
    }

    /// Reports this error in place of a YAML syntax error.
    pub(super) fn blaming(self, json_error: Error) -> Self {
        Self { json_error: Some(json_error), ..self }
    }

    /// Its size in bytes.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Its blobs: usually one, and none for an empty document.
    pub fn parse(self) -> Result<Vec<Blob>, Error> {
        let (mut blobs, most) = (Vec::new(), self.limits.values());
        self.each(&mut 0, |line, root| {
            // Lines that end in a lone carriage return are not split, so one text can be a whole file.
            if blobs.len() * VALUES_PER_RECORD >= most {
                return Err(Cause::TooManyValues(most).at(line));
            }
            blobs.push(Blob::new(line, root)?);
            Ok(())
        })?;
        Ok(blobs)
    }

    /// Visits each document that is not empty, and adds what aliases stood for to `expanded`.
    pub(super) fn each(
        self,
        expanded: &mut usize,
        mut visit: impl FnMut(usize, Ref) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Self { bytes, first_line, limits, mut json_error } = self;
        let line_of = |line: usize| first_line + line.saturating_sub(1);
        let text = str::from_utf8(&bytes).map_err(|error| {
            let breaks = memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
            Cause::invalid("the file is not UTF-8 text").at(first_line + breaks)
        })?;
        let options = granit_parser::options! {
            emit_comments: false,
            flow_nesting_limit: limits.nesting,
            block_nesting_limit: limits.nesting,
        };
        let mut builder = Builder::new(limits, *expanded);
        builder.tree.text.reserve(text.len());
        let mut root_line = first_line;
        // A document is handed over only once the parser has seen that nothing stray follows it.
        let mut root = None;
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| {
                let error = json_error
                    .take()
                    .unwrap_or_else(|| syntax(&error, limits).at(line_of(error.marker().line())));
                // The parser stumbles only some lines after these, and over something else.
                match Stray::find(&bytes[..]).map(|(line, stray)| (line_of(line), stray)) {
                    Some((line, stray)) if line <= error.line && matches!(error.cause, Cause::Invalid(_)) => {
                        Cause::Invalid(stray.to_string()).at(line)
                    }
                    _ => error,
                }
            })?;
            let line = line_of(span.start.line());
            if let Event::DocumentStart { .. } | Event::StreamEnd { .. } = event {
                if let Some(root) = root.take().filter(|root: &Node| root.kind != Kind::Null) {
                    visit(root_line, builder.tree.at(root))?;
                }
                builder.tree.clear();
                builder.anchors.clear();
            } else if root.is_none() {
                if builder.open.is_empty() {
                    root_line = line;
                }
                root = builder.take(event).map_err(|cause| cause.at(line))?;
            }
        }
        *expanded = builder.expanded;
        Ok(())
    }
}

fn syntax(error: &ScanError, limits: Limits) -> Cause {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Cause::TooDeep(limits.nesting),
        kind => Cause::Invalid(format!("invalid YAML: {}", kind.to_string().replace(char::is_control, "?"))),
    }
}

/// A finished value, and what repeating it would cost.
#[derive(Clone, Copy)]
struct Built {
    node: Node,
    weight: usize,
    height: usize,
}

/// A list or an object that is being read.
struct Open {
    next: Next,
    first: usize,
    anchor: usize,
    weight: usize,
    height: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    Item,
    Key,
    Value,
    /// The value of a `<<` key.
    Merge,
}

struct Builder {
    tree: Tree,
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    expanded: usize,
}

impl Builder {
    fn new(limits: Limits, expanded: usize) -> Self {
        Self { tree: Tree::new(limits), open: Vec::new(), anchors: HashMap::new(), expanded }
    }

    /// Returns the document's root once it is complete.
    fn take(&mut self, event: Event) -> Result<Option<Node>, Cause> {
        let is_key = self.open.last().is_some_and(|open| open.next == Next::Key);
        let (built, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                if is_key
                    && value == "<<"
                    && tag.as_ref().map_or(plain, |tag| tag.suffix() == "merge")
                    && let Some(open) = self.open.last_mut()
                {
                    open.next = Next::Merge;
                    return Ok(None);
                }
                let scalar = Scalar::resolve(&value, plain, tag.as_deref())?;
                let before = self.tree.text.len();
                let node =
                    if is_key { scalar.into_key(&mut self.tree) } else { scalar.into_value(&mut self.tree) };
                (
                    Built { node: node?, weight: VALUE_WEIGHT + self.tree.text.len() - before, height: 0 },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => (self.alias(anchor_id, is_key)?, 0),
            Event::SequenceStart { .. } | Event::MappingStart { .. } if is_key => return Err(bad_key()),
            Event::SequenceStart { anchor_id, .. } => return self.start(Next::Item, anchor_id),
            Event::MappingStart { anchor_id, .. } => return self.start(Next::Key, anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { next, first, anchor, weight, height }) = self.open.pop() else {
                    return Ok(None);
                };
                let node = if next == Next::Item {
                    self.tree.close_list(first)
                } else {
                    self.tree.close_object(first)
                };
                (Built { node, weight, height: height + 1 }, anchor)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            let most = self.tree.limits.values();
            if self.anchors.len() * VALUES_PER_RECORD >= most {
                return Err(Cause::TooManyValues(most));
            }
            self.anchors.insert(anchor, built);
        }
        self.place(built)
    }

    fn start(&mut self, next: Next, anchor: usize) -> Result<Option<Node>, Cause> {
        self.check_depth(1)?;
        self.open.push(Open { next, first: self.tree.begin(), anchor, weight: VALUE_WEIGHT, height: 0 });
        Ok(None)
    }

    fn check_depth(&self, height: usize) -> Result<(), Cause> {
        let limit = self.tree.limits.nesting;
        if self.open.len() + height > limit { Err(Cause::TooDeep(limit)) } else { Ok(()) }
    }

    /// An alias shares its anchor's node, so an expansion is refused before any of it is made.
    fn alias(&mut self, anchor: usize, is_key: bool) -> Result<Built, Cause> {
        let unfinished = || Cause::invalid("an alias refers to a value that contains it");
        let mut built = *self.anchors.get(&anchor).ok_or_else(unfinished)?;
        self.check_depth(built.height)?;
        self.expanded += built.weight;
        if self.expanded > self.tree.limits.blob_bytes {
            return Err(Cause::TooManyAliases(self.tree.limits.blob_bytes));
        }
        if is_key {
            built.node = match built.node.kind {
                Kind::Plain | Kind::Escaped => built.node,
                Kind::Boolean | Kind::Number => {
                    self.tree.string(&self.tree.at(built.node).to_value().to_string())?
                }
                Kind::Null | Kind::List | Kind::Object => return Err(bad_key()),
            };
        }
        Ok(built)
    }

    fn place(&mut self, built: Built) -> Result<Option<Node>, Cause> {
        let Some(parent) = self.open.last_mut() else { return Ok(Some(built.node)) };
        parent.weight += built.weight;
        parent.height = parent.height.max(built.height);
        let role = parent.next;
        parent.next = match role {
            Next::Item => Next::Item,
            Next::Key => Next::Value,
            Next::Value | Next::Merge => Next::Key,
        };
        if role == Next::Merge { self.merge(built.node) } else { self.tree.push(built.node) }.map(|()| None)
    }

    /// go-yaml v2 merges in place: over keys above the `<<`, and under those below it. In a list of
    /// objects, the first wins.
    fn merge(&mut self, source: Node) -> Result<(), Cause> {
        let objects =
            if source.kind == Kind::List { self.tree.children(source).to_vec() } else { vec![source] };
        for object in objects.into_iter().rev() {
            if object.kind != Kind::Object {
                return Err(Cause::invalid("the merge key << needs an object or a list of objects"));
            }
            for at in 0..self.tree.children(object).len() {
                self.tree.push(self.tree.children(object)[at])?;
            }
        }
        Ok(())
    }
}

fn bad_key() -> Cause {
    Cause::invalid("a key must be a string, a number or a boolean; is this an unfilled {{ template }}?")
}
