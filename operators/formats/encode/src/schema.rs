//! Where each column's values come from: a record's metadata, a field, or what is left over.

use foldhash::HashSet;
use logferry_record::reserved;

use crate::metadata::Metadata;
use crate::settings::{ColumnSpec, ColumnType, Encoding, Format, OnMismatch};

/// The columns of a file, and the rules for filling them.
#[derive(Debug)]
pub(crate) struct Schema {
    pub columns: Vec<ColumnSpec>,
    /// The place of the `rest` column.
    pub rest: Option<usize>,
    pub on_mismatch: OnMismatch,
    pub format: Format,
    names: HashSet<String>,
    /// The keys inside whose objects a dotted name may be found.
    parents: HashSet<String>,
}

impl Schema {
    pub fn new(encoding: &Encoding) -> Self {
        let mut columns = encoding.file_columns();
        if encoding.format == Format::Json && encoding.json.metadata {
            let unlisted = [reserved::TIME, reserved::TOPIC, reserved::SOURCE]
                .into_iter()
                .filter(|name| encoding.columns.iter().all(|column| column.name != *name));
            columns.splice(..0, unlisted.map(|name| ColumnSpec::new(name, ColumnType::String)));
        }
        let rest = columns.iter().position(|column| Some(&column.name) == encoding.rest.as_ref());
        let names: HashSet<String> = columns
            .iter()
            .filter(|column| Some(&column.name) != encoding.rest.as_ref())
            .map(|column| column.name.clone())
            .collect();
        let parents = names.iter().flat_map(|name| splits(name)).map(|(key, _)| key.to_owned());
        let (parents, on_mismatch) = (parents.collect(), encoding.on_mismatch);
        Self { columns, rest, on_mismatch, format: encoding.format, names, parents }
    }

    /// Whether a column other than `rest` is called `name`.
    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether the field `key` is read by a column of its own.
    pub fn holds_field(&self, key: &str) -> bool {
        self.has(key) && Metadata::named(key).is_none()
    }

    /// Whether anything of the field `key` reaches the file.
    pub fn wants(&self, key: &str) -> bool {
        self.rest.is_some() || self.holds_field(key) || self.parents.contains(key)
    }
}

/// Each way to read a dotted name as a key and a path below it, the longest key first.
pub(crate) fn splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    name.rmatch_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]))
}
