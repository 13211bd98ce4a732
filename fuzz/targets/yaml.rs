//! The YAML reader survives any file, and gives canonical JSON.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| olm_fuzz::check_file(data));
