//! `compact`: merges a shipping job's small objects now. It exits with 1 if some could not be read.

use std::cell::RefCell;

use clap::Args;
use logferry_home::Name;
use logferry_table::{CompactOptions, Compaction, PartitionRange};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{counted, print, size};
use crate::partition_range::RangeFlags;
use crate::progress;
use crate::workers::parse_memory;

#[derive(Args)]
pub struct Arguments {
    /// The shipping job
    job: Name,
    #[command(flatten)]
    range: RangeFlags,
    /// The memory for rows
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_memory)]
    memory: usize,
}

pub fn run(global: &Global, Arguments { job, range, memory }: Arguments) -> CommandResult {
    let home = global.open_home()?;
    let (range, timeless) = (range.read(&home, &job)?, RefCell::new(None));
    let bar = progress::bar(&job.to_string());
    let options = CompactOptions {
        memory_bytes: memory,
        select: &|plan, key| {
            range.includes(plan, key).unwrap_or_else(|| {
                timeless.borrow_mut().get_or_insert_with(|| plan.url_of(key));
                false
            })
        },
        progress: &|ahead, read| {
            bar.inc_length(ahead);
            bar.inc(read);
        },
    };
    let compaction = logferry_table::compact(&home, &job, options);
    bar.finish_and_clear();
    let mut compaction = compaction?;
    compaction
        .faults
        .extend(timeless.take().map(|url| PartitionRange::no_time_in(&url).to_string()));
    compaction.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let printed = print(global, &compaction, format_compaction);
    // A reader that stops early must not turn faults into success.
    if compaction.faults.is_empty() { printed } else { Err(CommandError::silent(1)) }
}

fn format_compaction(compaction: &Compaction) -> String {
    let mut lines = compaction.faults.clone();
    lines.push(match compaction.objects_before {
        0 => format!("{}: no objects to merge", compaction.job),
        before => format!(
            "{}: merged {} ({}) into {} ({}), with {} in {}",
            compaction.job,
            counted(before, "object"),
            size(compaction.bytes_before),
            counted(compaction.objects_after, "object"),
            size(compaction.bytes_after),
            counted(compaction.rows, "row"),
            counted(compaction.partitions, "partition"),
        ),
    });
    if compaction.archived > 0 {
        lines.push(format!("  {} left alone", counted(compaction.archived, "archived object")));
    }
    lines.join("\n")
}
