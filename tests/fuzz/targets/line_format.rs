//! A `line_format` on the first line, and an access log after it.
#![no_main]

mod reading;

use logferry_parse::ReadOptions;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (format, log) = text.split_at(text.iter().take_while(|&&byte| byte != b'\n').count());
    let line_format = Some(String::from_utf8_lossy(format).into_owned());
    reading::check(&ReadOptions { line_format, ..ReadOptions::default() }, "        \n", log);
});
