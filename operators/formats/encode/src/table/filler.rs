//! Decides what becomes of each value of a column: stored, null, counted, or kept in `rest`.

use logferry_record::{Kind, Timestamp, Value};

use super::fill::Part;
use super::rest::Leftovers;
use super::{Cells, Strings, Values};
use crate::convert::{self, Fit};
use crate::{ColumnSpec, ColumnType, EncodeError, Encoded, Format, OnMismatch, orc};

/// Converts one column's values, which come in row order.
pub(super) struct Filler<'a> {
    pub spec: &'a ColumnSpec,
    format: Format,
    leftovers: Option<&'a mut Leftovers>,
    rows: Vec<u32>,
    ends: Vec<u32>,
    text: Vec<u8>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    misfits: u64,
    first_misfit: Option<u32>,
    invalid_utf8: u64,
}

impl<'a> Filler<'a> {
    pub fn new(spec: &'a ColumnSpec, format: Format, leftovers: Option<&'a mut Leftovers>) -> Self {
        Self {
            spec,
            format,
            leftovers,
            rows: Vec::new(),
            ends: vec![0],
            text: Vec::new(),
            integers: Vec::new(),
            reals: Vec::new(),
            misfits: 0,
            first_misfit: None,
            invalid_utf8: 0,
        }
    }

    pub fn reserve(&mut self, values: usize) {
        self.rows.reserve(values);
        match self.spec.kind {
            ColumnType::String => self.ends.reserve(values),
            ColumnType::Float | ColumnType::Double => self.reals.reserve(values),
            _ => self.integers.reserve(values),
        }
    }

    #[inline]
    pub fn push(&mut self, row: u32, value: Value<'_>) {
        if value.kind == Kind::Json && value.bytes == b"null" {
            return;
        }
        let text = value.bytes;
        let fit = match self.spec.kind {
            ColumnType::String => return self.push_string(row, value),
            ColumnType::Float | ColumnType::Double => {
                let real = self.settle(row, value, convert::real(text, self.spec.kind));
                return self.reals.extend(real);
            }
            ColumnType::Boolean => convert::boolean(text),
            ColumnType::Int32 => convert::integer(text).filter(|wide| i32::try_from(wide).is_ok()),
            ColumnType::Int64 => convert::integer(text),
            ColumnType::Timestamp => convert::timestamp(text).filter(|time| self.can_store(time)),
        };
        let integer = self.settle(row, value, fit);
        self.integers.extend(integer);
    }

    #[inline]
    fn push_string(&mut self, row: u32, value: Value<'_>) {
        if value.kind == Kind::Bytes {
            self.invalid_utf8 += 1;
            self.text.extend_from_slice(String::from_utf8_lossy(value.bytes).as_bytes());
        } else {
            self.text.extend_from_slice(value.bytes);
        }
        self.rows.push(row);
        self.ends.push(self.text.len() as u32);
    }

    #[inline]
    pub fn push_time(&mut self, row: u32, time: Timestamp) {
        let micros = time.nanos().div_euclid(1000).max(i64::MIN / 1000);
        if self.can_store(micros) {
            self.rows.push(row);
            self.integers.push(micros);
        } else {
            self.settle::<i64>(row, Value::text(&time.to_string()), Fit::Misfit);
        }
    }

    #[inline]
    fn can_store(&self, micros: i64) -> bool {
        self.format != Format::Orc || orc::can_store_time(micros)
    }

    /// What the column holds for `value`. Whatever that leaves out goes to `rest`.
    #[inline]
    fn settle<T>(&mut self, row: u32, value: Value<'_>, fit: Fit<T>) -> Option<T> {
        if !matches!(fit, Fit::Same(_)) {
            self.set_aside(row, value, matches!(fit, Fit::Misfit));
        }
        let (Fit::Same(converted) | Fit::Near(converted)) = fit else { return None };
        self.rows.push(row);
        Some(converted)
    }

    #[cold]
    fn set_aside(&mut self, row: u32, value: Value<'_>, is_misfit: bool) {
        // An empty cell is how CSV input spells null.
        if is_misfit && !value.bytes.is_empty() {
            self.misfits += 1;
            self.first_misfit.get_or_insert(row);
        }
        if let Some(leftovers) = &mut self.leftovers {
            self.invalid_utf8 += u64::from(value.kind == Kind::Bytes);
            leftovers.add(row..row + 1, &self.spec.name, value);
        }
    }

    pub fn finish(self, part: &Part<'_>, totals: &mut Encoded) -> Result<Cells, EncodeError> {
        let &ColumnSpec { ref name, kind } = self.spec;
        if let Some(row) = self.first_misfit {
            if part.schema.on_mismatch == OnMismatch::Fail {
                let row = totals.rows + u64::from(row) + 1;
                return Err(EncodeError::Mismatch { column: name.clone(), kind, row });
            }
            *totals.misfits.entry(name.clone()).or_default() += self.misfits;
        }
        if i32::try_from(self.text.len()).is_err() {
            return Err(EncodeError::ColumnTooLarge(name.clone()));
        }
        totals.invalid_utf8 += self.invalid_utf8;
        let values = match kind {
            ColumnType::String => {
                Values::Strings(Strings { offsets: self.ends, data: self.text.into() })
            }
            ColumnType::Float | ColumnType::Double => Values::Reals(self.reals),
            _ => Values::Integers(self.integers),
        };
        Ok(Cells { kind, rows: (self.rows.len() < part.rows.len()).then_some(self.rows), values })
    }
}
