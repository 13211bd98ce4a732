//! What a chart makes up at each rendering, and how that keeps its value.
//!
//! Whatever differs between two renderings is generated. One value may be in many places, and is known there by
//! the [`Pair`] of texts that it has in the two. Each pair is given the value that the cluster has in any of its places.

mod certificates;
mod hashes;
mod pieces;
mod spots;

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use jiff::Timestamp;
use olm_api::keys;
use serde_json::Value;

use self::spots::Spot;
use super::is_notes;
use crate::fields::{entries, text};
use crate::{ConfigError, Object, hooks};

/// Each is looked for in every field that differs.
const MOST_PAIRS: usize = 1000;
/// A shorter text may be part of another by chance.
const DISTINCT_LENGTH: usize = 6;

/// An object's group, kind, namespace and name.
pub type Identity = [String; 4];

/// The generated fields of a chart's objects.
#[derive(Debug, Default)]
pub struct Generated(Vec<Spot>);

/// What there was before this rendering.
#[derive(Default)]
pub struct Before {
    /// The objects in the cluster.
    pub live: HashMap<Identity, Value>,
    /// The objects as the installed revision ships them or, failing that, another.
    pub shipped: HashMap<Identity, Value>,
}

/// One generated value.
struct Pair {
    /// In each rendering.
    texts: [String; 2],
    /// What it was before, if it is to stay that.
    earlier: Option<String>,
}

/// Whether an object holds a generated value, which nothing could make again.
pub fn is_generated(object: &Value) -> bool {
    !object["metadata"]["annotations"][keys::GENERATED].is_null()
}

impl Generated {
    pub(super) fn between<'a>(twins: impl Iterator<Item = (&'a Object, &'a Object)>) -> Self {
        let mut spots = Vec::new();
        twins.for_each(|(first, second)| spots::find(first, second, &mut spots));
        // A password's own key has the last word on it, and the longer texts that hold it come later.
        spots.sort_by_key(|it| (!it.is_name(), !it.is_key(), it.object[1] != "Secret", it.texts[0].len()));
        Self(spots)
    }

    /// The objects whose earlier state counts.
    pub fn concerns<'a>(&self, objects: &'a [Object]) -> Vec<&'a Object> {
        let own: HashSet<_> = self.0.iter().map(|spot| &spot.object).collect();
        let summed: HashSet<_> = self.0.iter().filter(|it| it.is_checksum()).map(|it| &it.object).collect();
        let workloads = objects.iter().filter(|it| summed.contains(&it.identity()));
        let used: HashSet<_> = workloads.flat_map(used_by).collect();
        objects.iter().filter(|it| own.contains(&it.identity()) || used.contains(&it.identity())).collect()
    }

    /// Gives each generated value what it was before, and tells when a certificate is next due. Blocks.
    pub fn keep(
        &self,
        objects: &mut [Object],
        before: &Before,
        values: &Value,
        now: Timestamp,
    ) -> Result<Option<Timestamp>, ConfigError> {
        let places: HashMap<_, _> = objects.iter().enumerate().map(|(at, it)| (it.identity(), at)).collect();
        let placed = self.0.iter().filter_map(|spot| Some((spot, *places.get(&spot.object)?)));
        let (checksums, spots): (Vec<_>, Vec<_>) = placed.partition(|(spot, _)| spot.is_checksum());
        let mut pairs = Vec::new();
        for (spot, _) in spots.iter().filter(|(_, at)| !is_notes(&objects[*at])) {
            learn(spot, before, &mut pairs)?;
        }
        let due = certificates::renew(&mut pairs, now);
        hashes::follow_passwords(&mut pairs, values);
        for (spot, at) in spots {
            let object = &mut objects[at];
            let own = before.states(spot).find(|it| stays_as_it_is(spot, it)).and_then(|it| spot.raw_in(it));
            spot.write(object, own.unwrap_or_else(|| spot.raw_of(filled(spot, &pairs))));
            let is_lasting = !is_notes(object) && !hooks::goes_after_success(object);
            if spot.is_key() && is_lasting && !is_reordered(spot) {
                object.annotate(keys::GENERATED, "true");
            }
        }
        for (spot, at) in checksums {
            // The pods run as the installed revision has them, whatever a later one has written since.
            let states =
                if before.shipped.contains_key(&spot.object) { &before.shipped } else { &before.live };
            let is_unchanged = |used: Identity| {
                places
                    .get(&used)
                    .is_none_or(|at| states.get(&used).map(keys_of) == Some(keys_of(&objects[*at])))
            };
            let earlier = states.get(&spot.object).and_then(|it| spot.raw_in(it));
            let earlier = earlier.filter(|_| used_by(&objects[at]).into_iter().all(is_unchanged));
            spot.write(&mut objects[at], earlier.unwrap_or_else(|| spot.raw_of(filled(spot, &pairs))));
        }
        Ok(due)
    }
}

impl Before {
    fn states(&self, spot: &Spot) -> impl Iterator<Item = &Value> {
        [&self.live, &self.shipped].into_iter().filter_map(|states| states.get(&spot.object))
    }
}

impl Pair {
    fn value(&self) -> &str {
        self.earlier.as_deref().unwrap_or(&self.texts[0])
    }
}

/// Adds the pairs of a field, with what they were there.
fn learn(spot: &Spot, before: &Before, pairs: &mut Vec<Pair>) -> Result<(), ConfigError> {
    let texts = substituted(spot, pairs.iter().filter(|pair| pair.earlier.is_some()));
    let (sides, earlier) = ([&*texts[0], &*texts[1]], before.states(spot).find_map(|it| spot.text_in(it)));
    let found = if is_reordered(spot) { Vec::new() } else { pieces(spot, sides) };
    if pairs.len() + found.len() > MOST_PAIRS {
        return Err(format!("the chart generates more than {MOST_PAIRS} values").into());
    }
    let earlier = match &earlier {
        // An object with a generated name is a new one each time, and what refers to it must follow.
        _ if spot.is_name() => vec![Some(sides[0])],
        Some(earlier) if is_whole(spot) && texts == spot.texts => vec![Some(earlier.as_str())],
        Some(earlier) => pieces::counterparts(sides[0], &found, earlier),
        None => vec![None; found.len()],
    };
    for (piece, earlier) in found.into_iter().zip(earlier) {
        let (texts, earlier) =
            ([0, 1].map(|side| sides[side][piece[side].clone()].to_owned()), earlier.map(Into::into));
        match pairs.iter_mut().find(|pair| pair.texts == texts) {
            Some(known) => known.earlier = known.earlier.take().or(earlier),
            None => pairs.push(Pair { texts, earlier }),
        }
    }
    Ok(())
}

/// The text of a field, with the value of each pair.
fn filled(spot: &Spot, pairs: &[Pair]) -> String {
    let texts = substituted(spot, pairs.iter().filter(|pair| pair.earlier.is_some()));
    let (sides, mut text) = ([&*texts[0], &*texts[1]], texts[0].clone());
    for piece in pieces(spot, sides).into_iter().rev() {
        let pair =
            pairs.iter().find(|pair| pair.texts == [0, 1].map(|side| &sides[side][piece[side].clone()]));
        pair.inspect(|pair| text.replace_range(piece[0].clone(), pair.value()));
    }
    text
}

fn pieces(spot: &Spot, texts: [&str; 2]) -> Vec<pieces::Piece> {
    match texts == spot.texts && (spot.is_name() || is_whole(spot)) {
        true => vec![texts.map(|text| 0..text.len())],
        false => pieces::between(texts),
    }
}

/// Both texts of a field, with the values of the pairs that are somewhere in it, plainly or in base64.
fn substituted<'a>(spot: &Spot, pairs: impl Iterator<Item = &'a Pair>) -> [String; 2] {
    let mut texts = spot.texts.clone();
    let distinct = pairs.filter(|pair| pair.texts.iter().all(|text| text.len() >= DISTINCT_LENGTH));
    for pair in distinct.sorted_by_key(|pair| std::cmp::Reverse(pair.texts[0].len())) {
        let plain = [&*pair.texts[0], &pair.texts[1], pair.value()];
        for [first, second, value] in [plain.map(str::to_owned), plain.map(|it| BASE64_STANDARD.encode(it))] {
            if texts[0].contains(&first) && texts[1].contains(&second) {
                texts = [texts[0].replace(&first, &value), texts[1].replace(&second, &value)];
            }
        }
    }
    texts
}

/// Whether a field keeps what it has in this state, whatever its pairs are elsewhere. A stored password does, and
/// so does a text of which only the order is left to chance.
fn stays_as_it_is(spot: &Spot, state: &Value) -> bool {
    match spot.text_in(state) {
        Some(text) if is_reordered(spot) => pieces::is_reordered([&text, &spot.texts[0]]),
        _ => {
            spot.is_key() && is_whole(spot) && spot.raw_in(state).is_some() && !hashes::is_in(&spot.texts[0])
        }
    }
}

fn is_whole(spot: &Spot) -> bool {
    let texts = [&*spot.texts[0], &spot.texts[1]];
    !is_reordered(spot) && pieces::is_whole(texts[0], &pieces::between(texts))
}

fn is_reordered(spot: &Spot) -> bool {
    pieces::is_reordered([&spot.texts[0], &spot.texts[1]])
}

/// The Secrets and ConfigMaps that a workload names.
fn used_by(workload: &Object) -> Vec<Identity> {
    fn visit<'a>(value: &'a Value, kind: Option<&'static str>, found: &mut Vec<(&'static str, &'a str)>) {
        let kind_of = |key: &str| {
            ["Secret", "ConfigMap"].into_iter().find(|it| key.to_lowercase().contains(&it.to_lowercase()))
        };
        match value {
            Value::Object(map) => map
                .iter()
                .for_each(|(key, it)| visit(it, kind_of(key).or(kind.filter(|_| key == "name")), found)),
            Value::Array(list) => list.iter().for_each(|item| visit(item, kind, found)),
            Value::String(name) => found.extend(kind.map(|kind| (kind, name.as_str()))),
            _ => {}
        }
    }
    let (mut found, namespace) = (Vec::new(), workload.namespace().unwrap_or_default());
    visit(&workload["spec"], None, &mut found);
    found.into_iter().map(|(kind, name)| ["", kind, namespace, name].map(str::to_owned)).collect()
}

/// The keys of a Secret or a ConfigMap, as the API server stores them.
fn keys_of(object: &Value) -> HashMap<String, String> {
    let stored = ["data", "binaryData"].into_iter().flat_map(|map| entries(&object[map]));
    let plain =
        entries(&object["stringData"]).map(|(key, it)| (key.clone(), BASE64_STANDARD.encode(text(it))));
    stored.map(|(key, value)| (key.clone(), text(value).to_owned())).chain(plain).collect()
}
