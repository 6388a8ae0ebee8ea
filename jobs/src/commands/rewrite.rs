//! `rewrite`: deletes or changes rows that a job has shipped. It exits with 1 unless it is complete.

mod function;
mod text;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use logferry_home::{Home, Name};
use logferry_objects::RowChange;
use logferry_query::Query;
use logferry_table::{Repeat, RewriteRequest};

use self::function::RowCaller;
pub use self::text::format_history;
use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::print;
use crate::partition_range::RangeFlags;
use crate::workers::{cores, parse_memory};
use crate::{progress, signals};

/// Small objects in a store mostly wait for the network, so more are read at once than there are cores.
const THREADS_MIN: usize = 8;
const THREAD_BYTES_MIN: usize = 32 << 20;
/// How long a running job is given to finish the windows that it has begun.
const WAIT_MAX: Duration = Duration::from_secs(30);

const EXAMPLES: &str = "\
Examples:
  logferry rewrite archive --where 'user = \"ann@example.com\"' --delete --dry-run
  logferry rewrite archive --from 2026-03-01 --to 2026-03-02 --vrl 'del(.card)'
  logferry rewrite archive      gives older objects the job's present columns";

const REQUEST: [&str; 7] = ["from", "to", "query", "change", "dry_run", "resume", "again"];

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The shipping job
    job: Name,
    #[command(flatten)]
    range: RangeFlags,
    /// Only the rows that match this query, as in `search`. Write FIELD = "text" for an exact value
    #[arg(long = "where", value_name = "QUERY")]
    query: Option<String>,
    /// Delete the rows
    #[arg(long, group = "change")]
    delete: bool,
    /// Put the rows through this VRL program
    #[arg(long, value_name = "PROGRAM", group = "change")]
    vrl: Option<String>,
    /// Put the rows through the function in this file, which has a job file's `function` and `parameter`
    #[arg(long, value_name = "FILE", group = "change")]
    function: Option<PathBuf>,
    /// Write nothing, and print the counts and some rows
    #[arg(long)]
    dry_run: bool,
    /// Go on with an unfinished rewrite, although the function or the query has been changed
    #[arg(long)]
    resume: bool,
    /// Apply a function although the same one has been applied to these partitions before
    #[arg(long, conflicts_with = "resume")]
    again: bool,
    /// Give up an unfinished rewrite. What it has replaced stays replaced
    #[arg(long, conflicts_with_all = REQUEST)]
    abandon: bool,
    /// List the job's rewrites
    #[arg(long, conflicts_with_all = REQUEST, conflicts_with = "abandon")]
    history: bool,
    /// How many objects to read at once [default: 8, or the cores if there are more]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=64))]
    workers: Option<u16>,
    /// The memory for rows
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_memory)]
    memory: usize,
}

impl Arguments {
    /// An unset shell variable must not choose every row.
    fn query(&self) -> Result<Query, CommandError> {
        match self.query.as_deref().map(str::trim) {
            Some("") => Err(CommandError::usage("--where is empty; write '*' for every row")),
            None if self.delete && !self.range.is_given() => Err(CommandError::usage(
                "--delete needs --where, --from or --to; write --where '*' to delete every row",
            )),
            text => Query::parse(text.unwrap_or_default()).map_err(CommandError::usage),
        }
    }
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    let (query, job) = (arguments.query()?, &arguments.job);
    let function = function::read(arguments.vrl.as_deref(), arguments.function.as_deref())?;
    let home = global.open_home()?;
    let range = arguments.range.read(&home, job)?;
    if arguments.history {
        return print(global, &logferry_table::past_rewrites(&home, job)?, |it| format_history(it));
    } else if arguments.abandon {
        let abandoned = Vec::from_iter(logferry_table::abandon_rewrite(&home, job)?);
        return print(global, &abandoned, |abandoned| match abandoned.is_empty() {
            true => format!("{job} has no unfinished rewrite"),
            false => format_history(abandoned),
        });
    }
    let caller = function.as_ref().map(|spec| RowCaller::new(spec, &home, job)).transpose()?;
    let call = caller.as_ref().map(|caller| |batch| caller.call(batch));
    let threads = arguments.workers.map_or(cores().max(THREADS_MIN), usize::from);
    let (bar, deadline) = (progress::bar(&job.to_string()), OnceCell::new());
    let request = RewriteRequest {
        range,
        query: &query,
        change: match &call {
            Some(call) => RowChange::Function(call),
            None if arguments.delete => RowChange::Delete,
            None => RowChange::Columns,
        },
        function_text: &serde_json::json!(function.as_ref().map(|it| &it.stages)).to_string(),
        repeat: match (arguments.resume, arguments.again) {
            (true, _) => Repeat::Resume,
            (_, true) => Repeat::Again,
            _ => Repeat::Never,
        },
        is_dry_run: arguments.dry_run,
        memory_bytes: arguments.memory,
        threads: threads.min(arguments.memory / THREAD_BYTES_MIN).max(1),
        progress: &|ahead, read| {
            bar.inc_length(ahead);
            bar.inc(read);
        },
        wait: &|| {
            std::thread::sleep(home.store().idle_poll());
            home.now() < *deadline.get_or_init(|| home.now() + WAIT_MAX) && is_running(&home, job)
        },
    };
    signals::on_stop(|| {
        logferry_invoke::stop_children();
        tracing::error!("the rewrite was interrupted; the same command goes on with it");
        std::process::exit(1);
    })?;
    let report = logferry_table::rewrite(&home, job, &request);
    bar.finish_and_clear();
    let mut report = report?;
    if arguments.query.is_some() && matches!(request.change, RowChange::Columns) {
        report.warnings.push(
            "without --delete, --vrl or --function no row is deleted or changed, and only objects \
             that lack the present columns are read"
                .to_owned(),
        );
    }
    report.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let printed = print(global, &report, text::format_report);
    // A reader that stops early must not turn faults into success.
    if report.faults.is_empty() { printed } else { Err(CommandError::silent(1)) }
}

fn is_running(home: &Home, name: &Name) -> bool {
    let (catalog, processes) = (home.catalog(), home.running().unwrap_or_default());
    let job = catalog.job(name).ok().filter(|job| !job.stopped);
    job.is_some_and(|job| processes.iter().any(|process| process.jobs.contains(&job.id)))
}
