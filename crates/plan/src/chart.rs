//! Renders a chart for a cluster, and keeps what it generated before.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use kube::ResourceExt;
use olm_api::revision::Occasion;
use olm_bundle::chart::{Before, Chart, Generated, Identity, Output, Settings, is_generated};
use olm_bundle::{Object, Rendered};
use olm_cluster::storage::Unreadable;
use olm_cluster::{Apis, compute};
use olm_helm::Request;

use crate::draft::objects_of;
use crate::{Findings, Inputs, Packed, Reads, Snapshot, Stop, rollback};

/// A chart's objects, before the admin's patches.
pub struct Outcome {
    pub rendered: Rendered,
    /// The memory that they take.
    pub size: usize,
    pub renew_at: Option<Timestamp>,
    pub findings: Findings,
}

pub async fn render(
    packed: Packed,
    inputs: &Inputs<'_>,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Outcome, Stop> {
    let (spec, refusal) = (inputs.spec, |error| inputs.configuration.refusal(error));
    let settings = Settings::parse(&inputs.configuration.values, &spec.namespace).map_err(refusal)?;
    let name =
        seen.family.extension.as_ref().map_or_else(|| inputs.release.package.clone(), |it| it.name_any());
    let request = Request {
        release: spec.release_name().map_or(name, str::to_owned),
        namespace: spec.namespace.clone(),
        values: settings.values().clone(),
        kubernetes: seen.apis.version().into(),
        apis: served(&seen.apis),
        include_crds: false,
    };
    let output = template(packed, request, seen, reads).await?;
    let (size, occasion) = (output.parsed_size, rollback::occasion(inputs.release, spec, &seen.family));
    let (mut rendered, generated) =
        compute(|| output.place(&spec.namespace, occasion, |object| seen.apis.is_namespaced(object)));

    let mut findings = Findings::default();
    let before = before(&generated, &rendered.objects, inputs, seen, reads).await;
    let before = findings.unless_inaccessible("which generated values stay", before)?;
    let (none, objects) = (Before::default(), &mut rendered.objects);
    let keep =
        || generated.keep(objects, before.as_ref().unwrap_or(&none), settings.values(), Timestamp::now());
    let renew_at = compute(keep).map_err(refusal)?;
    if let Some(before) = before.filter(|_| occasion == Occasion::Restore) {
        await_restore(&rendered.objects, &before)?;
    }
    settings.apply(&inputs.options(seen), &mut rendered.objects);
    Ok(Outcome { rendered, size, renew_at, findings })
}

/// Helm installs the files under `crds/` before it renders, so templates that ask find those APIs served.
async fn template(
    packed: Packed,
    mut request: Request,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Output, Stop> {
    let limits = seen.settings.document_limits;
    let open = || {
        let chart = Chart::load(packed.unpack(seen.settings.bundle_limits)?, limits)?;
        let package =
            chart.package().map_err(|error| Stop::Blocked(format!("the chart can't be packed: {error}")));
        Ok((package?, chart.questions_about_apis()))
    };
    let (package, questions) = reads.parse(open, |_| 0).await?;
    let mut is_last = false;
    loop {
        let (helm, whole) = (reads.helm(), Request { include_crds: true, ..request.clone() });
        let (first, second) =
            futures::try_join!(helm.template(&package, &whole), helm.template(&package, &request))?;
        reads.make_room(first.len() + second.len()).await;
        let output = reads.parse(|| Ok(Output::read(&first, &second, limits)?), |it| it.parsed_size).await?;
        let asked = output.brought_apis().filter(|(api, _)| questions.contains(api.as_str()));
        let asked = asked.flat_map(|(api, kind)| [format!("{api}/{kind}"), api]);
        let unknown: BTreeSet<_> = asked.filter(|api| !request.apis.contains(api)).collect();
        if unknown.is_empty() || std::mem::replace(&mut is_last, true) {
            return Ok(output);
        }
        request.apis.extend(unknown);
    }
}

fn served(apis: &Apis) -> Vec<String> {
    let kinds = apis.kinds().flat_map(|kind| apis.versions(&kind.group, &kind.name));
    let names = kinds.flat_map(|kind| [format!("{}/{}", kind.api_version(), kind.name), kind.api_version()]);
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Live objects are read as the extension's account, so that a chart can't copy what that may not see.
async fn before(
    generated: &Generated,
    objects: &[Object],
    inputs: &Inputs<'_>,
    seen: &Snapshot,
    reads: &impl Reads,
) -> Result<Before, Stop> {
    let (concerned, account) = (generated.concerns(objects), inputs.spec.account());
    let mut live = HashMap::new();
    for object in &concerned {
        if let Some(target) = seen.apis.locate(object)
            && let Some(found) = reads.named_object(&target, account.as_ref()).await?
        {
            live.insert(object.identity(), found);
        }
    }
    let (wanted, mut shipped) =
        (concerned.iter().map(|it| it.identity()).collect::<HashSet<_>>(), HashMap::new());
    let (history, mut read) = (&seen.family.history, HashSet::new());
    for revision in history.installed().into_iter().chain(history.active()).collect::<Vec<_>>() {
        let is_lost = |it: &Identity| !live.contains_key(it) && !shipped.contains_key(it);
        let is_needed = if read.is_empty() { !wanted.is_empty() } else { wanted.iter().any(is_lost) };
        if !is_needed || !read.insert(revision.number()) {
            continue;
        }
        let objects = match objects_of(revision, seen, reads).await {
            Err(Stop::Content(Unreadable::NoSecret(_))) => continue,
            objects => objects?,
        };
        for object in objects.into_iter().filter(|it| wanted.contains(&it.identity())) {
            shipped.entry(object.identity()).or_insert_with(|| object.into_value());
        }
    }
    Ok(Before { live, shipped })
}

/// A restore skips what exists. So a password that was made anew would take the place of the one that the data needs.
fn await_restore(objects: &[Object], before: &Before) -> Result<(), Stop> {
    let is_known =
        |it: &&Object| [&before.live, &before.shipped].iter().any(|all| all.contains_key(&it.identity()));
    objects.iter().filter(|it| is_generated(it)).find(|it| !is_known(it)).map_or(Ok(()), |missing| {
        Err(Stop::Unavailable(format!(
            "{missing} held generated values and is missing: restore it or, to have new ones, remove the annotation {}",
            olm_api::keys::INSTALLED_VERSION
        )))
    })
}
