//! The flags that all commands share.

use clap::{Args, ValueEnum};
use logferry_home::Home;

use crate::error::CommandError;

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Where logstores, jobs and progress live: a directory, or s3://BUCKET/PREFIX
    #[arg(long, global = true, env = "LOGFERRY_HOME", default_value = ".logferry")]
    pub home: String,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// How to write messages on standard error
    #[arg(long, global = true, env = "LOGFERRY_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

impl Global {
    /// The value of `--home`.
    pub fn home_place(&self) -> Result<&str, CommandError> {
        if self.home.is_empty() {
            return Err(CommandError::usage("--home is empty; give a directory or an s3:// URL"));
        }
        Ok(&self.home)
    }

    pub fn open_home(&self) -> Result<Home, CommandError> {
        let home = Home::open(self.home_place()?)?;
        if std::env::var_os("LOGFERRY_HOME_VERSIONS_EXPIRE").is_none() {
            home.versioning_warning().inspect(|warning| tracing::warn!("{warning}"));
        }
        Ok(home)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    /// A line for each message
    Text,
    /// A JSON object for each message, with its time
    Json,
}
