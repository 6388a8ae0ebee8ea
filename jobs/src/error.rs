//! How a command fails: with a message and the exit code that goes with it.

use std::{fmt, io};

use logferry_cluster::ClusterError;
use logferry_home::{HomeError, Missing};
use logferry_spec::{ApplyError, FileError};

pub type CommandResult = Result<(), CommandError>;

/// An exit code, and a message unless the cause has been printed already.
pub struct CommandError {
    code: u8,
    message: Option<String>,
}

impl CommandError {
    /// Something went wrong while running.
    pub fn running(message: impl fmt::Display) -> Self {
        Self { code: 1, message: Some(message.to_string()) }
    }

    /// The command line or a job file is wrong.
    pub fn usage(message: impl fmt::Display) -> Self {
        Self { code: 2, ..Self::running(message) }
    }

    pub fn of(is_usage: bool, message: impl fmt::Display) -> Self {
        if is_usage { Self::usage(message) } else { Self::running(message) }
    }

    /// The cause has been printed already.
    pub fn silent(code: u8) -> Self {
        Self { code, message: None }
    }

    /// Prints the message, and returns the exit code.
    pub fn report(self) -> u8 {
        self.message.inspect(|message| tracing::error!("{message}"));
        self.code
    }
}

impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message.as_deref().unwrap_or_default())
    }
}

impl From<HomeError> for CommandError {
    fn from(error: HomeError) -> Self {
        let advice = match &error {
            HomeError::NotFound(_, Missing::Logstore) => {
                "; `logferry logstore list` shows those in this home"
            }
            HomeError::NotFound(_, Missing::Shard) => "; `logferry logstore show` lists its shards",
            HomeError::NotFound(_, Missing::Job) => {
                "; `logferry job list` shows those in this home"
            }
            HomeError::Damaged(_) => "; `logferry doctor` checks the home for damage",
            _ => "",
        };
        Self::running(format!("{error}{advice}"))
    }
}

impl From<FileError> for CommandError {
    fn from(error: FileError) -> Self {
        Self::usage(error)
    }
}

impl From<ApplyError> for CommandError {
    fn from(error: ApplyError) -> Self {
        Self::of(error.is_usage(), error)
    }
}

impl From<ClusterError> for CommandError {
    fn from(error: ClusterError) -> Self {
        Self::of(error.is_usage(), error)
    }
}

/// For standard output only. A reader that stops early, such as `head`, is not a failure.
impl From<io::Error> for CommandError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::silent(0),
            _ => Self::running(format!("cannot write the output: {error}")),
        }
    }
}
