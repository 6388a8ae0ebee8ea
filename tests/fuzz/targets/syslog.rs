//! A syslog line that is read gives valid JSON, and every byte beyond ASCII is in some field.
#![no_main]

use logferry_parse::{Year, syslog_fields};
use logferry_record::{Kind, Timestamp};

/// No time, number or punctuation of a header has these, so none of them may go missing.
fn beyond_ascii(text: &[u8]) -> usize {
    text.iter().filter(|byte| !byte.is_ascii()).count()
}

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let as_of = Year::as_of(Timestamp::from_nanos(1_772_359_200_000_000_000));
    for (zone, year) in [(None, as_of), ("Europe/Berlin".parse().ok(), Year::Given(2261))] {
        let read = syslog_fields(line, zone, year, |key, value| {
            if value.kind == Kind::Json {
                serde_json::from_slice::<serde_json::Value>(value.bytes).unwrap();
            }
            (key.to_owned(), value.bytes.to_vec())
        });
        let Ok(fields) = read else { continue };
        let (_, message) = fields.iter().find(|(key, _)| key == "message").unwrap();
        assert!(line.ends_with(message));
        // A byte order mark goes, and a repeated name in structured data is written once.
        let has_mark = line[..line.len() - message.len()].ends_with("\u{feff}".as_bytes());
        if fields.iter().all(|(key, _)| key != "structured_data") {
            let kept: usize = fields.iter().map(|(_, value)| beyond_ascii(value)).sum();
            assert!(kept + 3 * usize::from(has_mark) >= beyond_ascii(line), "{fields:?}");
        }
    }
});
