//! An invalid setting. It carries the setting's name, so that a job file can point at the line
//! and a form at the field.

/// Why a setting cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {message}")]
pub struct SettingError {
    /// The key as a job file spells it, with dots for nested tables: `csv.delimiter`.
    pub key: String,
    /// What is wrong, and the fix.
    pub message: String,
}

impl SettingError {
    /// An error in `key`.
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into() }
    }
}
