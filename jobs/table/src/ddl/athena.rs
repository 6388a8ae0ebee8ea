//! An Athena table. Time directories are projected, so new ones need no statement.

use logferry_encode::{ColumnType, Format};

use super::hadoop::{Partitions, properties, table_name};
use super::projection::projection;
use super::table::Table;

/// Stands in the location's template for `${`, which quoting would take apart.
const OPENING: &str = "$\\{";

pub(super) fn statements(table: &mut Table) -> Result<Vec<String>, String> {
    table.prepare_for_hadoop()?;
    if !table.location.starts_with("s3://")
        || table.spec().bucket.endpoint.as_ref().is_some_and(|it| !it.contains(".amazonaws.com"))
    {
        let location = &table.location;
        table.notes.push(format!(
            "Athena reads only Amazon S3; copy {location} there and change the locations to match"
        ));
    }
    let mut settings =
        Vec::from_iter(table.header_property().map(|(key, value)| (key.to_owned(), value)));
    let storage = storage(table)?;
    let partitions = match projection(table) {
        Some(projection) => {
            settings.extend(projection);
            Partitions::None
        }
        None => table.choose_partitions(),
    };
    let quoted = table_name(&table.name);
    let settings = properties("TBLPROPERTIES", &settings).map(|it| it.replace(OPENING, "${"));
    let create = table.create_external(&quoted, table.column_lines(), storage, settings);
    let statements =
        Vec::from_iter([create].into_iter().chain(table.add_partitions(&quoted, partitions)));
    table
        .notes
        .extend((statements.len() > 1).then(|| "Athena runs one statement at a time".to_owned()));
    Ok(statements)
}

fn storage(table: &mut Table) -> Result<String, String> {
    let format = table.format();
    let time = table.columns.iter().find(|column| column.kind == ColumnType::Timestamp);
    if let Some(column) = time.filter(|_| format == Format::Orc && !table.has_plain_orc_times()) {
        return Err(format!(
            "Athena cannot read {:?}, an ORC timestamp with a zone; ship \
             orc = {{ timestamp = \"plain\" }} or format = \"parquet\" to a new prefix",
            column.name
        ));
    }
    // Its CSV reader fails on an empty number, and neither text reader takes RFC 3339 for sure.
    let is_text =
        |kind| format == Format::Csv || format == Format::Json && kind == ColumnType::Timestamp;
    let mut as_text = table
        .columns
        .iter_mut()
        .filter(|it| it.kind != ColumnType::String && is_text(it.kind))
        .peekable();
    if as_text.peek().is_some() {
        table.notes.push(format!("some {format} columns are strings here; try_cast and from_iso8601_timestamp give them types"));
    }
    as_text.for_each(|column| column.kind = ColumnType::String);

    let (serde, pairs) = match format {
        Format::Csv => return Ok(table.open_csv()),
        Format::Json => {
            let renamed = table.columns.iter().filter(|column| column.alias != column.name);
            let mappings = renamed.map(|it| (format!("mapping.{}", it.alias), it.name.clone()));
            let exact = ("case.insensitive".to_owned(), "FALSE".to_owned());
            ("org.openx.data.jsonserde.JsonSerDe", [exact].into_iter().chain(mappings).collect())
        }
        Format::Parquet | Format::Orc => {
            let serde = match format {
                Format::Orc => "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
                _ => "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
            };
            (
                serde,
                vec![(
                    format!("{format}.column.index.access"),
                    table.choose_positions().to_string(),
                )],
            )
        }
    };
    let files =
        if format.is_text() { "TEXTFILE".to_owned() } else { format.to_string().to_uppercase() };
    let pairs = properties("WITH SERDEPROPERTIES", &pairs).unwrap_or_default();
    Ok(format!("ROW FORMAT SERDE '{serde}'\n{pairs}\nSTORED AS {files}"))
}
