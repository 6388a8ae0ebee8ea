//! The settings of `[[ship]]` that say what is in an object.

use logferry_encode::{
    ColumnSpec, ColumnType, Compression, CsvOptions, Encoding, Format, JsonOptions, OnMismatch,
    OrcOptions, OrcTimestamp, ParquetOptions,
};
use serde_json::json;

use crate::reader::{Item, Read};
use crate::settings::{Context, Visitor};
use crate::values::{ValueType, any_text, choice, flag, integer, read_with, text};

pub(super) fn settings(spec: &mut Encoding, visitor: &mut Visitor<'_>) -> Read<()> {
    use Compression::{Gzip, Snappy, SnappyFramed, SnappyRaw, Zstd};
    let formats = choice(&[Format::Json, Format::Csv, Format::Parquet, Format::Orc]);
    visitor.field("format", &mut spec.format, formats)?;
    let codecs = choice(&[Compression::None, Snappy, Zstd, Gzip, SnappyRaw, SnappyFramed]);
    visitor.field("compression", &mut spec.compression, codecs)?;
    visitor.optional("level", &mut spec.level, integer(1..=19))?;
    visitor.field("columns", &mut spec.columns, columns())?.omit_if(spec.columns.is_empty());
    visitor.optional("rest", &mut spec.rest, text())?;
    let policies = choice(&[OnMismatch::Null, OnMismatch::Fail]);
    visitor.field("on_mismatch", &mut spec.on_mismatch, policies)?;
    let is_unused = spec.format != Format::Json && spec.json == JsonOptions::default();
    visitor.table("json", &mut spec.json, json_options)?.omit_if(is_unused);
    let is_unused = spec.format != Format::Csv && spec.csv == CsvOptions::default();
    visitor.table("csv", &mut spec.csv, csv_options)?.omit_if(is_unused);
    let is_unused = spec.parquet == ParquetOptions::default();
    visitor.table("parquet", &mut spec.parquet, parquet_options)?.omit_if(is_unused);
    let is_unused = spec.orc.is_default();
    visitor.table("orc", &mut spec.orc, orc_options)?.omit_if(is_unused);
    Ok(())
}

fn json_options(json: &mut JsonOptions, visitor: &mut Visitor<'_>) -> Read<()> {
    visitor.field("metadata", &mut json.metadata, flag())?;
    visitor.field("tags", &mut json.tags, flag())?;
    visitor.field("nanos", &mut json.nanos, flag())?;
    Ok(())
}

fn csv_options(csv: &mut CsvOptions, visitor: &mut Visitor<'_>) -> Read<()> {
    // A tab can be spelled as in `[[ingest]]`.
    let delimiter = read_with(|item| {
        let text = item.any_text()?;
        Ok(if matches!(text.as_str(), "tab" | r"\t") { "\t".to_owned() } else { text })
    });
    visitor.field("header", &mut csv.header, flag())?;
    visitor.field("delimiter", &mut csv.delimiter, delimiter)?;
    visitor.field("quote", &mut csv.quote, any_text())?;
    visitor.field("null", &mut csv.null, any_text())?;
    visitor.field("spreadsheet", &mut csv.spreadsheet, flag())?;
    Ok(())
}

fn parquet_options(parquet: &mut ParquetOptions, visitor: &mut Visitor<'_>) -> Read<()> {
    visitor.field("delta", &mut parquet.delta, flag())?;
    Ok(())
}

fn orc_options(orc: &mut OrcOptions, visitor: &mut Visitor<'_>) -> Read<()> {
    let types = choice(&[OrcTimestamp::Instant, OrcTimestamp::Plain]);
    visitor.field("timestamp", &mut orc.timestamp, types)?;
    Ok(())
}

fn column_type() -> ValueType<ColumnType> {
    use ColumnType::{Boolean, Double, Float, Int32, Int64, String, Timestamp};
    choice(&[String, Boolean, Int32, Int64, Float, Double, Timestamp])
}

/// A list in which each column is a table, or just a name if it holds strings.
fn columns() -> ValueType<Vec<ColumnSpec>> {
    let read = |item: &Item<'_>| {
        if !item.value.is_array() {
            let example = "a list, as in [\"path\", { name = \"status\", type = \"int32\" }]";
            return Err(item.expected(example));
        }
        item.list().iter().map(read_column).collect()
    };
    let render = |column: &ColumnSpec| match column.kind {
        ColumnType::String => json!(column.name),
        _ => json!(column),
    };
    let list = ValueType::new(read, move |all: &Vec<_>| all.iter().map(render).collect());
    ValueType { choices: column_type().choices, ..list }
}

fn read_column(item: &Item<'_>) -> Read<ColumnSpec> {
    if item.value.is_string() {
        return Ok(ColumnSpec::new(item.text()?, ColumnType::String));
    }
    let table = item.table(&["name", "type"])?;
    let kind = table.get("type", column_type().read)?.unwrap_or(ColumnType::String);
    Ok(ColumnSpec::new(table.required("name", "\"status\"")?.text()?, kind))
}

pub(super) fn validate(encoding: &Encoding, context: &Context<'_>) -> Read<()> {
    let default = Encoding::default();
    encoding.validate()?;
    for (format, is_set) in [
        (Format::Json, encoding.json != default.json),
        (Format::Csv, encoding.csv != default.csv),
        (Format::Parquet, encoding.parquet != default.parquet),
        (Format::Orc, encoding.orc != default.orc),
    ] {
        if is_set && format != encoding.format {
            context.warn(
                format.to_string(),
                format!("this does nothing without format = \"{format}\""),
            );
        }
    }
    Ok(())
}
