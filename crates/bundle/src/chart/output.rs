//! The objects that `helm template` printed.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use olm_api::revision::Occasion;
use olm_fbc::Limits;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Generated;
use crate::fields::{items, name, set, text};
use crate::hooks::{self, Timing};
use crate::load::Reader;
use crate::object::{group, merge_duplicates};
use crate::plain::{Scopes, is_bare_home};
use crate::{InvalidBundle, Object, Origin, PlainManifests, Rendered, is_built_in};

/// Helm prints this before each document, and then the path of its template.
const SEPARATOR: &str = "---\n# Source: ";
/// Maps of strings, in which Go reads a null as an empty one.
const STRING_MAPS: [&str; 7] =
    ["annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "stringData"];

/// Two renderings of one chart.
pub struct Output {
    first: PlainManifests,
    /// The objects of the second that differ, each with the place of its like in the first.
    twins: Vec<(usize, Object)>,
    /// The bytes of memory that the documents take.
    pub parsed_size: usize,
}

impl Output {
    /// `second` may lack the files under `crds/`, which are no templates.
    pub fn read(first: &[u8], second: &[u8], limits: Limits) -> Result<Self, InvalidBundle> {
        let (first, second) = (String::from_utf8_lossy(first), String::from_utf8_lossy(second));
        let [firsts, seconds] = [&first, &second].map(|text| sections(text).collect::<HashSet<_>>());
        let mut reader = Reader::new(limits);
        let (mut manifests, mut others) = <(PlainManifests, PlainManifests)>::default();
        let mut unlike = Vec::new();
        for section in sections(&first) {
            let start = manifests.objects.len();
            add(section, &mut reader, &mut manifests);
            if !seconds.contains(&section) {
                unlike.extend(start..manifests.objects.len());
            }
        }
        sections(&second).filter(|it| !firsts.contains(it)).for_each(|it| add(it, &mut reader, &mut others));
        let twins = pair(&manifests.objects, unlike, others.objects);
        let parsed_size = reader.finish()?;
        if manifests.objects.is_empty() && manifests.findings.errors.is_empty() {
            let finding = Origin::file("templates").finding("with these values, they make no object");
            manifests.findings.errors.push(finding);
        }
        match manifests.findings.errors.is_empty() {
            true => Ok(Self { first: manifests, twins, parsed_size }),
            false => Err(InvalidBundle(manifests.findings)),
        }
    }

    /// The API versions and kinds that the files under `crds/` bring. Helm installs those before it renders.
    pub fn brought_apis(&self) -> impl Iterator<Item = (String, &str)> {
        let is_early = |it: &&Object| {
            it.origin()
                .is_some_and(|origin| origin.file.contains("/crds/") && !origin.file.contains("/templates/"))
        };
        self.first.objects.iter().filter(is_early).map(|crd| &crd["spec"]).flat_map(|spec| {
            let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
            served.map(|it| {
                (format!("{}/{}", text(&spec["group"]), text(&it["name"])), text(&spec["names"]["kind"]))
            })
        })
    }

    /// Each object once, in its namespace, and what is generated in them.
    pub fn place(
        self,
        namespace: &str,
        occasion: Occasion,
        is_namespaced: impl Fn(&Object) -> bool,
    ) -> (Rendered, Generated) {
        let (PlainManifests { mut objects, findings, .. }, mut twins) = (self.first, self.twins);
        let (scopes, mut left_out) = (Scopes::of(&objects), findings.left_out);
        for object in objects.iter_mut().chain(twins.iter_mut().map(|(_, twin)| twin)) {
            scopes.place(object, namespace, &is_namespaced);
        }
        let generated = Generated::between(twins.iter().map(|(place, twin)| (&objects[*place], twin)));
        objects.retain(|object| !is_bare_home(object, namespace));
        let objects = merge_duplicates(choose_among_hooks(objects, occasion), &mut left_out);
        (Rendered { objects, left_out, declarations: Default::default() }, generated)
    }
}

/// Each template's path, with one of its documents.
fn sections(output: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = output.match_indices(SEPARATOR).map(|(at, _)| at);
    let starts = starts.filter(|at| *at == 0 || output.as_bytes()[at - 1] == b'\n');
    let sections = starts.chain([output.len()]).tuple_windows();
    sections.filter_map(|(start, end)| output[start + SEPARATOR.len()..end].split_once('\n'))
}

fn add((path, text): (&str, &str), reader: &mut Reader, manifests: &mut PlainManifests) {
    match reader.documents(path, text.as_bytes()) {
        // A line of the output is none of the template.
        Ok(documents) => {
            documents.into_iter().for_each(|(_, it)| manifests.add(Origin::file(path), mended(it, path)))
        }
        Err(finding) => manifests.findings.errors.push(finding),
    }
}

/// Objects are paired by name or, where that is generated too, by their order in their template.
fn pair(firsts: &[Object], unlike: Vec<usize>, seconds: Vec<Object>) -> Vec<(usize, Object)> {
    let file = |object: &Object| object.origin().map(|origin| origin.file.clone()).unwrap_or_default();
    let mut named = unlike.into_iter().rev().into_group_map_by(|it| firsts[*it].identity());
    let (mut twins, mut strays) = (Vec::new(), Vec::new());
    for second in seconds {
        match named.get_mut(&second.identity()).and_then(Vec::pop) {
            Some(place) => twins.push((place, second)),
            None => strays.push(second),
        }
    }
    let key = |object: &Object| (file(object), object.kind().to_owned());
    let mut left = named.into_values().flatten().sorted().rev().into_group_map_by(|it| key(&firsts[*it]));
    twins.extend(strays.into_iter().filter_map(|it| Some((left.get_mut(&key(&it))?.pop()?, it))));
    twins
}

/// Does what a create would, and an apply doesn't.
fn mended(mut object: Value, path: &str) -> Value {
    let prefix = text(&object["metadata"]["generateName"]);
    if name(&object).is_empty() && !prefix.is_empty() {
        let suffix = Sha256::digest(path)[..2].iter().map(|byte| format!("{byte:02x}")).join("");
        let name = format!("{prefix}{suffix}");
        set(&mut object, &["metadata"], "name", name);
    }
    // Only its CRD tells which nulls of a custom resource mean something.
    if is_built_in(group(&object)) && object["kind"] != "List" {
        remove_nulls(&mut object, "");
    } else if let Some(metadata) = object.get_mut("metadata") {
        remove_nulls(metadata, "");
    }
    object
}

fn remove_nulls(value: &mut Value, name: &str) {
    match value {
        Value::Object(map)
            if STRING_MAPS.contains(&name) && map.values().all(|it| it.is_null() || it.is_string()) =>
        {
            map.values_mut().filter(|it| it.is_null()).for_each(|it| *it = "".into());
        }
        // In a CRD, `enum` and `default` may hold nulls on purpose.
        Value::Object(map) if name != "openAPIV3Schema" => map.retain(|name, value| {
            remove_nulls(value, name);
            !value.is_null()
        }),
        Value::Array(list) => list.retain_mut(|item| {
            if item.is_null() && ["args", "command", "apiGroups"].contains(&name) {
                *item = "".into();
            }
            remove_nulls(item, "");
            !item.is_null()
        }),
        _ => {}
    }
}

/// Helm lets hooks for different events share a name, with each other and with an ordinary object. That one is
/// applied in the hook's place, and stays. Otherwise the hook that this revision runs is taken.
fn choose_among_hooks(objects: Vec<Object>, occasion: Occasion) -> Vec<Object> {
    let (hooks, mut chosen): (Vec<_>, Vec<_>) = objects.into_iter().partition(|it| hooks::is_hook(it));
    let mut places: HashMap<_, _> = chosen.iter().enumerate().map(|(at, it)| (it.identity(), at)).collect();
    let ordinary = chosen.len();
    for hook in hooks {
        let (place, is_due) =
            (*places.entry(hook.identity()).or_insert(chosen.len()), hooks::timing(&hook, occasion));
        match chosen.get_mut(place) {
            None => chosen.push(hook),
            Some(earlier) if place >= ordinary && is_due != Timing::Never => *earlier = hook,
            Some(object)
                if place < ordinary && !hooks::is_run(object) && hooks::earliest(&hook) == Timing::Before =>
            {
                object.annotate(hooks::EVENTS, "pre-install,pre-upgrade");
            }
            Some(_) => {}
        }
    }
    chosen
}
