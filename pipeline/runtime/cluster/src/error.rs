//! What can go wrong with a cluster. Every message is one line.

use std::io::{self, Write};

/// Why workers did not start, or did not finish.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// A flag or the host file is wrong.
    #[error("{0}")]
    Usage(String),
    /// A peer was started with other settings.
    #[error("{0}")]
    Mismatch(String),
    /// A peer holds another secret.
    #[error(
        "{peer} has a different cluster secret; give every process the same LOGFERRY_CLUSTER_SECRET"
    )]
    WrongSecret {
        /// Its index and address.
        peer: String,
    },
    /// The cluster did not form in time.
    #[error("{0}")]
    Startup(String),
    /// A process or a worker was lost, and `on_fatal` has had this line already.
    #[error("{0}")]
    Fatal(String),
    /// The operating system refused something.
    #[error("cannot {action}: {source}")]
    System {
        /// What was tried.
        action: String,
        /// The refusal.
        source: io::Error,
    },
}

impl ClusterError {
    /// Whether the fix is to change how the process is started (exit 2), not to try again (1).
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Usage(_) | Self::Mismatch(_) | Self::WrongSecret { .. })
    }

    pub(crate) fn system(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::System { action: action.into(), source }
    }
}

/// Prints a line on standard error in one write, since several processes may share it.
pub(crate) fn warn(line: &str) {
    let _ = io::stderr().write_all(format!("logferry: {line}\n").as_bytes());
}
