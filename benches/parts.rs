//! Criterion benchmarks of the parser, the batch codec and each encoder, on one thread.
//!
//! Rates are in bytes of the JSON Lines input.

use std::convert::Infallible;
use std::fmt::Write;
use std::io::Cursor;

use bytes::Bytes;
use criterion::{Criterion, Throughput};
use logferry_encode::{ColumnSpec, ColumnType, Compression, Compressor, Encoder, Encoding, Format};
use logferry_parse::{Content, Input, ReadOptions, Reader};
use logferry_record::{Batch, BatchBuilder, StoredBatch, Timestamp};

const RECORDS: u64 = 50_000;
const MEMORY_BYTES: usize = 64 << 20;
const COLUMNS: [(&str, ColumnType); 8] = [
    ("time", ColumnType::Timestamp),
    ("request_id", ColumnType::String),
    ("client", ColumnType::String),
    ("path", ColumnType::String),
    ("status", ColumnType::Int32),
    ("bytes", ColumnType::Int64),
    ("latency", ColumnType::Double),
    ("agent", ColumnType::String),
];

fn json_lines() -> Bytes {
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), String::new());
    for n in 0..RECORDS {
        let mut skewed = |count: f64| count.powf(random.f64()) as u32;
        let (client, page, browser) = (skewed(65_000.0), skewed(50_000.0), skewed(600.0));
        let (status, bytes) = (199 + skewed(5.0), skewed(1e6));
        let (id, latency) = (random.u128(..), random.f32());
        writeln!(
            text,
            r#"{{"time":"2026-03-01T10:00:{:02}.{:03}Z","request_id":"{id:032x}","client":"10.0.{}.{}","path":"/shop/items/{page}?q=\"größe\"","status":{status},"bytes":{bytes},"latency":{latency:.4},"agent":"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{browser}"}}"#,
            n / 1000,
            n % 1000,
            client / 256,
            client % 256,
        )
        .expect("a string takes any text");
    }
    text.into()
}

fn parse(reader: &Reader, text: &Bytes) -> Vec<StoredBatch> {
    let input = Input {
        name: "web.jsonl".into(),
        content: Content::Stream(Box::new(Cursor::new(text.clone()))),
        ranges: Vec::new(),
        tags: Vec::new(),
        resume: None,
        finished: true,
        memory_bytes: MEMORY_BYTES,
    };
    let mut batches = Vec::new();
    let counts = reader.read(input, 1, |chunk| {
        batches.extend(chunk.batches.into_iter().map(|(_, batch)| batch));
        Ok::<_, Infallible>(())
    });
    assert_eq!(counts.map(|it| (it.records, it.unparsed)).ok(), Some((RECORDS, 0)));
    batches
}

fn store(batch: &Batch) -> Option<StoredBatch> {
    let mut builder = BatchBuilder::default();
    batch.for_each_record(|record| builder.push_record(record));
    builder.finish()
}

fn decode(stored: &[StoredBatch]) -> Vec<Batch> {
    stored.iter().map(|batch| batch.decode().expect("a whole batch")).collect()
}

/// The size of the file.
fn encode(encoding: &Encoding, batches: &[Batch]) -> Result<usize, logferry_encode::EncodeError> {
    let mut encoder = Encoder::new(encoding, MEMORY_BYTES)?;
    let (mut compressor, mut size) = (Compressor::new(encoding)?, 0);
    let mut compress = |pieces: Vec<Vec<u8>>| {
        pieces.into_iter().try_for_each(|piece| compressor.push(piece).map(|it| size += it.len()))
    };
    for batch in batches {
        compress(encoder.push(batch)?)?;
    }
    let (last, encoded) = encoder.finish()?;
    compress(last)?;
    assert_eq!((encoded.rows, encoded.misfits.len()), (RECORDS, 0));
    Ok(size + compressor.finish()?.0.len())
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let reader = Reader::new(&ReadOptions::default(), Timestamp::default).expect("defaults");
    let text = json_lines();
    let stored = parse(&reader, &text);
    let batches = decode(&stored);

    let mut group = criterion.benchmark_group("parts");
    group.throughput(Throughput::Bytes(text.len() as u64));
    group.bench_function("parse and store", |timer| timer.iter(|| parse(&reader, &text)));
    group.bench_function("batch/store", |timer| {
        timer.iter(|| batches.iter().map(store).collect::<Vec<_>>());
    });
    group.bench_function("batch/decode", |timer| timer.iter(|| decode(&stored)));
    for format in [Format::Json, Format::Csv, Format::Parquet, Format::Orc] {
        for compression in [Compression::None, Compression::Zstd] {
            let columns = COLUMNS.iter().filter(|_| format != Format::Json);
            let columns = columns.map(|&(name, kind)| ColumnSpec::new(name, kind)).collect();
            let encoding = Encoding { format, compression, columns, ..Encoding::default() };
            group.bench_function(format!("encode/{format}/{compression}"), |timer| {
                timer.iter(|| encode(&encoding, &batches).expect("the records fit"));
            });
        }
    }
    group.finish();
    criterion.final_summary();
}
