//! A table of Spark's own readers, which needs no Hive support.

use logferry_encode::Format;

use super::hadoop::{Partitions, name, properties, table_name, text};
use super::names::lines;
use super::table::Table;

pub(super) fn statements(table: &mut Table) -> Result<Vec<String>, String> {
    table.prepare_for_hadoop()?;
    let (partitions, format) = (table.choose_partitions(), table.format());
    let mut options = Vec::new();
    if format == Format::Csv {
        let csv = table.spec().encoding.csv.clone();
        let quote = if csv.quote.is_empty() { "\"".to_owned() } else { csv.quote };
        options.extend([
            ("header", csv.header.to_string()),
            // Spark takes a backslash in a separator for the start of an escape.
            ("sep", csv.delimiter.replace('\\', r"\\")),
            ("quote", quote.clone()),
            ("escape", quote),
            ("nullValue", csv.null),
            ("multiLine", "true".to_owned()),
            ("lineSep", "\n".to_owned()),
        ]);
    } else {
        table.leave_out_renamed();
    }
    if table.has_plain_orc_times() {
        let note = "its timestamps are in UTC and have no zone; run Spark with -Duser.timezone=UTC";
        table.notes.push(note.to_owned());
    }
    if partitions == Partitions::None {
        options.push(("recursiveFileLookup", "true".to_owned()));
    }
    let quoted = table_name(&table.name);
    let columns = lines(table.column_lines().into_iter().chain(table.partition_lines()));
    let keys = Vec::from_iter(table.levels.iter().map(|level| name(&level.alias))).join(", ");
    let clauses = [
        Some(format!("CREATE TABLE IF NOT EXISTS {quoted} (\n{columns}\n)\nUSING {format}")),
        properties("OPTIONS", &options),
        (!keys.is_empty()).then(|| format!("PARTITIONED BY ({keys})")),
        Some(format!("LOCATION {}", text(&table.url("")))),
    ];
    // No quoting keeps `${…}` in a column's name from being taken for a variable.
    let guard =
        columns.contains("${").then(|| "SET spark.sql.variable.substitute = false".to_owned());
    let create = Vec::from_iter(clauses.into_iter().flatten()).join("\n");
    Ok(guard.into_iter().chain([create]).chain(table.add_partitions(&quoted, partitions)).collect())
}
