//! Whatever an access log holds, each line is accounted for, text is UTF-8 and numbers are JSON.
#![no_main]

use std::convert::Infallible;
use std::io::Cursor;
use std::sync::LazyLock;

use logferry_parse::{Chunk, Content, Format, Input, ReadOptions, Reader};
use logferry_record::{Kind, Timestamp};

static READER: LazyLock<Reader> = LazyLock::new(|| {
    let (format, time_field) = (Some(Format::Access), Some("time".into()));
    Reader::new(&ReadOptions { format, time_field, ..ReadOptions::default() }, Timestamp::default).unwrap()
});

/// It keeps the reader from taking the input for an archive, or for another encoding.
const FIRST_LINE: &[u8] = b"::1 - - [01/Mar/2026:00:00:00 +0000] \"\xc3\xa9\" 200 1\n";

libfuzzer_sys::fuzz_target!(|lines: &[u8]| {
    let input = Input {
        name: "access.log".into(),
        content: Content::Stream(Box::new(Cursor::new([FIRST_LINE, lines].concat()))),
        ranges: Vec::new(),
        tags: Vec::new(),
        resume: None,
        finished: true,
        memory_bytes: 0,
    };
    let mut records = 0;
    let check = |chunk: Chunk| {
        for (_, batch) in chunk.batches {
            batch.decode().unwrap().for_each_record(|record| {
                records += 1;
                for (key, value) in record.fields() {
                    let is_of_its_kind = match value.kind {
                        Kind::Json => matches!(value.bytes, b"0" | [b'1'..=b'9', ..]),
                        Kind::Text => str::from_utf8(value.bytes).is_ok(),
                        Kind::Bytes => str::from_utf8(value.bytes).is_err(),
                    };
                    assert!(is_of_its_kind, "{key} is {value:?}");
                }
            });
        }
        Ok::<_, Infallible>(())
    };
    // Input that is plainly no text is refused whole.
    let Ok(counts) = READER.read(input, 1, check) else { return };
    assert_eq!(counts.records, records);
    assert_eq!(counts.lines, counts.records + counts.blank);
    assert!(counts.lines > lines.iter().filter(|&&byte| byte == b'\n').count() as u64);
});
