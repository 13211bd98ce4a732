//! What the forms for installing and for changing an extension have in common.

use std::time::Duration;

use anyhow::{Context, Result};
use olm_api::extension::{Approval, ClusterExtensionSpec};
use olm_bundle::Bundle;
use olm_resolve::{Format, Release};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::failure::explain;
use super::form::{Control, Fields};
use super::page::{Choice, choices};
use super::settings;
use crate::packages::Description;
use crate::planning::Planner;

const APPROVALS: [(&str, &str); 3] = [
    ("Automatic", "Automatic: upgrade as versions appear"),
    ("OnPermissionChange", "Ask when an upgrade adds permissions"),
    ("Manual", "Ask before every upgrade"),
];
/// The form is of use without what is in the package's image.
const PULL_TIME: Duration = Duration::from_secs(5);

/// What a package says about its values.
#[derive(Default)]
pub struct Values {
    pub schema: Value,
    /// A chart's values.yaml.
    pub defaults: Option<String>,
    /// Why neither is known.
    pub problem: Option<String>,
}

impl Values {
    /// From the catalog if that has the schema, and otherwise from the package's files.
    pub async fn of(
        planner: &Planner,
        name: &str,
        spec: &ClusterExtensionSpec,
        release: &Release,
        listed: Option<&Description>,
    ) -> Self {
        let listed = listed.filter(|it| it.shown.image == release.image && it.values.is_object());
        if let Some(package) = listed {
            return Self { schema: package.values.clone(), ..Self::default() };
        }
        let read = tokio::time::timeout(PULL_TIME, Self::pull(planner, name, spec, release)).await;
        let read = read.context("the registry is slow").flatten();
        read.unwrap_or_else(|error| Self { problem: Some(explain(&error)), ..Self::default() })
    }

    async fn pull(
        planner: &Planner,
        name: &str,
        spec: &ClusterExtensionSpec,
        release: &Release,
    ) -> Result<Self> {
        let seen = planner.snapshot(name);
        let packed = olm_plan::fetch(release, spec, &seen, planner).await?.packed;
        block_in_place(|| {
            let (files, limits) =
                (packed.unpack(seen.settings.bundle_limits)?, seen.settings.document_limits);
            let schema =
                |values: Option<&olm_bundle::Values>| values.map(|it| it.schema.clone()).unwrap_or_default();
            Ok(match release.format() {
                Format::Bundle => {
                    Self { schema: schema(Bundle::load_within(files, limits)?.values()), ..Self::default() }
                }
                Format::Manifests => {
                    let manifests = olm_bundle::PlainManifests::load_within(files, limits)?;
                    Self { schema: schema(manifests.values()), ..Self::default() }
                }
                Format::Chart => {
                    // Those of subcharts lie deeper.
                    let all = files.iter().filter(|(path, _)| path.rsplit('/').next() == Some("values.yaml"));
                    let own = all.min_by_key(|(path, _)| path.matches('/').count());
                    Self {
                        defaults: Some(
                            own.map(|(_, it)| String::from_utf8_lossy(it).into()).unwrap_or_default(),
                        ),
                        ..Self::default()
                    }
                }
            })
        })
    }

    /// Adds an empty field for each single value, which has the form show that value there and not in its YAML.
    pub fn add_fields(&self, fields: &mut Fields) {
        for Control { name, value, .. } in settings::controls(&self.schema, "", fields) {
            fields.set(&name, &value);
        }
    }
}

pub struct Editor {
    pub fields: Fields,
    /// Empty for an extension that comes from no catalog, or from one that can't be read.
    pub channels: Vec<Choice>,
    pub versions: Vec<String>,
    pub approvals: Vec<Choice>,
    pub controls: Vec<Control>,
    pub values: Values,
}

impl Editor {
    /// `unset` says what choosing no channel means.
    pub fn new(fields: Fields, package: Option<&Description>, unset: &str, values: Values) -> Self {
        let listed = package.iter().flat_map(|it| &it.channels);
        let mut channels: Vec<_> = listed
            .map(|it| {
                (
                    it.name.clone(),
                    format!("{}{}", it.name, if it.deprecation.is_some() { " (deprecated)" } else { "" }),
                )
            })
            .collect();
        let unlisted = fields.given("channel").filter(|chosen| channels.iter().all(|it| it.0 != *chosen));
        channels.splice(
            ..0,
            [(String::new(), unset.to_owned())].into_iter().chain(unlisted.map(|it| (it.clone(), it))),
        );
        // The form keeps the fields that it was opened with, whatever the schema of another version has.
        let mut described = settings::controls(&values.schema, "", &fields);
        let control =
            |(name, _, key): (&String, &str, &str)| match described.iter().position(|it| it.name == *name) {
                Some(place) => described.swap_remove(place),
                None => Control::new(name.clone(), key, &Value::Null, false, &fields),
            };
        let mut controls: Vec<_> = settings::value_fields(&fields).map(control).collect();
        controls.sort_by(|a, b| a.label.cmp(&b.label));
        Self {
            channels: package.map(|_| choices(channels, fields.get("channel"))).unwrap_or_default(),
            versions: package.iter().flat_map(|it| &it.versions).map(|it| it.version.clone()).collect(),
            approvals: choices(APPROVALS, fields.get("approval")),
            controls,
            values,
            fields,
        }
    }

    /// Whether any of these fields has something in it.
    pub fn has(&self, names: &str) -> bool {
        names.split(' ').any(|name| self.fields.given(name).is_some())
    }
}

pub fn approval(fields: &Fields) -> Result<Approval> {
    let Some(chosen) = fields.given("approval") else { return Ok(Approval::default()) };
    serde_json::from_value(json!(chosen)).ok().with_context(|| format!("{chosen:?} is no kind of approval"))
}
