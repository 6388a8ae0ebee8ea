//! ORC's row index in Apache's C++ reader, and Parquet's page index in Apache's Rust reader.

use ::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use ::parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelector,
};
use ::parquet::file::metadata::PageIndexPolicy;
use arrow::array::{Array, RecordBatch};
use arrow::compute::{SortOptions, sort};
use bytes::Bytes;
use fastrand::Rng;

use super::*;

const ROWS: usize = 43_000;
const COLUMNS: &str = r#"columns = [{ name = "row", type = "int64" }, "unique", "phase", "early",
    "never", { name = "flag", type = "boolean" }, { name = "once", type = "boolean" },
    { name = "n", type = "int32" }, { name = "f", type = "float" }, { name = "d", type = "double" },
    { name = "t", type = "timestamp" }]"#;

/// Nulls are scattered, so that groups start in mid-byte, and fill whole groups and pages.
fn batches() -> Vec<Batch> {
    let mut rng = Rng::with_seed(7);
    let mut line = |row: usize| {
        let line = json!({
            "row": row,
            "unique": (row % 7 != 3).then(|| format!("{row:016}")),
            "phase": format!("phase {}", [1, 2, 0, 3, 1][row / 10_000]),
            "early": (row < 9000).then(|| rng.u64(..).to_string()),
            "flag": (rng.u8(..3) > 0).then(|| rng.bool()),
            "once": (row == 5).then_some(true),
            "n": (row / 10_000 != 1).then_some(row as i32 / 300 - 50),
            "f": rng.bool().then(|| f64::from(rng.i8(..)) / 4.0),
            "d": row as f64 / 2.0,
            "t": (!row.is_multiple_of(5)).then_some(1_772_323_200_000_000 + row as i64 * 5003),
        });
        line.to_string()
    };
    let rows = (0..ROWS).step_by(1000);
    rows.map(|first| batch(&(first..first + 1000).map(&mut line).collect::<Vec<_>>())).collect()
}

#[test]
fn orc_readers_seek_and_filter_by_the_row_index() {
    let (batches, mut readers) = (batches(), Readers::new());
    let unique = format!("{:016}", 20_001);
    let equal = json!([["row", 31_000], ["unique", unique], ["phase", "phase 2"], ["n", 1000]]);
    // The last file has two stripes.
    for (codec, memory) in [("none", MEMORY), ("zstd", MEMORY), ("snappy", 7 << 20)] {
        let encoding = encoding(&format!("format = 'orc'\ncompression = '{codec}'\n{COLUMNS}"));
        let path = readers.file(&encoding, &encode(&encoding, memory, &batches).0);
        let request = json!({"reader": "orc-seek", "path": path, "equal": equal});
        readers.requests.push(request);
    }
    let answers = readers.answers();
    for (pair, stripes) in answers.chunks(2).zip([1, 1, 2]) {
        assert_eq!((&pair[0]["stride"], &pair[0]["parts"]), (&json!(10_000), &json!(stripes)));
        assert!(pair[0]["rows"] == answers[0]["rows"]);
        assert_eq!(pair[1]["count"], ROWS);
        assert!(pair[1]["starts"].as_array().unwrap().len() >= 5);
    }
    let group = |first: usize| json!([first, first + 9999, 10_000]);
    let expected = json!([group(30_000), group(20_000), group(10_000), null]);
    assert_eq!((&answers[1]["found"], &answers[3]["found"]), (&expected, &expected));
}

#[test]
fn each_parquet_page_is_found_by_the_index_and_has_its_own_bounds() {
    let encoding = encoding(&format!("format = 'parquet'\ncompression = 'zstd'\n{COLUMNS}"));
    let file = Bytes::from(encode(&encoding, MEMORY, &batches()).0);
    let open = || {
        let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options);
        builder.unwrap().with_batch_size(ROWS)
    };
    let reader = open();
    let (metadata, schema) = (reader.metadata().clone(), reader.schema().clone());
    let whole: RecordBatch = reader.build().unwrap().next().unwrap().unwrap();
    let (bounds, offsets) = (metadata.column_index().unwrap(), metadata.offset_index().unwrap());
    let pages = offsets[0][0].page_locations().iter().map(|page| page.first_row_index as usize);
    let ends = Vec::from_iter(pages.chain([ROWS]));
    assert_eq!(ends, [0, 20_000, 40_000, ROWS]);

    for (page, ends) in ends.windows(2).enumerate() {
        let (first, count) = (ends[0], ends[1] - ends[0]);
        let selection = vec![RowSelector::skip(first), RowSelector::select(count)];
        let rows = open().with_row_selection(selection.into()).build().unwrap().next().unwrap();
        let rows = rows.unwrap();
        assert!(rows == whole.slice(first, count), "page {page}");
        for (field, values) in schema.fields().iter().zip(rows.columns()) {
            let (name, columns) = (field.name(), metadata.file_metadata().schema_descr());
            let index = StatisticsConverter::try_new(name, &schema, columns).unwrap();
            let least = index.data_page_mins(bounds, offsets, &[0]).unwrap();
            let most = index.data_page_maxes(bounds, offsets, &[0]).unwrap();
            for (stated, descending) in [(least, false), (most, true)] {
                let sorted = sort(values, Some(SortOptions { descending, nulls_first: false }));
                let (stated, real) = (stated.slice(page, 1), sorted.unwrap().slice(0, 1));
                // A least value of zero is stated as -0.
                assert!(*stated == *real || (name == "d" && page == 0 && !descending), "{name}");
            }
            let nulls = index.data_page_null_counts(bounds, offsets, &[0]).unwrap();
            assert_eq!(nulls.value(page), values.null_count() as u64, "{name} in page {page}");
        }
    }
}

#[test]
fn a_string_with_no_upper_bound_costs_only_its_own_column_index() {
    let highest = json!({"s": char::MAX.to_string().repeat(300), "other": "a"}).to_string();
    let encoding = encoding("format = 'parquet'\ncolumns = ['s', 'other']");
    let mut readers = Readers::new();
    readers.file(&encoding, &encode(&encoding, MEMORY, &[batch(&[highest])]).0);
    readers.file(&encoding, &encode(&encoding, MEMORY, &[batch(&[r#"{"s":"a"}"#])]).0);
    let answers = readers.answers();
    assert_eq!(answers[0]["rows"][0][1], "a");
    assert_eq!((&answers[0]["indexed"], &answers[1]["indexed"]), (&json!(false), &json!(true)));
}
