//! Installs large operators all at once: generated ones, or the largest among real bundle folders.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use olm_e2e::{Bundle, Image, Layer, Value, World, json};
use olm_image::Limits;

use super::{apply_copies, await_quiet, cpu, until_ready};
use crate::bench::report::{Goal, Report, megabytes, timed};
use crate::bench::subdirectories;

const OPERATORS: usize = 25;

struct Operator {
    package: String,
    image: Image,
    bytes: usize,
}

pub fn run(folders: Option<&Path>, report: &mut Report) -> Result<()> {
    let operators = folders.map_or_else(|| Ok((0..OPERATORS).map(generated).collect()), largest)?;
    ensure!(!operators.is_empty(), "no bundle there installs by itself, for all namespaces");
    let size = megabytes(operators.iter().map(|operator| operator.bytes).sum());
    eprintln!("Installing {} large operators, {size} in all", operators.len());
    let world = World::private();
    let spec = |Operator { package, image, .. }: &Operator| {
        let image = json!({"ref": world.registry.push(&format!("bundles/{package}:1"), image).pinned});
        json!({"source": {"sourceType": "Bundle", "catalog": null, "bundle": {"packageName": package, "image": image}}})
    };
    let specs: Vec<_> = operators.iter().map(|operator| (&operator.package, spec(operator))).collect();

    let cpu_before = cpu(&world)?;
    let install = timed(|| {
        let paths: Vec<_> =
            specs.into_iter().map(|(package, spec)| world.install("", package, spec)).collect();
        until_ready(&world, &paths);
        Ok(())
    })?;
    await_quiet(&world)?;
    sleep(Duration::from_secs(10));
    let controller = world.controller();
    let (cpu, peak, idle) = (cpu(&world)? - cpu_before, controller.peak_bytes(), controller.resident_bytes());
    controller.restart();
    await_quiet(&world)?;
    let restarted = controller.peak_bytes();
    controller.kill();
    let yardstick = ("`kubectl apply` of their CRDs", apply_copies(&world, "crd")?);

    report.time(
        &format!("Install {} large operators, {size}", operators.len()),
        install,
        yardstick,
        Goal::AtMost(1.3),
    );
    report.time("Controller CPU for that", cpu, yardstick, Goal::AtMost(0.1));
    report.memory("Peak memory", peak, Goal::AtMost(96.0));
    report.memory("Memory when idle", idle, Goal::AtMost(48.0));
    report.memory("Peak memory after a restart", restarted, Goal::AtMost(64.0));
    Ok(())
}

/// Large operators are mostly the schemas of their CRDs, which repeat Kubernetes' own types with all their prose.
fn generated(number: usize) -> Operator {
    fn schema(depth: u32) -> Value {
        let description = "Says what this field is for, and what happens if it is left out. ".repeat(3);
        let properties: serde_json::Map<_, _> =
            (0..8).filter(|_| depth > 0).map(|n| (format!("field{n}"), schema(depth - 1))).collect();
        match depth {
            0 => json!({"type": "string", "description": description}),
            _ => json!({"type": "object", "description": description, "properties": properties}),
        }
    }
    let bundle = Bundle::new(&format!("large{number}"), "1.0.0").widget_schema(schema(4));
    Operator { bytes: bundle.crd.to_string().len(), image: bundle.image(), package: bundle.package }
}

/// The largest that watch all namespaces, need no other operator, and have no object's name in common.
fn largest(root: &Path) -> Result<Vec<Operator>> {
    let mut folders = Vec::new();
    for package in subdirectories(root)? {
        for folder in subdirectories(&package)? {
            let files = fs::read_dir(folder.join("manifests"))?.flatten().flat_map(|file| file.metadata());
            folders.push((files.map(|file| file.len()).sum::<u64>(), folder));
        }
    }
    folders.sort();
    let (mut chosen, mut taken) = (Vec::new(), HashSet::new());
    while chosen.len() < OPERATORS
        && let Some((bytes, folder)) = folders.pop()
    {
        let layer =
            ["manifests", "metadata"].iter().fold(Layer::new(), |layer, it| layer.tree(it, &folder.join(it)));
        let Ok(bundle) = olm_bundle::Bundle::load(olm_image::unpack_files(layer.tar(), Limits::default())?)
        else {
            continue;
        };
        let needs_others = bundle
            .blob("")
            .properties
            .iter()
            .any(|it| it.kind.ends_with(".required") || it.kind == "olm.constraint");
        let options = olm_bundle::Options { namespace: bundle.package().into(), ..Default::default() };
        let Ok(rendered) = olm_bundle::render(&bundle, &options) else { continue };
        let cluster_wide = rendered.objects.iter().filter(|object| object.namespace().is_none());
        let names: HashSet<_> =
            cluster_wide.map(ToString::to_string).chain([options.namespace.clone()]).collect();
        if !needs_others && names.is_disjoint(&taken) {
            taken.extend(names);
            chosen.push(Operator {
                package: options.namespace,
                image: Image::new([layer]),
                bytes: bytes.try_into()?,
            });
        }
    }
    Ok(chosen)
}
