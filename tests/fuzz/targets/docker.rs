//! Docker's log, whole, expanded and joined.
#![no_main]

mod reading;

use logferry_parse::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let options = ReadOptions {
        format: Some(Format::Docker),
        expand_json: text.len() % 2 == 1,
        multiline: (text.len() % 8 >= 6).then(|| "^A".into()),
        ..ReadOptions::default()
    };
    let start = "{\"log\":\"A\",\"stream\":\"stdout\",\"time\":\"2026-03-01T10:00:00Z\"}\n";
    reading::check(&options, start, text);
});
