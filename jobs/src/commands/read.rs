//! `read`: prints a logstore's records, shard after shard, in the shape of shipped JSON.
//! Parents come before their children, so one key's records are in order.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use logferry_encode::{JsonOptions, write_json_lines};
use logferry_home::{Bookmark, Home, Logstore, Name, ShardInfo, ShardTail};
use logferry_record::{ShardId, Timestamp};
use logferry_spec::{parse_duration, parse_moment};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;

#[derive(Args)]
pub struct Arguments {
    /// The logstore
    name: Name,
    /// Only this shard
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// Only what was received from this time on
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    from: Option<Timestamp>,
    /// Only what was received in the last so long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "from")]
    since: Option<Duration>,
    /// Only what was received before this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    to: Option<Timestamp>,
    /// Go on printing records as they arrive
    #[arg(short, long)]
    follow: bool,
    /// Also print tags, as __tag__:NAME
    #[arg(long)]
    tags: bool,
    /// Also print the time's nanoseconds, as __time_ns_part__
    #[arg(long)]
    nanos: bool,
}

pub fn run(global: &Global, mut arguments: Arguments) -> CommandResult {
    let home = global.open_home()?;
    arguments.from = arguments.from.or(arguments.since.map(|since| home.now() - since));
    let mut logstore = home.catalog().logstore(&arguments.name)?.clone();
    arguments.shard.map(|shard| logstore.shard(ShardId(shard))).transpose()?;
    let mut positions = BTreeMap::new();
    loop {
        let began = home.now();
        let wanted =
            logstore.shards.iter().filter(|info| arguments.shard.is_none_or(|id| id == info.id.0));
        // Ends are noted youngest first: a child has records only once its parents have all theirs.
        let ends = wanted.rev().map(|info| Ok((info, home.shard(&logstore, info.id)?.tail()?)));
        for (info, tail) in ends.collect::<Result<Vec<_>, CommandError>>()?.into_iter().rev() {
            print_shard(
                &home,
                &logstore,
                info,
                tail,
                positions.entry(info.id).or_insert(info.floor),
                &arguments,
            )?;
        }
        if !arguments.follow || arguments.to.is_some_and(|to| to <= began) {
            return Ok(());
        }
        std::thread::sleep(home.store().idle_poll());
        logstore = home.refresh()?.logstore_by_id(logstore.id)?.clone();
    }
}

/// Prints what is wanted from `position` up to `tail`, and moves `position` on.
fn print_shard(
    home: &Home,
    logstore: &Logstore,
    info: &ShardInfo,
    tail: ShardTail,
    position: &mut Bookmark,
    arguments: &Arguments,
) -> CommandResult {
    if position.cursor >= tail.end.cursor {
        return Ok(());
    }
    let shard = home.shard(logstore, info.id)?;
    let options =
        JsonOptions { tags: arguments.tags, nanos: arguments.nanos, ..JsonOptions::default() };
    let begin = arguments.from.map_or(Ok(*position), |from| shard.seek_time(*position, from))?;
    let (mut out, mut lines) = (io::BufWriter::new(io::stdout().lock()), Vec::new());
    for read in shard.batches(begin, tail.end.cursor) {
        let (header, batch) = read?;
        if arguments.to.is_some_and(|to| header.time >= to) {
            break;
        }
        let named = |error| {
            format!(
                "logstore {}, shard {}, cursor {}: {error}",
                logstore.name, info.id, header.begin.cursor
            )
        };
        lines.clear();
        write_json_lines(
            &batch.decode().map_err(|error| CommandError::running(named(error)))?,
            &options,
            &mut lines,
        );
        out.write_all(&lines)?;
    }
    *position = tail.end;
    Ok(out.flush()?)
}
