//! The `resolve` view: a blob without the parts that resolution never reads.

use serde_json::value::RawValue;

use crate::decode::Members;
use crate::model::Csv;
use crate::{Property, schema};

/// The members of `olm.csv.metadata` that [`Prerequisites`](crate::Prerequisites) reads, sorted.
const PREREQUISITES: [&str; 3] = ["installModes", "minKubeVersion", "nativeAPIs"];

/// Appends the `resolve` view of one canonical line to `out`.
///
/// A package loses its icon and description. A bundle loses its related images, its embedded objects
/// and the descriptive part of its metadata, but keeps its prerequisites, from whichever of the two has
/// them, and all other properties, which CEL constraints may read. Blobs of unknown schemas are left out.
pub fn resolve_view(line: &[u8], out: &mut Vec<u8>) {
    let Ok(blob) = serde_json::from_slice::<Members>(line) else { return out.extend_from_slice(line) };
    let schema = blob.text("schema");
    let unread: &[&str] = match schema.as_str() {
        schema::PACKAGE => &["description", "icon"],
        schema::BUNDLE => &["relatedImages"],
        schema::CHANNEL | schema::DEPRECATIONS => &[],
        _ => return,
    };
    let properties = blob.get("properties").filter(|_| schema == schema::BUNDLE).and_then(slim_properties);
    let members = blob.0.iter().filter(|(key, _)| !unread.iter().any(|name| name.eq_ignore_ascii_case(key)));
    let slim = object(members.map(|(key, value)| match &properties {
        Some(properties) if key.eq_ignore_ascii_case("properties") => (key.as_ref(), properties.as_str()),
        _ => (key.as_ref(), value.get()),
    }));
    out.extend_from_slice(slim.as_bytes());
    out.push(b'\n');
}

/// `None` if they are malformed, so that the client gets them as they are and reports why.
fn slim_properties(properties: &RawValue) -> Option<String> {
    let properties: Vec<Members> = serde_json::from_str(properties.get()).ok()?;
    let kinds: Vec<String> = properties.iter().map(|property| property.text("type")).collect();
    let typed = || kinds.iter().map(String::as_str).zip(&properties);

    let mut kept: Vec<String> = typed()
        .filter(|(kind, _)| ![Property::BUNDLE_OBJECT, Property::CSV_METADATA].contains(kind))
        .map(|(_, property)| object(property.0.iter().map(|(key, value)| (key.as_ref(), value.get()))))
        .collect();
    let csv = Csv::among(typed().filter_map(|(kind, property)| Some((kind, property.get("value")?))));
    if let Some(spec) = csv.as_ref().and_then(Csv::spec).and_then(Members::of) {
        let value = object(PREREQUISITES.into_iter().filter_map(|key| Some((key, spec.get(key)?.get()))));
        // An embedded CSV may be indented, and a line break in JSON is only ever white space.
        let value = value.replace(['\n', '\r'], "");
        kept.push(format!(r#"{{"type":"{}","value":{value}}}"#, Property::CSV_METADATA));
    }
    Some(format!("[{}]", kept.join(",")))
}

/// Writes an object from keys and the JSON text of their values.
fn object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let members: Vec<_> =
        members.map(|(key, value)| format!("{}:{value}", serde_json::Value::from(key))).collect();
    format!("{{{}}}", members.join(","))
}
