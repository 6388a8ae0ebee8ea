//! Tests through the reader's own interface, and what they share.

mod archives;
mod containers;
mod csv;
mod forms;
mod function_output;
mod invariance;
mod limits;
mod line_formats;
mod metadata;
mod reading;
mod requests;
mod w3c;
mod wrapped;

use std::convert::Infallible;
use std::io::{Cursor, Seek, Write};

use logferry_record::{Kind, StoredBatch, Timestamp};

use crate::reader::Plan;
use crate::*;

/// The time of records that have none.
const NO_TIME: Timestamp = Timestamp::from_nanos(-1);

/// 2026-03-01T10:00:00Z, the time on the clock of every reader.
const NOW: Timestamp = Timestamp::from_nanos(1_772_359_200_000_000_000);

/// Options from `key=value` settings.
fn options(settings: &[&str]) -> ReadOptions {
    let pairs = settings.iter().map(|setting| setting.split_once('=').unwrap());
    let typed = |(key, text)| match key {
        "year" | "expand_json" => (key, serde_json::from_str(text).unwrap()),
        _ => (key, serde_json::Value::from(text)),
    };
    serde_json::from_value(pairs.map(typed).collect()).unwrap()
}

fn input(name: &str, content: Content) -> Input {
    Input {
        name: name.into(),
        content,
        ranges: Vec::new(),
        tags: Vec::new(),
        resume: None,
        finished: true,
        memory_bytes: 64 << 20,
    }
}

fn stream(bytes: impl AsRef<[u8]>) -> Content {
    Content::Stream(Box::new(Cursor::new(bytes.as_ref().to_vec())))
}

fn file(bytes: impl AsRef<[u8]>) -> Content {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    assert_eq!(file.stream_position().unwrap(), bytes.as_ref().len() as u64);
    Content::File(file)
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// `{"n":0}` and so on, a line each.
fn numbered(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// Each record as its metadata, then `key=text` or `key:json`, all joined by `|`.
fn shown(batch: &StoredBatch) -> Vec<String> {
    let mut records = Vec::new();
    let batch = StoredBatch { default_time: Some(NO_TIME), ..batch.clone() };
    batch.decode().unwrap().for_each_record(|record| {
        let origin = record.origin;
        let mut parts = Vec::new();
        parts.extend((record.time != NO_TIME).then(|| format!("@{}", record.time)));
        parts.extend((!origin.topic.is_empty()).then(|| format!("topic {}", origin.topic)));
        parts.extend((!origin.source.is_empty()).then(|| format!("source {}", origin.source)));
        parts.extend(origin.tags.iter().map(|(name, value)| format!("#{name} {value}")));
        parts.extend(record.fields().map(|(key, value)| {
            let sign = if value.kind == Kind::Json { ':' } else { '=' };
            format!("{key}{sign}{}", str::from_utf8(value.bytes).unwrap())
        }));
        records.push(parts.join("|"));
    });
    records
}

#[derive(Debug, Default)]
struct Outcome {
    records: Vec<String>,
    counts: Counts,
    notices: Vec<String>,
    chunks: Vec<Chunk>,
    error: Option<ReadError<Infallible>>,
}

impl Outcome {
    fn of(settings: &[&str], input: Input) -> Self {
        Self::by(Plan { threads: 2, block_bytes: 1 << 20 }, settings, input)
    }

    /// Also checks that each chunk's counts add up.
    fn by(plan: Plan, settings: &[&str], input: Input) -> Self {
        let mut outcome = Self::default();
        let result = Reader::new(&options(settings), || NOW).unwrap().read_by(
            plan,
            Ending::Final,
            input,
            |chunk| {
                let Counts { lines, records, blank, skipped, continued, refused, .. } =
                    chunk.counts;
                assert_eq!(lines, records + blank + skipped + continued + refused);
                outcome.records.extend(chunk.batches.iter().flat_map(|(_, batch)| shown(batch)));
                outcome.counts += chunk.counts;
                outcome.notices.extend(chunk.notices.iter().map(Notice::to_string));
                outcome.chunks.push(chunk);
                Ok(())
            },
        );
        assert_eq!(outcome.counts.records, outcome.records.len() as u64);
        match result {
            Ok(total) => assert_eq!(total, outcome.counts),
            Err(error) => outcome.error = Some(error),
        }
        outcome
    }

    fn end(&self) -> Option<ReadPosition> {
        self.chunks.last().map(|chunk| chunk.end.clone())
    }
}

#[track_caller]
fn read(name: &str, settings: &[&str], bytes: impl AsRef<[u8]>) -> Outcome {
    let outcome = Outcome::of(settings, input(name, stream(bytes)));
    assert!(outcome.error.is_none(), "{:?}", outcome.error);
    outcome
}

/// The advice with which an input is refused before any chunk.
#[track_caller]
fn refusal(name: &str, settings: &[&str], bytes: impl AsRef<[u8]>) -> String {
    match Outcome::of(settings, input(name, stream(bytes))) {
        Outcome { error: Some(ReadError::NothingParses { advice, .. }), chunks, .. }
            if chunks.is_empty() =>
        {
            advice
        }
        other => panic!("not refused: {:?} {:?}", other.records, other.error),
    }
}
