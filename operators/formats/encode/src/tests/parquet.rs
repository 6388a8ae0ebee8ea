//! Parquet's pages, dictionaries and statistics, in pyarrow and DuckDB.

use fastrand::Rng;

use super::*;

const COLUMNS: &str = r#"columns = ["grows", "runs", "late", "same", { name = "n", type = "int32" },
    { name = "f", type = "float" }, { name = "t", type = "timestamp" },
    { name = "b", type = "boolean" }]"#;

/// Columns that change their distribution from page to page.
fn row(rng: &mut Rng, row: usize) -> Json {
    let grows = if row < 3000 { rng.usize(..50) } else { row };
    json!([
        format!("{grows:040}"),
        format!("{}", row / [1, 7, 15, 16, 17, 600][row / 2000 % 6] % 300),
        (row > 45_000 && rng.u8(..50) == 0).then(|| rng.u8(..3).to_string()),
        "",
        (row % 9000 < 5000).then(|| rng.i32(..) >> rng.u32(22..32)),
        rng.bool().then(|| f64::from(rng.i8(..)) / 4.0),
        1_772_323_200_000_000 + row as i64 * 5000,
        (!row.is_multiple_of(11)).then(|| rng.bool()),
    ])
}

#[test]
fn pages_read_back_as_dictionaries_grow_and_fall_back_to_plain() {
    let mut rng = Rng::with_seed(7);
    let mut rows: Vec<_> = (0..50_003).map(|number| row(&mut rng, number)).collect();
    let names = ["grows", "runs", "late", "same", "n", "f", "t", "b"].map(String::from);
    let line = |row: &Json| {
        let values = row.as_array().unwrap().iter().cloned();
        Json::Object(names.iter().cloned().zip(values).collect()).to_string()
    };
    let batches: Vec<_> =
        rows.chunks(999).map(|rows| batch(&rows.iter().map(line).collect::<Vec<_>>())).collect();
    rows.iter_mut().for_each(|row| row[5] = json!(row[5].as_f64().map(f64::to_bits)));

    let mut readers = Readers::new();
    for (delta, memory) in [(false, MEMORY), (true, MEMORY), (false, 300_000)] {
        let encoding = encoding(&format!("format = 'parquet'\nparquet.delta = {delta}\n{COLUMNS}"));
        let (bytes, encoded) = encode(&encoding, memory, &batches);
        assert!(encoded.misfits.is_empty());
        let path = readers.file(&encoding, &bytes);
        readers.sql(format!("FROM '{path}'"));
    }
    let answers = readers.answers();
    for answer in &answers {
        assert!(*answer["rows"].as_array().unwrap() == rows);
    }
    assert_eq!(answers[0]["encodings"]["grows"], json!(["PLAIN", "RLE_DICTIONARY"]));
    assert_eq!(answers[0]["encodings"]["t"], json!(["PLAIN"]));
    assert_eq!(answers[2]["encodings"]["t"], json!(["DELTA_BINARY_PACKED"]));
    assert!(answers[0]["parts"] == 1 && answers[4]["parts"].as_u64() > Some(5));
}

#[test]
fn statistics_cover_the_values() {
    let encoding = encoding(
        r#"format = "parquet"
        columns = ["s", "long", "none", { name = "b", type = "boolean" },
            { name = "n", type = "int32" }, { name = "d", type = "double" }]"#,
    );
    let long = |start| format!(r#"{{"s":"fig","long":"{start}{}"}}"#, "é".repeat(40));
    let lines = [
        r#"{"s":"éclair","b":true,"n":-3,"d":1.5}"#.to_owned(),
        r#"{"s":"fig","b":true,"n":10,"d":0}"#.to_owned(),
        long("a"),
        long("z"),
    ];
    let mut readers = Readers::new();
    readers.file(&encoding, &encode(&encoding, MEMORY, &[batch(&lines)]).0);
    let (least, most) = (format!("a{}", "é".repeat(31)), format!("z{}ê", "é".repeat(30)));
    assert_eq!(
        readers.answers()[0]["bounds"],
        json!([
            ["fig", "éclair", 0],
            [least, most, 2],
            [null, null, 4],
            [true, true, 2],
            [-3, 10, 2],
            [(-0.0f64).to_bits(), 1.5f64.to_bits(), 2],
        ])
    );
}

#[test]
fn random_ids_read_back_and_text_that_repeats_is_still_searched() {
    let mut rng = Rng::with_seed(8);
    let words = Vec::from_iter((0..200).map(|_| format!("{:x}", rng.u128(..))));
    let rows = Vec::from_iter((0..30_000).map(|row| {
        json!([format!("{:032x}", rng.u128(..)), format!("{} {row}", words[rng.usize(..200)])])
    }));
    let line = |row: &Json| json!({"id": row[0], "text": row[1]}).to_string();
    let batches =
        Vec::from_iter(rows.chunks(999).map(|it| batch(&Vec::from_iter(it.iter().map(line)))));
    let of = |columns: &str| {
        encoding(&format!("format = 'parquet'\ncompression = 'zstd'\ncolumns = {columns}"))
    };
    let bytes_per_row = |columns| encode(&of(columns), MEMORY, &batches).0.len() / rows.len();
    assert!(bytes_per_row("['id']") <= 20 && bytes_per_row("['text']") <= 7);

    let (both, mut readers) = (of("['id', 'text']"), Readers::new());
    let path = readers.file(&both, &encode(&both, MEMORY, &batches).0);
    readers.sql(format!("FROM '{path}'"));
    for answer in readers.answers() {
        assert!(*answer["rows"].as_array().unwrap() == rows);
    }
}
