//! The rules for a bundle.

use std::collections::{BTreeSet, HashMap, HashSet};

use semver::{Prerelease, Version};

use super::{Grammars, Parts, Violation, check_names};
use crate::{Bundle, PackageVersion, Prerequisites, Property};

const MAX_RELEASE_LENGTH: usize = 20;

/// What is wrong with a bundle by itself, while it still has all its properties.
pub(super) fn faults(bundle: &Bundle) -> Vec<String> {
    let metadata = bundle.properties_of(Property::CSV_METADATA);
    let undecodable = [
        bundle.provided_apis().err(),
        bundle.required_apis().err(),
        bundle.required_packages().err(),
        bundle.labels().err(),
        bundle.required_labels().err(),
        bundle.constraints().err(),
        bundle.max_openshift_version().err(),
        bundle.max_kube_version().err(),
        bundle.objects().find_map(Result::err),
        metadata.map(Property::decode::<Prerequisites>).find_map(Result::err),
    ];
    let mut faults: Vec<_> = undecodable.iter().flatten().map(ToString::to_string).collect();
    match bundle.version() {
        Ok(version) => faults.extend(version_faults(bundle, &version)),
        Err(error) => faults.push(error.to_string()),
    }
    if let Some(index) = bundle.properties.iter().position(|property| property.kind.is_empty()) {
        faults.push(format!("properties[{index}] has no \"type\""));
    }
    if bundle.image.is_empty() && bundle.properties_of(Property::BUNDLE_OBJECT).next().is_none() {
        faults.push("it has neither an \"image\" nor olm.bundle.object properties".into());
    }
    faults
}

fn version_faults(bundle: &Bundle, written: &PackageVersion) -> Vec<String> {
    let PackageVersion { package_name, version, release } = written;
    let mut faults = Vec::new();
    if *package_name != bundle.package {
        faults.push(format!("its olm.package property names {package_name:?}, not {:?}", bundle.package));
    }
    let number = Version::parse(version);
    if number.is_err() {
        faults.push(format!("its version {version:?} is not a semantic version such as 1.2.3"));
    }
    let Some(release) = release.as_ref().filter(|release| !release.is_empty()) else { return faults };
    if release.len() > MAX_RELEASE_LENGTH || Prerelease::new(release).is_err() {
        faults.push(format!(
            "its release {release:?} must be at most {MAX_RELEASE_LENGTH} characters of dot-separated identifiers"
        ));
    }
    if number.is_ok_and(|number| !number.build.is_empty()) {
        faults.push(format!("its version {version:?} may not have build metadata beside a release"));
    }
    let name = format!("{}-v{version}-{release}", bundle.package);
    if bundle.name != name {
        faults.push(format!("it has a release, and so must be named {name:?}"));
    }
    faults
}

pub(super) fn check(parts: &Parts, grammars: Grammars, found: &mut Vec<Violation>) {
    check_names(&parts.bundles, found);
    let channels: Option<Vec<_>> = parts.channels.iter().map(|part| part.content.as_ref()).collect();
    let entries = channels.iter().flatten().flat_map(|channel| &channel.entries);
    let listed: HashSet<_> = entries.map(|entry| &entry.name).collect();
    let mut versions = HashMap::new();
    for part in &parts.bundles {
        // A channel that doesn't decode may well list it.
        if channels.is_some() && !listed.contains(&part.name) {
            found.push(part.violation("it is in no channel; add an entry for it"));
        }
        let Some(bundle) = &part.content else { continue };
        let images = bundle.related_images.iter().map(|related| &related.image).chain([&bundle.image]);
        let images: BTreeSet<_> = images.filter(|image| !image.is_empty()).collect();
        let refusals = images.into_iter().filter_map(|image| (grammars.image)(image).err());
        found.extend(refusals.map(|why| part.violation(why)));

        let Ok(PackageVersion { version, release, .. }) = bundle.version() else { continue };
        let first = *versions.entry((version.clone(), release.unwrap_or_default())).or_insert(&part.name);
        if *first != part.name {
            found.push(part.violation(format_args!("its version {version:?} is also that of {first:?}")));
        }
    }
}
