//! The stated limits on input. `docs/input.md` lists them.

/// The longest line, CSV row, JSON document or multiline record.
pub(crate) const RECORD_BYTES_MAX: usize = 16 << 20;
/// The most text that is looked at to find one record's end: the record and a CRLF.
pub(crate) const WINDOW_BYTES_MAX: usize = RECORD_BYTES_MAX + 2;
/// The most arrays and objects inside one another, the record's own included.
pub(crate) const NESTING_MAX: u32 = 128;
/// The most top-level fields in a record.
pub(crate) const FIELDS_MAX: usize = 10_000;
