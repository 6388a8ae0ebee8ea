//! The fixed limits on requests, which `docs/reference/server.md` lists.

/// A body of records, both as sent and once decompressed.
pub(crate) const RECORDS_BYTES_MAX: usize = 32 << 20;
/// Any other body.
pub(crate) const SETTINGS_BYTES_MAX: usize = 1 << 20;
/// The request line and the headers.
pub(crate) const HEAD_BYTES_MAX: usize = 64 << 10;
/// The fields of one record, as for files.
pub(crate) const FIELDS_MAX: usize = 10_000;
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
