//! `verify`: a line for each change and each fault, then what was checked. It exits with 1 if any fault remains.

use clap::Args;
use logferry_home::Name;
use logferry_record::ShardId;
use logferry_table::{Audit, Kind, Mode};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{count, counted, print, size};
use crate::progress;

#[derive(Args)]
pub struct Arguments {
    /// The shipping job
    job: Name,
    /// Write missing and damaged objects and markers again. It deletes only what a compaction or a
    /// rewrite has replaced
    #[arg(long)]
    repair: bool,
    /// Accept the bucket as it is: take in objects that were written after a backup, moved or
    /// edited, and forget missing ones. It deletes only what a compaction or a rewrite has replaced
    #[arg(long, conflicts_with = "repair")]
    adopt: bool,
}

pub fn run(global: &Global, Arguments { job, repair, adopt }: Arguments) -> CommandResult {
    let mode = match (repair, adopt) {
        (true, _) => Mode::Repair,
        (_, true) => Mode::Adopt,
        _ => Mode::Check,
    };
    let (home, bar) = (global.open_home()?, progress::bar(&job.to_string()));
    let audit = logferry_table::verify(&home, &job, mode, &|ahead, checked| {
        bar.inc_length(ahead);
        bar.inc(checked);
    });
    bar.finish_and_clear();
    let audit = audit?;
    let printed = print(global, &audit, |audit| format_audit(audit, mode));
    // A reader that stops early must not turn faults into success.
    if audit.faults.iter().all(|fault| fault.repaired) {
        printed
    } else {
        Err(CommandError::silent(1))
    }
}

fn format_audit(audit: &Audit, mode: Mode) -> String {
    let changes = audit.changes.iter().map(|it| line(it.object.as_deref(), it.shard, &it.message));
    let faults = audit.faults.iter().map(|it| {
        line(it.object.as_deref(), it.shard, &it.message)
            + if it.repaired { "; repaired" } else { "" }
    });
    let mut lines = Vec::from_iter(changes.chain(faults));
    let left = Vec::from_iter(audit.faults.iter().filter(|fault| !fault.repaired));
    let verdict = match (audit.faults.len() as u64, left.len() as u64) {
        (0, _) => "no faults".to_owned(),
        (all, left) if mode == Mode::Repair => {
            format!("{}, {} repaired", counted(all, "fault"), count(all - left))
        }
        (all, _) => counted(all, "fault"),
    };
    lines.push(format!(
        "{}: {} in {} ({}) from {}, {}: {verdict}",
        audit.job,
        counted(audit.rows, "row"),
        counted(audit.objects, "object"),
        size(audit.bytes),
        counted(audit.tasks, "task"),
        counted(audit.markers, "marker"),
    ));
    let remarks = [
        (audit.rewritten, "object", "with the right rows in other bytes than were journaled"),
        (audit.unfinished_tasks, "unfinished task", "not checked"),
    ];
    let remarks = remarks.into_iter().filter(|(times, ..)| *times > 0);
    lines.extend(remarks.map(|(times, noun, what)| format!("  {} {what}", counted(times, noun))));
    lines.extend(audit.notes.iter().map(|note| format!("  {note}")));
    let has = |kind| left.iter().any(|fault| fault.kind == kind);
    let (job, has_objects) = (&audit.job, has(Kind::Missing) || has(Kind::Damaged));
    if mode != Mode::Repair && (has_objects || has(Kind::Marker) || has(Kind::Table)) {
        lines.push(format!(
            "  `logferry verify {job} --repair` writes objects and markers again as they were shipped, \
             which brings back rows that were removed on purpose"
        ));
    }
    if mode != Mode::Adopt && (has_objects || has(Kind::Stray)) {
        lines.push(format!("  `logferry verify {job} --adopt` accepts the bucket as it is"));
    }
    lines.join("\n")
}

fn line(object: Option<&str>, shard: Option<ShardId>, message: &str) -> String {
    match (object, shard) {
        (Some(object), _) => format!("{object} {message}"),
        (None, Some(shard)) => format!("shard {shard}: {message}"),
        (None, None) => message.to_owned(),
    }
}
