//! Table definitions for query engines. They are made from the home alone, and contact no bucket.
//!
//! A definition covers everything that the job has shipped to its present bucket and prefix. If
//! the engine would skip or misread any of it, the definition is refused or a note says so.

mod athena;
mod duckdb;
mod engine;
mod hadoop;
mod hive;
mod names;
mod projection;
mod spark;
mod table;

use logferry_home::{Home, Name};
use serde::Serialize;

use crate::error::TableError;
pub use engine::Engine;
use table::Table;

/// What makes a job's objects a table.
#[derive(Debug, Serialize)]
pub struct Definition {
    /// The job.
    pub job: Name,
    /// The engine.
    pub engine: Engine,
    /// The table or view to query.
    pub table: String,
    /// The bucket and prefix.
    pub location: String,
    /// To be run in order. They have no final semicolon.
    pub statements: Vec<String>,
    /// What the user should know.
    pub notes: Vec<String>,
}

/// The definition of `job`'s objects for `engine`, under the name `table` or the job's own.
pub fn ddl(
    home: &Home,
    job: &Name,
    engine: Engine,
    table: Option<&str>,
) -> Result<Definition, TableError> {
    let name = table.map_or_else(|| names::plain(job.name()), str::to_owned);
    let mut table = Table::load(home, job, engine, name)?;
    let statements = match engine {
        Engine::DuckDb => duckdb::statements(&mut table),
        Engine::Hive => hive::statements(&mut table),
        Engine::Spark => spark::statements(&mut table),
        Engine::Athena => athena::statements(&mut table),
    };
    let statements = statements.map_err(|why| TableError::Refused(format!("job {job}: {why}")))?;
    let Table { name, location, notes, .. } = table;
    Ok(Definition { job: job.clone(), engine, table: name, location, statements, notes })
}
