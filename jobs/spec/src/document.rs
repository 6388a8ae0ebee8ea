//! A job file's TOML as JSON tables, each with the locations of its keys.
//!
//! Tables and keys keep the order in which they are written.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use logferry_record::SettingError;
use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::location::{FileError, Location, Source};
use crate::tables::{TableKind, unknown_table};
use crate::{hints, paths};

/// One `[[table]]`.
pub(crate) struct Entry {
    pub kind: TableKind,
    pub table: Value,
    pub location: Location,
}

pub(crate) fn read(file: &Path) -> Result<Vec<Entry>, FileError> {
    let source = Arc::new(open(file)?);
    let root = parse(&source)?;
    let mut entries = Vec::new();
    for (name, offset, value) in in_order(root.get_ref()) {
        let locate = |message| source.locate(offset, SettingError::new(name, message));
        let (kind, tables) = tables_under(name, value.get_ref()).map_err(locate)?;
        for table in tables {
            let (source, start) = (source.clone(), table.span().start);
            let mut location = Location { source, start, keys: HashMap::new() };
            let table = to_json(table.get_ref(), "", &mut location.keys);
            let table = table.map_err(|error| location.locate(error))?;
            entries.push(Entry { kind: kind.clone(), table, location });
        }
    }
    entries.sort_by_key(|entry| entry.location.start);
    Ok(entries)
}

/// A file whose keys are in no table, as one table.
pub(crate) fn read_keys(file: &Path) -> Result<(Value, Location), FileError> {
    let source = Arc::new(open(file)?);
    let root = DeValue::Table(parse(&source)?.into_inner());
    let mut location = Location { source: source.clone(), start: 0, keys: HashMap::new() };
    let table = to_json(&root, "", &mut location.keys).map_err(|error| location.locate(error))?;
    Ok((table, location))
}

fn parse(source: &Source) -> Result<Spanned<DeTable<'_>>, FileError> {
    DeTable::parse(source.text()).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let (cause, (_, line)) = (error.message(), source.line_at(offset));
        let message = format!("{cause}{}", hints::syntax(cause, line));
        source.locate(offset, SettingError::new("", message))
    })
}

fn open(file: &Path) -> Result<Source, FileError> {
    let read = || {
        let text = paths::read_text(file)?;
        let directory = file.parent().filter(|directory| !directory.as_os_str().is_empty());
        Ok(Source::new(file, fs::canonicalize(directory.unwrap_or(Path::new(".")))?, text))
    };
    read().map_err(|error: io::Error| {
        FileError::of_file(file, format!("cannot read the job file: {error}"))
    })
}

/// Each key with its byte offset and value, in the order written.
fn in_order<'a, 'i>(table: &'a DeTable<'i>) -> Vec<(&'a str, usize, &'a Spanned<DeValue<'i>>)> {
    let keys = table.iter().map(|(key, value)| (&**key.get_ref(), key.span().start, value));
    let mut keys: Vec<_> = keys.collect();
    keys.sort_by_key(|&(_, offset, _)| offset);
    keys
}

fn tables_under<'a, 'i>(
    name: &str,
    value: &'a DeValue<'i>,
) -> Result<(TableKind, &'a [Spanned<DeValue<'i>>]), String> {
    let tables = value.as_array().filter(|items| items.iter().all(|it| it.get_ref().is_table()));
    match (TableKind::named(name), tables) {
        (Some(kind), Some(tables)) => Ok((kind, tables)),
        (Some(_), None) if value.is_table() => {
            Err(format!("write [[{name}]], with two brackets: a file can hold several"))
        }
        (None, _) if tables.is_some() || value.is_table() => Err(unknown_table(name)),
        _ => Err("this key is in no table; put a header such as [[ship]] above it".to_owned()),
    }
}

/// Converts `value`, and records the offset of each key in `keys`. Dates and times become text,
/// which is how the API gives them too.
fn to_json(
    value: &DeValue<'_>,
    path: &str,
    keys: &mut HashMap<String, usize>,
) -> Result<Value, SettingError> {
    let mut inner = |part: &str, offset, value: &Spanned<DeValue<'_>>| {
        let path = if path.is_empty() { part.to_owned() } else { format!("{path}.{part}") };
        keys.insert(path.clone(), offset);
        to_json(value.get_ref(), &path, keys)
    };
    let number = |number: Option<Number>| {
        let message = "the number is out of range; put it in quotes if it is text";
        number.map(Value::Number).ok_or_else(|| SettingError::new(path, message))
    };
    match value {
        DeValue::String(text) => Ok(text.as_ref().into()),
        DeValue::Boolean(flag) => Ok((*flag).into()),
        DeValue::Datetime(time) => Ok(time.to_string().into()),
        DeValue::Integer(it) => {
            number(i64::from_str_radix(it.as_str(), it.radix()).ok().map(Number::from))
        }
        DeValue::Float(it) => number(it.as_str().parse().ok().and_then(Number::from_f64)),
        DeValue::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| inner(&format!("#{index}"), item.span().start, item))
            .collect(),
        DeValue::Table(table) => (in_order(table).into_iter())
            .map(|(key, offset, value)| Ok((key, inner(key, offset, value)?)))
            .collect(),
    }
}
