//! An OCI image layout: a folder of blobs, and an index that names each image by its full reference.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use oci_spec::image::ANNOTATION_REF_NAME;
use parking_lot::Mutex;

use crate::{
    digest::Digest,
    error::Cause,
    manifest::{Descriptor, Listed, Manifest, annotate, annotation},
    reference::ImageRef,
};

const CATALOG: &str = "io.operatorframework.olm.catalog";

/// An open layout. Its methods block.
pub struct Layout {
    folder: PathBuf,
    /// The index's entries, by name.
    named: Mutex<BTreeMap<String, Listed>>,
    /// What other tools put there without a name, or with a name that is taken.
    others: Vec<Listed>,
}

impl Layout {
    /// Reads the index of a layout that exists.
    pub fn open(folder: &Path) -> Result<Self, Cause> {
        let file = folder.join("index.json");
        let unreadable = |why: String| Cause::of_file("read the OCI layout's", &file, why);
        let bytes = fs::read(&file).map_err(|error| unreadable(error.to_string()))?;
        let index = Manifest::read(bytes.into()).map_err(|cause| unreadable(cause.to_string()))?;
        let (mut named, mut others) = (BTreeMap::new(), Vec::new());
        for entry in index.manifests() {
            match annotation(entry, ANNOTATION_REF_NAME) {
                Some(name) => others.extend(named.insert(name.to_owned(), entry.clone())),
                None => others.push(entry.clone()),
            }
        }
        Ok(Self { folder: folder.to_owned(), named: named.into(), others })
    }

    /// Opens a layout to add to, or starts one where there is nothing yet.
    pub fn open_or_create(folder: &Path) -> Result<Self, Cause> {
        if folder.join("index.json").exists() {
            return Self::open(folder);
        }
        if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Cause::File(format!("{} is neither empty nor an OCI layout", folder.display())));
        }
        let layout = Self { folder: folder.to_owned(), named: Mutex::default(), others: Vec::new() };
        layout.save()?;
        replace(&folder.join("oci-layout"), &br#"{"imageLayoutVersion":"1.0.0"}"#[..])?;
        Ok(layout)
    }

    /// Writes the index. Until then, added images have their blobs but no name.
    pub fn save(&self) -> Result<(), Cause> {
        let entries = self.others.iter().chain(self.named.lock().values()).cloned().collect();
        replace(&self.folder.join("index.json"), &Manifest::index(entries)?.bytes[..])
    }

    /// The references of the images that [`mark_catalog`](Self::mark_catalog) was called for.
    pub fn catalogs(&self) -> Vec<String> {
        let named = self.named.lock();
        let marked = named.iter().filter(|(_, entry)| annotation(entry, CATALOG) == Some("true"));
        marked.map(|(name, _)| name.clone()).collect()
    }

    /// Notes in the index that an image is a catalog, so that it is found among its bundles.
    pub fn mark_catalog(&self, image: &ImageRef) {
        if let Some(entry) = self.named.lock().get_mut(&image.to_string()) {
            annotate(entry, CATALOG, "true".into());
        }
    }

    pub(super) fn name(&self, image: &ImageRef, manifest: &Manifest) -> Result<(), Cause> {
        let (name, mut entry, mut named) = (image.to_string(), manifest.listed()?, self.named.lock());
        if named.get(&name).is_none_or(|old| old.digest() != entry.digest()) {
            annotate(&mut entry, ANNOTATION_REF_NAME, name.clone());
            named.insert(name, entry);
        }
        Ok(())
    }

    pub(super) fn manifest(&self, image: &ImageRef) -> Result<Option<Manifest>, Cause> {
        let digest = match (image.digest(), self.named.lock().get(&image.to_string())) {
            (Some(digest), _) => digest.clone(),
            (None, Some(entry)) => Descriptor::of(entry)?.digest,
            (None, None) => return Ok(None),
        };
        self.path(&digest).exists().then(|| Manifest::read(self.read(&digest)?.into())).transpose()
    }

    pub(super) fn has(&self, blob: &Descriptor) -> bool {
        fs::metadata(self.path(&blob.digest)).is_ok_and(|file| file.len() == blob.size)
    }

    pub(super) fn read(&self, digest: &Digest) -> Result<Vec<u8>, Cause> {
        let path = self.verified(digest)?;
        fs::read(&path).map_err(|error| Cause::of_file("read", &path, error))
    }

    /// A blob's file. A layout travels on disks and sticks, so its content is checked first.
    pub(super) fn verified(&self, digest: &Digest) -> Result<PathBuf, Cause> {
        let path = self.path(digest);
        match File::open(&path).and_then(|file| digest.matches(file)) {
            Ok(true) => Ok(path),
            Ok(false) => Err(Cause::File(format!(
                "{} is damaged; mirror into a new layout, or copy this one again",
                path.display()
            ))),
            Err(error) => Err(Cause::of_file("read", &path, error)),
        }
    }

    pub(super) fn put(&self, digest: &Digest, content: impl Read) -> Result<(), Cause> {
        replace(&self.path(digest), content)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        self.folder.join("blobs").join(digest.as_str().replace(':', "/"))
    }
}

/// Writes a file whole or not at all.
fn replace(path: &Path, mut content: impl Read) -> Result<(), Cause> {
    let mut write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        // Unlike a temporary file, it gets the permissions of any new file.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        io::copy(&mut content, file.as_file_mut())?;
        file.persist(path)?.sync_all()
    };
    write().map_err(|error| Cause::of_file("write", path, error))
}
