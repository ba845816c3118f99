#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| podnamed::laws::api_reply(input));
