//! `ddl`: statements on standard output, ready for a pipe, and notes on standard error.

use clap::Args;
use logferry_home::Name;
use logferry_table::{Engine, TableError};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::print;

#[derive(Args)]
pub struct Arguments {
    /// The shipping job
    job: Name,
    /// duckdb, hive, spark or athena; for an Iceberg table also trino or clickhouse
    #[arg(long = "for", value_name = "ENGINE")]
    engine: Engine,
    /// What to call the table, perhaps after its database and a dot [default: the job's name]
    #[arg(long, value_name = "NAME", value_parser = table_name)]
    table: Option<String>,
}

fn table_name(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.split('.').any(str::is_empty) && !text.contains(char::is_control);
    is_valid.then(|| text.to_owned()).ok_or("give a name such as access or logs.access")
}

pub fn run(global: &Global, Arguments { job, engine, table }: Arguments) -> CommandResult {
    let definition = logferry_table::ddl(&global.open_home()?, &job, engine, table.as_deref())?;
    print(global, &definition, |definition| {
        definition.notes.iter().for_each(|note| tracing::warn!("{note}"));
        Vec::from_iter(definition.statements.iter().map(|sql| format!("{sql};\n"))).join("\n")
    })
}

impl From<TableError> for CommandError {
    fn from(error: TableError) -> Self {
        Self::of(matches!(error, TableError::Refused(_)), error)
    }
}
