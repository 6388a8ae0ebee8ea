//! Seeded round trips and damage.

use super::*;
use crate::{Kind, Origin, Value};

type Plain = (Timestamp, Origin, Vec<(String, Kind, Vec<u8>)>);

const RECEIVED: Timestamp = Timestamp::from_nanos(77);

fn random_batch(rng: &mut fastrand::Rng, builder: &mut BatchBuilder) -> (Vec<Plain>, StoredBatch) {
    let (keys, origins) = (rng.usize(1..40), rng.usize(1..4));
    let regular = rng.bool();
    // Few lengths and bytes make dictionaries and packed blocks.
    let (kinds, lengths, bytes) = (rng.usize(1..4), rng.usize(1..20), rng.u8(..).min(rng.u8(..24)));
    let mut records = Vec::new();
    for _ in 0..rng.usize(1..90) {
        let time = rng.bool().then(|| Timestamp::from_nanos(rng.i64(i64::MIN + 1..)));
        let origin = Origin { source: rng.usize(..origins).to_string(), ..Origin::default() };
        let fields: Vec<_> = (0..if regular { keys } else { rng.usize(..8) })
            .map(|n| {
                let key = format!("k{}", if regular { n } else { rng.usize(..keys) });
                let length = if rng.u16(..900) == 0 { 70_000 } else { rng.usize(..lengths).pow(2) };
                let kind = [Kind::Text, Kind::Json, Kind::Bytes][rng.usize(..kinds)];
                (key, kind, vec![rng.u8(..=bytes).wrapping_mul(37); length])
            })
            .collect();
        let values = fields.iter().map(|(key, kind, bytes)| (key, Value { kind: *kind, bytes }));
        builder.push(time, &origin, values);
        records.push((time.unwrap_or(RECEIVED), origin, fields));
    }
    (records, StoredBatch { default_time: Some(RECEIVED), ..builder.finish().unwrap() })
}

fn plain(batch: &Batch) -> Vec<Plain> {
    let mut records = Vec::new();
    batch.for_each_record(|record| {
        let fields = record.fields().map(|(key, v)| (key.to_owned(), v.kind, v.bytes.to_vec()));
        records.push((record.time, record.origin.clone(), fields.collect()));
    });
    records
}

#[test]
fn records_come_back_exactly_by_record_by_column_and_projected() {
    let mut builder = BatchBuilder::default();
    let (mut versions, mut dictionaries) = ([0; 3], 0);
    for seed in 0..300 {
        let (mut records, stored) = random_batch(&mut fastrand::Rng::with_seed(seed), &mut builder);
        let batch = stored.decode().unwrap();
        assert!(plain(&batch) == records, "seed {seed}");
        versions[usize::from(stored.version())] += 1;
        let bounds = stored.size.times.bounds(RECEIVED);
        assert!(batch.times().iter().all(|time| bounds.contains(time)), "seed {seed}");
        for column in batch.columns() {
            dictionaries += usize::from(column.codes().is_some());
            let expected: Vec<u32> = (0..)
                .zip(&records)
                .flat_map(|(row, r)| r.2.iter().filter(|f| f.0 == column.key()).map(move |_| row))
                .collect();
            let dense: Vec<u32> = (0..records.len() as u32).collect();
            assert_eq!(column.rows().unwrap_or(&dense), expected, "seed {seed}");
        }
        records.iter_mut().for_each(|record| record.2.retain(|field| field.0 == "k1"));
        assert!(plain(&stored.decode_keys(&|key| key == "k1").unwrap()) == records, "seed {seed}");
    }
    assert!(versions[1] > 50 && versions[2] > 50 && dictionaries > 50);
}

#[test]
fn packed_blocks_come_back_at_every_length_and_size_of_alphabet() {
    let mut rng = fastrand::Rng::with_seed(1);
    for length in 500..1100 {
        let letters = rng.u8(1..=18);
        let mut bytes: Vec<u8> = (0..length).map(|_| 200 + rng.u8(..letters)).collect();
        // A byte that is first seen late, or last.
        bytes[rng.usize(length - 3..length)] = 0;
        let mut writer = block::BlockWriter::default();
        let block = writer.append(&bytes, true);
        assert_eq!(block.alphabet.is_empty(), length < 512 || letters > 15, "{length}");
        assert_eq!(block.open(writer.out.into()).unwrap(), bytes, "{length}");
    }
}

#[test]
fn a_column_with_more_values_than_codes_comes_back() {
    for distinct in [65_535, 70_000] {
        let mut builder = BatchBuilder::default();
        let text = |n: usize| (n / 2 % distinct).to_string();
        for n in 0..150_000 {
            builder.push(None, &Origin::default(), [("k", Value::text(&text(n)))]);
        }
        let batch = builder.finish().unwrap().decode().unwrap();
        assert!((0..150_000).all(|n| batch.columns()[0].value(n).bytes == text(n).as_bytes()));
    }
}

#[test]
fn a_first_byte_that_names_the_other_version_fails_the_checksum() {
    for seed in 0..10 {
        let (_, stored) =
            random_batch(&mut fastrand::Rng::with_seed(seed), &mut Default::default());
        let mut bytes = stored.bytes.to_vec();
        bytes[0] ^= 3;
        let damaged = StoredBatch { bytes: bytes.into(), ..stored };
        assert_eq!(damaged.verify(), Err(BatchError::Checksum));
    }
}

#[test]
fn damage_is_an_error_and_never_a_panic() {
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (_, stored) = random_batch(&mut rng, &mut BatchBuilder::default());
        let mut bytes = stored.bytes.to_vec();
        let at = rng.usize(..bytes.len().min(600));
        bytes[at] ^= rng.u8(1..);
        let damaged = StoredBatch { bytes: bytes.clone().into(), ..stored.clone() };
        assert!(damaged.verify().is_err() && damaged.decode().is_err(), "seed {seed}");

        // Behind a matching checksum, whatever decodes must still be safe to walk.
        let version = if bytes[0] == 1 { Version::V1 } else { Version::V2 };
        let sum = checksum(version, &bytes[CHECKED_FROM..]);
        bytes[1..CHECKED_FROM].copy_from_slice(&sum);
        if let Ok(batch) = (StoredBatch { bytes: bytes.into(), ..stored }).decode() {
            assert_eq!(plain(&batch).len(), batch.record_count());
        }
    }
}

#[test]
fn rows_that_are_copied_by_column_make_the_batch_that_records_do() {
    let (mut builder, mut uniform) = (BatchBuilder::default(), 0);
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let batch = random_batch(&mut rng, &mut builder).1.decode().unwrap();
        let rows = rng.usize(..batch.record_count())..batch.record_count();
        if batch.is_uniform() {
            uniform += 1;
            builder.push_uniform_rows(&batch, rows.clone());
            let by_column = builder.finish().unwrap();
            batch.for_each_record(|it| {
                if rows.contains(&it.row) {
                    builder.push_record(it);
                }
            });
            let by_record = builder.finish().unwrap();
            assert!(
                (by_column.size, by_column.bytes) == (by_record.size, by_record.bytes),
                "{seed}"
            );
        }
    }
    assert!(uniform > 20);
}
