//! `run bundle --watch`: applies each change that is saved in a folder.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use olm_image::Files;
use tokio::task::block_in_place;

use super::deploy::{Intent, Placement};
use super::runnable::{Runnable, read_folder};
use crate::author::bundle::input::Input;
use crate::connection::{Connection, explain};
use crate::extensions;
use crate::terminal::note;

/// Comparing content works on every file system and with every editor, which notifications don't.
const POLL: Duration = Duration::from_millis(400);

/// The folder's files, or why they cannot be read just now.
type Snapshot = Result<Files, String>;

/// Runs until it is interrupted. A fault is reported, and leaves the last good bundle running.
pub async fn run(cluster: &Connection, folder: &Path, placement: &Placement) -> Result<()> {
    let input = Input::Folder(folder.to_owned());
    let mut current: Snapshot = Ok(read_folder(folder)?);
    // What no edit can mend, such as a cluster without olm-rs, should end the command.
    extensions::list(cluster, "").await?;
    loop {
        let apply = async {
            let files = current.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
            placement.carry(cluster, &Runnable::of(files, &input)?, files, Intent::Try).await
        };
        let next = {
            let mut change = std::pin::pin!(next_change(folder, &current));
            // A rollout that is stuck must not hold up the edit that mends it.
            tokio::select! {
                next = &mut change => next,
                result = apply => {
                    if let Err(error) = result {
                        note!("error: {}", explain(&error));
                    }
                    note!("Watching {input} for changes; Ctrl-C stops, and leaves the operator running");
                    change.await
                }
            }
        };
        current = next;
    }
}

/// Waits until the folder differs from `current`, and has settled: a save can take several writes.
async fn next_change(folder: &Path, current: &Snapshot) -> Snapshot {
    let mut unsettled = None;
    loop {
        tokio::time::sleep(POLL).await;
        let now = block_in_place(|| read_folder(folder)).map_err(|error| explain(&error));
        if unsettled.as_ref() == Some(&now) {
            return now;
        }
        unsettled = (now != *current).then_some(now);
    }
}
