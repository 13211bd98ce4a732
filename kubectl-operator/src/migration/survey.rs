//! Reads what OLM v0 runs in a cluster, and decides which of it can be moved safely.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::ResourceExt;
use kube::api::PostParams;
use olm_api::ClusterExtension;

use serde_json::{Value, json};

use super::convert::{is_source_of, of_kind};
use super::environment::MANAGED_BY;
use super::handover::{MIGRATING, RELEASED};
use super::{Conversion, Migrant, Selection, Skipped, convert};

use crate::catalogs;
use crate::connection::{Connection, MANAGER, explain, items, text, title};
use crate::extensions;
use olm_cluster::{Apis, List};

use crate::packages::suggestion;

pub(super) const GROUP: &str = "operators.coreos.com";

/// OLM v0's objects, and what becomes of them.
pub struct Survey {
    pub conversion: Conversion,
    /// Extensions whose migration an earlier run began, and whose Subscription is gone already.
    pub unfinished: Vec<ClusterExtension>,
    objects: Vec<Value>,
}

impl Survey {
    pub(super) fn skip(&mut self, place: usize, reason: String) {
        let object = self.conversion.migrants.remove(place).title();
        self.conversion.skipped.push(Skipped { object, reason });
    }

    /// OLM v0 would install a second copy of what an operator that stays with it needs.
    pub(super) fn keep_what_stayers_need(&mut self) -> bool {
        let migrants = &self.conversion.migrants;
        let csvs = of_kind(&self.objects, "ClusterServiceVersion");
        let stayers = csvs.filter(|csv| migrants.iter().all(|it| it.csv.as_ref() != Some(csv))).collect_vec();
        let needed = migrants.iter().enumerate().find_map(|(place, migrant)| {
            let dependent = stayers.iter().find(|stayer| needs(stayer, migrant))?;
            Some((place, format!("{} stays with OLM v0, and needs it", text(&dependent["metadata"]["name"]))))
        });
        needed.map(|(place, reason)| self.skip(place, reason)).is_some()
    }
}

fn needs(csv: &Value, provider: &Migrant) -> bool {
    let crds = |csv: &Value, role: &str| {
        items(&csv["spec"]["customresourcedefinitions"][role])
            .iter()
            .map(|it| it["name"].clone())
            .collect_vec()
    };
    let owned = provider.csv.iter().flat_map(|csv| crds(csv, "owned")).collect_vec();
    let properties = text(&csv["metadata"]["annotations"]["operatorframework.io/properties"]);
    let properties: Value = serde_json::from_str(properties).unwrap_or_default();
    let by_name = |it: &Value| {
        it["type"] == "olm.package.required"
            && it["value"]["packageName"] == provider.extension.spec.package()
    };
    crds(csv, "required").iter().any(|crd| owned.contains(crd))
        || items(&properties["properties"]).iter().any(by_name)
}

/// Why this operator is in no state to be moved.
fn obstacle(migrant: &Migrant, extensions: &[ClusterExtension]) -> Option<String> {
    let Some(csv) = &migrant.csv else { return Some("it has nothing installed".into()) };
    let rival = |it: &&ClusterExtension| {
        (it.name_any() == migrant.extension.name_any()
            || it.spec.package() == migrant.extension.spec.package())
            && !it.annotations().contains_key(MIGRATING)
    };
    match (text(&csv["status"]["phase"]), extensions.iter().find(rival)) {
        (_, Some(rival)) => Some(format!("ClusterExtension {} exists already", rival.name_any())),
        ("Succeeded", None) => None,
        (phase, None) => {
            Some(format!("{} is in phase {phase:?}, not Succeeded", text(&csv["metadata"]["name"])))
        }
    }
}

/// Removes tenants' CatalogSources that no Subscription uses, so that catalogd pulls nothing on a tenant's word
/// alone. Returns a note on each.
fn drop_unused_sources(objects: &mut Vec<Value>, selection: &Selection) -> Vec<String> {
    let is_used = |source: &Value| of_kind(objects, "Subscription").any(|it| is_source_of(source, it));
    let sources = of_kind(objects, "CatalogSource");
    let unused = sources.filter(|it| !selection.is_global(it) && !is_used(it)).map(title).collect_vec();
    objects.retain(|object| !unused.contains(&title(object)));
    let note = |source| {
        format!(
            "{source} is left out, since it serves only its own namespace and nothing there uses it; \
             if it serves all, pass --global-catalog-namespace"
        )
    };
    unused.into_iter().filter(|_| selection.takes_all()).map(note).collect()
}

/// All objects of a kind with these labels, or none if the kind isn't served.
pub(super) async fn all_of(
    cluster: &Connection,
    apis: &Apis,
    group: &str,
    kind: &str,
    selector: &str,
) -> Result<Vec<Value>> {
    let Some(served) = apis.find(group, kind) else { return Ok(Vec::new()) };
    Ok(List::of(served).labelled(selector).all(&cluster.reader).await?)
}

/// Writes nothing.
pub async fn survey(cluster: &Connection, selection: &Selection) -> Result<Survey> {
    let (apis, catalogs, extensions) =
        tokio::try_join!(cluster.apis(), catalogs::list(cluster, ""), extensions::list(cluster, ""))?;
    let mut objects = Vec::new();
    for kind in ["CatalogSource", "Subscription", "OperatorGroup"] {
        objects.extend(all_of(cluster, &apis, GROUP, kind, "").await?);
    }
    let csvs = all_of(cluster, &apis, GROUP, "ClusterServiceVersion", "!olm.copiedFrom").await?;
    objects.extend(csvs.into_iter().filter(|csv| csv["status"]["reason"] != "Copied"));
    for selector in ["olm.owner.kind=ClusterServiceVersion", RELEASED] {
        objects.extend(all_of(cluster, &apis, "apps", "Deployment", selector).await?);
    }

    let subscribed = of_kind(&objects, "Subscription").map(|it| text(&it["spec"]["name"]));
    let known =
        subscribed.chain(extensions.iter().map(|it| it.spec.package())).map(String::from).collect_vec();
    if let Some(unknown) = selection.packages.iter().find(|package| !known.contains(package)) {
        bail!("there is no Subscription to {unknown:?}{}", suggestion(unknown, known));
    }

    let unused = drop_unused_sources(&mut objects, selection);
    let mut conversion = convert(&objects, &catalogs, selection);
    conversion.notes.extend(unused);
    let is_pending = |it: &ClusterExtension| {
        conversion.migrants.iter().any(|other| other.extension.name_any() == it.name_any())
    };
    let unfinished = extensions
        .iter()
        .filter(|it| it.annotations().contains_key(MIGRATING) && !is_pending(it))
        .cloned()
        .collect_vec();
    // Such an operator is leaving too, whatever is left of it.
    objects
        .retain(|object| !unfinished.iter().any(|extension| super::handover::is_csv_of(object, extension)));
    let mut survey = Survey { conversion, unfinished, objects };
    for place in (0..survey.conversion.migrants.len()).rev() {
        let migrant = &survey.conversion.migrants[place];
        if let Some(reason) = obstacle(migrant, &extensions) {
            survey.skip(place, reason);
        } else if let Err(error) = check_secret(cluster, &apis, migrant).await {
            survey.skip(place, explain(&error));
        }
    }
    while survey.keep_what_stayers_need() {}
    Ok(survey)
}

/// Fails if the migrant's Secret would replace another, or the controller couldn't read it as its account.
async fn check_secret(cluster: &Connection, apis: &Apis, migrant: &Migrant) -> Result<()> {
    let (extension, Some(secret)) = migrant.resources() else { return Ok(()) };
    let (name, namespace) = (text(&secret["metadata"]["name"]), &extension.spec.namespace);
    let existing = cluster.api_for(apis, &secret)?.get_metadata_opt(name).await?;
    let is_ours = existing.is_none_or(|it| it.labels().get(MANAGED_BY).is_some_and(|by| by == MANAGER));
    ensure!(is_ours, "its settings need {}, which exists already", title(&secret));
    let Some(account) = &extension.spec.act_as else { return Ok(()) };
    let review = serde_json::from_value(json!({"spec": {
        "user": format!("system:serviceaccount:{namespace}:{}", account.service_account),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        "resourceAttributes": {"verb": "get", "resource": "secrets", "namespace": namespace, "name": name},
    }}))?;
    let review = cluster.api::<SubjectAccessReview>().create(&PostParams::default(), &review).await?;
    let is_allowed = review.status.is_some_and(|status| status.allowed);
    ensure!(is_allowed, "its OperatorGroup's account may not get {}, for its settings", title(&secret));
    Ok(())
}
