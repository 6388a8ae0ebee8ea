//! Why a `write` command failed.

use logferry_record::SettingError;

/// Why a write did not store all of its input.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    /// An option is wrong, and nothing was changed.
    #[error(transparent)]
    Setting(SettingError),
    /// A path or the receive time is wrong, and nothing was changed.
    #[error("{0}")]
    Usage(String),
    /// It failed on the way.
    #[error("{message}")]
    Failed {
        /// The causes, then how much is durable.
        message: String,
        /// How many records are known to be durable.
        durable_records: u64,
    },
}

impl WriteError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        !matches!(self, Self::Failed { .. })
    }

    pub(super) fn before_writing(cause: impl std::fmt::Display) -> Self {
        Self::Failed { message: format!("{cause}\nnothing was written"), durable_records: 0 }
    }
}
