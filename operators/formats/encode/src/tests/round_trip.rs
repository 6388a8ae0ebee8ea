//! Every format with every codec, on seeded random records, read back by outside readers.

use chrono::{DateTime, SecondsFormat};
use fastrand::Rng;

use super::*;
use crate::{Compression, Format};

const SEED: u64 = 20_260_301;
const COLUMNS: &str = r#"columns = [
    "id", "word", "text", { name = "flag", type = "boolean" }, { name = "small", type = "int32" },
    { name = "large", type = "int64" }, { name = "float", type = "float" },
    { name = "double", type = "double" }, { name = "at", type = "timestamp" }, "never",
]"#;
const NAMES: [&str; 10] =
    ["id", "word", "text", "flag", "small", "large", "float", "double", "at", "never"];
const FORMATS: [Format; 4] = [Format::Json, Format::Csv, Format::Parquet, Format::Orc];
const CODECS: [Compression; 6] = [
    Compression::None,
    Compression::Snappy,
    Compression::Zstd,
    Compression::Gzip,
    Compression::SnappyRaw,
    Compression::SnappyFramed,
];

/// A value as it goes in, as a typed reader gives it back, and as text.
struct Cell {
    input: String,
    typed: Json,
    text: String,
}

fn extreme_or<T: Copy>(rng: &mut Rng, extremes: &[T], usual: impl FnOnce(&mut Rng) -> T) -> T {
    if rng.u8(..5) == 0 { *rng.choice(extremes).unwrap() } else { usual(rng) }
}

fn cell(rng: &mut Rng, name: &str, row: usize) -> Option<Cell> {
    let string = |text: String| Cell { input: json!(text).to_string(), typed: json!(text), text };
    let literal = |text: String, typed| Cell { input: text.clone(), typed, text };
    let integer = |value: i64| literal(value.to_string(), json!(value));
    let real = |text: &str, value: f64| literal(text.into(), json!(value.to_bits()));
    // Nulls come both scattered and in long runs.
    if name == "never" || (name != "id" && (rng.u8(..6) == 0 || (row / 150) % 5 == name.len() % 5))
    {
        return None;
    }
    Some(match name {
        "id" => string(format!("row-{row}")),
        "word" => string(rng.choice(["GET", "", "订单", "NULL", "a b"]).unwrap().into()),
        "text" => {
            let alphabet =
                ['a', 'z', ' ', ',', '"', '\\', '\n', '\r', '\t', '\u{1}', 'é', '😀', '\''];
            let length = extreme_or(rng, &[0, 1, 15, 16, 17, 400], |rng| rng.usize(..40));
            string((0..length).map(|_| rng.choice(alphabet).unwrap()).collect())
        }
        "flag" => {
            let flag = rng.bool();
            literal(flag.to_string(), json!(flag))
        }
        "small" => integer(extreme_or(rng, &[i32::MIN, i32::MAX, 0], |rng| rng.i32(..)).into()),
        "large" => integer(extreme_or(rng, &[i64::MIN, i64::MAX], |r| r.i64(..) >> r.u8(..64))),
        "float" => {
            let extremes = [f32::MAX, f32::MIN, f32::MIN_POSITIVE, 1e-45, -0.0];
            let value = extreme_or(rng, &extremes, |rng| rng.f32() * 1e4);
            real(ryu::Buffer::new().format(value), value.into())
        }
        "double" => {
            let value = extreme_or(rng, &[f64::MAX, f64::MIN, 5e-324, -0.0], |rng| rng.f64() - 0.5);
            real(ryu::Buffer::new().format(value), value)
        }
        _ => {
            let far = 9_000_000_000_000_000;
            let extremes =
                [0, 1, -1_000_000, -999_001, -1_000_001, -1_999_999, -1_999_001, far, -far];
            let micros = extreme_or(rng, &extremes, |rng| rng.i64(-far..far));
            let time = DateTime::from_timestamp_micros(micros).unwrap();
            Cell {
                typed: json!(micros),
                ..string(time.to_rfc3339_opts(SecondsFormat::Micros, true))
            }
        }
    })
}

type Rows = Vec<[Option<Cell>; 10]>;

fn random_rows(count: usize) -> Rows {
    let mut rng = Rng::with_seed(SEED);
    (0..count).map(|row| NAMES.map(|name| cell(&mut rng, name, row))).collect()
}

fn batches(rows: &Rows, batch_rows: usize) -> Vec<Batch> {
    let line = |row: &[Option<Cell>; 10]| {
        let cells = NAMES.iter().zip(row);
        let members =
            cells.filter_map(|(name, c)| Some(format!("\"{name}\":{}", c.as_ref()?.input)));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    };
    rows.chunks(batch_rows).map(|rows| batch(&rows.iter().map(line).collect::<Vec<_>>())).collect()
}

fn typed(rows: &Rows) -> Vec<Json> {
    let value = |cell: &Option<Cell>| cell.as_ref().map(|cell| cell.typed.clone());
    rows.iter().map(|row| row.iter().map(value).collect()).collect()
}

fn pairs() -> impl Iterator<Item = Encoding> {
    let all = FORMATS.into_iter().flat_map(|format| CODECS.map(|codec| (format, codec)));
    all.map(|(format, compression)| {
        let toml = if format == Format::Json { "json.metadata = false" } else { COLUMNS };
        Encoding { format, compression, ..encoding(toml) }
    })
    .filter(|encoding| encoding.validate().is_ok())
}

/// A query with which DuckDB reads the file, if it reads that format and codec.
fn duckdb_query(encoding: &Encoding, path: &str) -> Option<String> {
    let columns = "columns = {id: 'TEXT', word: 'TEXT', text: 'TEXT', flag: 'BOOL', small: 'INT', \
        large: 'BIGINT', float: 'FLOAT', double: 'DOUBLE', 'at': 'TIMESTAMPTZ', never: 'TEXT'}";
    let dialect = r#"auto_detect = false, quote = '"', escape = '"', new_line = '\n'"#;
    match encoding.format {
        Format::Parquet => Some(format!("FROM '{path}'")),
        _ if encoding.compression.to_string().starts_with("snappy") => None,
        Format::Orc => None,
        Format::Json => Some(format!("FROM read_json('{path}', {columns})")),
        Format::Csv => Some(format!(
            "FROM read_csv('{path}', {columns}, {dialect}, allow_quoted_nulls = false)"
        )),
    }
}

#[test]
fn every_format_and_codec_reads_back_equal() {
    let rows = random_rows(1200);
    let batches = batches(&rows, 170);
    let mut readers = Readers::new();
    let mut files = Vec::new();
    for encoding in pairs() {
        let (file, encoded) = encode(&encoding, 150_000, &batches);
        assert_eq!((encoded.rows, encoded.misfits.len()), (1200, 0), "{encoding:?}");
        let path = readers.file(&encoding, &file);
        let is_queried = duckdb_query(&encoding, &path).map(|sql| readers.sql(sql)).is_some();
        files.push((encoding, is_queried));
    }
    assert_eq!(files.len(), 20);

    let typed = typed(&rows);
    let as_csv = |cell: &Option<Cell>| cell.as_ref().map_or(String::new(), |c| c.text.clone());
    let csv: Vec<Json> = rows.iter().map(|row| row.iter().map(as_csv).collect()).collect();
    let as_member = |(name, cell): (&&str, &Option<Cell>)| {
        let cell = cell.as_ref()?;
        Some(json!([name, if *name == "flag" { cell.typed.clone() } else { json!(cell.text) }]))
    };
    let members = rows.iter().map(|row| NAMES.iter().zip(row).filter_map(as_member).collect());
    let members: Vec<Json> = members.collect();

    let mut answers = readers.answers().into_iter();
    for (encoding, is_queried) in files {
        let Encoding { format, compression, .. } = encoding;
        let (answer, context) = (answers.next().unwrap(), format!("{format} {compression}"));
        let expected = match format {
            Format::Json => &members,
            Format::Csv => &csv,
            Format::Parquet | Format::Orc => &typed,
        };
        assert_rows(&answer, expected, &context);
        if !format.is_text() {
            let time = if format == Format::Orc { "ns" } else { "us" };
            let time = format!("timestamp[{time}, tz=UTC]");
            let s = "string";
            let types = json!([s, s, s, "bool", "int32", "int64", "float", "double", time, s]);
            let codec = match (format, compression) {
                (_, Compression::None) => "UNCOMPRESSED".into(),
                (Format::Orc, Compression::Gzip) => "ZLIB".into(),
                _ => compression.to_string().to_uppercase(),
            };
            assert_eq!((&answer["types"], &answer["codec"]), (&types, &json!(codec)), "{context}");
            assert!(answer["parts"].as_u64() > Some(1), "{context}");
        }
        if is_queried {
            assert_rows(&answers.next().unwrap(), &typed, &format!("{context} in DuckDB"));
        }
    }
}

#[test]
fn files_of_no_row_and_of_one_are_valid() {
    let one = [batch(&[r#"{"id":"only"}"#])];
    let mut readers = Readers::new();
    for encoding in pairs() {
        readers.file(&encoding, &encode(&encoding, MEMORY, &[]).0);
        readers.file(&encoding, &encode(&encoding, MEMORY, &one).0);
    }
    for (encoding, answers) in pairs().zip(readers.answers().chunks(2)) {
        assert_eq!(answers[0]["rows"], json!([]), "{encoding:?}");
        assert_eq!(answers[1]["rows"].as_array().unwrap().len(), 1, "{encoding:?}");
        assert!(answers[1]["rows"][0][0].to_string().contains("only"), "{encoding:?}");
    }
}

#[test]
fn parquet_compressed_as_it_comes_reads_back_and_is_delta_only_on_request() {
    let rows = random_rows(4000);
    let batches = batches(&rows, 500);
    let mut readers = Readers::new();
    for delta in [false, true] {
        let settings = format!("format = 'parquet'\nparquet.delta = {delta}\n{COLUMNS}");
        let encoding = encoding(&settings);
        let path = readers.file(&encoding, &encode(&encoding, MEMORY, &batches).0);
        readers.sql(format!("FROM '{path}'"));
    }
    let (answers, typed) = (readers.answers(), typed(&rows));
    answers.iter().for_each(|answer| assert_rows(answer, &typed, "Parquet"));
    let traits = |answer: &Json| json!([answer["parts"], answer["statistics"], answer["delta"]]);
    assert_eq!(traits(&answers[0]), json!([1, true, false]));
    assert_eq!(traits(&answers[2]), json!([1, true, true]));
}

#[test]
fn bytes_leave_the_encoder_before_they_pass_its_memory() {
    const BUDGET: usize = 2 << 20;
    let mut rng = Rng::with_seed(SEED);
    let mut line = |_| format!(r#"{{"a":"{}"}}"#, format!("{:x}", rng.u128(..)).repeat(64));
    let batches: Vec<_> =
        (0..40).map(|_| batch(&(0..80).map(&mut line).collect::<Vec<_>>())).collect();
    for format in FORMATS {
        let mut encoder = Encoder::new(&Encoding { format, ..encoding("columns = ['a']") }, BUDGET);
        let pushed = batches
            .iter()
            .map(|batch| encoder.as_mut().unwrap().push(batch).unwrap().concat().len());
        let mut pieces: Vec<_> = pushed.collect();
        pieces.push(encoder.unwrap().finish().unwrap().0.concat().len());
        assert!(pieces.iter().sum::<usize>() > 2 * BUDGET, "{format}");
        assert!(pieces.iter().all(|&bytes| bytes < BUDGET), "{format}: {pieces:?}");
    }
}

#[test]
fn the_digest_follows_the_rows_alone() {
    let rows = random_rows(400);
    let cuts = [batches(&rows, 400), batches(&rows, 1), batches(&rows, 37)];
    let partial = "columns = ['id', { name = 'large', type = 'int32' }]\nrest = 'rest'";
    for settings in ["", COLUMNS, partial] {
        for format in if settings.is_empty() { &FORMATS[..1] } else { &FORMATS[1..] } {
            let digests = cuts.iter().zip(CODECS).zip([MEMORY, 20_000, 0]);
            let mut digests = digests.map(|((batches, compression), memory)| {
                let encoding = Encoding { format: *format, compression, ..encoding(settings) };
                encode(&encoding, memory, batches).1.digest
            });
            let first = digests.next().unwrap();
            assert!(digests.all(|digest| digest == first), "{format} {settings}");
        }
    }
}

#[test]
fn other_rows_have_another_digest() {
    let orc = encoding("format = 'orc'\ncolumns = ['a', { name = 'n', type = 'int64' }]");
    let csv = Encoding { format: Format::Csv, ..orc.clone() };
    let tables: [&[&str]; 9] = [
        &[r#"{"a":"xy","n":1}"#, r#"{"a":""}"#],
        &[r#"{"a":"x","n":1}"#, r#"{"a":"y"}"#],
        &[r#"{"a":"x","n":2}"#, r#"{"a":"y"}"#],
        &[r#"{"a":"x"}"#, r#"{"a":"y","n":1}"#],
        &[r#"{"a":"y","n":1}"#, r#"{"a":"x"}"#],
        &[r#"{"a":"xy","n":1}"#, "{}"],
        &[r#"{"a":"xy","n":1}"#],
        &["{}", r#"{"a":"xy","n":1}"#],
        &["{}"],
    ];
    let digest = |encoding, lines| encode(encoding, MEMORY, &[batch(lines)]).1.digest;
    let json = Encoding::default();
    // Journals hold digests, so these two values must never change.
    assert_eq!(
        [digest(&orc, tables[0]), digest(&json, tables[0])],
        [4227801995892675946, 8971624456460860621]
    );
    for encoding in [&orc, &csv, &json] {
        let digests = std::collections::BTreeSet::from(tables.map(|lines| digest(encoding, lines)));
        assert_eq!(digests.len(), tables.len());
    }
}

fn every_encoding() -> impl Iterator<Item = Encoding> {
    let framings = [Compression::SnappyRaw, Compression::SnappyFramed];
    let codecs = [Compression::None, Compression::Snappy, Compression::Zstd, Compression::Gzip];
    let formats = [Format::Json, Format::Csv, Format::Parquet, Format::Orc];
    let all = formats.into_iter().flat_map(move |format| {
        let with = move |compression| Encoding { format, compression, ..encoding(COLUMNS) };
        codecs.into_iter().chain(framings).map(with)
    });
    let plain = encoding(&format!("format = 'orc'\norc.timestamp = 'plain'\n{COLUMNS}"));
    all.filter(|encoding| encoding.validate().is_ok()).chain([plain])
}

#[test]
fn a_file_gives_its_digest_back() {
    let batches = batches(&random_rows(1500), 100);
    for encoding in every_encoding().chain([Encoding::default()]) {
        let (file, encoded) = encode(&encoding, 100_000, &batches);
        let context = encoding.suffix();
        assert_eq!(digest_read_back(&encoding, &file), Some(encoded.digest), "{context}");
    }
}

#[test]
fn a_damaged_file_ends_in_an_error_or_a_digest() {
    let (batches, mut random) = (batches(&random_rows(20), 20), fastrand::Rng::with_seed(6));
    for encoding in every_encoding() {
        let (file, encoded) = encode(&encoding, MEMORY, &batches);
        for length in [0, 1, file.len() / 2, file.len() - 1] {
            assert_ne!(digest_read_back(&encoding, &file[..length]), Some(encoded.digest));
        }
        let noticed = (0..100).filter(|_| {
            let mut file = file.clone();
            let place = random.usize(..file.len());
            file[place] ^= random.u8(1..);
            digest_read_back(&encoding, &file) != Some(encoded.digest)
        });
        // The others hit statistics, or other bytes that hold no row.
        assert!(noticed.count() > 30, "{}", encoding.suffix());
    }
}
