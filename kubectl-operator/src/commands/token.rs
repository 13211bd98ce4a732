//! `token`.

use std::time::Duration;

use anyhow::Result;

use super::values;
use crate::catalogs;
use crate::connection::Connection;
use crate::terminal::out;

#[derive(Debug, clap::Args)]
pub struct Token {
    /// How long it is valid; at least 10m
    #[arg(long, default_value = "10m", value_parser = values::duration)]
    duration: Duration,
}

impl Token {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let catalogs = catalogs::list(cluster, "").await?;
        let base = catalogs.iter().find_map(|it| Some(&it.status.as_ref()?.urls.as_ref()?.base));
        let service = base.map(|base| cluster.gateway.service(base)).transpose()?;
        let namespace = service.as_ref().map_or(cluster.flags.system_namespace(), |it| &it.namespace);
        out!("{}", cluster.gateway.credentials.mint(namespace, self.duration).await?);
        Ok(())
    }
}
