//! JSON with `records_key`, a dotted `time_field` and numbers that are not finite.
#![no_main]

mod reading;

use logferry_parse::ReadOptions;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (records_key, time_field) = (Some("r".into()), Some("a.b".into()));
    let options = ReadOptions { records_key, time_field, ..ReadOptions::default() };
    reading::check(&options, "{\"r\":[{}]}\n", text);
});
