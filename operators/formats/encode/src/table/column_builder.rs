//! Decides what becomes of each value of a column: stored, null, counted, or kept in `rest`.

use logferry_record::{Kind, Timestamp, Value};

use super::rest::RestBuilder;
use super::slice::BatchSlice;
use super::{ColumnValues, Strings, Values};
use crate::convert::{self, Fit};
use crate::error::EncodeError;
use crate::settings::{ColumnSpec, ColumnType, Format, OnMismatch};
use crate::summary::Encoded;

/// Converts one column's values, which come in row order.
pub(super) struct ColumnBuilder<'a> {
    pub spec: &'a ColumnSpec,
    format: Format,
    rest: Option<&'a mut RestBuilder>,
    rows: Vec<u32>,
    ends: Vec<u32>,
    text: Vec<u8>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    misfits: u64,
    first_misfit: Option<u32>,
    invalid_utf8: u64,
}

impl<'a> ColumnBuilder<'a> {
    pub fn new(spec: &'a ColumnSpec, format: Format, rest: Option<&'a mut RestBuilder>) -> Self {
        Self {
            spec,
            format,
            rest,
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
                let real = self.record_fit(row, value, convert::real(text, self.spec.kind));
                return self.reals.extend(real);
            }
            kind => convert::to_integer(text, kind, self.format),
        };
        let integer = self.record_fit(row, value, fit);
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
        if convert::can_store(micros, self.format) {
            self.rows.push(row);
            self.integers.push(micros);
        } else {
            self.record_fit::<i64>(row, Value::text(&time.to_string()), Fit::Misfit);
        }
    }

    /// What the column holds for `value`. Whatever that leaves out goes to `rest`.
    #[inline]
    fn record_fit<T>(&mut self, row: u32, value: Value<'_>, fit: Fit<T>) -> Option<T> {
        if !matches!(fit, Fit::Exact(_)) {
            self.spill_to_rest(row, value, matches!(fit, Fit::Misfit));
        }
        let (Fit::Exact(converted) | Fit::Lossy(converted)) = fit else { return None };
        self.rows.push(row);
        Some(converted)
    }

    #[cold]
    fn spill_to_rest(&mut self, row: u32, value: Value<'_>, is_misfit: bool) {
        // An empty cell is how CSV input spells null.
        if is_misfit && !value.bytes.is_empty() {
            self.misfits += 1;
            self.first_misfit.get_or_insert(row);
        }
        if let Some(rest) = &mut self.rest {
            self.invalid_utf8 += u64::from(value.kind == Kind::Bytes);
            rest.add(row..row + 1, &self.spec.name, value);
        }
    }

    pub fn finish(
        self,
        slice: &BatchSlice<'_>,
        totals: &mut Encoded,
    ) -> Result<ColumnValues, EncodeError> {
        let &ColumnSpec { ref name, kind } = self.spec;
        if let Some(row) = self.first_misfit {
            if slice.schema.on_mismatch == OnMismatch::Fail {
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
            ColumnType::String => Values::Strings(Strings::plain(self.ends, self.text.into())),
            ColumnType::Float | ColumnType::Double => Values::Reals(self.reals),
            _ => Values::Integers(self.integers),
        };
        Ok(ColumnValues {
            kind,
            rows: (self.rows.len() < slice.rows.len()).then_some(self.rows),
            values,
        })
    }
}
