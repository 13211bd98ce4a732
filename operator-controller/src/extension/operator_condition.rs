//! Reads an operator's `Upgradeable` condition from OLM v0's OperatorCondition API.

use std::sync::Arc;

use olm_api::keys;
use serde_json::Value;

use super::{Stop, Subject};
use crate::cluster::Kind;
use crate::cluster::apis::Survey;

pub const KIND: &str = "OperatorCondition";

/// The digest of the object when it was last read.
#[derive(Default)]
pub struct Memory(Option<u64>);

pub fn kind(apis: &Survey) -> Option<&Arc<Kind>> {
    apis.kind("operators.coreos.com/v2", KIND)
}

/// Tells the roster whether the installed operator refuses upgrades.
pub(super) async fn observe(subject: &Subject<'_>, memory: &mut Memory) -> Result<(), Stop> {
    let context = subject.context;
    let mut oldest = None;
    if let Some(kind) = kind(&context.apis.current()) {
        let mirror = context.live.of(kind);
        mirror.listed().await;
        // During an upgrade there is one for each version.
        let seen = mirror
            .group(subject.name)
            .into_iter()
            .min_by_key(|seen| seen.mark(keys::REVISION)?.parse::<i64>().ok());
        oldest = seen.map(|seen| (kind.object_of(&seen.metadata), seen.digest));
    }
    let digest = oldest.as_ref().map(|(_, digest)| *digest);
    if memory.0 == digest {
        return Ok(());
    }
    let object = match oldest {
        Some((target, _)) => context.cluster.get::<Value>(&target).await?,
        None => None,
    };
    let mut refusals = context.roster.refusals.lock();
    match object.as_ref().and_then(refusal) {
        Some(message) => refusals.insert(subject.name.to_owned(), message),
        None => refusals.remove(subject.name),
    };
    memory.0 = digest;
    Ok(())
}

/// An admin's override wins over what the operator wrote.
fn refusal(object: &Value) -> Option<String> {
    let lists = [&object["spec"]["overrides"], &object["spec"]["conditions"]];
    let condition =
        lists.into_iter().filter_map(Value::as_array).flatten().find(|c| c["type"] == "Upgradeable")?;
    let words = ["message", "reason"]
        .into_iter()
        .filter_map(|field| condition[field].as_str())
        .find(|text| !text.is_empty());
    (condition["status"] == "False").then(|| words.unwrap_or("no reason given").to_owned())
}
