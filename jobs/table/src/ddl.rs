//! Table definitions for query engines. They are made from the home alone, and contact no bucket.
//!
//! A definition covers everything that the job has shipped to its present bucket and prefix. If
//! the engine would skip or misread any of it, the definition is refused or a note says so.

mod athena;
mod duckdb;
mod engine;
mod hadoop;
mod hive;
mod iceberg;
mod names;
mod projection;
mod spark;
mod table;

use logferry_home::{Home, Name};
use serde::Serialize;

use crate::error::TableError;
use crate::iceberg::metadata_file;
use crate::ship_job::{ShipJob, destination};
pub use engine::Engine;
use iceberg::Attachment;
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
    let (ship_job, refused) =
        (ShipJob::open(home, job)?, |why| TableError::Refused(format!("job {job}: {why}")));
    let spec = ship_job.spec(ship_job.job().version())?;
    if spec.is_iceberg() {
        let (id, metadata_file) = (ship_job.job().id, metadata_file(&ship_job)?);
        let mut table = Attachment { job: id, spec: &spec, name, metadata_file, notes: Vec::new() };
        let statements = table.statements(engine).map_err(refused)?;
        let (Attachment { name, notes, .. }, location) = (table, destination(&spec));
        return Ok(Definition {
            job: job.clone(),
            engine,
            table: name,
            location,
            statements,
            notes,
        });
    }
    let mut table = Table::load(home, job, engine, name)?;
    let statements = match engine {
        Engine::DuckDb => duckdb::statements(&mut table),
        Engine::Hive => hive::statements(&mut table),
        Engine::Spark => spark::statements(&mut table),
        Engine::Athena => athena::statements(&mut table),
        Engine::Trino | Engine::ClickHouse => {
            Err(format!("a definition for {engine} is made only of a job with table = \"iceberg\""))
        }
    };
    let statements = statements.map_err(refused)?;
    let Table { name, location, notes, .. } = table;
    Ok(Definition { job: job.clone(), engine, table: name, location, statements, notes })
}
