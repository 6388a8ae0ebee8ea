//! The list of commands.

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::*;
use crate::error::CommandResult;
use crate::global::Global;

/// A self-hosted log pipeline that delivers exactly once to object storage.
#[derive(Parser)]
#[command(name = "logferry", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create, list, show, split, merge or delete logstores
    #[command(subcommand)]
    Logstore(logstore::Action),
    /// Append files, or standard input, to a logstore
    Write(Box<write::Arguments>),
    /// Print a logstore's records as JSON Lines
    Read(read::Arguments),
    /// Print or count the records in a logstore that match a query
    Search(Box<search::Arguments>),
    /// Print a job file that ships log files to Parquet
    Init(init::Arguments),
    /// Validate job files, test their buckets, and preview rows and object keys
    Check(check::Arguments),
    /// Run the jobs in job files
    Run(run::Arguments),
    /// Run them in several supervised processes on this machine
    Cluster(cluster::Arguments),
    /// Run the home's jobs, and answer the Log Service API, agents and the console
    Serve(serve::Arguments),
    /// Create, list or revoke the keys that `serve` accepts
    #[command(subcommand)]
    Key(key::Action),
    /// List, stop, start or delete jobs
    #[command(subcommand)]
    Job(job::Action),
    /// Show each job's state, lag and last error, and why it is idle
    Status(status::Arguments),
    /// Show a job's tasks
    Tasks(history::TasksArguments),
    /// Show what a job's function logged
    Logs(history::Arguments),
    /// Show a job's throughput, failures and durations over the last day
    Stats(stats::Arguments),
    /// Put an ETL job's dead letters through its function again
    Replay(replay::Arguments),
    /// Audit a shipping job's bucket against its journals
    Verify(verify::Arguments),
    /// Merge a shipping job's small objects now
    Compact(compact::Arguments),
    /// Delete or change rows that a job has shipped, or give its objects the present columns
    Rewrite(Box<rewrite::Arguments>),
    /// Print a table definition for a shipping job's objects
    Ddl(ddl::Arguments),
    /// Check everything in the home for damage, and repair it
    Doctor(doctor::Arguments),
    /// Copy the home, while it runs, to a directory or s3://BUCKET/PREFIX
    Backup(backup::Arguments),
    /// Print a completion script for a shell
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(self, global: &Global) -> CommandResult {
        match self {
            Self::Logstore(action) => logstore::run(global, action),
            Self::Write(arguments) => write::run(global, *arguments),
            Self::Read(arguments) => read::run(global, arguments),
            Self::Search(arguments) => search::run(global, *arguments),
            Self::Init(arguments) => init::run(global, arguments),
            Self::Check(arguments) => check::run(global, arguments),
            Self::Run(arguments) => run::run(global, arguments),
            Self::Cluster(arguments) => cluster::run(global, arguments),
            Self::Serve(arguments) => serve::run(global, arguments),
            Self::Key(action) => key::run(global, action),
            Self::Job(action) => job::run(global, action),
            Self::Status(arguments) => status::run(global, arguments),
            Self::Tasks(arguments) => history::tasks(global, arguments),
            Self::Logs(arguments) => history::logs(global, arguments),
            Self::Stats(arguments) => stats::run(global, arguments),
            Self::Replay(arguments) => replay::run(global, arguments),
            Self::Verify(arguments) => verify::run(global, arguments),
            Self::Compact(arguments) => compact::run(global, arguments),
            Self::Rewrite(arguments) => rewrite::run(global, *arguments),
            Self::Ddl(arguments) => ddl::run(global, arguments),
            Self::Doctor(arguments) => doctor::run(global, arguments),
            Self::Backup(arguments) => backup::run(global, arguments),
            Self::Completions(arguments) => completions::run(global, arguments, Cli::command()),
        }
    }
}
