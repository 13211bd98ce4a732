//! Works out the spec that returns an extension to one of its revisions.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kube::ResourceExt;
use olm_api::extension::{
    Approval, Archive, CatalogFilter, ClusterExtensionSpec, Config, Customization, DirectImage, DirectSource,
    Source, SourceType,
};
use olm_api::{ClusterExtension, History, Revision};
use olm_plan::{Configuration, Inputs, Settings};
use olm_resolve::{Format, Release};

use super::Move;
use super::upgrade::allow_paths;
use crate::author::run::possible_archives;

/// Pins the content of a retained revision: by default, of the last one that ran another bundle than the newest.
/// A revision that is named by its `number` brings its settings too.
pub fn rollback(
    current: &ClusterExtension,
    history: &History,
    number: Option<i64>,
    settings: &Settings,
) -> Result<Move> {
    let (revision, release) = target(&current.name_any(), history, number)?;
    let (request, version) = (revision.provenance().request, release.version.to_string());
    let (mut extension, mut caveats) = (current.clone(), Vec::new());
    let recorded = request.as_ref().map(|it| &it.source).filter(|source| release.is_from(source));
    let recorded = recorded
        .filter(|it| number.is_some() || it.catalog.is_none() || current.spec.source.catalog.is_none());
    extension.spec.source = source(current, &release, recorded)
        .with_context(|| format!("cannot return to revision {}", revision.number()))?;

    let installed = history.installed().and_then(|it| Release::from_annotations(it.annotations()));
    if let Some(number) = number {
        let inferred = || infer_config(&current.spec, history, revision, &release, settings);
        match request.map(|it| (it.config, it.customization)).or_else(inferred) {
            Some((config, customization)) => {
                let sources = config.iter().flat_map(|it| &it.from);
                caveats.extend(sources.map(|it| format!("{:?} {} is used as it is now", it.kind, it.name)));
                (extension.spec.config, extension.spec.customization) = (config, customization);
            }
            None => {
                let unknown = format!("revision {number} has no record of its settings");
                let differs = history.newest().is_none_or(|newest| !has_content_of(newest, revision));
                ensure!(differs, "{unknown}, and differs in nothing else: change spec.config yourself");
                caveats.push(format!("{unknown}, so they stay as they are now"));
            }
        }
    }
    if let Some(installed) = installed.filter(|installed| !installed.same_bundle(&release)) {
        if release.catalog.is_some() && release.catalog != installed.catalog {
            extension.spec.upgrade.get_or_insert_default().approved_catalog.clone_from(&release.catalog);
        }
        if let Some(upgrade) = extension.spec.upgrade.as_mut().filter(|it| it.approval != Approval::Automatic)
        {
            upgrade.approved_version = Some(version.clone());
        }
    }
    Ok(Move { extension, version, caveats })
}

fn target<'a>(name: &str, history: &'a History, number: Option<i64>) -> Result<(&'a Revision, Release)> {
    let ran = history.iter().filter(|it| it.has_succeeded());
    let mut ran = ran.filter_map(|it| Some((it, Release::from_annotations(it.annotations())?)));
    match number {
        Some(number) => (ran.find(|(it, _)| it.number() == number)).with_context(|| {
            format!("{name} has no revision {number} that ran: see `kubectl operator history {name}`")
        }),
        None => (ran.find(|(it, _)| history.first().is_some_and(|newest| !has_content_of(newest, it))))
            .with_context(|| format!("{name} has no earlier version to return to")),
    }
}

/// A catalog is asked for a version, whatever image it has for that. Other sources may give two images one version.
fn has_content_of(a: &Revision, b: &Revision) -> bool {
    let [a, b] = [a, b].map(|it| Release::from_annotations(it.annotations()));
    a.zip(b).is_some_and(|(a, b)| {
        a.version == b.version && (!a.is_direct() && !b.is_direct() || a.image == b.image)
    })
}

/// The source that names exactly this release. Keys that are required now stay required.
fn source(current: &ClusterExtension, release: &Release, recorded: Option<&Source>) -> Result<Source> {
    let now = &current.spec.source;
    if !release.is_direct() {
        let unfiltered =
            || CatalogFilter { package_name: release.package.clone(), ..CatalogFilter::default() };
        let mut filter =
            recorded.and_then(|it| it.catalog.clone()).or(now.catalog.clone()).unwrap_or_else(unfiltered);
        filter.version = Some(release.version.to_string());
        allow_paths(&mut filter);
        return Ok(Source { source_type: SourceType::Catalog, catalog: Some(filter), ..Source::default() });
    }
    let mut direct = match recorded.and_then(Source::direct) {
        Some(recorded) => recorded.clone(),
        None => infer_source(current, release)?,
    };
    if let Some(image) = direct.image.as_mut().filter(|image| !image.ref_.contains('@')) {
        image.ref_.clone_from(&release.image);
    }
    direct.verify = now.direct().and_then(|it| it.verify.clone()).or(direct.verify);
    ensure!(
        direct.verify.is_none() || direct.archive.is_none(),
        "it came from an archive, and spec.source now takes only signed images"
    );
    Ok(as_source(direct, release))
}

fn as_source(direct: DirectSource, release: &Release) -> Source {
    match release.format() != Format::Bundle {
        true => Source { source_type: SourceType::Manifests, manifests: Some(direct), ..Source::default() },
        false => Source { source_type: SourceType::Bundle, bundle: Some(direct), ..Source::default() },
    }
}

/// For a revision that records only its image, or its archive's digest. The controller takes an archive's objects
/// from the revision only if the source is the very same, which it can tell by a digest.
fn infer_source(current: &ClusterExtension, release: &Release) -> Result<DirectSource> {
    let now = current.spec.source.direct().cloned().unwrap_or_default();
    let version = (release.format() != Format::Bundle).then(|| release.version.to_string());
    let bare = DirectSource { package_name: release.package.clone(), version, ..DirectSource::default() };
    let Some(digest) = release.image.strip_prefix("archive@") else {
        let pull_secret = now.image.and_then(|image| image.pull_secret);
        return Ok(DirectSource {
            image: Some(DirectImage { ref_: release.image.clone(), pull_secret }),
            ..bare
        });
    };
    let same_pieces = now.archive.map(|archive| Archive { digest: digest.into(), ..archive });
    let archives = same_pieces.into_iter().chain(possible_archives(digest));
    let mut candidates = archives.flat_map(|archive| {
        let named = DirectSource { archive: Some(archive), ..bare.clone() };
        [DirectSource { version: None, ..named.clone() }, named]
    });
    let is_recognised = |direct: &DirectSource| release.is_from(&as_source(direct.clone(), release));
    candidates.find(is_recognised).with_context(|| {
        format!("it has no record of where the archive {digest} was: put that in spec.source yourself")
    })
}

/// For a revision that records only a digest of its inputs: whichever known configuration has that digest.
fn infer_config(
    spec: &ClusterExtensionSpec,
    history: &History,
    revision: &Revision,
    release: &Release,
    settings: &Settings,
) -> Option<(Option<Config>, Customization)> {
    let recorded = history.iter().filter_map(|it| it.provenance().request).map(|it| it.config);
    let configs = [None, spec.config.clone()].into_iter().chain(recorded);
    configs.cartesian_product([Customization::default(), spec.customization.clone()]).find(
        |(config, customization)| {
            let Config { inline, from, .. } = config.clone().unwrap_or_default();
            let configuration =
                &Configuration { values: inline.unwrap_or_default(), ..Configuration::default() };
            let spec = &ClusterExtensionSpec { customization: customization.clone(), ..spec.clone() };
            from.is_empty() && Inputs { release, spec, configuration, settings }.made(Some(revision))
        },
    )
}

#[cfg(test)]
mod tests {
    use olm_api::revision::{Amendment, Provenance, Request};
    use olm_api::{ClusterObjectSet, keys};
    use serde_json::{Value, json};

    use super::*;

    fn extension(source: Value, level: Option<&str>) -> ClusterExtension {
        let config = level.map(|level| json!({"configType": "Inline", "inline": {"level": level}}));
        let spec = json!({"namespace": "kite", "source": source, "config": config});
        ClusterExtension::new("kite", serde_json::from_value(spec).unwrap())
    }

    fn defaults() -> Settings {
        Settings::from_config_map("", &Value::Null)
    }

    fn catalog() -> Value {
        json!({"sourceType": "Catalog", "catalog": {"packageName": "kite"}})
    }

    fn bundle(origin: &str, value: Value) -> Value {
        json!({"sourceType": "Bundle", "bundle": {"packageName": "kite", origin: value}})
    }

    /// Revisions that ran, oldest first, each of an extension, a version and an image.
    fn history(ran: &[(&ClusterExtension, &str, &str)], records_requests: bool) -> History {
        let revision = |((extension, version, image), number): (&(&ClusterExtension, &str, &str), i64)| {
            let package =
                json!({"type": "olm.package", "value": {"packageName": "kite", "version": version}});
            let entry = json!({"package": "kite", "name": version, "image": image, "properties": [package]});
            let (spec, entry) = (&extension.spec, serde_json::from_str(&entry.to_string()).unwrap());
            let release = &Release::direct(&spec.source, &entry).unwrap_or_else(|_| {
                serde_json::from_value(
                    json!({"package": "kite", "name": version, "version": version, "image": image}),
                )
                .unwrap()
            });
            let values = spec.config.clone().and_then(|it| it.inline).unwrap_or_default();
            let (configuration, settings) = (&Configuration { values, ..Default::default() }, &defaults());
            let inputs = Some(Inputs { release, spec, configuration, settings }.digest());
            let provenance = Provenance {
                inputs,
                request: records_requests.then(|| Request::of(spec)),
                ..Provenance::default()
            };
            let state = if number == ran.len() as i64 { "Active" } else { "Archived" };
            let spec = json!({"lifecycleState": state, "revision": number, "collisionProtection": "Prevent"});
            let set = json!({"metadata": {"labels": {keys::OWNER_NAME: "kite"}}, "spec": spec});
            let mut set: ClusterObjectSet = serde_json::from_value(set).unwrap();
            set.annotations_mut().extend(provenance.annotations().into_iter().chain(release.annotations()));
            set.annotations_mut().extend(Amendment::Succeeded.entries());
            set
        };
        ran.iter().zip(1..).map(revision).collect()
    }

    fn back(
        current: &ClusterExtension,
        history: &History,
        number: Option<i64>,
    ) -> Result<(Value, Vec<String>)> {
        rollback(current, history, number, &defaults()).map(|it| (json!(it.extension.spec), it.caveats))
    }

    #[test]
    fn only_a_named_revision_brings_its_settings() {
        let [old, new] = ["info", "debug"].map(|level| extension(catalog(), Some(level)));
        let history = history(&[(&old, "1.0.0", "a"), (&new, "2.0.0", "b")], true);
        for (number, level) in [(None, "debug"), (Some(1), "info")] {
            let (spec, caveats) = back(&new, &history, number).unwrap();
            assert_eq!(spec["source"]["catalog"]["version"], "1.0.0");
            assert_eq!((&spec["config"]["inline"]["level"], caveats), (&json!(level), Vec::new()));
        }
    }

    #[test]
    fn a_tag_is_pinned_to_the_digest_that_ran_and_keys_stay_required() {
        let old = extension(bundle("image", json!({"ref": "r.example/kite:latest"})), None);
        let mut new = old.clone();
        new.spec.source.bundle.as_mut().unwrap().verify =
            serde_json::from_value(json!({"publicKeys": ["k"]})).unwrap();
        for records_requests in [true, false] {
            let ran =
                [(&old, "1.0.0", "r.example/kite@sha256:a"), (&new, "1.0.0", "r.example/kite@sha256:b")];
            let source = &back(&new, &history(&ran, records_requests), None).unwrap().0["source"]["bundle"];
            assert_eq!(source["image"]["ref"], "r.example/kite@sha256:a");
            assert_eq!(source["verify"]["publicKeys"], json!(["k"]));
        }
    }

    #[test]
    fn settings_without_a_record_are_restored_if_the_digest_tells_them_and_else_are_named_as_unknown() {
        let [bare, info, debug] =
            [None, Some("info"), Some("debug")].map(|level| extension(catalog(), level));
        let ran =
            [(&info, "1.0.0", "a"), (&bare, "2.0.0", "b"), (&info, "2.0.0", "b"), (&debug, "2.0.0", "b")];
        let history = history(&ran, false);
        assert_eq!(back(&debug, &history, Some(2)).unwrap().0["config"], Value::Null);
        let (spec, caveats) = back(&debug, &history, Some(1)).unwrap();
        assert_eq!(spec["config"]["inline"]["level"], "debug");
        assert_eq!(caveats, ["revision 1 has no record of its settings, so they stay as they are now"]);
        assert!(
            back(&debug, &history, Some(3)).unwrap_err().to_string().contains("change spec.config yourself")
        );
    }

    #[test]
    fn an_archive_without_a_record_is_found_only_under_names_that_can_be_known() {
        let from = |name: &str, digest: &str| {
            extension(bundle("archive", json!({"kind": "Secret", "names": [name], "digest": digest})), None)
        };
        let new = from("piece", "sha256:b");
        for (name, is_found) in [("piece", true), ("bundle-a-0", true), ("elsewhere", false)] {
            let old = from(name, "sha256:a");
            let history =
                history(&[(&old, "1.0.0", "archive@sha256:a"), (&new, "2.0.0", "archive@sha256:b")], false);
            let source = back(&new, &history, None).ok().map(|(spec, _)| spec["source"].clone());
            assert_eq!(source, is_found.then(|| json!(old.spec.source)), "{name}");
        }
    }
}
