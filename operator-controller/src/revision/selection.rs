//! Follows `watchNamespaceSelector`: copies a revision's roles into the selected namespaces, and takes them out of
//! the others.

use std::collections::HashSet;

use olm_cluster::{Id, Propagation, Target};
use olm_plan::Outline;

use super::pass::Pass;
use super::rollout::Progress;
use super::setback::Setback;

impl Pass<'_> {
    /// A namespace that refuses the roles is left out with a warning. Its tenant must not be able to hold up the
    /// operator for all others, which would also crash on a namespace that it can't read. For the same reason the
    /// `departing` copies are to be withdrawn only once its workloads have been told.
    pub async fn follow_selector(
        &mut self,
        outline: &Outline,
        taken: &mut HashSet<Id>,
        progress: &mut Progress,
        departing: &mut Vec<Target>,
    ) -> Result<(), Setback> {
        let Some(selector) = &outline.selector else { return Ok(()) };
        let selected = self.context.namespaces.selected(&self.family.name, selector).await;
        let is_selected = |copy: &Target| selected.binary_search(&copy.namespace).is_ok();
        departing.extend(self.copies(outline).await.into_iter().filter(|copy| !is_selected(copy)));
        let mut watched = Vec::new();
        for namespace in &selected {
            match self.grant(namespace, outline, taken, progress).await {
                Ok(()) => watched.push(namespace.clone()),
                Err(Setback::NoNamespace(_)) => {}
                Err(Setback::Request(error)) if !error.is_forbidden() => return Err(error.into()),
                Err(setback @ Setback::Content(_)) => return Err(setback),
                Err(setback) => {
                    progress.warnings.push(format!("namespace {namespace} is not watched: {setback}"));
                    progress.awaits_namespace = true;
                }
            }
        }
        if self.state.watched != watched {
            self.state.watched = watched;
            for workload in outline.entries().filter(|entry| entry.lists_namespaces()) {
                workload.target(&self.apis).map(|target| self.state.verdicts.remove(&target.id()));
            }
        }
        Ok(())
    }

    /// The copies that exist outside the install namespace, whichever of the family's revisions holds them.
    pub async fn copies(&self, outline: &Outline) -> Vec<Target> {
        let mut copies = Vec::new();
        for original in outline.originals().filter_map(|entry| entry.target(&self.apis)).collect::<Vec<_>>() {
            let cache = self.context.managed.of(&original.kind);
            cache.listed().await;
            let all =
                cache.group(&self.family.name).into_iter().map(|it| original.kind.object_of(&it.metadata));
            copies.extend(all.filter(|it| it.name == original.name && it.namespace != original.namespace));
        }
        copies
    }

    async fn grant(
        &mut self,
        namespace: &str,
        outline: &Outline,
        taken: &mut HashSet<Id>,
        progress: &mut Progress,
    ) -> Result<(), Setback> {
        for entry in outline.originals().filter(|entry| entry.namespace != namespace).collect::<Vec<_>>() {
            if let Some(original) = entry.target(&self.apis) {
                let copy = Target { namespace: namespace.into(), ..original };
                self.apply(entry, copy, "", outline, taken, progress).await?;
            }
        }
        Ok(())
    }

    /// With the controller's own permissions, so that an account that has lost its own can't keep a grant alive.
    pub async fn withdraw(&mut self, copy: &Target, taken: &HashSet<Id>) -> Result<(), Setback> {
        let held =
            self.context.managed.get(copy).filter(|it| it.ownership().is_held_by(self.family, self.revision));
        if let Some(summary) = held.filter(|_| !taken.contains(&copy.id())) {
            if self.context.writer.delete(copy, &summary.metadata, Propagation::Background).await? {
                self.context.managed.of(&copy.kind).forget(&summary);
            }
            self.state.verdicts.remove(&copy.id());
        }
        Ok(())
    }
}
