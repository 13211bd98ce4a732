//! `integrate`.

use anyhow::{Result, ensure};
use olm_api::ClusterExtension;
use olm_api::extension::Integration;

use super::configure::Change;
use super::{completion, values};
use crate::connection::Connection;
use crate::extensions::integrations::{Side, connect};
use crate::extensions::{self, Edit};
use crate::planning::Planner;

#[derive(Debug, clap::Args)]
pub struct Integrate {
    /// The extension that gets the Secret, and the integration's name
    #[arg(value_name = "CONSUMER[:NAME]", add = completion::extensions())]
    consumer: Side,
    /// The extension that has it, and its endpoint
    #[arg(value_name = "PROVIDER[:ENDPOINT]", add = completion::extensions())]
    provider: Side,
    /// A Secret in the provider's namespace, in place of an endpoint
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Give a key of the Secret as a variable too; may be repeated
    #[arg(long, value_name = "KEY=VARIABLE", value_parser = values::label)]
    env: Vec<(String, String)>,
    /// Take the integration away
    #[arg(long, conflicts_with_all = ["secret", "env"])]
    undo: bool,
    #[command(flatten)]
    change: Change,
}

impl Integrate {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let (current, planner) =
            (extensions::get(cluster, &self.consumer.extension).await?, Planner::new(cluster).await?);
        let edits = if self.undo {
            self.removals(&current)?
        } else {
            extensions::get(cluster, &self.provider.extension).await?;
            vec![connect(
                &planner,
                &current,
                (&self.consumer, &self.provider),
                self.secret.clone(),
                &self.env,
            )?]
        };
        self.change.make(cluster, &planner, &current, &edits).await
    }

    fn removals(&self, current: &ClusterExtension) -> Result<Vec<Edit>> {
        let Self { consumer, provider, .. } = self;
        let is_meant = |it: &&Integration| {
            it.extension.as_ref() == Some(&provider.extension)
                && consumer.name.as_ref().is_none_or(|name| *name == it.name)
                && (provider.name.is_none() || provider.name == it.endpoint)
        };
        let meant = current.spec.customization.integrations.iter().filter(is_meant);
        let edits: Vec<_> = meant.map(|it| Edit::Integration(it.name.clone(), None)).collect();
        ensure!(
            !edits.is_empty(),
            "{} has no such integration with {}",
            consumer.extension,
            provider.extension
        );
        Ok(edits)
    }
}
