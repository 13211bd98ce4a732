//! A revision that has not been written yet: rendered from its bundle, or copied from a retained revision.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use olm_api::extension::ClusterExtensionSpec;
use olm_api::object_set::{ClusterObjectSetSpec, CollisionProtection, LifecycleState, Phase, PhaseObject};
use olm_api::revision::Provenance;
use olm_api::{ClusterExtension, ClusterObjectSet, Revision, keys};
use olm_bundle::fields::items;
use olm_bundle::{Bundle, Customizer, Object, Options, PlainManifests, Rendered};
use olm_cluster::storage::{self, Content};
use olm_cluster::{Target, compute, kinds};
use olm_resolve::{Format, Release};

use crate::{Family, Fetched, Findings, Inputs, Reads, Snapshot, Stop, actions, chart, readiness, source};

const LEFT_OUT_LIMIT: usize = 32;

/// A revision that has not been written yet.
#[derive(Debug)]
pub struct Draft {
    /// Its bundle.
    pub release: Arc<Release>,
    /// Its objects, in no order.
    pub objects: Vec<Object>,
    /// How they came about.
    pub provenance: Provenance,
    /// The CRDs that it takes from other extensions, whose next versions drop them.
    pub handovers: Vec<Target>,
    /// What its checks found.
    pub findings: Findings,
}

impl Draft {
    /// A draft of these objects, which nothing has checked yet.
    pub fn new(release: Arc<Release>, objects: Vec<Object>, provenance: Provenance) -> Self {
        Self { release, objects, provenance, handovers: Vec::new(), findings: Findings::default() }
    }

    /// From a retained revision with the same inputs if there is one, and else from the bundle. A chart is rendered
    /// anew if it can be, since what it generated may have been renewed.
    pub(crate) async fn of(inputs: &Inputs<'_>, seen: &Snapshot, reads: &impl Reads) -> Result<Self, Stop> {
        if inputs.release.format() == Format::Chart {
            return match Self::render(inputs, seen, reads).await {
                Err(stop @ (Stop::Image(_) | Stop::Unavailable(_) | Stop::Helm(_))) => {
                    Self::retained(inputs, seen, reads).await.ok_or(stop)
                }
                rendered => rendered,
            };
        }
        match Self::retained(inputs, seen, reads).await {
            Some(draft) => Ok(draft),
            None => Self::render(inputs, seen, reads).await,
        }
    }

    async fn retained(inputs: &Inputs<'_>, seen: &Snapshot, reads: &impl Reads) -> Option<Self> {
        let (digest, release, history) = (inputs.digest(), inputs.release, &seen.family.history);
        let retained =
            history.iter().find(|it| it.has_succeeded() && it.inputs() == Some(&digest) && !it.is_due())?;
        let verified_with = source::readmit(release, retained, inputs.spec, seen, reads).await.ok()?;
        let content = Content::load(retained, &seen.settings.namespace, reads).await.ok()?;
        let objects = reads.parse(|| Ok(content.objects()?), |it| footprint(it)).await.ok()?;
        let sourced = inputs.configuration.sourced.clone();
        let provenance = Provenance { verified_with, sourced, kept_crds: false, ..retained.provenance() };
        Some(Self::new(release.clone().into(), objects, provenance))
    }

    /// Pulls the bundle, and renders it.
    pub async fn render(inputs: &Inputs<'_>, seen: &Snapshot, reads: &impl Reads) -> Result<Self, Stop> {
        let Inputs { release, spec, configuration, .. } = *inputs;
        let Fetched { packed, terms, .. } = source::fetch(release, spec, seen, reads).await?;
        let (mut renew_at, mut findings) = Default::default();
        let (Rendered { objects, left_out, declarations }, properties) = if release.format() == Format::Chart
        {
            let chart = chart::render(packed, inputs, seen, reads).await?;
            (renew_at, findings) = (chart.renew_at, chart.findings);
            (compute(|| customize(chart.rendered, chart.size, inputs, seen))?, None)
        } else {
            let render = || render_files(packed.unpack(seen.settings.bundle_limits)?, inputs, seen);
            reads.parse(render, |(rendered, _)| footprint(&rendered.objects)).await?
        };
        let left_out = left_out.iter().take(LEFT_OUT_LIMIT);
        let provenance = Provenance {
            inputs: Some(inputs.digest()),
            verified_with: terms,
            left_out: left_out
                .map(|finding| olm_api::conditions::shorten(&finding.to_string(), 512))
                .collect(),
            confidential: configuration.is_confidential(),
            sourced: configuration.sourced.clone(),
            properties,
            renew_at,
            declarations,
            integrations: spec.customization.integrations.iter().map(|it| it.name.clone()).collect(),
            ..Provenance::default()
        };
        Ok(Self { findings, ..Self::new(release.clone().into(), objects, provenance) })
    }

    /// Its CRDs.
    pub fn crds(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| is_crd(object))
    }

    /// The ClusterObjectSet with this number, and the Secrets in `home` that hold its objects.
    pub fn pack(
        self,
        extension: &ClusterExtension,
        number: i64,
        home: &str,
    ) -> Result<(ClusterObjectSet, Vec<Secret>), Stop> {
        let (family, name) = (Family::name_of(extension), format!("{}-{number}", extension.name_any()));
        let probes =
            readiness::standard_probes(|kind| self.objects.iter().any(|object| object.kind() == kind));
        let (occasion, is_chart) = (self.provenance.occasion, self.release.format() == Format::Chart);
        let (phases, secrets) = compute(|| {
            let phases = olm_bundle::phases_for(self.objects, occasion, is_chart);
            store(phases.map_err(|error| Stop::Unavailable(error.to_string()))?, (home, &family, &name))
        })?;
        let labels = [(keys::OWNER_KIND, kinds::EXTENSION.name.clone()), (keys::OWNER_NAME, family)];
        let annotations: BTreeMap<_, _> =
            self.provenance.annotations().into_iter().chain(self.release.annotations()).collect();
        let metadata = ObjectMeta {
            name: Some(name),
            labels: Some(labels.into_iter().map(|(key, value)| (key.into(), value)).collect()),
            annotations: Some(annotations),
            finalizers: Some(vec![keys::TEARDOWN.into()]),
            ..ObjectMeta::default()
        };
        let spec = ClusterObjectSetSpec {
            lifecycle_state: LifecycleState::Active,
            revision: number,
            collision_protection: protection(&extension.spec),
            phases,
            progress_deadline_minutes: extension.spec.progress_deadline_minutes,
            progression_probes: probes,
            act_as: extension.spec.account(),
        };
        Ok((ClusterObjectSet { metadata, spec, status: None }, secrets))
    }
}

/// The objects of a revision that has been written.
pub async fn objects_of(
    revision: &Revision,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Vec<Object>, Stop> {
    Ok(Content::load(revision, &seen.settings.namespace, reads).await?.objects()?)
}

pub(crate) fn is_crd(object: &Object) -> bool {
    object.kind() == kinds::CRD.name && object.group() == kinds::CRD.group
}

fn footprint(objects: &[Object]) -> usize {
    objects.iter().map(|object| olm_fbc::footprint(object)).sum()
}

/// Each watched namespace gets a copy of the bundle's roles.
fn refuse_oversized(bundle: &Bundle, options: &Options, limits: olm_fbc::Limits) -> Result<(), Stop> {
    let namespaces = options.config.get("watchNamespaces").map_or(0, |list| items(list).len());
    let roles = if namespaces == 0 { 0 } else { olm_fbc::footprint(&bundle.strategy()["permissions"]) };
    if bundle.parsed_size().saturating_add(namespaces.saturating_mul(roles)) > limits.parsed_bytes {
        return Err(Stop::InvalidConfiguration(format!(
            "its roles in {namespaces} namespaces would take more memory than the limit of {} MiB: watch fewer, or \
             raise the controller's --max-parsed-size",
            limits.parsed_bytes >> 20
        )));
    }
    Ok(())
}

fn protection(spec: &ClusterExtensionSpec) -> CollisionProtection {
    if spec.adopts() { CollisionProtection::IfNoController } else { CollisionProtection::Prevent }
}

/// Each object is dropped as soon as it is encoded.
fn store(
    phases: Vec<olm_bundle::Phase>,
    (home, family, set): (&str, &str, &str),
) -> Result<(Vec<Phase>, Vec<Secret>), Stop> {
    let sizes: Vec<_> = phases.iter().map(|phase| (phase.name.clone(), phase.objects.len())).collect();
    let encode = |object: Object| {
        olm_bundle::stored::encode(&object)
            .map_err(|error| Stop::Unavailable(format!("{object} can't be stored: {error}")))
    };
    let encoded = phases.into_iter().flat_map(|phase| phase.objects).map(encode).collect::<Result<_, _>>()?;
    let storage::Packed { secrets, refs } = storage::pack(home, family, set, encoded);
    let mut refs =
        refs.into_iter().map(|reference| PhaseObject { ref_: Some(reference), ..PhaseObject::default() });
    let phase = |(name, size)| Phase {
        name,
        objects: refs.by_ref().take(size).collect(),
        collision_protection: None,
    };
    Ok((sizes.into_iter().map(phase).collect(), secrets))
}

/// The objects, with the admin's changes, and the bundle's `olm.properties`. Blocks.
fn render_files(
    files: olm_image::Files,
    inputs: &Inputs,
    seen: &Snapshot,
) -> Result<(Rendered, Option<String>), Stop> {
    let (limits, options) = (inputs.settings.document_limits, inputs.options(seen));
    let (size, rendered, properties) = if inputs.release.format() == Format::Manifests {
        let manifests = PlainManifests::load_within(files, limits)?;
        (manifests.parsed_size(), manifests.render(&options, |it| seen.apis.is_namespaced(it)), None)
    } else {
        let bundle = Bundle::load_within(files, limits)?;
        refuse_oversized(&bundle, &options, limits)?;
        (bundle.parsed_size(), olm_bundle::render(&bundle, &options), bundle.properties().map(str::to_owned))
    };
    let rendered = rendered.map_err(|error| inputs.configuration.refusal(error))?;
    Ok((customize(rendered, size, inputs, seen)?, properties))
}

/// Adds the tenants' roles, and makes the admin's changes. `size` is the memory that the objects take. Blocks.
fn customize(
    mut rendered: Rendered,
    size: usize,
    inputs: &Inputs,
    seen: &Snapshot,
) -> Result<Rendered, Stop> {
    let (Inputs { spec, configuration, settings, .. }, is_namespaced) =
        (*inputs, &|it: &Object| seen.apis.is_namespaced(it));
    let extension = &seen.family.extension.as_ref().map(|it| it.name_any()).unwrap_or_default();
    if let Some(access) = &spec.access {
        let shipped = rendered.objects.iter().map(|object| &**object);
        let roles = olm_bundle::permissions::tenant_roles(extension, shipped, access);
        rendered.objects.extend(roles);
    }
    let (defaults, own, room) =
        (&settings.defaults, &spec.customization, settings.document_limits.parsed_bytes.saturating_sub(size));
    let (declarations, namespace) = (&rendered.declarations, &spec.namespace);
    let customizer = Customizer { defaults, own, extension, declarations, namespace, is_namespaced, room };
    customizer.apply(&mut rendered.objects).map_err(|error| configuration.refusal(error))?;
    rendered.declarations.tests = actions::tests_among(&rendered.objects, namespace);
    Ok(rendered)
}
