//! The W3C extended log format.
#![no_main]

mod reading;

use logferry_parse::{Format, ReadOptions};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let options = ReadOptions { format: Some(Format::W3c), ..ReadOptions::default() };
    reading::check(&options, "#Fields: date time a\n", text);
});
