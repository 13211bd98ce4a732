//! `support-bundle`.

use std::path::PathBuf;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::completion;
use crate::connection::Connection;
use crate::terminal::{count, out, section};
use crate::{atomic, extensions, support};

#[derive(Debug, clap::Args)]
pub struct SupportBundle {
    /// The extensions [default: all]
    #[arg(value_name = "NAME", add = completion::extensions())]
    names: Vec<String>,
    /// The archive to write [default: olm-support-<time>.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave out all logs
    #[arg(long)]
    no_logs: bool,
}

impl SupportBundle {
    pub async fn run(self, cluster: &Connection) -> Result<()> {
        let mut chosen =
            if self.names.is_empty() { extensions::list(cluster, "").await? } else { Vec::new() };
        for name in &self.names {
            chosen.push(extensions::get(cluster, name).await?);
        }
        let (bundle, now) =
            (support::collect(cluster, &chosen, !self.no_logs).await?, jiff::Timestamp::now());
        let path = self
            .output
            .unwrap_or_else(|| format!("olm-support-{}.tar.gz", now.strftime("%Y%m%d-%H%M%S")).into());
        atomic::write_with(&path, |file| {
            let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
            for (path, text) in &bundle.files {
                let mut header = tar::Header::new_gnu();
                header.set_size(text.len().try_into()?);
                header.set_mode(0o644);
                header.set_mtime(now.as_second().try_into()?);
                archive.append_data(&mut header, format!("olm-support/{path}"), text.as_bytes())?;
            }
            Ok(archive.into_inner()?.finish().map(drop)?)
        })?;
        out!(
            "Wrote {}, with {}. Read it before you pass it on.",
            path.display(),
            count(bundle.files.len(), "file")
        );
        section("Left out", &bundle.left_out);
        Ok(())
    }
}
