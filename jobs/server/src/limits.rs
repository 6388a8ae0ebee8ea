//! The fixed limits on requests, which `docs/reference/server.md` lists.

/// A body of records, both as sent and once decompressed.
pub(crate) const RECORDS_BYTES_MAX: usize = 32 << 20;
/// Any other body.
pub(crate) const SETTINGS_BYTES_MAX: usize = 1 << 20;
/// The request line and the headers.
pub(crate) const HEAD_BYTES_MAX: usize = 64 << 10;
/// The fields of one record, as for files.
pub(crate) const FIELDS_MAX: usize = 10_000;
/// The tags of one record. Output can repeat them in every record.
pub(crate) const TAGS_BYTES_MAX: usize = 64 << 10;
/// What a request may grow to once every record has a copy of what its group shares.
pub(crate) const FLAT_BYTES_MAX: usize = 256 << 20;
/// What a record counts for there, beyond its fields.
pub(crate) const FLAT_RECORD_BYTES: usize = 64;
/// The members of all lists and objects in a JSON body. Even an undecoded one takes 16 bytes.
pub(crate) const JSON_VALUES_MAX: usize = 4_000_000;
/// A pull stops at the group that takes its reply past this.
pub(crate) const PULL_BYTES: usize = 4 << 20;
/// The slowest body, after the client timeout has passed.
pub(crate) const BYTES_PER_SECOND_MIN: u64 = 16 << 10;
pub(crate) const CONNECTIONS_MAX: usize = 4096;
/// What a request counts for at least, so that the budget bounds their number too.
pub(crate) const REQUEST_BYTES_MIN: usize = 64 << 10;

/// The requests of one key, other than root, that may be in progress.
pub(crate) const REQUESTS_PER_KEY_MAX: usize = CONNECTIONS_MAX / 2;
/// The parameters in a query.
pub(crate) const PARAMETERS_MAX: usize = 1000;
