//! The buckets and functions that job files name, for jobs to refer to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use logferry_bucket::BucketSpec;
use logferry_home::Name;
use logferry_invoke::Stage;
use serde::Serialize;

use crate::hints;
use crate::reader::{Read, Table};

/// The buckets and functions that the operator has named. The API can use no others.
#[derive(Clone, Debug, Default)]
pub struct Named {
    /// The `[[bucket]]` tables.
    pub buckets: BTreeMap<String, BucketSpec>,
    /// The `[[function]]` tables.
    pub functions: BTreeMap<String, NamedFunction>,
}

/// A `[[function]]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedFunction {
    /// What it calls, with no parameters.
    pub stage: Stage,
    /// The directory of its job file.
    pub directory: PathBuf,
}

/// A job's use of something that only a job file can define.
#[derive(Clone, Debug, Serialize)]
pub struct Reference {
    /// `bucket` or `function`: the job's key, and the kind of table.
    pub key: &'static str,
    /// The name that the job stores. Without one it holds only a copy.
    pub name: Option<String>,
    /// Whether it uses what that table defines now, or for a copy, what any table does.
    pub is_current: bool,
}

/// The name of a `[[bucket]]` or `[[function]]`, which cannot be mistaken for a path or a URL.
pub(crate) fn read_name(table: &Table<'_>) -> Read<String> {
    let item = table.required("name", "\"main\"")?;
    let name = item.any_text()?;
    Name::new(&name, &name).map_err(|message| item.error(message))?;
    Ok(name)
}

/// The end of an error message, which lists the names of the `[[kind]]` tables.
pub(crate) fn suggest_names<T>(kind: &str, tables: &BTreeMap<String, T>) -> String {
    match Vec::from_iter(tables.keys().map(String::as_str)).as_slice() {
        [] => format!("no job file has a [[{kind}]] table, so add one"),
        names => format!("give {}", hints::either(names)),
    }
}
