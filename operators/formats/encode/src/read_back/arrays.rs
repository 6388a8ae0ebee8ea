//! Arrow's arrays as a table, which has the values that they were written from.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};

use super::ReadResult;
use crate::settings::{ColumnSpec, ColumnType};
use crate::table::{ColumnValues, Strings, Table, Values};

/// Fails unless `batch` has exactly these `columns`.
pub(crate) fn table_of(columns: &[ColumnSpec], batch: &RecordBatch) -> ReadResult<Table> {
    let fields = batch.schema_ref().fields().iter();
    let found = fields.map(|field| (field.name(), kind_of(field.data_type())));
    if !found.eq(columns.iter().map(|column| (&column.name, Some(column.kind)))) {
        return Err("it has other columns".into());
    }
    let columns = columns.iter().zip(batch.columns()).map(|(spec, array)| cells(spec.kind, array));
    Ok(Table { row_count: batch.num_rows(), columns: columns.collect() })
}

fn kind_of(data_type: &DataType) -> Option<ColumnType> {
    Some(match data_type {
        DataType::Utf8 => ColumnType::String,
        DataType::Boolean => ColumnType::Boolean,
        DataType::Int32 => ColumnType::Int32,
        DataType::Int64 => ColumnType::Int64,
        DataType::Float32 => ColumnType::Float,
        DataType::Float64 => ColumnType::Double,
        DataType::Timestamp(TimeUnit::Microsecond, _) => ColumnType::Timestamp,
        _ => return None,
    })
}

fn cells(kind: ColumnType, array: &ArrayRef) -> ColumnValues {
    let values = match kind {
        ColumnType::String => {
            let strings = array.as_string::<i32>();
            let mut offsets = Vec::with_capacity(strings.len() + 1);
            let mut data = Vec::with_capacity(strings.value_data().len());
            offsets.push(0);
            for text in strings.iter().flatten() {
                data.extend_from_slice(text.as_bytes());
                offsets.push(data.len() as u32);
            }
            Values::Strings(Strings::plain(offsets, data.into()))
        }
        ColumnType::Boolean => {
            Values::Integers(array.as_boolean().iter().flatten().map(i64::from).collect())
        }
        ColumnType::Int32 => Values::Integers(numbers::<Int32Type, _>(array)),
        ColumnType::Int64 => Values::Integers(numbers::<Int64Type, _>(array)),
        ColumnType::Timestamp => Values::Integers(numbers::<TimestampMicrosecondType, _>(array)),
        ColumnType::Float => Values::Reals(numbers::<Float32Type, _>(array)),
        ColumnType::Double => Values::Reals(numbers::<Float64Type, _>(array)),
    };
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let rows = nulls.map(|nulls| nulls.valid_indices().map(|row| row as u32).collect());
    ColumnValues { kind, rows, values }
}

fn numbers<Stored: ArrowPrimitiveType, Wide: From<Stored::Native>>(array: &ArrayRef) -> Vec<Wide> {
    let array = array.as_primitive::<Stored>();
    match array.null_count() {
        0 => array.values().iter().copied().map(Wide::from).collect(),
        _ => array.iter().flatten().map(Wide::from).collect(),
    }
}
