//! The common and combined log formats.
#![no_main]

mod reading;

use logferry_parse::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (format, time_field) = (Some(Format::Access), Some("time".into()));
    let start = "::1 - - [01/Mar/2026:00:00:00 +0000] \"é\" 200 1\n";
    reading::check(&ReadOptions { format, time_field, ..ReadOptions::default() }, start, text);
});
