#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| podnamed::properties::manifest(input));
