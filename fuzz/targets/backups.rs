#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| watchcache_fuzz::backups::holds(input));
