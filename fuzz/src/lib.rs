//! What must hold for any file, whether it is JSON or YAML.

use std::io::{self, Read};

use olm_fbc::{Blob, Icon, Limits, Package, SummaryBuilder, blobs, documents, resolve_view};
use serde_json::Value;

/// Small, so that the fuzzer reaches them.
pub const LIMITS: Limits = Limits { blob_bytes: 1 << 14, nesting: 32, parsed_bytes: 1 << 24 };

/// Reads a file in every way that the crate can, and compares the results.
pub fn check_file(file: &[u8]) {
    let whole = read(file);
    assert_eq!(read(Trickle(file)), whole, "the size of reads changed the result");
    let Ok(blobs) = whole else { return };
    // Values share one allowance for aliases, where blobs have one each.
    if let Ok(values) = documents(file, LIMITS) {
        assert_eq!(values.len(), blobs.len());
        for ((line, value), blob) in values.into_iter().zip(&blobs) {
            assert_eq!(line, blob.line);
            assert_eq!(
                as_floats(value),
                as_floats(serde_json::from_slice(&blob.json).expect("a line is JSON"))
            );
        }
    }
    blobs.iter().for_each(check_blob);
}

/// Go reads every number as a float64.
pub fn as_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(as_floats).collect(),
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, as_floats(value))).collect(),
        other => other,
    }
}

fn check_blob(blob: &Blob) {
    let again = blobs(&blob.json[..], Limits::default()).next().expect("a line is a blob");
    assert_eq!(again.expect("a line is valid").json, blob.json, "a canonical line is its own canonical form");

    let mut view = Vec::new();
    resolve_view(&blob.json, &mut view);
    assert!(view.iter().filter(|&&byte| byte == b'\n').count() <= 1);
    let [full, slim] =
        [&blob.json, &view].map(|line| Package::from_lines(blob.owner(), line).expect("it is JSON"));
    for (full, slim) in full.bundles.iter().zip(&slim.bundles) {
        assert_eq!(full.version(), slim.version());
        assert_eq!(full.constraints(), slim.constraints());
        assert_eq!(full.provided_apis(), slim.provided_apis());
    }
    let mut summary = SummaryBuilder::new(blob.owner());
    summary.add(&blob.json);
    assert_eq!(summary.finish().name, blob.owner());
    if let Some(Ok(image)) = Icon::of_package(&blob.json).map(|icon| icon.decode()) {
        assert!(image.bytes.len() < blob.json.len());
    }
}

fn read(source: impl Read) -> Result<Vec<Blob>, String> {
    blobs(source, LIMITS).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// Gives one byte for each read.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}
