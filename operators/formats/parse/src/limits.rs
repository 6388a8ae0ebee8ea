//! The stated limits on input. `docs/reference/input.md` lists them.

/// The longest line, CSV row, JSON document or multiline record.
pub(crate) const RECORD_BYTES_MAX: usize = 16 << 20;
/// The most text that is looked at to find one record's end: the record and a CRLF.
pub(crate) const WINDOW_BYTES_MAX: usize = RECORD_BYTES_MAX + 2;
/// The most arrays and objects inside one another, the record's own included.
pub(crate) const NESTING_MAX: u32 = 128;
/// The most top-level fields in a record.
pub(crate) const FIELDS_MAX: usize = 10_000;
/// The most memory for matching one pattern, on each thread.
pub(crate) const MATCH_STATE_BYTES_MAX: usize = 512 << 20;

/// The same in a request.
pub(crate) const REQUEST_MATCH_STATE_BYTES_MAX: usize = 32 << 20;
/// The longest `pattern` or `multiline` in a request, which bounds the time to compile it.
pub(crate) const REQUEST_PATTERN_BYTES_MAX: usize = 4096;
/// The longest of a request's other settings that are used for every record.
pub(crate) const REQUEST_SETTING_BYTES_MAX: usize = 256;
