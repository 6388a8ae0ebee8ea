//! Stored bytes are refused, or give records that can be walked and stored again unchanged.
//!
//! The input is what follows the checksum, which is made good so that decoding is reached.
#![no_main]

use logferry_record::{Batch, BatchBuilder, BatchSize, Origin, StoredBatch, Timestamp, Value};

fn stored(version: u8, content: &[u8]) -> StoredBatch {
    let checksum = xxhash_rust::xxh3::xxh3_64(content);
    let checksum = if version == 1 { checksum } else { !checksum }.to_le_bytes();
    let bytes = [&[version][..], &checksum, content].concat().into();
    StoredBatch { size: BatchSize::default(), default_time: None, bytes }
}

fn shown(batch: &Batch) -> Vec<(Timestamp, Origin, Vec<(String, u8, Vec<u8>)>)> {
    let mut records = Vec::new();
    batch.for_each_record(|record| {
        let fields = record.fields().map(|(key, v)| (key.into(), v.kind as u8, v.bytes.into()));
        records.push((record.time, record.origin.clone(), fields.collect()));
    });
    records
}

fn check(stored: &StoredBatch) {
    if let Ok(some) = stored.decode_keys(&|key| key.len() % 2 == 0) {
        assert_eq!(shown(&some).len(), some.record_count());
    }
    let Ok(batch) = stored.decode() else { return };
    let mut builder = BatchBuilder::default();
    batch.for_each_record(|record| builder.push_record(record));
    let again = builder.finish().map(|stored| shown(&stored.decode().unwrap()));
    assert_eq!(again.unwrap_or_default(), shown(&batch));
}

/// A sound batch and its version, without its checksum: several origins, sparse and repeated keys, mixed kinds.
fn sound(records: u8) -> (u8, Vec<u8>) {
    let mut builder = BatchBuilder::default();
    for n in 0..=usize::from(records) {
        let origin = Origin { topic: (n / 3).to_string(), ..Origin::default() };
        let value = if n % 2 == 0 { Value::text("some text") } else { Value::json(b"12") };
        let keys = ["a", "bb", "a"].into_iter().take(1 + n % 3);
        let digits = format!("{n:016}");
        let others = [("same", Value::text("ok")), ("digits", Value::text(&digits))];
        builder.push(None, &origin, keys.map(|key| (key, value)).chain(others));
    }
    let stored = builder.finish().unwrap();
    (stored.version(), stored.bytes[9..].into())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        // Changes to a sound batch reach further than bytes from nothing do.
        [records @ 0..64, changes @ ..] => {
            let (version, mut content) = sound(*records);
            for &[at, byte] in changes.as_chunks().0 {
                let at = usize::from(at) % content.len();
                content[at] = byte;
            }
            check(&stored(version, &content));
        }
        [first, content @ ..] => check(&stored(1 + first % 2, content)),
        [] => {}
    }
});
