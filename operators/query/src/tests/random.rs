//! Random records and queries, on which the two evaluators must agree in both batch versions.

use std::collections::BTreeSet;

use fastrand::Rng;
use logferry_record::{BatchBuilder, Origin, StoredBatch, Timestamp, Value};
use serde_json::{Value as Json, json};

use super::plain::{Plain, PlainRecord, text_of};
use crate::{Filter, Query};

const WORDS: [&str; 14] =
    ["a", "ab", "Ab", "abc", "b-c", "x.y", "Été", "été", "日", "志", "7", "500", "-1.5", "k"];
const SEPARATORS: [&str; 7] = [" ", " ", "/", ": ", "\n", "\"", ""];
const KEYS: [&str; 5] = ["k", "msg", "n", "o", "o.k"];
const FIELDS: [&str; 8] = ["k", "msg", "n", "o", "o.k", "o.o.n", "absent", "__tag__:pod"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn sentence(rng: &mut Rng, words_max: usize) -> String {
    let mut text = pick(rng, &WORDS).to_owned();
    for _ in 1..rng.usize(1..=words_max) {
        text.extend([pick(rng, &SEPARATORS), pick(rng, &WORDS)]);
    }
    text
}

fn value(rng: &mut Rng, depth: usize) -> Json {
    match rng.usize(..if depth == 0 { 7 } else { 10 }) {
        0 => json!(pick(rng, &[7, 500, 499, -2])),
        1 => pick(rng, &[&json!(null), &json!(true), &json!(""), &json!(-1.5)]).clone(),
        2..=4 => json!(sentence(rng, 1)),
        5 | 6 => json!(sentence(rng, 6)),
        7 => (0..rng.usize(..3)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..3).map(|_| (pick(rng, &KEYS), value(rng, depth - 1))).collect(),
    }
}

/// Some batches draw on few values, to get dictionaries, and some have one shape.
pub fn records(rng: &mut Rng, count: usize) -> Vec<PlainRecord> {
    let values = Vec::from_iter((0..pick(rng, &[4, 12, 300])).map(|_| value(rng, 2)));
    let has_one_shape = rng.bool();
    let record = |_| {
        let keys = match has_one_shape {
            true => KEYS.to_vec(),
            false => (0..rng.usize(..6)).map(|_| pick(rng, &KEYS)).collect(),
        };
        let field = |key: &str| (key.to_owned(), values[rng.usize(..values.len())].clone());
        PlainRecord {
            fields: keys.into_iter().map(field).collect(),
            topic: pick(rng, &["", "", "", "abc/7"]).to_owned(),
            pod: (rng.usize(..4) == 0).then(|| sentence(rng, 2)),
        }
    };
    (0..count).map(record).collect()
}

pub fn stored<'a>(records: impl IntoIterator<Item = (Timestamp, &'a PlainRecord)>) -> StoredBatch {
    let mut builder = BatchBuilder::default();
    for (time, record) in records {
        let tags = Vec::from_iter(record.pod.clone().map(|pod| ("pod".to_owned(), pod)));
        let origin = Origin { topic: record.topic.clone(), source: String::new(), tags };
        let texts = Vec::from_iter(record.fields.iter().map(|(_, value)| text_of(value)));
        let fields = record.fields.iter().zip(&texts).map(|((key, value), text)| {
            (key, if value.is_string() { Value::text(text) } else { Value::json(text.as_bytes()) })
        });
        builder.push(Some(time), &origin, fields);
    }
    builder.finish().unwrap()
}

pub fn query(rng: &mut Rng, depth: usize) -> Plain {
    let field = pick(rng, &FIELDS).to_owned();
    let some_field = rng.bool().then(|| field.clone());
    let part = |rng: &mut Rng| Box::new(query(rng, depth - 1));
    match rng.usize(..if depth == 0 { 7 } else { 12 }) {
        0 | 1 => Plain::Words(some_field, sentence(rng, 2)),
        2 => {
            let pieces = ["*", "*", "?", "b", "c", "É", "志"];
            let rest: String = (0..rng.usize(1..4)).map(|_| pick(rng, &pieces)).collect();
            Plain::Wildcard(some_field, format!("{}{rest}", pick(rng, &["a", "ét", "日", "5"])))
        }
        3 => Plain::Phrase(some_field, format!("{} {}", pick(rng, &WORDS), pick(rng, &WORDS))),
        4 => Plain::Present(field),
        5 => Plain::Equals(field, sentence(rng, 1)),
        6 => {
            let symbol = pick(rng, &["<", "<=", "=", ">=", ">"]);
            Plain::Compare(field, symbol, pick(rng, &[7.0, 500.0, -1.5, 0.0]))
        }
        7 | 8 => Plain::And(part(rng), part(rng)),
        9 | 10 => Plain::Or(part(rng), part(rng)),
        _ => Plain::Not(part(rng)),
    }
}

#[test]
fn the_filter_agrees_with_a_plain_evaluator() {
    let (mut versions, mut dictionaries, mut divided) = (BTreeSet::new(), 0, 0);
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let count = pick(rng, &[1, 20, 70]);
        let records = records(rng, count);
        let stored = stored(records.iter().map(|record| (Timestamp::default(), record)));
        versions.insert(stored.version());
        for _ in 0..25 {
            let plain = query(rng, 2);
            let filter = Filter::new(&Query::parse(&plain.text()).unwrap());
            let batch =
                stored.decode_columns(&|key, bytes| filter.needs_column(key, bytes)).unwrap();
            dictionaries += batch.columns().iter().filter(|it| it.codes().is_some()).count();
            let rows = filter.rows(&batch);
            for (record, &row) in records.iter().zip(&rows) {
                assert_eq!(
                    row,
                    plain.matches(record),
                    "seed {seed}: {} on {record:?}",
                    plain.text()
                );
            }
            divided += usize::from(rows.contains(&true) && rows.contains(&false));
        }
    }
    assert_eq!(Vec::from_iter(versions), [1, 2]);
    assert!(dictionaries > 50 && divided > 200, "{dictionaries} dictionaries, {divided} divided");
}

#[test]
fn columns_that_cannot_spell_a_term_are_left_out() {
    let record = |n: u64| {
        let escaped = json!([format!("{n}\n7")]);
        let fields =
            [("n", json!(n * 1_000_003)), ("k", json!(format!("ABC{n:05}"))), ("o", escaped)];
        let fields = fields.map(|(key, value)| (key.to_owned(), value)).into();
        PlainRecord { topic: String::new(), pod: None, fields }
    };
    let records = Vec::from_iter((0..200).map(record));
    let stored = stored(records.iter().map(|record| (Timestamp::default(), record)));
    let cases = [
        ("abc00017", "k o", 1),
        ("not abc0001*", "k o", 190),
        ("zebra", "o", 0),
        ("n", "n o", 200),
        ("2000006", "n k o", 1),
        ("n:zebra or k:abc00003", "k", 1),
        ("n > 0", "n", 199),
    ];
    for (query, keys, matches) in cases {
        let filter = Filter::new(&Query::parse(query).unwrap());
        let batch = stored.decode_columns(&|key, bytes| filter.needs_column(key, bytes)).unwrap();
        assert_eq!(Vec::from_iter(batch.columns().iter().map(|it| it.key())).join(" "), keys);
        let rows = filter.rows(&batch);
        assert_eq!(rows, filter.rows(&stored.decode().unwrap()), "{query}");
        assert_eq!(rows.iter().filter(|&&row| row).count(), matches, "{query}");
    }
}
