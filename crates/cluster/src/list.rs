//! Reading objects one at a time, and lists a page at a time.

use std::sync::Arc;

use serde_json::Value;

use crate::{Error, Kind, Target};

/// Something that answers for the objects in a cluster.
pub trait Objects: Sync {
    /// The object, if it exists.
    fn object(&self, target: &Target) -> impl Future<Output = Result<Option<Value>, Error>> + Send;

    /// The page of a list that begins at `position`, which is empty for the first.
    fn page(&self, list: &List, position: &str) -> impl Future<Output = Result<Page, Error>> + Send;
}

/// Which objects to list.
#[derive(Clone, Debug)]
#[must_use]
pub struct List {
    /// Their kind.
    pub kind: Arc<Kind>,
    /// Their namespace, or empty for all.
    pub namespace: String,
    /// A label selector. An empty one selects everything.
    pub labels: String,
    /// A field selector.
    pub fields: String,
    /// The most objects on a page.
    pub size: usize,
    /// Whether only each object's metadata is wanted.
    pub metadata_only: bool,
}

/// Some objects of a list.
#[derive(Debug, Default)]
pub struct Page {
    /// Each has its `apiVersion` and `kind`.
    pub objects: Vec<Value>,
    /// Where the next page begins, unless this is the last.
    pub next: Option<String>,
}

/// A list that is being read.
pub struct Pages<'a, O> {
    objects: &'a O,
    list: List,
    position: Option<String>,
}

impl List {
    /// All objects of a kind.
    pub fn of(kind: &Arc<Kind>) -> Self {
        let (namespace, labels, fields) = Default::default();
        Self { kind: kind.clone(), namespace, labels, fields, size: 100, metadata_only: false }
    }

    /// The metadata of all objects of a kind.
    pub fn metadata_of(kind: &Arc<Kind>) -> Self {
        Self { size: 250, metadata_only: true, ..Self::of(kind) }
    }

    /// Only those in a namespace, if the kind has namespaces.
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: if self.kind.namespaced { namespace.into() } else { String::new() }, ..self }
    }

    /// Only those with these labels.
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..self }
    }

    /// Reads it a page at a time.
    pub fn pages<O: Objects>(self, objects: &O) -> Pages<'_, O> {
        Pages { objects, list: self, position: Some(String::new()) }
    }

    /// Reads all of it, and holds only what `keep` returns.
    pub async fn filter_map<T>(
        self,
        objects: &impl Objects,
        mut keep: impl FnMut(Value) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let (mut pages, mut kept) = (self.pages(objects), Vec::new());
        while let Some(page) = pages.next().await? {
            kept.extend(page.into_iter().filter_map(&mut keep));
        }
        Ok(kept)
    }

    /// Reads all of it.
    pub async fn all(self, objects: &impl Objects) -> Result<Vec<Value>, Error> {
        self.filter_map(objects, Some).await
    }

    /// Reads up to `limit` objects.
    pub async fn first(self, limit: usize, objects: &impl Objects) -> Result<Vec<Value>, Error> {
        let mut pages = Self { size: limit, ..self }.pages(objects);
        // A page may be empty although more follow.
        while let Some(page) = pages.next().await? {
            if !page.is_empty() {
                return Ok(page);
            }
        }
        Ok(Vec::new())
    }
}

impl<O: Objects> Pages<'_, O> {
    /// The next page, if there is one.
    pub async fn next(&mut self) -> Result<Option<Vec<Value>>, Error> {
        let Some(position) = self.position.take() else { return Ok(None) };
        let page = self.objects.page(&self.list, &position).await?;
        self.position = page.next;
        Ok(Some(page.objects))
    }
}
