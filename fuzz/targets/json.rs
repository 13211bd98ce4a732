//! The JSON reader accepts what serde_json accepts, and reads the same values.
#![no_main]

use olm_fbc::{Limits, documents};
use olm_fuzz::{as_floats, check_file};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // After two values, a file is no longer tried as YAML.
    let file = [b"{}{}", data].concat();
    check_file(&file);

    let ours = documents(&file, Limits { nesting: 127, ..Limits::default() });
    match (serde_json::from_slice::<Value>(data), ours.as_deref()) {
        (Ok(expected), Ok([_, _, (_, value)])) => assert_eq!(as_floats(value.clone()), as_floats(expected)),
        (Ok(_), other) => panic!("valid JSON was read as {other:?}"),
        // Go is more lenient about invalid UTF-8 and halves of surrogate pairs.
        (Err(error), Ok([_, _, _])) => {
            let has_surrogate = data.windows(3).any(|escape| escape.eq_ignore_ascii_case(br"\ud"));
            assert!(has_surrogate || str::from_utf8(data).is_err(), "accepted despite: {error}");
        }
        (Err(_), _) => {}
    }
});
