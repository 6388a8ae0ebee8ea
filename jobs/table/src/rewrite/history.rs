//! A job's earlier rewrites, and what they mean for a new one.

use logferry_home::{Home, Name};
use serde::Serialize;

use super::report::{RewriteReport, RewriteTotals};
use super::request::{Repeat, RewriteRequest};
use crate::error::TableError;
use crate::ledger::Rewrite;
use crate::ledger::{LiveObjects, ObjectLedger};

pub(super) const HOW_TO_GO_ON: &str = "the rewrite is unfinished; the same command goes on with the \
    objects that are left, and --resume does so with a corrected function";

/// One rewrite in a job's history.
#[derive(Serialize)]
pub struct PastRewrite {
    /// When it began.
    pub began: String,
    /// When it ended, unless it is running or was killed.
    pub ended: Option<String>,
    /// `complete`, `incomplete` or `unfinished`.
    pub state: &'static str,
    /// Its action, the fields of its query, and its range.
    pub description: String,
    /// What it did.
    #[serde(flatten)]
    pub totals: RewriteTotals,
}

/// The rewrites of the shipping job `name`, oldest first.
pub fn past_rewrites(home: &Home, name: &Name) -> Result<Vec<PastRewrite>, TableError> {
    let records = ObjectLedger::open(home, name)?.rewrites()?;
    let past = records.into_iter().map(|record| PastRewrite {
        began: record.rewrite.began.to_string(),
        ended: record.ended.map(|(time, _)| time.to_string()),
        state: match record.ended {
            Some((_, true)) => "complete",
            Some((_, false)) => "incomplete",
            None => "unfinished",
        },
        totals: RewriteTotals::stored_in(&record.rewrite),
        description: record.rewrite.description,
    });
    Ok(past.collect())
}

/// Ends the job's unfinished rewrite, if it has one, and leaves what that has replaced as it is.
pub fn abandon_rewrite(home: &Home, name: &Name) -> Result<Option<PastRewrite>, TableError> {
    let mut ledger = ObjectLedger::open(home, name)?;
    ledger.recover()?;
    LiveObjects::default().refresh(&mut ledger)?;
    let Some(open) = ledger.open_rewrite().cloned() else { return Ok(None) };
    ledger.end_rewrite(open.id, false, open.progress)?;
    Ok(past_rewrites(home, name)?.pop())
}

/// The unfinished rewrite that `request` goes on with. Any other is in its way.
pub(super) fn unfinished(
    ledger: &ObjectLedger,
    request: &RewriteRequest<'_>,
    fingerprint: &str,
) -> Result<Option<Rewrite>, TableError> {
    let resumes = request.repeat == Repeat::Resume;
    match ledger.open_rewrite() {
        None if resumes => {
            Err(TableError::Failed("the job has no unfinished rewrite; leave out --resume".into()))
        }
        Some(open) if resumes && !open.description.starts_with(request.action()) => {
            Err(in_the_way(ledger, open))
        }
        Some(open) if open.fingerprint == fingerprint || resumes => Ok(Some(open.clone())),
        Some(open) if !request.is_dry_run => Err(in_the_way(ledger, open)),
        _ => Ok(None),
    }
}

pub(super) fn in_the_way(ledger: &ObjectLedger, open: &Rewrite) -> TableError {
    let Rewrite { description, began, .. } = open;
    TableError::Failed(format!(
        "another rewrite ({description}) began at {began}, and is running or was interrupted; run \
         its command again to finish it, add --resume if this is that command corrected, or give it \
         up with `logferry rewrite {} --abandon`",
        ledger.ship_job.job().name
    ))
}

/// Whether the same function has been applied to the same `rows` before. Whoever killed the command
/// at its very end cannot know that. If the rows have changed since, it is for the user to decide.
pub(super) fn is_already_done(
    ledger: &mut ObjectLedger,
    request: &RewriteRequest<'_>,
    fingerprint: &str,
    rows: u64,
    report: &mut RewriteReport,
) -> Result<bool, TableError> {
    if request.is_repeatable() || request.repeat == Repeat::Again {
        return Ok(false);
    }
    let applied = ledger.rewrites()?.into_iter().rev().find_map(|record| {
        let ((time, is_complete), totals) =
            (record.ended?, RewriteTotals::stored_in(&record.rewrite));
        let is_same = record.rewrite.fingerprint == fingerprint && record.has_replaced;
        is_same.then_some((time, is_complete, totals))
    });
    let Some((time, is_complete, totals)) = applied else { return Ok(false) };
    let again =
        "--again applies it to every matching row, also to those that it has changed already";
    let message = if !is_complete {
        format!(
            "this function was applied to some of these partitions, and given up at {time}; {again}"
        )
    } else if totals.rows_in_range != Some(rows) {
        format!(
            "this function was applied to these partitions at {time}, and they have other rows by now; {again}"
        )
    } else {
        format!(
            "this function was applied to these partitions at {time}, so nothing is left to do; {again}"
        )
    };
    if request.is_dry_run {
        report.warnings.push(message);
        return Ok(false);
    } else if !is_complete || totals.rows_in_range != Some(rows) {
        return Err(TableError::Failed(message));
    }
    report.warnings.push(message);
    Ok(true)
}
