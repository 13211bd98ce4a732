//! The controller's own metrics: how resolution goes, and the state of each extension.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::conditions::Condition;
use olm_resolve::{Decision, Failure};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub type Labels = Vec<(&'static str, String)>;

/// Counts and times resolutions, fetching included.
pub struct Resolutions {
    results: Family<Labels, Counter>,
    seconds: Histogram,
}

impl Resolutions {
    pub fn register(registry: &mut Registry) -> Self {
        let this =
            Self { results: Family::default(), seconds: Histogram::new(exponential_buckets(0.001, 4.0, 8)) };
        registry.register("olm_resolutions", "Resolutions, by result", this.results.clone());
        registry.register("olm_resolution_duration_seconds", "Time to choose a bundle", this.seconds.clone());
        this
    }

    pub fn record(&self, result: &Result<Decision, Failure>, elapsed: Duration) {
        let result =
            result.as_ref().map_or_else(|failure| format!("{:?}", failure.kind), |_| "Resolved".into());
        self.results.get_or_create(&vec![("result", result)]).inc();
        self.seconds.observe(elapsed.as_secs_f64());
    }
}

/// A gauge's name, its help, and its series for one resource.
pub type Gauge<K> = (&'static str, &'static str, fn(&K) -> Vec<(Labels, i64)>);

/// Reports the resources that exist at the time of a scrape, so no series outlives its resource.
pub struct States<K: 'static>(pub &'static [Gauge<K>], pub Box<dyn Fn() -> Vec<Arc<K>> + Send + Sync>);

pub const EXTENSION_GAUGES: &[Gauge<ClusterExtension>] = &[
    ("olm_extension_info", "What an extension has installed", |extension| {
        let install = extension.status.as_ref().and_then(|it| it.install.clone()).unwrap_or_default();
        let package = ("package", extension.spec.package().into());
        vec![(
            vec![
                package,
                ("version", install.bundle.version),
                ("catalog", install.catalog.unwrap_or_default()),
            ],
            1,
        )]
    }),
    ("olm_extension_condition", "The conditions that an extension has", |extension| {
        extension.status.iter().flat_map(|it| conditions(&it.conditions)).collect()
    }),
    ("olm_extension_upgrade_available", "Whether an upgrade is held back", |extension| {
        extension.status.iter().map(|it| (Vec::new(), it.available_upgrade.is_some().into())).collect()
    }),
    (
        "olm_extension_outdated",
        "Whether its catalog has a newer version, whatever its spec allows",
        |extension| {
            let newest = extension.status.as_ref().and_then(|it| it.newest.clone());
            let (is_outdated, newest) = (newest.is_some(), newest.unwrap_or_default());
            vec![(
                vec![("allowed", newest.allowed.unwrap_or_default()), ("newest", newest.version)],
                is_outdated.into(),
            )]
        },
    ),
];

/// A series for each.
pub fn conditions(all: &[Condition]) -> impl Iterator<Item = (Labels, i64)> {
    all.iter().cloned().map(|c| (vec![("type", c.type_), ("status", c.status), ("reason", c.reason)], 1))
}

impl<K: ResourceExt> Collector for States<K> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let resources = self.1();
        for (name, help, series) in self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for resource in &resources {
                for (mut labels, value) in series(resource) {
                    labels.insert(0, ("name", resource.name_any()));
                    // The encoder escapes nothing, and a catalog's name can come from an annotation.
                    labels.iter_mut().for_each(|(_, text)| text.retain(|c| !matches!(c, '"' | '\\' | '\n')));
                    ConstGauge::new(value).encode(family.encode_family(&labels)?)?;
                }
            }
        }
        Ok(())
    }
}

impl<K> fmt::Debug for States<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("States")
    }
}
