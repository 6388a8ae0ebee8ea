//! What must hold for every input format: each line is accounted for, each value is of its kind,
//! and a read that stops and resumes gives the same records.

use std::convert::Infallible;
use std::io::Cursor;

use logferry_parse::{Chunk, Content, Counts, Input, ReadOptions, ReadPosition, Reader};
use logferry_record::{Kind, Timestamp};
use serde_json::value::RawValue;

#[derive(Default)]
struct Outcome {
    records: Vec<String>,
    counts: Counts,
    end: Option<ReadPosition>,
}

impl Outcome {
    /// Reads on from the last position. `None` if the input is refused whole.
    fn read(mut self, reader: &Reader, text: &[u8], finished: bool) -> Option<Self> {
        let stored = serde_json::to_string(&self.end).unwrap();
        let input = Input {
            name: "input.log".into(),
            content: Content::Stream(Box::new(Cursor::new(text.to_vec()))),
            ranges: Vec::new(),
            tags: Vec::new(),
            resume: serde_json::from_str(&stored).unwrap(),
            finished,
            memory_bytes: 0,
        };
        let take = |chunk| {
            self.take(chunk);
            Ok::<_, Infallible>(())
        };
        reader.read(input, 1, take).ok()?;
        self.records.sort();
        Some(self)
    }

    fn take(&mut self, chunk: Chunk) {
        for (_, mut batch) in chunk.batches {
            batch.default_time = Some(Timestamp::default());
            batch.decode().unwrap().for_each_record(|record| {
                for (key, value) in record.fields() {
                    let is_of_its_kind = match value.kind {
                        Kind::Json => serde_json::from_slice::<&RawValue>(value.bytes).is_ok(),
                        Kind::Text => str::from_utf8(value.bytes).is_ok(),
                        Kind::Bytes => false,
                    };
                    assert!(is_of_its_kind, "{key} is {value:?}");
                }
                let fields = record.fields().map(|(key, value)| (key, value.bytes));
                self.records.push(format!("{:?}", (record.time, Vec::from_iter(fields))));
            });
        }
        self.counts += chunk.counts;
        self.end = Some(chunk.end);
    }
}

/// Reads `start` and then `text`. A good `start` keeps the input from being refused, or taken for
/// an archive or another encoding.
pub fn check(options: &ReadOptions, start: &str, text: &[u8]) {
    let Ok(reader) = Reader::new(options, Timestamp::default) else { return };
    let all = [start.as_bytes(), text].concat();
    let Some(whole) = Outcome::default().read(&reader, &all, true) else { return };
    let Counts { lines, records, blank, skipped, continued, .. } = whole.counts;
    assert_eq!(records, whole.records.len() as u64);
    assert_eq!(lines, records + blank + skipped + continued);
    if options.records_key.is_none() {
        assert_eq!(lines, all.split_inclusive(|&byte| byte == b'\n').count() as u64);
    }

    let stop = start.len() + xxhash_rust::xxh3::xxh3_64(text) as usize % (text.len() + 1);
    let Some(first) = Outcome::default().read(&reader, &all[..stop], false) else { return };
    let resumed = first.read(&reader, &all, true).expect("the same input is read again");
    assert_eq!(resumed.counts.lines, lines);
    // Where times run backwards, the end of a block can decide the end of a multiline record.
    if options.multiline.is_none() {
        assert_eq!((resumed.records, resumed.counts), (whole.records, whole.counts));
    }
}
