//! The flags that all commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use logferry_home::Home;

use crate::error::CommandError;

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Where logstores, jobs and progress live: a directory, or s3://BUCKET/PREFIX
    #[arg(long, global = true, env = "LOGFERRY_HOME", default_value = ".logferry")]
    pub home: String,
    /// A file whose [[bucket]] tables give the endpoint and keys of a home, a backup or input in a bucket
    #[arg(long, global = true, env = "LOGFERRY_BUCKETS", value_name = "FILE")]
    #[allow(rustdoc::broken_intra_doc_links, reason = "this is the help text")]
    pub buckets: Option<PathBuf>,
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

    /// Makes the tables of `--buckets` apply to the URLs that this process opens.
    pub fn register_buckets(&self) -> Result<(), CommandError> {
        let Some(file) = &self.buckets else { return Ok(()) };
        let named = logferry_spec::load(std::slice::from_ref(file))?.named.buckets;
        let buckets = Vec::from_iter(named.values().filter_map(|bucket| bucket.for_job(None)));
        let refuse =
            |why: String| Err(CommandError::usage(format!("--buckets {}: {why}", file.display())));
        if buckets.is_empty() {
            return refuse("it has no [[bucket]] table; is it the right file?".into());
        }
        if let Some(twice) =
            buckets.iter().find(|a| buckets.iter().any(|b| a.url == b.url && *a != b))
        {
            return refuse(format!("two tables give {} different settings; keep one", twice.url));
        }
        logferry_bucket::register_buckets(buckets);
        Ok(())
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
