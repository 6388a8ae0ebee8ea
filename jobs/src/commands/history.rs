//! `tasks` and `logs`: a job's history, oldest first.

use std::time::Duration;

use clap::Args;
use logferry_home::Name;
use logferry_record::{ShardId, Timestamp};
use logferry_spec::{ShipSpec, Spec, parse_duration, parse_moment};
use logferry_status::history::{self, Query};
use regex::Regex;

use super::rewrite::format_history;
use crate::error::CommandResult;
use crate::global::Global;
use crate::output::{count, moment, print, size, table};

#[derive(Args)]
pub struct Arguments {
    /// The ETL or shipping job
    job: Name,
    /// Only this shard
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// Only what happened from this time on
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    from: Option<Timestamp>,
    /// Only what happened in the last so long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "from")]
    since: Option<Duration>,
    /// Only what happened before this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    to: Option<Timestamp>,
    /// Only what matches this regular expression
    #[arg(long, value_name = "PATTERN")]
    grep: Option<Regex>,
    /// Only the latest so many
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
}

#[derive(Args)]
pub struct TasksArguments {
    #[command(flatten)]
    common: Arguments,
    /// Only tasks that have had a failed attempt
    #[arg(long)]
    failed: bool,
}

impl Arguments {
    fn query(&self, now: Timestamp, failed: bool) -> Query {
        let Self { from, since, to, limit, .. } = *self;
        let from = from.or(since.map(|since| now - since));
        Query { shard: self.shard.map(ShardId), from, to, grep: self.grep.clone(), failed, limit }
    }

    fn mention_limit(&self, shown: usize) {
        if shown == self.limit {
            tracing::info!("these are the latest {shown}; --limit shows more");
        }
    }
}

pub fn tasks(global: &Global, TasksArguments { common, failed }: TasksArguments) -> CommandResult {
    let home = global.open_home()?;
    let tasks =
        history::tasks(&home, home.catalog().job(&common.job)?, &common.query(home.now(), failed))?;
    common.mention_limit(tasks.len());
    let is_ship = Spec::of(home.catalog().job(&common.job)?)?.downcast::<ShipSpec>().is_some();
    let rewrites = match is_ship && !global.json && !failed {
        true => logferry_table::past_rewrites(&home, &common.job)?,
        false => Vec::new(),
    };
    print(global, &tasks, |tasks| {
        let rows = tasks.iter().map(|task| {
            [
                moment(task.time),
                task.shard.to_string(),
                format!("{} to {}", task.begin_cursor, task.end_cursor),
                task.state.to_owned(),
                task.attempts.to_string(),
                format!("{} ms", count(task.duration_ms)),
                format!("{} ({})", count(task.records_in), size(task.bytes_in)),
                format!("{} ({})", count(task.records_out), size(task.bytes_out)),
                task.error.clone().unwrap_or_default(),
            ]
        });
        let tasks = table(
            ["TIME", "SHARD", "CURSORS", "STATE", "ATTEMPTS", "TOOK", "IN", "OUT", "LAST ERROR"],
            rows,
            "no tasks",
        );
        if rewrites.is_empty() {
            tasks
        } else {
            format!("{tasks}\n\n{}", format_history(&rewrites))
        }
    })
}

pub fn logs(global: &Global, arguments: Arguments) -> CommandResult {
    let home = global.open_home()?;
    let lines = history::logs(
        &home,
        home.catalog().job(&arguments.job)?,
        &arguments.query(home.now(), false),
    )?;
    arguments.mention_limit(lines.len());
    print(global, &lines, |lines| {
        let lines = lines.iter().map(|line| {
            let (time, task) = (moment(line.time), &line.task_id[..8]);
            format!(
                "{time} shard {} task {task} attempt {}: {}\n",
                line.shard, line.attempt, line.message
            )
        });
        lines.collect()
    })
}
