//! Makes the same catalog every time, with the proportions of a large public one.
//!
//! Most of its bytes are indented descriptors, some packages embed their manifests in base64, sizes are
//! skewed with one package far larger than the rest, and gzip shrinks it about tenfold.

use base64::prelude::{BASE64_STANDARD, Engine};
use olm_e2e::{Value, json};

/// Stands for the version in a package's one rendered bundle.
const VERSION: &str = "0.0.0-template";
const WORDS: &str = "the of a to for and in is with cluster operator resource storage replica secret volume backup \
    service network policy image container node label config status manages specifies when if set default each \
    optional maximum number name namespace port address certificate timeout enabled used by this that must be";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Yaml,
}

/// Each file's path and text. At scale 1 they come to about 160 MB of JSON or 13 MB of YAML.
pub fn files(format: Format, scale: u32) -> impl Iterator<Item = (String, String)> {
    let (packages, extension) = if format == Format::Json { (210, "json") } else { (34, "yaml") };
    (0..packages * scale).map(move |number| {
        let name = format!("operator-{number:05}");
        let mut random = Random(u64::from(number));
        let (bundles, descriptors) = match number % 210 {
            200 if format == Format::Json => (120, 820),
            rank if rank % 10 == 0 => (40, 70),
            _ => (8 + random.below(32), 3 + random.below(14)),
        };
        let package = Package::new(&name, random, descriptors, number % 8 == 3);
        (format!("{name}/catalog.{extension}"), package.render(format, bundles))
    })
}

/// Each file's path and text for 400 bundle folders: about 140 MB of YAML, most of it CRDs.
pub fn bundles() -> impl Iterator<Item = (String, String)> {
    (0..400).flat_map(|number| {
        let (name, version) = (format!("operator-{:05}", number / 2), format!("1.{}.0", number % 2));
        let mut random = Random(number / 2);
        let mut bundle = olm_e2e::Bundle::new(&name, &version).csv_spec(metadata(&mut random, 30));
        let depth = if number % 10 < 2 { 4 } else { 3 };
        bundle = bundle.widget_schema(schema(&mut random, depth));
        let annotations = json!({"annotations": {"operators.operatorframework.io.bundle.package.v1": name}});
        let files = [
            ("metadata/annotations", annotations),
            ("manifests/csv", bundle.csv),
            ("manifests/crd", bundle.crd),
        ];
        files.map(|(file, value)| (format!("{name}/{version}/{file}.yaml"), yaml_text(&value, "\n") + "\n"))
    })
}

fn schema(random: &mut Random, depth: usize) -> Value {
    let mut node =
        json!({"description": random.words(13), "type": if depth == 0 { "string" } else { "object" }});
    for index in 0..if depth == 0 { 0 } else { 7 } {
        node["properties"][format!("{}{index}", random.words(1))] = schema(random, depth - 1);
    }
    node
}

struct Package {
    name: String,
    header: Value,
    bundle: Value,
}

impl Package {
    fn new(name: &str, mut random: Random, descriptors: usize, embeds: bool) -> Self {
        let icon: Vec<u8> = (0..2000 + random.below(16_000)).map(|_| random.below(256) as u8).collect();
        let icon = json!({"base64data": BASE64_STANDARD.encode(icon), "mediatype": "image/png"});
        let header = json!({"schema": "olm.package", "name": name, "defaultChannel": "stable", "icon": icon});

        let api = json!({"group": format!("{name}.example.com"), "kind": "Widget", "version": "v1"});
        let mut properties = vec![
            json!({"type": "olm.gvk", "value": api}),
            json!({"type": "olm.package", "value": {"packageName": name, "version": VERSION}}),
        ];
        let metadata = metadata(&mut random, descriptors);
        if embeds {
            let schema = self::metadata(&mut random, 12 * descriptors);
            let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": schema});
            let csv = json!({"kind": "ClusterServiceVersion", "spec": metadata});
            let data = [crd, csv].map(|object| BASE64_STANDARD.encode(object.to_string()));
            properties.extend(data.map(|data| json!({"type": "olm.bundle.object", "value": {"data": data}})));
        } else {
            properties.push(json!({"type": "olm.csv.metadata", "value": metadata}));
        }
        let image = format!("registry.example.com/{name}:{VERSION}");
        let bundle = json!({
            "schema": "olm.bundle", "name": format!("{name}.v{VERSION}"), "package": name, "image": image,
            "properties": properties, "relatedImages": [{"name": "operator", "image": image}],
        });
        Self { name: name.into(), header, bundle }
    }

    fn render(&self, format: Format, bundles: usize) -> String {
        let name = &self.name;
        let entry = |minor: usize| match minor {
            0 => json!({"name": format!("{name}.v1.0.0")}),
            _ => {
                json!({"name": format!("{name}.v1.{minor}.0"), "replaces": format!("{name}.v1.{}.0", minor - 1)})
            }
        };
        let entries: Value = (0..bundles).map(entry).collect();
        let channel = json!({"schema": "olm.channel", "name": "stable", "package": name, "entries": entries});
        let [header, channel, bundle] = [&self.header, &channel, &self.bundle].map(|blob| match format {
            Format::Json => json_text(blob, "\n") + "\n",
            Format::Yaml => format!("---{}\n", yaml_text(blob, "\n")),
        });
        let parts: Vec<&str> = bundle.split(VERSION).collect();
        (0..bundles).fold(header + &channel, |file, minor| file + &parts.join(&format!("1.{minor}.0")))
    }
}

fn metadata(random: &mut Random, descriptors: usize) -> Value {
    let phrases: Vec<String> = (0..12).map(|_| random.words(7)).collect();
    let descriptor = |_| {
        let (title, phrase) = (random.words(3), &phrases[random.below(phrases.len())]);
        json!({
            "path": format!("spec.{}", title.replace(' ', ".")),
            "displayName": format!("Spec {title}"),
            "description": format!("{phrase} {}, such as {:x}.", random.words(14), random.below(1 << 30)),
            "x-descriptors": ["urn:alm:descriptor:com.tectonic.ui:advanced"],
        })
    };
    let descriptors: Value = (0..descriptors).map(descriptor).collect();
    json!({
        "annotations": {"categories": "Database", "description": random.words(9)},
        "crdDescriptions": {"owned": [{"kind": "Widget", "version": "v1", "specDescriptors": descriptors}]},
        "description": (0..20).map(|_| random.words(12) + ".\n").collect::<String>(),
        "displayName": random.words(2),
        "installModes": [{"type": "AllNamespaces", "supported": true}],
        "provider": {"name": "Example"},
    })
}

/// Indented by four, as `opm` does, and with keys out of order, so that the reader has to sort them.
fn json_text(value: &Value, line_start: &str) -> String {
    let inner = format!("{line_start}    ");
    let ([open, close], lines): (_, Vec<_>) = match value {
        Value::Array(items) => (['[', ']'], items.iter().map(|item| json_text(item, &inner)).collect()),
        Value::Object(members) => {
            let members =
                members.iter().rev().map(|(key, value)| format!("{key:?}: {}", json_text(value, &inner)));
            (['{', '}'], members.collect())
        }
        scalar => return scalar.to_string(),
    };
    format!("{open}{inner}{}{line_start}{close}", lines.join(&format!(",{inner}")))
}

/// No string here needs quotes.
fn yaml_text(value: &Value, line_start: &str) -> String {
    let inner = format!("{line_start}  ");
    match value {
        Value::Array(items) => items
            .iter()
            .map(|item| format!("{line_start}- {}", yaml_text(item, &inner).trim_start()))
            .collect(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| format!("{line_start}{key}:{}", yaml_text(value, &inner)))
            .collect(),
        Value::String(text) if text.contains('\n') => {
            format!(" |{line_start}{}", text.trim_end().replace('\n', line_start))
        }
        Value::String(text) if !text.is_empty() => format!(" {text}"),
        scalar => format!(" {scalar}"),
    }
}

/// A linear congruential generator, so that the catalog never changes with a dependency.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn words(&mut self, count: usize) -> String {
        static SPLIT: std::sync::LazyLock<Vec<&str>> =
            std::sync::LazyLock::new(|| WORDS.split(' ').collect());
        (0..count).map(|_| SPLIT[self.below(SPLIT.len())]).collect::<Vec<_>>().join(" ")
    }
}
