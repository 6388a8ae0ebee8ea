//! Why a call failed, sorted by whether its records may be the cause.

use logferry_record::BatchError;

#[derive(Debug)]
pub(crate) enum CallError {
    /// The function failed on its records, so a call with fewer might succeed.
    Function(String),
    /// The records are not the cause: an outage, a shutdown or a full disk.
    External(String),
}

impl CallError {
    pub fn into_message(self) -> String {
        let (Self::Function(message) | Self::External(message)) = self;
        message
    }

    pub fn unreadable(cause: impl std::fmt::Display) -> Self {
        Self::External(format!("cannot read the function's input: {cause}"))
    }
}

impl From<BatchError> for CallError {
    fn from(error: BatchError) -> Self {
        Self::unreadable(error)
    }
}
