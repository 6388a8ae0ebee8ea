//! `init`: prints a job file for some log files, and warnings on standard error. It needs no home.

use clap::Args;
use logferry_parse::Format;
use logferry_spec::InitError;

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// Log files, directories, globs or bucket prefixes
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// Their format [default: detected]
    #[arg(long, value_parser = |text: &str| text.parse::<Format>().map_err(|error| error.message))]
    format: Option<Format>,
}

pub fn run(global: &Global, Arguments { files, format }: Arguments) -> CommandResult {
    let directory = std::env::current_dir()
        .map_err(|error| CommandError::running(format!("the current directory: {error}")))?;
    let proposal =
        logferry_spec::propose(&files, &directory, format).map_err(|error| match error {
            InitError::Usage(_) => CommandError::usage(error),
            InitError::Unreadable(_) => CommandError::running(error),
        })?;
    proposal.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    output::print(global, &proposal, |proposal| proposal.toml.clone())
}
