//! Which clusters a model has, and the stage of each.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use olm_api::labels::Selector;
use olm_api::model::{ClusterExtensionModelSpec, Stage};

use crate::Refusal;

/// The label with a member's name. This, the type and the key of its Secret are Cluster API's.
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
/// The type of a member's Secret.
pub const MEMBER_TYPE: &str = "cluster.x-k8s.io/secret";
/// The key of its kubeconfig.
pub const KUBECONFIG_KEY: &str = "value";
/// What status calls the hub's own cluster, in a model without `clusters`. No member can have this name.
pub const LOCAL: &str = "(local)";

/// A cluster's labels.
pub type Labels = BTreeMap<String, String>;

/// The name of a member's Secret.
pub fn member_secret(member: &str) -> String {
    format!("{member}-kubeconfig")
}

/// The member whose kubeconfig a Secret is. Cluster API keeps a cluster's keys under the same label and type.
pub fn member_name(secret: &ObjectMeta) -> Option<&str> {
    let name = secret.labels.as_ref()?.get(CLUSTER_NAME)?;
    (secret.name == Some(member_secret(name))).then_some(name)
}

/// A model's selectors and stages, checked.
pub struct Fleet {
    members: Option<Selector>,
    stages: Vec<(Stage, Selector)>,
}

impl Fleet {
    /// Fails for a selector or a window that can't be understood.
    pub fn of(spec: &ClusterExtensionModelSpec) -> Result<Self, Refusal> {
        let members = spec.clusters.as_ref().map(|it| selector(&it.selector, "spec.clusters")).transpose()?;
        let check = |stage: Stage| {
            let place = format!("stage {}", stage.name);
            let opening = stage.window.as_ref().map(|it| it.next_opening(jiff::Timestamp::UNIX_EPOCH));
            opening.transpose().map_err(|fault| Refusal::Invalid(format!("{place}: its window: {fault}")))?;
            selector(&stage.selector, &place).map(|selector| (stage, selector))
        };
        Ok(Self { members, stages: spec.stages().into_iter().map(check).collect::<Result<_, _>>()? })
    }

    /// Whether the model is for the hub's own cluster, which has no labels.
    pub fn is_local(&self) -> bool {
        self.members.is_none()
    }

    /// Whether a member with these labels runs the model.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.members.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// In their order.
    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().map(|(stage, _)| stage)
    }

    /// The place of a cluster's stage, if it has one.
    pub fn stage_of(&self, labels: &Labels) -> Option<usize> {
        self.stages.iter().position(|(_, selector)| selector.matches(labels))
    }
}

pub(crate) fn selector(written: &LabelSelector, place: &str) -> Result<Selector, Refusal> {
    written.clone().try_into().map_err(|fault| Refusal::Invalid(format!("{place}: its selector: {fault}")))
}
