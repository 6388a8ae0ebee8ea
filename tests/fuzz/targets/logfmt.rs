//! A logfmt line that is read loses no text, and reads the same when its fields are written again.
#![no_main]

use logferry_parse::logfmt_fields;
use logferry_record::Kind;

fn read(line: &[u8]) -> Result<Vec<(String, Kind, Vec<u8>)>, &'static str> {
    logfmt_fields(line, |key, value| (key.to_owned(), value.kind, value.bytes.to_vec()))
}

fn without_syntax(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|it| !it.is_ascii_whitespace() && !br#"="\"#.contains(it)).collect()
}

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let Ok(fields) = read(line) else { return };
    let mut written = Vec::new();
    for (key, kind, value) in &fields {
        written.extend_from_slice(key.as_bytes());
        match (kind, str::from_utf8(value)) {
            (Kind::Json, _) => assert_eq!(value, b"true"),
            (_, Ok(text)) => {
                let quoted = text.replace('\\', r"\\").replace('"', "\\\"");
                written.extend_from_slice(format!("=\"{quoted}\"").as_bytes());
            }
            // Escapes are undone only in UTF-8, so such a value cannot always be written again.
            (_, Err(_)) => return assert!(str::from_utf8(line).is_err()),
        }
        written.push(b' ');
    }
    assert_eq!(read(&written).as_ref(), Ok(&fields));
    if !line.contains(&b'\\') {
        assert_eq!(without_syntax(&written), without_syntax(line));
    }
});
