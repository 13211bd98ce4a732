//! The state of each model, as metrics.

use olm_api::ClusterExtensionModel;
use olm_api::model::{ClusterExtensionModelStatus, Counts, StageStatus};

use crate::metrics::{Gauge, Labels, conditions};

pub const GAUGES: &[Gauge<ClusterExtensionModel>] = &[
    ("olm_model_release", "The number of a model's newest release", |model| {
        status(model).filter_map(|it| it.releases.first()).map(|it| (Vec::new(), it.number)).collect()
    }),
    ("olm_model_condition", "The conditions that a model has", |model| {
        status(model).flat_map(|it| conditions(&it.conditions)).collect()
    }),
    ("olm_model_stage", "The state of each stage with the newest release", |model| {
        stages(model).map(|stage| (labels(stage, &format!("{:?}", stage.state)), 1)).collect()
    }),
    ("olm_model_clusters", "The clusters of each stage, by their state", |model| {
        let count = |stage: &StageStatus| {
            let Counts { ready, updating, failed, skipped, waiting, .. } = stage.clusters;
            [
                ("Ready", ready),
                ("Updating", updating),
                ("Failed", failed),
                ("Skipped", skipped),
                ("Waiting", waiting),
            ]
            .map(|(state, count)| (labels(stage, state), count))
        };
        stages(model).flat_map(count).collect()
    }),
];

fn status(model: &ClusterExtensionModel) -> impl Iterator<Item = &ClusterExtensionModelStatus> {
    model.status.iter()
}

fn stages(model: &ClusterExtensionModel) -> impl Iterator<Item = &StageStatus> {
    status(model).flat_map(|it| &it.stages)
}

fn labels(stage: &StageStatus, state: &str) -> Labels {
    vec![("stage", stage.name.clone()), ("state", state.into())]
}
