//! The plain and delta encodings, which use no dictionary.

use parquet::basic::Encoding;

use super::packing;
use crate::settings::ColumnType;
use crate::table::{ColumnValues, Values};

#[inline]
pub(super) fn string(text: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend_from_slice(text);
}

#[inline]
pub(super) fn integer(value: i64, kind: ColumnType, out: &mut Vec<u8>) {
    match kind {
        ColumnType::Int32 => out.extend_from_slice(&(value as i32).to_le_bytes()),
        _ => out.extend_from_slice(&value.to_le_bytes()),
    }
}

#[inline]
pub(super) fn real(value: f64, kind: ColumnType, out: &mut Vec<u8>) {
    match kind {
        ColumnType::Float => out.extend_from_slice(&(value as f32).to_le_bytes()),
        _ => out.extend_from_slice(&value.to_le_bytes()),
    }
}

/// Whether the type has a delta encoding that leaves nothing for a dictionary to gain.
pub(super) fn is_integer(kind: ColumnType) -> bool {
    matches!(kind, ColumnType::Int32 | ColumnType::Int64 | ColumnType::Timestamp)
}

/// Appends the values of `cells`, and returns how they are encoded.
pub(super) fn write(cells: &ColumnValues, allows_delta: bool, out: &mut Vec<u8>) -> Encoding {
    let (kind, is_delta) = (cells.kind, allows_delta && cells.value_count() > 0);
    match &cells.values {
        Values::Integers(all) if kind == ColumnType::Boolean => {
            packing::bits(all.iter().map(|&bit| bit as u64), 1, all.len(), out);
        }
        Values::Integers(all) if is_delta => {
            packing::deltas(all, if kind == ColumnType::Int32 { 32 } else { 64 }, out);
            return Encoding::DELTA_BINARY_PACKED;
        }
        Values::Strings(all) if is_delta => {
            packing::deltas(&Vec::from_iter(all.lengths(0..all.count()).map(i64::from)), 32, out);
            all.write_text(0..all.count(), out);
            return Encoding::DELTA_LENGTH_BYTE_ARRAY;
        }
        Values::Integers(all) => all.iter().for_each(|&value| integer(value, kind, out)),
        Values::Reals(all) => all.iter().for_each(|&value| real(value, kind, out)),
        Values::Strings(all) => all.iter().for_each(|text| string(text, out)),
    }
    Encoding::PLAIN
}
