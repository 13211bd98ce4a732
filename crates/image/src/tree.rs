//! Stacks layers into one file tree in memory: whiteouts, replaced paths and links.

use std::{
    collections::{BTreeMap, HashSet},
    io,
};

use crate::walk::{Entry, EntryKind};

/// Linux gives up on a path after this many links.
const MAX_LINK_HOPS: usize = 40;
/// Links to directories can multiply a tree without end.
const MAX_LINKED_PATHS: usize = 100_000;

/// The files of an image, each with a `T` that stands for its content and is cheap to clone.
pub struct Tree<T> {
    /// Files and links with the layer that wrote them. Directories are implied.
    nodes: BTreeMap<String, (usize, Node<T>)>,
    layer: usize,
    /// Directories that this layer has whited out. Repeats are skipped, or they could take quadratic time.
    swept: HashSet<String>,
    has_links: bool,
}

#[derive(Clone)]
enum Node<T> {
    File(T),
    Link(String),
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        Self { nodes: BTreeMap::new(), layer: 0, swept: HashSet::new(), has_links: false }
    }
}

impl<T: Clone> Tree<T> {
    /// Starts the next layer. A whiteout hides only what earlier layers wrote.
    pub fn begin_layer(&mut self) {
        self.layer += 1;
        self.swept.clear();
    }

    /// Applies an entry. A file without `content` is left out, though it still replaces what was there.
    pub fn apply(&mut self, entry: Entry, content: Option<T>) {
        if entry.kind == EntryKind::OpaqueWhiteout {
            return self.sweep(entry.path);
        }
        let path = self.place(entry.path);
        let node = match entry.kind {
            EntryKind::Whiteout | EntryKind::OpaqueWhiteout => {
                if self.nodes.get(&path).is_some_and(|(layer, _)| *layer < self.layer) {
                    self.nodes.remove(&path);
                }
                return self.sweep(path);
            }
            EntryKind::Directory => return drop(self.nodes.remove(&path)),
            EntryKind::File { .. } => content.map(Node::File),
            EntryKind::Symlink { target } => Some(Node::Link(target)),
            EntryKind::HardLink { target } => {
                self.nodes.get(&self.place(target)).map(|(_, node)| node.clone())
            }
            EntryKind::Special => None,
        };
        self.remove_below(&path, usize::MAX);
        self.nodes.remove(&path);
        if let Some(node) = node {
            for (end, _) in path.match_indices('/') {
                self.nodes.remove(&path[..end]);
            }
            self.has_links |= matches!(node, Node::Link(_));
            self.nodes.insert(path, (self.layer, node));
        }
    }

    /// The files below `directory` (empty for the root), by their paths within it.
    ///
    /// Links are followed as far as they stay in that directory. Those that leave it, dangle or loop are
    /// left out.
    pub fn files(&self, directory: &str) -> io::Result<BTreeMap<String, T>> {
        let mut files = BTreeMap::new();
        let Some(root) = self.follow(directory) else { return Ok(files) };
        let inside = prefix(&root);
        let mut linked = 0;
        // Each directory to list, with the name that it goes by and the links that led to it.
        let mut pending = vec![(root, String::new(), Vec::<&str>::new())];
        while let Some((real, alias, via)) = pending.pop() {
            let below = prefix(&real);
            for (path, node) in self.below(&below) {
                // A long path costs as much memory as several short ones.
                linked += via.len() * (1 + (alias.len() + path.len()) / 256);
                if linked > MAX_LINKED_PATHS {
                    let message = format!("links to directories add more than {MAX_LINKED_PATHS} paths");
                    return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
                }
                let name = format!("{alias}{}", &path[below.len()..]);
                let target = match node {
                    Node::File(_) => Some(path.to_owned()),
                    Node::Link(_) => self.follow(path).filter(|target| target.starts_with(&inside)),
                };
                let Some(target) = target else { continue };
                if let Some((_, Node::File(content))) = self.nodes.get(&target) {
                    files.insert(name, content.clone());
                } else if !via.contains(&path) && !path.starts_with(&prefix(&target)) {
                    pending.push((target, name + "/", [&via[..], &[path]].concat()));
                }
            }
        }
        Ok(files)
    }

    /// Where an entry lands, given the links among its parents.
    fn place(&self, path: String) -> String {
        let Some((parent, name)) = path.rsplit_once('/').filter(|_| self.has_links) else { return path };
        self.follow(parent).map(|parent| prefix(&parent) + name).unwrap_or(path)
    }

    /// `path` with every link in it followed, or `None` if they loop.
    fn follow(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINK_HOPS {
            let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
            let followed = ends.find_map(|end| match self.nodes.get(&path[..end]) {
                Some((_, Node::Link(target))) => Some(format!("{target}{}", &path[end..])),
                _ => None,
            });
            match followed {
                Some(next) => path = next.trim_start_matches('/').to_owned(),
                None => return Some(path),
            }
        }
        None
    }

    fn below<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a Node<T>)> {
        let after = self.nodes.range(prefix.to_owned()..);
        after.take_while(move |(path, _)| path.starts_with(prefix)).map(|(path, (_, node))| (&**path, node))
    }

    fn sweep(&mut self, directory: String) {
        if self.swept.insert(directory.clone()) {
            self.remove_below(&directory, self.layer);
        }
    }

    fn remove_below(&mut self, directory: &str, older_than: usize) {
        let below = prefix(directory);
        let doomed: Vec<_> = (self.below(&below).map(|(path, _)| path))
            .filter(|path| self.nodes.get(*path).is_some_and(|(layer, _)| *layer < older_than))
            .map(str::to_owned)
            .collect();
        for path in doomed {
            self.nodes.remove(&path);
        }
    }
}

fn prefix(directory: &str) -> String {
    if directory.is_empty() { String::new() } else { format!("{directory}/") }
}
