//! A file with only the keys `function` and `parameter` of an `[[etl]]` table, for `rewrite`.

use std::path::Path;

use logferry_invoke::{FunctionSpec, Stage};

use crate::document;
use crate::kinds::etl::function;
use crate::location::FileError;
use crate::named::Named;
use crate::reader::Item;
use crate::settings::Context;

/// Reads and compiles the function in `file`. Its relative paths start at that file's directory.
pub fn load_function(file: &Path) -> Result<FunctionSpec, FileError> {
    let (value, location) = document::read_keys(file)?;
    let unknown_key = |_: &str, _: &[&str]| {
        "this file holds only `function` and `parameter`, as an [[etl]] table has them, with no header".to_owned()
    };
    let named = Named::default();
    let context = Context::new(Some(&location.source.directory), &named);
    let read = Item::root(&value, unknown_key).table(&["function", "parameter"]).and_then(|table| {
        let (spec, _) = function::read(&table, &context)?;
        match spec.stages[..] {
            [Stage::Python { .. }] => Err(table.error(
                "function",
                "a Python handler reads a logstore for itself, so it cannot be given rows; use a command",
            )),
            _ => Ok(spec),
        }
    });
    read.map_err(|error| location.locate(error))
}
