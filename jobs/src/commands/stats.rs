//! `stats`: a job's throughput, failures and durations over the last day.

use std::time::Duration;

use clap::Args;
use logferry_home::Name;
use logferry_record::ShardId;
use logferry_stats::{MINUTES_MAX, Report, StatsQuery, Totals, Tracker};
use logferry_status::status;

use crate::error::CommandResult;
use crate::global::Global;
use crate::output::{count, moment, print, size, span, table};

#[derive(Args)]
pub struct Arguments {
    /// The ETL or shipping job
    job: Name,
    /// Only this shard
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// How many of the latest minutes to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(MINUTES_MAX)))]
    minutes: u32,
}

pub fn run(global: &Global, Arguments { job, shard, minutes }: Arguments) -> CommandResult {
    let (home, shard) = (global.open_home()?, shard.map(ShardId));
    let shards = status::of_job(&home, &job)?.shards;
    let asked = shards.iter().filter(|status| shard.is_none_or(|shard| shard == status.shard));
    let lag = Duration::from_secs(asked.map(|status| status.lag.seconds).max().unwrap_or(0));
    let query = StatsQuery { job: home.catalog().job(&job)?.clone(), shard, minutes, lag };
    print(global, &Tracker::new(home).report(&query)?, render)
}

fn render(Report { windows, shards, minutes, .. }: &Report) -> String {
    let periods = [
        ("5 minutes", windows.last_5_minutes),
        ("hour", windows.last_hour),
        ("day", windows.last_day),
    ];
    let periods = periods.map(|(period, totals)| row(period.to_owned(), totals, String::new()));
    let shards =
        shards.iter().map(|it| row(it.shard.to_string(), it.windows.last_day, String::new()));
    let minutes = minutes.iter().map(|it| row(moment(it.minute), it.totals, span(it.lag_seconds)));
    let tables = [
        table(header("LAST", ""), periods, ""),
        table(header("SHARD, LAST DAY", ""), shards, ""),
        table(header("MINUTE", "PEAK LAG"), minutes, ""),
    ];
    tables.join("\n\n").trim_end().to_owned()
}

fn header<'a>(first: &'a str, last: &'a str) -> [&'a str; 10] {
    let took = "MS P50/P90/P99/MAX";
    [first, "TASKS", "IN", "OUT", "OBJECTS", "DEAD LETTERS", "FAILURES", "RETRIES", took, last]
}

fn row(first: String, totals: Totals, last: String) -> [String; 10] {
    let took = totals.duration_ms.map(|ms| format!("{}/{}/{}/{}", ms.p50, ms.p90, ms.p99, ms.max));
    [
        first,
        count(totals.tasks),
        format!("{} ({})", count(totals.records_in), size(totals.bytes_in)),
        format!("{} ({})", count(totals.records_out), size(totals.bytes_out)),
        count(totals.objects),
        count(totals.dead_letters),
        count(totals.failures),
        count(totals.retries),
        took.unwrap_or_default(),
        last,
    ]
}
