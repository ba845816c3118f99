#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| podnamed::laws::relay_replies(input));
