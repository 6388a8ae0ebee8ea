//! Why a file cannot be made. No message holds a record's value, which may be private.

use logferry_record::SettingError;

use crate::settings::ColumnType;

/// A failure to encode or compress. The same input and settings fail the same way again.
#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    /// The settings cannot be used.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// A value does not fit its column, and `on_mismatch` is `"fail"`.
    #[error(
        "row {row} has a value that does not fit the {kind} column `{column}`; \
         to ship it, set on_mismatch = \"null\" and name a `rest` column to keep the value"
    )]
    Mismatch {
        /// The column's name.
        column: String,
        /// The column's type.
        kind: ColumnType,
        /// The row's place in the file, from 1.
        row: u64,
    },
    /// The values of one column, in one batch, pass 2 GiB.
    #[error("one batch holds more than 2 GiB for the column `{0}`, which no file can take")]
    ColumnTooLarge(String),
    /// The file passes what one raw snappy block can hold.
    #[error("snappy-raw cannot hold more than 4 GiB; lower `size`, or use another compression")]
    RawSnappyTooLarge,
    /// The Parquet library failed.
    #[error("cannot write Parquet: {0}")]
    Parquet(#[from] parquet::errors::ParquetError),
    /// A compression library failed.
    #[error("cannot compress: {0}")]
    Compress(#[from] std::io::Error),
}
