//! The controller's own metrics: how resolution goes, and the state of each extension.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use olm_api::ClusterExtension;
use olm_api::extension::ClusterExtensionStatus;
use olm_resolve::{Decision, Failure};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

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

/// Reports the extensions that exist at the time of a scrape, so no series outlives its extension.
pub struct States(pub Box<dyn Fn() -> Vec<Arc<ClusterExtension>> + Send + Sync>);

type Series = fn(&ClusterExtension, &ClusterExtensionStatus) -> Vec<(Labels, i64)>;

const GAUGES: [(&str, &str, Series); 4] = [
    ("olm_extension_info", "What an extension has installed", |extension, status| {
        let install = status.install.clone().unwrap_or_default();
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
    ("olm_extension_condition", "The conditions that an extension has", |_, status| {
        let conditions = status.conditions.iter().cloned();
        conditions.map(|c| (vec![("type", c.type_), ("status", c.status), ("reason", c.reason)], 1)).collect()
    }),
    ("olm_extension_upgrade_available", "Whether an upgrade is held back", |_, status| {
        vec![(Vec::new(), status.available_upgrade.is_some().into())]
    }),
    (
        "olm_extension_outdated",
        "Whether its catalog has a newer version, whatever its spec allows",
        |_, status| {
            let newest = status.newest.clone().unwrap_or_default();
            let labels = vec![("allowed", newest.allowed.unwrap_or_default()), ("newest", newest.version)];
            vec![(labels, status.newest.is_some().into())]
        },
    ),
];

impl Collector for States {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let extensions = self.0();
        for (name, help, series) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for extension in &extensions {
                for (mut labels, value) in
                    extension.status.iter().flat_map(|status| series(extension, status))
                {
                    labels.insert(0, ("name", extension.name_any()));
                    // The encoder escapes nothing, and a catalog's name can come from an annotation.
                    labels.iter_mut().for_each(|(_, text)| text.retain(|c| !matches!(c, '"' | '\\' | '\n')));
                    ConstGauge::new(value).encode(family.encode_family(&labels)?)?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for States {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("States")
    }
}
