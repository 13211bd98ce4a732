//! Where a catalog comes from, and getting its files out of an image.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use olm_image::publish::{Layout, Store};
use olm_image::{Entry, EntryKind, Image, ImageRef, Tree, charts, clean_path, decompress, walk};
use url::Url;

use super::content::Catalog;
use crate::registry::{PARALLEL_PULLS, Registries, progress};

/// The label that names the catalog's folder in its image.
pub const FOLDER_LABEL: &str = "operators.operatorframework.io.index.configs.v1";
/// What catalogd takes by default.
const MAX_UNPACKED_BYTES: u64 = 8 << 30;

/// A catalog, as named on the command line.
#[derive(Clone, Debug)]
pub enum Source {
    /// A folder or a single file.
    Path(PathBuf),
    Image(ImageRef),
    /// `oci:DIR`, or `oci:DIR#REFERENCE` if the layout has several catalogs.
    Layout(PathBuf, Option<ImageRef>),
    /// A Helm repository, by the URL of its index.
    Index(Url),
    /// `oci://`, and the repository of a chart.
    Repository(ImageRef),
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = Path::new(text);
        if path.exists() {
            Ok(Self::Path(path.into()))
        } else if text.starts_with("oci://") {
            charts::repository(text).map(Self::Repository).map_err(|it| it.to_string())
        } else if text.starts_with("https://") || text.starts_with("http://") {
            text.parse().map(|url| Self::Index(charts::index_url(url))).map_err(|it| format!("{it}"))
        } else if let Some(layout) = text.strip_prefix("oci:") {
            let (folder, image) = layout.split_once('#').map_or((layout, None), |(a, b)| (a, Some(b)));
            Ok(Self::Layout(
                folder.into(),
                image.map(ImageRef::from_str).transpose().map_err(|it| it.to_string())?,
            ))
        } else if path.is_absolute() || text.starts_with('.') {
            Err("there is no such file or folder".into())
        } else {
            text.parse()
                .map(Self::Image)
                .map_err(|error| format!("there is no such file or folder, and the {error}"))
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Image(image) => image.fmt(f),
            Self::Layout(folder, _) => write!(f, "oci:{}", folder.display()),
            Self::Index(url) => url.fmt(f),
            Self::Repository(name) => write!(f, "oci://{}/{}", name.registry(), name.repository()),
        }
    }
}

impl Source {
    pub async fn open(&self, registries: &Registries) -> Result<Catalog> {
        match self {
            Self::Path(path) => return Catalog::at(path),
            Self::Index(url) => return super::charts::of_index(url, registries).await,
            Self::Repository(name) => return super::charts::of_repository(name, registries).await,
            Self::Image(_) | Self::Layout(..) => {}
        }
        let (store, image) = self.locate(registries)?;
        let image = store.image(&image.context("a folder has no image")?).await?;
        unpack(&store, &image).await
    }

    /// The store with the catalog's bundles, and the catalog's own image there.
    pub fn locate(&self, registries: &Registries) -> Result<(Store, Option<ImageRef>)> {
        let (layout, named) = match self {
            Self::Path(_) | Self::Index(_) | Self::Repository(_) => return Ok((registries.store(), None)),
            Self::Image(image) => return Ok((registries.store(), Some(image.clone()))),
            Self::Layout(folder, named) => (Layout::open(folder)?, named.clone()),
        };
        let image = match (named, &layout.catalogs()[..]) {
            (Some(image), _) => image,
            (None, [only]) => only.parse()?,
            (None, []) => bail!("{self} has no mirrored catalog; name an image in it as {self}#REFERENCE"),
            (None, all) => bail!("{self} has several catalogs; add one after a #: {}", all.join(", ")),
        };
        Ok((Store::Layout(layout.into()), Some(image)))
    }
}

/// Spools the catalog's files under numbers, so that no path of the image's choosing is written.
pub async fn unpack(store: &Store, image: &Image) -> Result<Catalog> {
    let reference = &image.reference;
    let folder = match image.labels.get(FOLDER_LABEL) {
        Some(folder) => clean_path(folder),
        None if image.is_artifact => String::new(),
        None => bail!("image {reference} is not a catalog: it has no label {FOLDER_LABEL}"),
    };
    let progress = progress(image.layers.len(), "Pulling layers");
    let opening =
        stream::iter(&image.layers).map(async |it| anyhow::Ok((it, store.open(reference, it).await?)));
    let mut layers = std::pin::pin!(opening.buffered(PARALLEL_PULLS));
    let (spool, mut spooled) = (tempfile::tempdir()?, 0);
    let (mut tree, mut left) = (Tree::default(), MAX_UNPACKED_BYTES);
    while let Some((layer, mut stored)) = layers.try_next().await? {
        tree.begin_layer();
        let mut add = |entry: Entry, content: &mut dyn io::Read| {
            let is_inside = Path::new(&entry.path).starts_with(&folder);
            let mut file = None;
            if is_inside && matches!(entry.kind, EntryKind::File { .. }) {
                spooled += 1;
                io::copy(
                    content,
                    &mut fs::File::create(file.insert(spool.path().join(spooled.to_string())))?,
                )?;
            }
            tree.apply(entry, file);
            io::Result::Ok(())
        };
        let walked = match layer.file.clone() {
            Some(path) => {
                add(Entry { path, kind: EntryKind::File { size: layer.size } }, &mut stored).map(|()| 0)
            }
            None => decompress(stored).and_then(|tar| walk(tar, left, add)),
        };
        left = left.saturating_sub(walked.with_context(|| format!("cannot unpack image {reference}"))?);
        progress.inc(1);
    }
    let files: BTreeMap<String, PathBuf> = tree.files(&folder)?;
    Catalog::spooled(files, spool)
}
