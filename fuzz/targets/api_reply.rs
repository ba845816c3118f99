#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| podnamed::properties::api_reply(input));
