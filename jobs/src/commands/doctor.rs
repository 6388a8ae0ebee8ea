//! `doctor`: a line for each piece of damage in the home, then what was checked. It exits with 1 if
//! any damage remains.

use clap::Args;
use logferry_home::{Damage, Diagnosis, LostRecords, Remedy};

use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{count, counted, print};

#[derive(Args)]
pub struct Arguments {
    /// Correct what can be corrected, and make readers leave out the rest. Nothing is deleted
    #[arg(long)]
    repair: bool,
}

pub fn run(global: &Global, Arguments { repair }: Arguments) -> CommandResult {
    let diagnosis =
        logferry_home::doctor(global.home_place()?, repair).map_err(CommandError::running)?;
    diagnosis.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let printed = print(global, &diagnosis, |diagnosis| describe(diagnosis, repair));
    // A reader that stops early must not turn damage into success.
    if diagnosis.damage.iter().all(|it| it.repaired) {
        printed
    } else {
        Err(CommandError::silent(1))
    }
}

fn describe(diagnosis: &Diagnosis, repair: bool) -> String {
    let Diagnosis { home, damage, lost_earlier, .. } = diagnosis;
    let mut lines = Vec::from_iter(damage.iter().map(describe_damage));
    lines.extend(lost_earlier.iter().map(|it| format!("set aside earlier: {}", describe_loss(it))));
    let found = counted(damage.len() as u64, "fault");
    let verdict = if damage.is_empty() {
        "no damage".to_owned()
    } else if repair {
        let repaired = damage.iter().filter(|it| it.repaired).count() as u64;
        let lost = damage.iter().filter_map(|it| it.lost.as_ref()).map(|it| it.records).sum();
        let is_exact = damage.iter().all(|it| it.remedy == Remedy::Correct || it.lost.is_some());
        let at_least = if is_exact { "" } else { "at least " };
        format!("{found}, {} repaired, {at_least}{} lost", count(repaired), counted(lost, "record"))
    } else {
        found
    };
    let (records, sequences) =
        (counted(diagnosis.records, "record"), counted(diagnosis.sequences, "sequence"));
    lines.push(format!("{home}: checked {records} and {sequences}: {verdict}"));
    if damage.iter().any(|it| !it.repaired && it.remedy != Remedy::None) {
        lines.push(
            "  `logferry doctor --repair` corrects what it can, and sets the rest aside".into(),
        );
    }
    if damage.iter().any(|it| it.remedy == Remedy::None) {
        lines.push(
            "  for what cannot be repaired, restore a backup, or delete that job or logstore and \
             create it again; a job that is created again repeats its output unless it has a start_at"
                .into(),
        );
    }
    lines.join("\n")
}

fn describe_damage(Damage { subject, problem, remedy, repaired, lost }: &Damage) -> String {
    let outcome = match (remedy, repaired) {
        (Remedy::Correct, true) => "corrected",
        (Remedy::Correct, false) => "a repair corrects it",
        (Remedy::SetAside, true) => "set aside",
        (Remedy::SetAside, false) => "a repair sets it aside",
        (Remedy::None, _) => "it cannot be repaired",
    };
    let lost = String::from_iter(lost.iter().map(|it| format!("\n  lost: {}", describe_loss(it))));
    format!("{subject}: {problem}; {outcome}{lost}")
}

fn describe_loss(lost: &LostRecords) -> String {
    let LostRecords { logstore, shard, .. } = lost;
    let records = counted(lost.records, "record");
    match lost.begin_cursor.zip(lost.end_cursor) {
        Some((begin, end)) => {
            format!("{records} in logstore {logstore}, shard {shard}, cursors {begin} to {end}")
        }
        None => format!("{records} on the way to logstore {logstore}, shard {shard}"),
    }
}
