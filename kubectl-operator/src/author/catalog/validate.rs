//! `catalog validate`: opm's rules as errors, and what would trouble the catalog's users as warnings.

use std::collections::{BTreeMap, HashMap};
use std::{fs, io};

use anyhow::Result;
use itertools::Itertools;
use olm_bundle::summarize;
use olm_fbc::{Channel, Grammars, Outline, Place, Stray, Violation, schema};
use olm_image::ImageRef;
use olm_resolve::{CatalogRange, Package, Providers, Release};
use serde_json::json;

use super::Report;
use super::content::Catalog;
use super::source::Source;
use crate::registry::Registries;
use crate::terminal::{self, Exit, count, note, out};

pub const GRAMMARS: Grammars = Grammars {
    range: |text| text.parse::<CatalogRange>().map(drop).map_err(|error| error.to_string()),
    image: |text| ImageRef::of_container(text).map(drop).map_err(|error| error.to_string()),
};

#[derive(Debug, clap::Args)]
pub struct Validate {
    /// A folder, a file, an image, or oci:DIR
    catalog: Source,
    /// Another catalog that its users have, and that may provide dependencies; may be repeated
    #[arg(long, value_name = "CATALOG")]
    with: Vec<Source>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Report,
}

impl Validate {
    pub async fn run(self, registries: &Registries) -> Result<()> {
        let catalog = self.catalog.open(registries).await?;
        let (outline, errors) = errors(&catalog);
        let mut others = Vec::new();
        for source in &self.with {
            others.extend(
                source.open(registries).await?.outline()?.packages().map(|it| Package::new("other", &it)),
            );
        }
        let (packages, mut warnings) = warnings(&outline, &others);
        warnings.extend(strays(&catalog).filter(|it| !errors.iter().any(|error| error.place == it.place)));
        if packages == 0 && errors.is_empty() {
            let place = Place { file: self.catalog.to_string().into(), line: 1 };
            warnings.push(Violation { place, message: "the catalog has no packages".into() });
        }
        let findings = errors.iter().map(|it| ("error", it)).chain(warnings.iter().map(|it| ("warning", it)));
        let findings = findings.sorted_by_key(|(_, finding)| &finding.place);
        match self.output {
            Report::Text => findings.for_each(|(severity, finding)| out!("{severity}: {finding}")),
            Report::Json => {
                let findings = findings.map(|(severity, Violation { place, message })| {
                    json!({"severity": severity, "file": place.file, "line": place.line, "message": message})
                });
                terminal::print_json(&json!({"findings": findings.collect_vec()}))?;
            }
        }
        let counts =
            [count(packages, "package"), count(errors.len(), "error"), count(warnings.len(), "warning")];
        note!("{}", counts.join(", "));
        if errors.is_empty() && (warnings.is_empty() || !self.strict) {
            Ok(())
        } else {
            Err(Exit::Findings.into())
        }
    }
}

/// What `opm validate` would refuse.
pub fn errors(catalog: &Catalog) -> (Outline, Vec<Violation>) {
    let (outline, mut errors) = catalog.survey();
    errors.extend(outline.violations(GRAMMARS));
    (outline, errors)
}

fn strays(catalog: &Catalog) -> impl Iterator<Item = Violation> {
    catalog.files.iter().filter_map(|file| {
        let (line, stray) = Stray::find(io::BufReader::new(fs::File::open(&file.path).ok()?))?;
        Some(Violation { place: Place { file: file.shown.clone(), line }, message: stray.to_string() })
    })
}

/// The entries whose skipRange holds versions newer than themselves. Planning never follows it down.
fn backward_ranges<'a>(channel: &'a Channel, members: &[&Release]) -> Vec<&'a String> {
    let versions: HashMap<_, _> = members.iter().map(|it| (&it.name, it.version.number())).collect();
    let backward = channel.entries.iter().filter(|entry| {
        let range = entry.skip_range.as_ref().and_then(|range| range.parse::<CatalogRange>().ok());
        range.zip(versions.get(&entry.name)).is_some_and(|(range, own)| range.reaches_above(own))
    });
    backward.map(|entry| &entry.name).collect()
}

/// Also counts the packages.
fn warnings(outline: &Outline, others: &[Package]) -> (usize, Vec<Violation>) {
    let unrendered = |place: &Place| Violation {
        place: place.clone(),
        message: "it is a template, which servers pass over: publish what `catalog render` makes of it"
            .into(),
    };
    let (mut packages, mut found) = (Vec::new(), outline.templates().iter().map(unrendered).collect_vec());
    let mut warn = |package: &str, schema: &str, name: &str, what: String| {
        let place = outline.place(package, schema, name).cloned();
        found.extend(place.map(|place| Violation { place, message: format!("{schema} {name:?}: {what}") }));
    };
    for source in outline.packages() {
        let package = Package::new("", &source);
        for channel in &source.channels {
            let members = package.channel(&channel.name);
            let Some(newest) = members.last().copied() else { continue };
            let backward = backward_ranges(channel, &members);
            if !backward.is_empty() {
                let names = summarize(backward, 300);
                let what =
                    format!("the skipRange of {names} holds newer versions, which never move down to it");
                warn(&source.name, schema::CHANNEL, &channel.name, what);
            }
            let dead_ends = package.dead_ends(&channel.name, members);
            if !dead_ends.is_empty() {
                let versions = dead_ends.iter().map(|release| &release.version).join(", ");
                let what = format!(
                    "no way forward from {versions} towards {newest}: add a replaces, skips or skipRange"
                );
                warn(&source.name, schema::CHANNEL, &channel.name, what);
            }
        }
        for bundle in source.bundles.iter().filter(|bundle| bundle.image.is_empty()) {
            warn(
                &source.name,
                schema::BUNDLE,
                &bundle.name,
                "it cannot be installed without an image".into(),
            );
        }
        packages.push(package);
    }
    // The versions of a package tend to lack the same thing, which is said once, at the newest.
    let mut lacking: BTreeMap<_, Vec<&Release>> = BTreeMap::new();
    for (release, why) in Providers::new(packages.iter().chain(others)).unsatisfiable() {
        if release.catalog.as_deref() == Some("") {
            lacking.entry((&release.package, why)).or_default().push(release);
        }
    }
    for ((package, why), releases) in lacking {
        let Some(newest) = releases.iter().max_by_key(|release| &release.version) else { continue };
        let also = match releases.len() - 1 {
            0 => String::new(),
            older => format!("; the same goes for {}", count(older, "older bundle")),
        };
        warn(package, schema::BUNDLE, &newest.name, format!("it {why}{also}"));
    }
    (packages.len(), found)
}
