//! Converts a batch's column in one step when none of its values needs a decision. The entries
//! of a dictionary are then converted once each, and text is not copied.

use logferry_record::{Column, Kind, TimeParser};

use super::{ColumnValues, Strings, Values, short_numbers};
use crate::convert::{self, Fit};
use crate::settings::{ColumnType, Format};

/// What a `ColumnBuilder` would make of all of `column`, if every value fits exactly.
pub(super) fn convert(
    column: &Column,
    kind: ColumnType,
    format: Format,
    row_count: usize,
) -> Option<ColumnValues> {
    if column.rows().is_some_and(|rows| rows.windows(2).any(|pair| pair[0] == pair[1])) {
        return None;
    }
    let values = match kind {
        ColumnType::String => Values::Strings(strings(column)?),
        ColumnType::Float | ColumnType::Double => {
            Values::Reals(exactly(column, |text, length| {
                let short =
                    short_numbers::double(text, length).filter(|_| kind == ColumnType::Double);
                short.map_or_else(|| convert::real(&text[..length], kind), Fit::Exact)
            })?)
        }
        ColumnType::Int32 | ColumnType::Int64 => {
            Values::Integers(exactly(column, |text, length| {
                let general = || convert::to_integer(&text[..length], kind, format);
                short_numbers::integer(text, length).map_or_else(general, Fit::Exact)
            })?)
        }
        ColumnType::Timestamp => {
            let mut parser = TimeParser::default();
            Values::Integers(exactly(column, |text, length| {
                let micros = convert::microseconds(parser.parse(&text[..length]));
                micros.filter(|micros| convert::can_store(micros, format))
            })?)
        }
        ColumnType::Boolean => {
            Values::Integers(exactly(column, |text, length| convert::boolean(&text[..length]))?)
        }
    };
    let rows = column.rows().filter(|rows| rows.len() < row_count).map(<[u32]>::to_vec);
    Some(ColumnValues { kind, rows, values })
}

fn strings(column: &Column) -> Option<Strings> {
    (column.uniform_kind()? == Kind::Text).then_some(())?;
    let (offsets, data) = (column.offsets().to_vec(), column.data().clone());
    let strings = match column.codes() {
        Some(codes) => Strings::coded(offsets, data, codes.iter().map(|&it| it.into()).collect()),
        None => Strings::plain(offsets, data),
    };
    i32::try_from(strings.text_bytes()).is_ok().then_some(strings)
}

/// `convert` gets the data from an entry on, and that entry's length.
#[inline]
fn exactly<T: Copy>(
    column: &Column,
    mut convert: impl FnMut(&[u8], usize) -> Fit<T>,
) -> Option<Vec<T>> {
    let (mut entries, data) = (Vec::with_capacity(column.entry_count()), &column.data()[..]);
    for ends in column.offsets().windows(2) {
        let Fit::Exact(value) = convert(&data[ends[0] as usize..], (ends[1] - ends[0]) as usize)
        else {
            return None;
        };
        entries.push(value);
    }
    Some(match column.codes() {
        Some(codes) => codes.iter().map(|&code| entries[usize::from(code)]).collect(),
        None => entries,
    })
}
