//! Rows that are read back: copied as they are, and turned into records and rows again.

use fastrand::Rng;

use super::*;
use crate::{Content, Format, RowContext, RowDecoder, RowEncoder, Rows, read_rows};

const COLUMNS: &str = r#"
    { name = "__time__", type = "timestamp" }, "__topic__", "__tag__:pod", "text", "http.host",
    { name = "http.status", type = "int32" }, { name = "flag", type = "boolean" },
    { name = "large", type = "int64" }, { name = "float", type = "float" },
    { name = "double", type = "double" }, { name = "at", type = "timestamp" }"#;
const KEYS: [&str; 12] = [
    "text",
    "http",
    "http.status",
    "flag",
    "large",
    "float",
    "double",
    "at",
    "later",
    "_rest",
    "__topic__",
    "a\\\"b",
];
const VALUES: [&str; 30] = [
    "null",
    "true",
    "\"TRUE\"",
    "1",
    "\"007\"",
    "-0.0",
    "1.10",
    "1e400",
    "5e-324",
    "123456792",
    "9223372036854775807",
    "0.1234567890123456789012",
    "\"\"",
    "\" \"",
    "\"null\"",
    "\"NULL\"",
    "\"=1+1\"",
    "\"'=1\"",
    "\"a,b;c\"",
    "\"\\\"q\\\" 'q'\"",
    "\"x\\r\\ny\\r\"",
    "\"订单\\u0001\"",
    "\"2026-03-01T10:00:00.123456789+08:00\"",
    "\"1969-12-31T23:59:59.5Z\"",
    "[1, 2.50]",
    "\"{\\\"as\\\": \\\"text\\\"}\"",
    "{\"status\": \"200\", \"host\": \"h\\n\"}",
    "{\"status\":\"n/a\",\"host\":{\"a\":1.0}}",
    "{\"status\":2e2}",
    "{}",
];

fn awkward_batch(seed: u64) -> Batch {
    let mut rng = Rng::with_seed(seed);
    let origins = [Origin::default(), origin("t", "10.0.0.1", &[("pod", "p"), ("node", "")])];
    batch_of(|batch| {
        for _ in 0..600 {
            let mut members = Vec::new();
            for key in KEYS {
                members.extend(
                    rng.bool().then(|| format!("\"{key}\":{}", rng.choice(VALUES).unwrap())),
                );
            }
            let time = Timestamp::from_nanos(rng.i64(..1 << 61).abs() % (1 << 61));
            push_line(batch, time, &origins[rng.usize(..2)], &format!("{{{}}}", members.join(",")));
        }
    })
}

fn with_columns(extra: &str) -> Vec<Encoding> {
    let settings = [
        "format = 'json'",
        "format = 'json'\njson.metadata = false\ncompression = 'snappy-raw'",
        "format = 'csv'\ncompression = 'gzip'",
        "format = 'csv'\ncsv = { header = true, delimiter = ';', null = 'NULL', spreadsheet = true }",
        "format = 'csv'\ncsv.quote = ''\ncompression = 'snappy'",
        "format = 'csv'\ncsv.quote = \"'\"",
        "format = 'parquet'\ncompression = 'zstd'",
        "format = 'parquet'\ncompression = 'snappy'\nparquet.delta = true",
        "format = 'orc'\ncompression = 'zstd'",
        "format = 'orc'\norc.timestamp = 'plain'",
    ];
    settings.map(|it| encoding(&format!("{it}\ncolumns = [{COLUMNS}{extra}"))).into()
}

fn all_rows(encoding: &Encoding, file: Vec<u8>) -> Rows {
    let mut all: Option<Rows> = None;
    let read = read_rows(encoding, Content::Memory(file.into()), |rows| {
        match &mut all {
            Some(all) => all.append(&rows),
            None => all = Some(rows),
        }
        Ok::<_, ()>(())
    });
    assert!(read.is_ok(), "{encoding:?}");
    all.unwrap()
}

fn converted(rows: &Rows, from: &Encoding, to: &Encoding) -> Rows {
    let decoded = RowDecoder::new(from).records(rows, &RowContext::default(), &|_| true);
    let (batch, lacking) = decoded.unwrap();
    RowEncoder::new(to).rows(&batch.decode().unwrap(), &lacking, &mut Encoded::default()).unwrap()
}

/// The order of a rest column's members is no part of a row's values.
fn values(encoding: &Encoding, rows: &Rows, row: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
    let text = RowDecoder::new(encoding).describe(rows, row).unwrap();
    let mut values = Vec::new();
    for (key, json) in nested::members(text.as_bytes()) {
        let is_rest = encoding.rest.as_deref().map(str::as_bytes) == Some(&key);
        let members = if is_rest { nested::members(json) } else { vec![(key, json)] };
        let own = |(key, json): (std::borrow::Cow<'_, [u8]>, &[u8])| {
            ([&[u8::from(is_rest)], &key[..]].concat(), json.to_vec())
        };
        values.extend(members.into_iter().map(own));
    }
    values.sort();
    values
}

#[track_caller]
fn assert_same(encoding: &Encoding, found: &Rows, expected: &Rows) {
    assert_eq!(found.count(), expected.count());
    for row in 0..found.count() {
        let show = |rows| RowDecoder::new(encoding).describe(rows, row).unwrap();
        let is_same = values(encoding, found, row) == values(encoding, expected, row);
        assert!(is_same, "{encoding:?}\n   found {}\nexpected {}", show(found), show(expected));
    }
}

#[test]
fn a_row_is_the_same_after_it_is_copied_and_after_it_has_been_a_record() {
    let whole = ["", "json = { metadata = false }", "json = { tags = true, nanos = true }"];
    let encodings =
        [with_columns("]"), with_columns("]\nrest = '_rest'"), whole.map(encoding).into()];
    for (seed, encoding) in (0..).zip(encodings.concat()) {
        let (file, encoded) = encode(&encoding, MEMORY, &[awkward_batch(seed)]);
        let rows = all_rows(&encoding, file);
        let mut encoder = Encoder::new(&encoding, MEMORY).unwrap();
        for half in [0..250, 250..600] {
            encoder.push_rows(&rows.pick(&Vec::from_iter(half))).unwrap();
        }
        let copied = encoder.finish().unwrap().1;
        assert_eq!((copied.rows, copied.digest), (600, encoded.digest), "{encoding:?}");
        assert_same(&encoding, &converted(&rows, &encoding, &encoding), &rows);
    }
}

#[test]
fn a_new_column_is_filled_from_the_rest_as_if_it_had_always_been_there() {
    let old = with_columns("]\nrest = '_rest'");
    let added = r#", { name = "later", type = "int64" }, "__tag__:node", "__source__"]"#;
    for (seed, (old, new)) in
        (100..).zip(old.iter().zip(with_columns(&format!("{added}\nrest = '_rest'"))))
    {
        assert_eq!(new.check_conversion_from(old), Ok(()));
        let batch = [awkward_batch(seed)];
        let [before, expected] = [old, &new].map(|it| all_rows(it, encode(it, MEMORY, &batch).0));
        assert_same(&new, &converted(&before, old, &new), &expected);
    }
}

#[test]
fn a_time_that_was_not_shipped_stays_null_and_a_loss_is_refused() {
    let old = encoding("format = 'csv'\ncolumns = ['a']");
    let new = encoding("format = 'csv'\ncolumns = ['a', '__time__', '__topic__']\ncsv.null = ''");
    let rows = all_rows(&old, encode(&old, MEMORY, &[batch(&[r#"{"a":"x"}"#])]).0);
    let once = converted(&rows, &old, &new);
    assert_eq!(once.identity(0), b"x,,");
    assert_eq!(converted(&once, &new, &new).identity(0), b"x,,");

    let narrow = Encoding { format: Format::Json, ..old };
    assert!(narrow.check_conversion_from(&encoding("")).unwrap_err().contains("would be lost"));
    assert!(
        narrow
            .check_conversion_from(&encoding("columns = ['a', 'b']"))
            .unwrap_err()
            .contains("`b`")
    );
}
