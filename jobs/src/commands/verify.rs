//! `verify`: a line for each fault, then what was checked. It exits with 1 if any fault remains.

use clap::Args;
use logferry_home::Name;
use logferry_table::{Audit, Finding, Kind};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{count, counted, print, size};
use crate::progress;

#[derive(Args)]
pub struct Arguments {
    /// The shipping job
    job: Name,
    /// Write missing and damaged objects and markers again. Nothing is deleted
    #[arg(long)]
    repair: bool,
}

pub fn run(global: &Global, Arguments { job, repair }: Arguments) -> CommandResult {
    let (home, bar) = (global.open_home()?, progress::bar(&job.to_string()));
    let audit = logferry_table::verify(&home, &job, repair, &|ahead, checked| {
        bar.inc_length(ahead);
        bar.inc(checked);
    });
    bar.finish_and_clear();
    let audit = audit?;
    let printed = print(global, &audit, |audit| format_audit(audit, repair));
    // A reader that stops early must not turn faults into success.
    if audit.faults.iter().all(|fault| fault.repaired) {
        printed
    } else {
        Err(CommandError::silent(1))
    }
}

fn format_audit(audit: &Audit, was_repairing: bool) -> String {
    let mut lines = Vec::from_iter(audit.faults.iter().map(format_fault));
    let left = Vec::from_iter(audit.faults.iter().filter(|fault| !fault.repaired));
    let verdict = match (audit.faults.len() as u64, left.len() as u64) {
        (0, _) => "no faults".to_owned(),
        (all, left) if was_repairing => {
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
    if !was_repairing && left.iter().any(|fault| !matches!(fault.kind, Kind::Stray | Kind::Journal))
    {
        lines.push(format!(
            "  `logferry verify {} --repair` writes objects and markers again",
            audit.job
        ));
    }
    lines.join("\n")
}

fn format_fault(fault: &Finding) -> String {
    let place = match (&fault.object, fault.shard) {
        (Some(object), _) => object.clone(),
        (None, shard) => String::from_iter(shard.map(|shard| format!("shard {shard}:"))),
    };
    format!("{place} {}{}", fault.message, if fault.repaired { "; repaired" } else { "" })
}
