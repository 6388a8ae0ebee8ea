//! A Hive table. Hive's own readers of text give only strings, so JSON and CSV get a table of
//! those, `NAME_files`, and a view with types above it. That needs no further jar.

use logferry_encode::{ColumnType, Format};

use super::hadoop::{DEFAULT_PARTITION, Partitions, name, properties, table_name, text, type_of};
use super::names::lines;
use super::table::Table;

pub(super) fn statements(table: &mut Table) -> Result<Vec<String>, String> {
    table.prepare_for_hadoop()?;
    let (partitions, format) = (table.choose_partitions(), table.format());
    let mut statements = Vec::new();
    if partitions == Partitions::None && table.layout.as_ref().is_none_or(|keys| !keys.is_empty()) {
        statements.push("SET mapreduce.input.fileinputformat.input.dir.recursive=true".to_owned());
    }
    let files =
        table_name(&format!("{}{}", table.name, if format.is_text() { "_files" } else { "" }));
    let mut settings = Vec::from_iter(table.header_property());
    let (columns, storage) = match format {
        Format::Json => (vec!["`__record__` STRING".to_owned()], "STORED AS TEXTFILE".to_owned()),
        Format::Csv => {
            let strings = table.columns.iter().map(|it| format!("{} STRING", name(&it.alias)));
            (strings.collect(), table.open_csv())
        }
        Format::Parquet | Format::Orc => {
            let is_orc = format == Format::Orc;
            let key = if is_orc {
                "orc.force.positional.evolution"
            } else {
                "parquet.column.index.access"
            };
            settings.extend(table.choose_positions().then(|| (key, "true".to_owned())));
            if table.has_times() && !table.has_plain_orc_times() {
                table
                    .notes
                    .push(format!("Hive before version 4 cannot read these {format} timestamps"));
            }
            (table.column_lines(), format!("STORED AS {}", format.to_string().to_uppercase()))
        }
    };
    statements.push(table.create_external(
        &files,
        columns,
        storage,
        properties("TBLPROPERTIES", &settings),
    ));
    statements.extend(format.is_text().then(|| view(table, &files)));
    statements.extend(table.add_partitions(&files, partitions));
    Ok(statements)
}

fn view(table: &Table, files: &str) -> String {
    let is_json = table.format() == Format::Json;
    let null = text(&table.spec().encoding.csv.null);
    let columns = table.columns.iter().enumerate().map(|(place, column)| {
        let alias = name(&column.alias);
        let value =
            if is_json { format!("j.c{place}") } else { format!("nullif(f.{alias}, {null})") };
        match column.kind {
            ColumnType::String => format!("{value} AS {alias}"),
            // Older releases cast any text but the empty one to true.
            ColumnType::Boolean => format!("{value} = 'true' AS {alias}"),
            ColumnType::Timestamp => {
                format!("CAST(translate({value}, 'TZ', ' ') AS TIMESTAMP) AS {alias}")
            }
            kind => format!("CAST({value} AS {}) AS {alias}", type_of(kind)),
        }
    });
    let whole = table.is_sampled.then(|| "f.`__record__`".to_owned());
    let levels = table.levels.iter().map(|level| match (name(&level.alias), level.is_escaped()) {
        // A text table gives the directory's own word for null.
        (alias, true) => format!("nullif(f.{alias}, '{DEFAULT_PARTITION}') AS {alias}"),
        (alias, false) => format!("f.{alias}"),
    });
    let columns = lines(columns.chain(whole).chain(levels));
    let mut view = format!(
        "CREATE OR REPLACE VIEW {} AS\nSELECT\n{columns}\nFROM {files} f",
        table_name(&table.name)
    );
    if is_json {
        let keys = Vec::from_iter(table.columns.iter().map(|column| text(&column.name))).join(", ");
        let values =
            Vec::from_iter((0..table.columns.len()).map(|place| format!("c{place}"))).join(", ");
        view += &format!("\nLATERAL VIEW json_tuple(f.`__record__`, {keys}) j AS {values}");
    }
    view
}
