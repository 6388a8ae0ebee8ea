//! The keys of `[[ship]]` that say what is in an object.

use logferry_encode::{
    ColumnSpec, ColumnType, Compression, CsvOptions, Encoding, Format, JsonOptions, OnMismatch,
    ParquetOptions,
};

use super::Scope;
use crate::reader::{Item, Read, Table};

const JSON_KEYS: &[&str] = &["metadata", "tags", "nanos"];
const CSV_KEYS: &[&str] = &["header", "delimiter", "quote", "null", "spreadsheet"];
const PARQUET_KEYS: &[&str] = &["delta"];
/// The tables inside `[[ship]]`, and their keys.
pub(crate) const NESTED_KEYS: [(&str, &[&str]); 3] =
    [("json", JSON_KEYS), ("csv", CSV_KEYS), ("parquet", PARQUET_KEYS)];

pub(super) fn read(table: &Table<'_>, scope: &mut Scope<'_>) -> Read<Encoding> {
    use Compression::{Gzip, Snappy, SnappyFramed, SnappyRaw, Zstd};
    let formats = [Format::Json, Format::Csv, Format::Parquet, Format::Orc];
    let codecs = [Compression::None, Snappy, Zstd, Gzip, SnappyRaw, SnappyFramed];
    let policies = [OnMismatch::Null, OnMismatch::Fail];
    let default = Encoding::default();
    let encoding = Encoding {
        format: table.or("format", default.format, |it| it.choice(&formats))?,
        compression: table.or("compression", default.compression, |it| it.choice(&codecs))?,
        level: table.get("level", |it| it.whole(1..=19))?,
        columns: table.or("columns", Vec::new(), columns)?,
        rest: table.get("rest", Item::text)?,
        on_mismatch: table.or("on_mismatch", default.on_mismatch, |it| it.choice(&policies))?,
        json: table.get("json", json)?.unwrap_or_default(),
        csv: table.get("csv", csv)?.unwrap_or_default(),
        parquet: table.get("parquet", parquet)?.unwrap_or_default(),
    };
    encoding.validate()?;
    for (format, is_set) in [
        (Format::Json, encoding.json != default.json),
        (Format::Csv, encoding.csv != default.csv),
        (Format::Parquet, encoding.parquet != default.parquet),
    ] {
        if is_set && format != encoding.format {
            scope.warn(
                format.to_string(),
                format!("this does nothing without format = \"{format}\""),
            );
        }
    }
    Ok(encoding)
}

fn columns(item: &Item<'_>) -> Read<Vec<ColumnSpec>> {
    if !item.value.is_array() {
        return Err(
            item.expected("a list, as in [\"path\", { name = \"status\", type = \"int32\" }]")
        );
    }
    item.list().iter().map(column).collect()
}

fn column(item: &Item<'_>) -> Read<ColumnSpec> {
    use ColumnType::{Boolean, Double, Float, Int32, Int64, String, Timestamp};
    if item.value.is_string() {
        return Ok(ColumnSpec::new(item.text()?, String));
    }
    let table = item.table(&["name", "type"])?;
    let types = [String, Boolean, Int32, Int64, Float, Double, Timestamp];
    let kind = table.or("type", String, |it| it.choice(&types))?;
    Ok(ColumnSpec::new(table.required("name", "\"status\"")?.text()?, kind))
}

fn json(item: &Item<'_>) -> Read<JsonOptions> {
    let (table, default) = (item.table(JSON_KEYS)?, JsonOptions::default());
    Ok(JsonOptions {
        metadata: table.or("metadata", default.metadata, Item::flag)?,
        tags: table.or("tags", default.tags, Item::flag)?,
        nanos: table.or("nanos", default.nanos, Item::flag)?,
    })
}

fn csv(item: &Item<'_>) -> Read<CsvOptions> {
    let (table, default) = (item.table(CSV_KEYS)?, CsvOptions::default());
    let delimiter = table.or("delimiter", default.delimiter, Item::any_text)?;
    // The spellings that `[[ingest]]` takes.
    let is_tab = matches!(delimiter.as_str(), "tab" | r"\t");
    Ok(CsvOptions {
        header: table.or("header", default.header, Item::flag)?,
        delimiter: if is_tab { "\t".to_owned() } else { delimiter },
        quote: table.or("quote", default.quote, Item::any_text)?,
        null: table.or("null", default.null, Item::any_text)?,
        spreadsheet: table.or("spreadsheet", default.spreadsheet, Item::flag)?,
    })
}

fn parquet(item: &Item<'_>) -> Read<ParquetOptions> {
    Ok(ParquetOptions { delta: item.table(PARQUET_KEYS)?.or("delta", false, Item::flag)? })
}
