//! One document in three flat buffers, reused from one document to the next.
//!
//! Scalars are kept as their final JSON text, so writing the document out only copies bytes in order.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::Value;

use super::{Cause, Limits, number, string};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    /// A string without escapes.
    Plain,
    Escaped,
    List,
    Object,
}

/// A range of [`Tree::text`] for a scalar, or of `Tree::children` for a list or an object.
#[derive(Clone, Copy)]
pub struct Node {
    pub kind: Kind,
    start: u32,
    len: u32,
}

impl Node {
    fn new(kind: Kind, start: usize, end: usize) -> Self {
        Self { kind, start: start as u32, len: (end - start) as u32 }
    }

    fn of<T>(self, all: &[T]) -> &[T] {
        &all[self.start as usize..][..self.len as usize]
    }
}

pub struct Tree {
    /// The scalars' JSON text.
    pub text: Vec<u8>,
    /// The contents of closed lists and objects. An object's keys and values alternate, sorted by key.
    children: Vec<Node>,
    /// The contents so far of those still open.
    open: Vec<Node>,
    pub limits: Limits,
}

impl Tree {
    pub fn new(limits: Limits) -> Self {
        Self { text: Vec::new(), children: Vec::new(), open: Vec::new(), limits }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.children.clear();
        self.open.clear();
    }

    pub fn at(&self, node: Node) -> Ref<'_> {
        Ref { tree: self, node }
    }

    /// Makes a scalar of the text from `start` on.
    #[inline]
    pub fn scalar_from(&self, kind: Kind, start: usize) -> Result<Node, Cause> {
        self.check_size()?;
        Ok(Node::new(kind, start, self.text.len()))
    }

    #[inline]
    pub fn check_size(&self) -> Result<(), Cause> {
        let limit = self.limits.blob_bytes;
        if self.text.len() > limit { Err(Cause::TooLarge(limit)) } else { Ok(()) }
    }

    pub fn literal(&mut self, kind: Kind, json: &[u8]) -> Result<Node, Cause> {
        self.text.extend_from_slice(json);
        self.scalar_from(kind, self.text.len() - json.len())
    }

    pub fn string(&mut self, text: &str) -> Result<Node, Cause> {
        let start = self.text.len();
        self.text.push(b'"');
        let escaped = string::push_str(&mut self.text, text);
        self.text.push(b'"');
        self.scalar_from(if escaped { Kind::Escaped } else { Kind::Plain }, start)
    }

    /// Starts a list or an object, whose contents are what is pushed until it is closed.
    pub fn begin(&self) -> usize {
        self.open.len()
    }

    #[inline]
    pub fn push(&mut self, node: Node) -> Result<(), Cause> {
        if self.open.len() + self.children.len() >= self.limits.values() {
            return Err(Cause::TooManyValues(self.limits.values()));
        }
        self.open.push(node);
        Ok(())
    }

    pub fn children(&self, node: Node) -> &[Node] {
        node.of(&self.children)
    }

    pub fn close_list(&mut self, first: usize) -> Node {
        let start = self.children.len();
        self.children.extend_from_slice(&self.open[first..]);
        self.open.truncate(first);
        Node::new(Kind::List, start, self.children.len())
    }

    /// Sorts the members by key. Of equal keys, the last wins.
    pub fn close_object(&mut self, first: usize) -> Node {
        let start = self.children.len();
        let members = self.open[first..].as_chunks_mut::<2>().0;
        let order = |a: &[Node; 2], b: &[Node; 2]| compare_keys(&self.text, a[0], b[0]);
        if members.is_sorted_by(|a, b| order(a, b).is_lt()) {
            self.children.extend_from_slice(members.as_flattened());
        } else {
            members.sort_by(order);
            let runs = members.chunk_by(|a, b| a[0].of(&self.text) == b[0].of(&self.text));
            self.children.extend(runs.filter_map(<[_]>::last).flatten());
        }
        self.open.truncate(first);
        Node::new(Kind::Object, start, self.children.len())
    }
}

/// Go sorts keys before it escapes them.
#[inline]
fn compare_keys(text: &[u8], a: Node, b: Node) -> Ordering {
    let (quoted_a, quoted_b) = (a.of(text), b.of(text));
    if a.kind == Kind::Plain && b.kind == Kind::Plain {
        // Most keys differ in their first byte or two, where a call to memcmp costs more than it saves.
        quoted_a[1..quoted_a.len() - 1].iter().cmp(&quoted_b[1..quoted_b.len() - 1])
    } else {
        string::unescaped(quoted_a).cmp(string::unescaped(quoted_b))
    }
}

/// A node that can be read.
#[derive(Clone, Copy)]
pub struct Ref<'a> {
    tree: &'a Tree,
    node: Node,
}

impl<'a> Ref<'a> {
    pub fn kind(self) -> Kind {
        self.node.kind
    }

    /// What it is, for messages.
    pub fn describe(self) -> &'static str {
        match self.kind() {
            Kind::Null => "null",
            Kind::Boolean => "a boolean",
            Kind::Number => "a number",
            Kind::Plain | Kind::Escaped => "a string",
            Kind::List => "a list",
            Kind::Object => "an object",
        }
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        matches!(self.kind(), Kind::Plain | Kind::Escaped).then(|| string::unquote(self.text()))
    }

    /// Empty unless it is a list.
    pub fn items(self) -> impl ExactSizeIterator<Item = Self> {
        self.children(Kind::List).iter().map(move |&item| self.tree.at(item))
    }

    /// Empty unless it is an object.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let members = self.children(Kind::Object).as_chunks().0.iter();
        members.map(move |&[key, value]| (string::unquote(key.of(&self.tree.text)), self.tree.at(value)))
    }

    /// An object's keys and values, alternating.
    pub fn keys_and_values(self) -> impl ExactSizeIterator<Item = Self> {
        self.children(Kind::Object).iter().map(move |&child| self.tree.at(child))
    }

    /// The member whose key is `key`, which needs no escapes, in any case.
    pub fn get(self, key: &str) -> Option<Self> {
        let is_named = |[name, _]: &&[Node; 2]| {
            let quoted = name.of(&self.tree.text);
            quoted[1..quoted.len() - 1].eq_ignore_ascii_case(key.as_bytes())
        };
        self.children(Kind::Object)
            .as_chunks()
            .0
            .iter()
            .rfind(is_named)
            .map(|&[_, value]| self.tree.at(value))
    }

    /// A scalar's JSON.
    pub fn text(self) -> &'a [u8] {
        self.node.of(&self.tree.text)
    }

    fn children(self, kind: Kind) -> &'a [Node] {
        if self.kind() == kind { self.tree.children(self.node) } else { &[] }
    }

    /// Upstream's form: compact, keys sorted, numbers through float64, and a line break.
    pub fn to_line(self) -> Result<Vec<u8>, Cause> {
        let tree = self.tree;
        // Each child brings one separator, and at most one pair of brackets.
        let mut line = Vec::with_capacity(tree.text.len() + 3 * tree.children.len() + 3);
        self.write(&mut line);
        if line.len() > tree.limits.blob_bytes {
            return Err(Cause::TooLarge(tree.limits.blob_bytes));
        }
        line.push(b'\n');
        Ok(line)
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        match self.kind() {
            Kind::List => self.write_children(out, *b"[,,]"),
            Kind::Object => self.write_children(out, *b"{,:}"),
            Kind::Number if self.text().len() > number::EXACT_DIGITS => {
                let value = String::from_utf8_lossy(self.text()).parse().unwrap_or_default();
                out.extend_from_slice(number::format(value).as_bytes());
            }
            _ => out.extend_from_slice(self.text()),
        }
    }

    fn write_children(self, out: &mut Vec<u8>, [open, before_even, before_odd, close]: [u8; 4]) {
        out.push(open);
        for (at, &child) in self.tree.children(self.node).iter().enumerate() {
            if at > 0 {
                out.push(if at % 2 == 0 { before_even } else { before_odd });
            }
            self.tree.at(child).write(out);
        }
        out.push(close);
    }

    /// Unlike [`Ref::to_line`], keeps 64-bit integers exact, as Kubernetes does.
    pub fn to_value(self) -> Value {
        match self.kind() {
            // Lists get no spare room, and objects built at once have full nodes, as `Budget` counts them.
            Kind::List => {
                let mut items = Vec::with_capacity(self.items().len());
                for item in self.items() {
                    items.push(item.to_value());
                }
                Value::Array(items)
            }
            Kind::Object => {
                let mut members = Vec::with_capacity(self.keys_and_values().len() / 2);
                for (key, value) in self.members() {
                    members.push((key.into_owned(), value.to_value()));
                }
                Value::Object(members.into_iter().collect())
            }
            _ => serde_json::from_slice(self.text()).unwrap_or_default(),
        }
    }
}
