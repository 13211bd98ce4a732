//! `catalog add-bundle`: a bundle's blob and its channel entries, in the files that hold its package.

use std::collections::{BTreeMap, HashSet, btree_map};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use olm_bundle::Bundle;
use olm_fbc::{Blob, Channel, ChannelEntry, Outline, Package, schema};
use olm_resolve::Version;
use serde_json::Value;

use super::Syntax;
use super::content::Catalog;
use super::edit::Draft;
use super::entries::{EntryFlags, description};
use super::init::{new_file, outline_of};
use super::validate::GRAMMARS;
use crate::atomic;
use crate::author::bundle::annotations::{CHANNELS, DEFAULT_CHANNEL};
use crate::registry::Registries;
use crate::terminal::note;

#[derive(Debug, clap::Args)]
pub struct AddBundle {
    /// The catalog's folder
    folder: PathBuf,
    /// A bundle's image or folder, or the name of one that the catalog has already
    bundle: String,
    /// A channel to add it to; may be repeated [default: the bundle's own, or the package's default]
    #[arg(long = "channel", value_name = "NAME", value_delimiter = ',')]
    channels: Vec<String>,
    /// The bundle that it replaces [default: as its CSV says, or the channel's newest]
    #[arg(long, value_name = "NAME")]
    replaces: Option<String>,
    /// Let it replace nothing
    #[arg(long, conflicts_with = "replaces")]
    no_replaces: bool,
    /// A bundle that it skips; may be repeated [default: as its CSV says]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skips: Vec<String>,
    /// The versions that upgrade straight to it [default: as its CSV says]
    #[arg(long, value_name = "RANGE")]
    skip_range: Option<String>,
    #[command(flatten)]
    entries: EntryFlags,
}

/// The files being changed, by what findings call them.
#[derive(Default)]
struct Drafts(BTreeMap<Arc<str>, Draft>);

impl AddBundle {
    pub async fn run(self, registries: &Registries) -> Result<()> {
        let outline = outline_of(&self.folder)?;
        let (bundle, blob) = self.read(&outline, registries).await?;
        let known = outline.packages().find(|package| package.name == blob.package).unwrap_or_default();
        let channels = self.channels(bundle.as_ref(), &known)?;

        let mut drafts = Drafts::default();
        let home = match outline.place(&blob.package, schema::PACKAGE, "") {
            Some(place) => place.file.clone(),
            None => {
                let file = new_file(&self.folder, &blob.package, Syntax::Yaml)?.to_string_lossy().into();
                let header = Blob::of(&header(bundle.as_ref(), &blob.package, &channels[0]))?;
                drafts.0.insert(Arc::clone(&file), Draft::new(Syntax::Yaml.document(&header)?)?);
                file
            }
        };
        let mut added = Vec::new();
        for name in channels {
            if known.channel(&name).is_some_and(|it| it.entries.iter().any(|entry| entry.name == blob.name)) {
                added.push(format!("{} is in channel {name} already", blob.name));
                continue;
            }
            let entry = self.entry(bundle.as_ref(), &blob, &known, &name)?;
            let replacing = entry.replaces.as_ref().map_or(String::new(), |it| format!(", replacing {it}"));
            added.push(format!("Added {} to channel {name}{replacing}", blob.name));
            let place = outline.place(&blob.package, schema::CHANNEL, &name);
            drafts.edit(place.map_or(&home, |place| &place.file), |draft| {
                let is_it =
                    |it: &Blob| it.schema == schema::CHANNEL && it.package == blob.package && it.name == name;
                match draft.blobs.iter().rposition(is_it) {
                    Some(at) => draft.add_entry(at, &entry),
                    None => {
                        let (package, entries) = (blob.package.clone(), vec![entry]);
                        draft.append(&Blob::of(&Channel { name, package, entries, properties: vec![] })?)
                    }
                }
            })?;
        }
        match known.bundle(&blob.name) {
            None => drafts.edit(&home, |draft| draft.append(&blob))?,
            Some(_) if bundle.is_some() => require_same(&outline, &blob)?,
            Some(_) => {}
        }
        self.check(&outline, &drafts)?;
        atomic::write_all(
            drafts.0.into_iter().map(|(file, draft)| (PathBuf::from(&*file), draft.text.into())),
        )?;
        added.iter().for_each(|line| note!("{line}"));
        Ok(())
    }

    async fn read(&self, outline: &Outline, registries: &Registries) -> Result<(Option<Bundle>, Blob)> {
        let (bundle, blob) = if Path::new(&self.bundle).is_dir() {
            ensure!(self.entries.image.is_some(), "clusters pull a bundle's image: name it with --image");
            self.entries.of_folder(Path::new(&self.bundle))?
        } else if let Some(listed) = outline.packages().find_map(|it| it.bundle(&self.bundle).cloned()) {
            return Ok((None, Blob::of(&listed)?));
        } else {
            let unknown = || format!("{:?} is neither a folder, nor a bundle of this catalog", self.bundle);
            self.bundle.parse::<olm_image::ImageRef>().with_context(unknown)?;
            self.entries.of_image(&self.bundle, registries).await?
        };
        Ok((Some(bundle), blob))
    }

    /// At least one.
    fn channels(&self, bundle: Option<&Bundle>, package: &Package) -> Result<Vec<String>> {
        let own = bundle.and_then(|bundle| bundle.annotations()[CHANNELS].as_str()).unwrap_or_default();
        let choices = [self.channels.join(","), own.to_owned(), package.default_channel.clone()];
        let names = |list: &String| {
            let mut seen = HashSet::new();
            let names = list.split(',').map(str::trim).filter(|name| !name.is_empty() && seen.insert(*name));
            Some(names.map(String::from).collect::<Vec<_>>()).filter(|names| !names.is_empty())
        };
        choices.iter().find_map(names).context("the bundle names no channel: pass --channel")
    }

    fn entry(
        &self,
        bundle: Option<&Bundle>,
        blob: &Blob,
        known: &Package,
        channel: &str,
    ) -> Result<ChannelEntry> {
        let csv = bundle.map_or(&Value::Null, |bundle| bundle.csv());
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let mut replaces =
            self.replaces.clone().or(text(&csv["spec"]["replaces"])).filter(|_| !self.no_replaces);
        let mut skips = self.skips.clone();
        if skips.is_empty() {
            skips.extend(csv["spec"]["skips"].as_array().into_iter().flatten().filter_map(text));
        }
        // A bundle that is given by its name has no CSV here, but its entry in another channel says the same.
        let mut entries = known.channels.iter().flat_map(|channel| &channel.entries);
        let listed = entries.find(|entry| bundle.is_none() && entry.name == blob.name);
        if let Some(listed) = listed.filter(|_| skips.is_empty()) {
            skips.clone_from(&listed.skips);
        }
        let package = olm_resolve::Package::new("", known);
        let members = package.channel(channel);
        let newest = members.iter().rfind(|release| !skips.contains(&release.name));
        if let Some(newest) = newest.filter(|_| replaces.is_none() && !self.no_replaces) {
            let written = blob.decode::<olm_fbc::Bundle>()?.version()?;
            ensure!(
                Version::new(&written.version, written.release.as_deref())? > newest.version,
                "{} is not newer than {}, which channel {channel:?} has; choose another with --channel",
                blob.name,
                newest.name
            );
            replaces = Some(newest.name.clone());
        }
        let skip_range = self.skip_range.clone().or(text(&csv["metadata"]["annotations"]["olm.skipRange"]));
        let skip_range = skip_range.or(listed.and_then(|listed| listed.skip_range.clone()));
        Ok(ChannelEntry { name: blob.name.clone(), replaces, skips, skip_range })
    }

    /// Refuses to break a rule that held before.
    fn check(&self, before: &Outline, drafts: &Drafts) -> Result<()> {
        let mut after = Outline::default();
        if self.folder.exists() {
            let mut untouched = Catalog::at(&self.folder)?;
            untouched.files.retain(|file| !drafts.0.contains_key(&file.shown));
            after = untouched.outline()?;
        }
        for (file, draft) in &drafts.0 {
            draft.blobs.iter().for_each(|blob| after.add(file, blob));
        }
        let old: HashSet<_> = before.violations(GRAMMARS).into_iter().map(|it| it.message).collect();
        for violation in after.violations(GRAMMARS).iter().filter(|it| !old.contains(&it.message)) {
            // The default channel may get its first bundle later.
            if !violation.message.starts_with(schema::PACKAGE) {
                bail!("nothing was changed, since the result would be invalid: {}", violation.message);
            }
            note!("warning: {violation}");
        }
        Ok(())
    }
}

impl Drafts {
    fn edit(&mut self, file: &Arc<str>, change: impl FnOnce(&mut Draft) -> Result<()>) -> Result<()> {
        let edit = || match self.0.entry(file.clone()) {
            btree_map::Entry::Occupied(draft) => change(draft.into_mut()),
            btree_map::Entry::Vacant(place) => {
                change(place.insert(Draft::new(fs::read_to_string(&**file)?)?))
            }
        };
        edit().with_context(|| format!("cannot edit {file}"))
    }
}

/// A published version is not changed: clusters that run it would never notice.
fn require_same(outline: &Outline, new: &Blob) -> Result<()> {
    let Some(place) = outline.place(&new.package, schema::BUNDLE, &new.name) else { return Ok(()) };
    let file = Draft::new(fs::read_to_string(&*place.file)?)?;
    ensure!(
        file.blobs.iter().any(|old| old.json == new.json),
        "{place} has {0} already, with other content; raise the version, or pass \"{0}\" to add that one",
        new.name
    );
    Ok(())
}

fn header(bundle: Option<&Bundle>, name: &str, first_channel: &str) -> Package {
    let named = bundle.and_then(|bundle| bundle.annotations()[DEFAULT_CHANNEL].as_str());
    Package {
        name: name.to_owned(),
        default_channel: named.filter(|name| !name.is_empty()).unwrap_or(first_channel).to_owned(),
        description: bundle.map(description).unwrap_or_default(),
        icon: bundle.and_then(Bundle::icon),
        ..Package::default()
    }
}
