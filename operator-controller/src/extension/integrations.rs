//! Keeps an extension's copies of its providers' Secrets current, and its files with their scale.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use olm_api::declarations::Declarations;
use olm_api::extension::Integration;
use olm_api::{ClusterExtension, keys};
use olm_bundle::fields::{entries, items, text};
use olm_cluster::{Error, MANAGER, Precondition, Target, kinds};
use olm_plan::fate::Ownership;
use olm_plan::integrations::{self, Content, Lack, READY_REPLICAS, Source};
use olm_plan::{Draft, Family, Reads, Stop};
use serde_json::{Value, json};

use crate::cache::Summary;
use crate::context::Context;
use crate::revision::Found;

/// By copy: what it was to hold when it was last found to, and the digest that it had then.
#[derive(Default)]
pub struct Verified(HashMap<Target, (String, u64)>);

/// What is amiss with an extension's integrations.
#[derive(Default)]
pub struct Troubles {
    /// A line for each.
    pub warnings: Vec<String>,
    /// Why no new revision may be made.
    pub hold: Option<Stop>,
    /// Whether a request failed, since no watch tells when it would work.
    pub must_retry: bool,
}

/// The Secrets that an extension's integrations are known to come from.
pub fn secrets(extension: &ClusterExtension, context: &Context) -> Vec<Target> {
    let (spec, any) = (&extension.spec, Declarations::default());
    let source =
        |integration| integrations::source(integration, spec, &any, |name| context.family(name)).ok();
    spec.customization.integrations.iter().filter_map(source).map(|source| source.secret).collect()
}

/// One pass over an extension's integrations.
pub struct Binder<'a, R> {
    pub extension: &'a Arc<ClusterExtension>,
    pub context: &'a Context,
    pub reads: &'a R,
    pub verified: &'a mut Verified,
}

impl<R: Reads> Binder<'_, R> {
    /// Serves the integrations that a revision in force uses, and those of a draft that is about to become one.
    pub async fn run(mut self, draft: Option<&Draft>) -> Troubles {
        let (family, mut troubles) = (self.context.family_of(self.extension), Troubles::default());
        if family.is_paused() {
            return troubles;
        }
        for integration in &self.extension.spec.customization.integrations {
            let user =
                family.history.active().find(|it| it.integrations().any(|name| name == integration.name));
            let declared = draft.map(|draft| draft.provenance.declarations.clone());
            let Some(declared) = user.map(|revision| revision.declarations()).or(declared) else { continue };
            let (cause, holds) = match self.serve(integration, &declared).await {
                Ok(Ok(())) => continue,
                Ok(Err(lack @ Lack::Awaited(_))) if self.has_copy(integration) => {
                    (format!("{lack}; its last copy stays"), None)
                }
                Ok(Err(lack @ Lack::Awaited(_))) => {
                    (lack.to_string(), Some(Stop::Awaited as fn(String) -> Stop))
                }
                Ok(Err(fault)) => (fault.to_string(), Some(Stop::Unavailable as fn(String) -> Stop)),
                // The revision may be what makes the namespace.
                Err(error) => {
                    troubles.must_retry = true;
                    let holds = !error.lacks_namespace() && !self.has_copy(integration);
                    (
                        error.without_values().to_string(),
                        holds.then_some(Stop::Unavailable as fn(String) -> Stop),
                    )
                }
            };
            let message = integrations::describe(integration, &cause);
            troubles.hold = troubles.hold.or(holds.map(|stop| stop(message.clone())));
            troubles.warnings.push(message);
        }
        if let Err(error) = self.remove_unused(&family).await {
            troubles.must_retry = true;
            troubles.warnings.push(format!("a former integration can't be undone: {error}"));
        }
        troubles
    }

    async fn serve(
        &mut self,
        integration: &Integration,
        declared: &Declarations,
    ) -> Result<Result<(), Lack>, Error> {
        let Self { extension, context, reads, .. } = *self;
        let (name, spec) = (extension.name_any(), &extension.spec);
        context.managed.of(&kinds::SECRET).listed().await;
        let is_first = !self.has_copy(integration);
        let source = integrations::source(integration, spec, declared, |name| context.family(name));
        let wait = is_first
            .then(|| integrations::first_wait(&name, integration, &context.roster.members()))
            .flatten();
        let content = match (&source, wait) {
            (Err(lack), _) => Err(lack.clone()),
            (Ok(_), Some(wait)) => Err(wait),
            (Ok(source), None) => {
                let secret = reads.named_object(&source.secret, spec.account().as_ref()).await?;
                Content::of(integration, source, secret.as_ref())
            }
        };
        let is_cycle = |provider: &String| integrations::needs(provider, &name, &context.roster.members());
        let placeholder = (is_first && matches!(content, Err(Lack::Awaited(_))))
            .then(|| integration.extension.iter().any(is_cycle).then(|| Content::placeholder(integration)))
            .flatten();
        let wanted = content.as_ref().ok().or(placeholder.as_ref());

        // The scale comes first, since the Secret is what lets pods start.
        let [copy, scale] = self.targets(&integration.name);
        if wanted.is_some() || !is_first {
            let count = ready_replicas(integration, source.as_ref().ok(), context).await.to_string();
            self.ensure(&scale, json!({READY_REPLICAS: count}), &count).await?;
        }
        if let Some(Content { data, digest }) = wanted {
            self.ensure(&copy, json!(data), digest).await?;
        }
        Ok(content.map(drop))
    }

    fn targets(&self, integration: &str) -> [Target; 2] {
        let name = Integration::binding(&self.extension.name_any(), integration);
        [&kinds::SECRET, &kinds::CONFIG_MAP].map(|kind| kind.object(&self.extension.spec.namespace, &name))
    }

    fn has_copy(&self, integration: &Integration) -> bool {
        let [copy, _] = self.targets(&integration.name);
        self.context.managed.get(&copy).is_some_and(|copy| self.is_ours(&copy))
    }

    fn is_ours(&self, copy: &Summary) -> bool {
        let Ownership { family, revision, .. } = copy.ownership();
        family == Some(Family::name_of(self.extension)) && revision.is_none() && copy.binding().is_some()
    }

    /// Makes a Secret or a ConfigMap hold `data`, for which `digest` stands. The garbage collector takes it with the
    /// extension.
    async fn ensure(&mut self, target: &Target, data: Value, digest: &str) -> Result<(), Error> {
        let Self { extension, context, .. } = *self;
        let now = context.managed.get(target).map(|cached| (digest.to_owned(), cached.digest));
        if now.is_some() && now.as_ref() == self.verified.0.get(target) {
            return Ok(());
        }
        let found: Option<Found> = context.reader.get(target).await?;
        let is_current = |live: &Value| {
            entries(&data).all(|(key, value)| live["data"][key] == *value)
                && live["metadata"]["annotations"][keys::BINDING] == digest
                && items(&live["metadata"]["ownerReferences"])
                    .iter()
                    .any(|it| it["uid"] == json!(extension.uid()))
        };
        let summary = match found {
            Some(found) if !self.is_ours(&found.summary) => {
                return Err(Error::other(format!("making {target}"), "it exists already: delete it"));
            }
            Some(found) if is_current(&found.object) => found.summary,
            found => {
                let labels = json!({"app.kubernetes.io/managed-by": MANAGER, keys::OWNER_NAME: Family::name_of(extension)});
                let (annotations, owners) = (json!({keys::BINDING: digest}), [extension.owner_ref(&())]);
                let metadata = json!({"name": target.name, "labels": labels, "annotations": annotations, "ownerReferences": owners});
                let mut object =
                    json!({"apiVersion": "v1", "kind": target.kind.name, "metadata": metadata, "data": data});
                let version = found.as_ref().map(|found| text(&found.object["metadata"]["resourceVersion"]));
                let precondition = version.map_or(Precondition::Absent, Precondition::Unchanged);
                context
                    .writer_as(extension.spec.account().as_ref())?
                    .apply(target, &mut object, precondition)
                    .await?
            }
        };
        self.verified.0.insert(target.clone(), (digest.into(), summary.digest));
        context.managed.of(&target.kind).record(summary);
        Ok(())
    }

    /// A copy stays for as long as pods of a revision in force may need it.
    async fn remove_unused(&mut self, family: &Family) -> Result<(), Error> {
        let Self { extension, context, .. } = *self;
        let caches = [&kinds::CONFIG_MAP, &kinds::SECRET].map(|kind| context.managed.if_watched(kind));
        let copies =
            caches.iter().flatten().flat_map(|cache| cache.group(&family.name)).filter(|it| self.is_ours(it));
        let mut unused: BTreeSet<_> =
            copies.filter_map(|it| Some(it.name_any().split('.').nth(1)?.to_owned())).collect();
        unused.retain(|name| {
            extension.spec.customization.integrations.iter().all(|it| it.name != *name)
                && family.history.active().flat_map(|it| it.integrations()).all(|used| used != name)
        });
        for target in unused.iter().flat_map(|name| self.targets(name)).collect::<Vec<_>>() {
            if let Some(copy) =
                context.reader.get::<Summary>(&target).await?.filter(|copy| self.is_ours(copy))
            {
                let writer = context.writer_as(extension.spec.account().as_ref())?;
                writer.delete_by_uid(&target, &copy.uid().unwrap_or_default()).await?;
            }
            self.verified.0.remove(&target);
        }
        Ok(())
    }
}

async fn ready_replicas(integration: &Integration, source: Option<&Source>, context: &Context) -> i64 {
    let Some((provider, Source { workloads, .. })) = integration.extension.as_ref().zip(source) else {
        return 0;
    };
    let mut count = 0;
    for (kind, counter) in [
        (&kinds::DEPLOYMENT, "readyReplicas"),
        (&kinds::STATEFUL_SET, "readyReplicas"),
        (&kinds::DAEMON_SET, "numberReady"),
    ] {
        let cache = context.managed.of(kind);
        cache.listed().await;
        let mut counted = cache.group(&keys::label_value(provider));
        counted.retain(|it| workloads.is_empty() || workloads.contains(&it.name_any()));
        count += counted.iter().filter_map(|it| it.for_readiness()["status"][counter].as_i64()).sum::<i64>();
    }
    count
}
