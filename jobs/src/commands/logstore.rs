//! `logstore`: creates, describes, reshards and deletes logstores.

use std::time::Duration;

use clap::Subcommand;
use logferry_home::{Home, Logstore, Name, SHARDS_DEFAULT, SHARDS_MAX};
use logferry_record::{HashKey, ShardId};
use logferry_spec::{parse_duration, parse_size};
use logferry_status::logstores::{Description, describe};
use serde_json::json;

use crate::error::CommandResult;
use crate::global::Global;
use crate::output::{count, counted, moment, print, size, span, table};

#[derive(Subcommand)]
pub enum Action {
    /// Create a logstore
    Create {
        name: Name,
        /// How many shards divide its keys
        #[arg(long, value_name = "N", default_value_t = SHARDS_DEFAULT)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(SHARDS_MAX)))]
        shards: u32,
        /// How long records are kept once every job has finished them [default: for ever]
        #[arg(long, value_name = "TIME", value_parser = parse_ttl)]
        ttl: Option<Duration>,
        /// The stored bytes at which it takes no more records until some expire
        #[arg(long, value_name = "SIZE", value_parser = parse_max_size, requires = "ttl")]
        max_size: Option<u64>,
    },
    /// List the logstores in the home
    List,
    /// Show a logstore's shards
    Show { name: Name },
    /// Make a shard read-only, and give its keys to two new ones
    Split {
        name: Name,
        shard: u32,
        /// Where to cut its range, in hex [default: the middle]
        #[arg(long, value_parser = |hex: &str| HashKey::try_from(hex.to_owned()))]
        key: Option<HashKey>,
    },
    /// Make a shard and its right-hand neighbour read-only, and give their keys to a new one
    Merge { name: Name, shard: u32 },
    /// Bring a logstore whose receive time is in the future back to the clock
    ResetTime { name: Name },
    /// Delete a logstore that no job uses, with its records
    Delete { name: Name },
}

fn parse_ttl(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|ttl| ttl.as_secs() > 0).ok_or("give at least 1s".to_owned())
}

fn parse_max_size(text: &str) -> Result<u64, String> {
    Some(parse_size(text)?).filter(|&bytes| bytes >= 1024).ok_or("give at least 1KiB".to_owned())
}

pub fn run(global: &Global, action: Action) -> CommandResult {
    let home = global.open_home()?;
    let logstore = match action {
        Action::Create { name, shards, ttl, max_size } => home.create_logstore(Logstore {
            max_size,
            ..Logstore::new(name, shards, ttl, home.now())?
        })?,
        Action::List => return list(global, &home),
        Action::Show { name } => home.catalog().logstore(&name)?.clone(),
        Action::Split { name, shard, key } => {
            home.split_shard(&name, ShardId(shard), key.as_slice())?
        }
        Action::Merge { name, shard } => home.merge_shard(&name, ShardId(shard))?,
        Action::ResetTime { name } => {
            let (logstore, ahead) = home.reset_time(&name)?;
            let now = moment(home.now());
            match ahead.map(moment) {
                Some(ahead) => {
                    tracing::info!("the time of logstore {name} is back from {ahead} to {now}")
                }
                None => tracing::info!(
                    "the time of logstore {name} is not ahead of {now}, so nothing has changed"
                ),
            }
            logstore
        }
        Action::Delete { name } => {
            home.delete_logstore(&name)?;
            return print(global, &json!({ "logstore": name, "action": "deleted" }), |_| {
                format!("deleted logstore {name}")
            });
        }
    };
    print(global, &describe(&home, &logstore)?, in_full)
}

fn list(global: &Global, home: &Home) -> CommandResult {
    let catalog = home.catalog();
    let all = catalog.logstores.values().map(|logstore| describe(home, logstore));
    print(global, &all.collect::<Result<Vec<_>, _>>()?, |all| {
        let rows = all.iter().map(|one| {
            let writable = one.shards.iter().filter(|shard| shard.status == "readwrite").count();
            let ttl = one.ttl_seconds.map_or("none".to_owned(), span);
            [
                one.logstore.to_string(),
                writable.to_string(),
                count(one.records),
                size(one.raw_bytes),
                size(one.stored_bytes),
                ttl,
            ]
        });
        let errors = all.iter().flat_map(|one| &one.shards).flat_map(|shard| &shard.error);
        errors.for_each(|error| tracing::warn!("{error}"));
        table(
            ["LOGSTORE", "SHARDS", "RECORDS", "RAW", "STORED", "TTL"],
            rows,
            &format!("no logstores in {home}"),
        )
    })
}

fn in_full(shown: &Description) -> String {
    let kept = shown.ttl_seconds.map_or("for ever".to_owned(), |ttl| format!("for {}", span(ttl)));
    let kept =
        shown.max_size_bytes.map_or(kept.clone(), |max| format!("{kept}, up to {}", size(max)));
    let (records, raw, stored) =
        (counted(shown.records, "record"), size(shown.raw_bytes), size(shown.stored_bytes));
    let jobs = Vec::from_iter(shown.jobs.iter().map(Name::to_string)).join(", ");
    let jobs = if jobs.is_empty() { jobs } else { format!("used by {jobs}\n") };
    let rows = shown.shards.iter().map(|shard| {
        [
            shard.shard.to_string(),
            shard.status.to_owned(),
            format!("{:.8} to {:.8}", shard.begin_key.to_string(), shard.end_key.to_string()),
            format!("{} to {}", shard.begin_cursor, shard.end_cursor),
            count(shard.records),
            size(shard.raw_bytes),
            shard.last_receive_time.clone().unwrap_or_default(),
        ]
    });
    let shards =
        table(["SHARD", "STATUS", "KEYS", "CURSORS", "RECORDS", "RAW", "LAST RECEIVED"], rows, "");
    let errors = String::from_iter(
        shown.shards.iter().flat_map(|shard| &shard.error).map(|error| format!("\n{error}")),
    );
    format!(
        "logstore {}: {records}, {raw} raw, {stored} stored, kept {kept}\n{jobs}\n{shards}{errors}",
        shown.logstore
    )
}
