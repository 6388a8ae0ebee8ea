//! The table's schema, which follows the job's columns. A column keeps its field id for ever.

use logferry_encode::{ColumnType, Encoding};
use logferry_home::Name;
use serde_json::Map;

use super::error::{IcebergError, Result};
use super::metadata::{Field, Metadata, Schema};

fn type_name(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::String => "string",
        ColumnType::Boolean => "boolean",
        ColumnType::Int32 => "int",
        ColumnType::Int64 => "long",
        ColumnType::Float => "float",
        ColumnType::Double => "double",
        ColumnType::Timestamp => "timestamptz",
    }
}

impl Schema {
    /// A new table's schema. A catalog numbers its fields afresh, so they are in order of their ids.
    pub fn of(encoding: &Encoding) -> Self {
        let fields = encoding.file_columns().into_iter().filter_map(|column| {
            let (id, kind) = (encoding.field_id(&column.name)?, type_name(column.kind).into());
            Some(Field { id, name: column.name, required: false, kind, others: Map::new() })
        });
        let mut fields = Vec::from_iter(fields);
        fields.sort_by_key(|field| field.id);
        Self { schema_id: 0, fields, others: Map::from_iter([("type".into(), "struct".into())]) }
    }

    pub fn last_id(&self) -> i32 {
        self.fields.iter().map(|field| field.id).max().unwrap_or(0)
    }
}

/// The schema that `table` needs, if it lacks some of the job's columns. Columns that another
/// engine has renamed or dropped are left as they are.
pub(super) fn evolve(table: &Metadata, encoding: &Encoding, job: &Name) -> Result<Option<Schema>> {
    let (current, mut added) = (table.schema()?, Vec::new());
    let known = Vec::from_iter(table.schemas.iter().flat_map(|schema| &schema.fields));
    for field in Schema::of(encoding).fields {
        let is_same = |it: &&Field| it.id == field.id && it.name == field.name;
        if known.iter().copied().filter(is_same).any(|it| it.kind == field.kind) {
            continue;
        }
        let has_name = current.fields.iter().any(|it| it.name == field.name);
        if field.id <= table.last_column_id || has_name {
            return Err(IcebergError::Failed(format!(
                "the column `{}` has field id {} in the job's files, but another engine has given \
                 that id or name to a column of its own; drop the table from the catalog without \
                 purging its files, and run `logferry verify {job} --repair`",
                field.name, field.id
            )));
        }
        added.push(field);
    }
    let schema_id = table.schemas.iter().map(|it| it.schema_id).max().unwrap_or(0) + 1;
    Ok((!added.is_empty()).then(|| Schema {
        schema_id,
        fields: [current.fields.clone(), added].concat(),
        others: current.others.clone(),
    }))
}
