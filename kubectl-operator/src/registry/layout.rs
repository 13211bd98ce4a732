//! An OCI image layout: a folder of blobs, and an index that names each image by its full reference.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use olm_image::{Descriptor, Digest, ImageRef};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::manifest::{Manifest, descriptor};
use crate::atomic;

const NAME: &str = "org.opencontainers.image.ref.name";
const CATALOG: &str = "io.operatorframework.olm.catalog";

pub struct Layout {
    folder: PathBuf,
    /// The index's entries, by name.
    named: Mutex<BTreeMap<String, Value>>,
    /// What other tools put there without a name, or with a name that is taken.
    others: Vec<Value>,
}

impl Layout {
    pub fn open(folder: &Path) -> Result<Self> {
        let file = folder.join("index.json");
        let index = fs::read(&file).map_err(anyhow::Error::from).and_then(|it| Manifest::read(it.into()));
        let index = index.with_context(|| format!("cannot read the OCI layout's {}", file.display()))?;
        let (mut named, mut others) = (BTreeMap::new(), Vec::new());
        for entry in index.list("manifests").iter().filter(|entry| entry.is_object()) {
            match entry["annotations"][NAME].as_str() {
                Some(name) => others.extend(named.insert(name.to_owned(), entry.clone())),
                None => others.push(entry.clone()),
            }
        }
        Ok(Self { folder: folder.to_owned(), named: named.into(), others })
    }

    /// Opens a layout to add to, or starts one where there is nothing yet.
    pub fn open_or_create(folder: &Path) -> Result<Self> {
        if folder.join("index.json").exists() {
            return Self::open(folder);
        }
        let is_taken = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        ensure!(!is_taken, "{} is neither empty nor an OCI layout", folder.display());
        let layout = Self { folder: folder.to_owned(), named: Mutex::default(), others: Vec::new() };
        layout.save()?;
        atomic::write(&folder.join("oci-layout"), br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        Ok(layout)
    }

    /// Writes the index. Until then, added images have their blobs but no name.
    pub fn save(&self) -> Result<()> {
        let entries = self.others.iter().chain(self.named.lock().values()).cloned().collect();
        atomic::write(&self.folder.join("index.json"), &Manifest::index(entries).bytes)
    }

    /// The references of the images that [`mark_catalog`](Self::mark_catalog) was called for.
    pub fn catalogs(&self) -> Vec<String> {
        let named = self.named.lock();
        named
            .iter()
            .filter(|(_, it)| it["annotations"][CATALOG] == "true")
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn mark_catalog(&self, image: &ImageRef) {
        if let Some(entry) = self.named.lock().get_mut(&image.to_string()) {
            entry["annotations"][CATALOG] = "true".into();
        }
    }

    pub(super) fn name(&self, image: &ImageRef, manifest: &Manifest) {
        let mut entry = manifest.entry();
        entry["annotations"] = json!({NAME: image.to_string()});
        let mut named = self.named.lock();
        let old = named.entry(image.to_string()).or_default();
        if old["digest"] != entry["digest"] {
            *old = entry;
        }
    }

    pub(super) fn manifest(&self, image: &ImageRef) -> Result<Option<Manifest>> {
        let digest = match (image.digest(), self.named.lock().get(&image.to_string())) {
            (Some(digest), _) => digest.clone(),
            (None, Some(entry)) => descriptor(entry)?.digest,
            (None, None) => return Ok(None),
        };
        if !self.path(&digest).exists() {
            return Ok(None);
        }
        Manifest::read(fs::read(self.verified(&digest)?)?.into()).map(Some)
    }

    pub(super) fn has(&self, blob: &Descriptor) -> bool {
        fs::metadata(self.path(&blob.digest)).is_ok_and(|file| file.len() == blob.size)
    }

    /// A blob's file. A layout travels on disks and sticks, so its content is checked first.
    pub(super) fn verified(&self, digest: &Digest) -> Result<PathBuf> {
        let path = self.path(digest);
        let whole = File::open(&path).and_then(|file| digest.matches(file));
        let whole = whole.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(whole, "{} is damaged; mirror into a new layout, or copy this one again", path.display());
        Ok(path)
    }

    pub(super) fn put(&self, digest: &Digest, mut content: impl Read) -> Result<()> {
        atomic::write_with(&self.path(digest), |file| Ok(io::copy(&mut content, file).map(drop)?))
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, digest: &Digest) -> PathBuf {
        self.folder.join("blobs").join(digest.as_str().replace(':', "/"))
    }
}
