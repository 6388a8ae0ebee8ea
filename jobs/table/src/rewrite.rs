//! Deletes or changes rows that a job has shipped, by replacing the objects that hold them.
//!
//! A rewrite covers the objects that are in the ledger when it begins. Compaction leaves those alone
//! until it ends, and each is replaced at most once, so a function meets each row once however often
//! the command is killed and run again. It is complete only if it has read every one of them.

mod batches;
mod history;
mod logstores;
mod report;
mod request;
mod selection;

use std::collections::BTreeSet;

use logferry_home::{Home, Name, fault_point};
use logferry_objects::RowChange;
use logferry_runtime::runtime;

use crate::error::TableError;
use crate::iceberg;
use crate::ledger::Rewrite;
use crate::ledger::{LiveObjects, ObjectLedger};
use crate::ship_job::destination;
use batches::Batches;
pub use history::{PastRewrite, abandon_rewrite, past_rewrites};
pub use logstores::LogstoreCopy;
use logstores::Unshipped;
pub use report::{BucketVersions, RewriteReport, RewriteTotals, SampleRow};
pub use request::{Repeat, RewriteRequest};
pub use selection::PartitionRange;
use selection::Selection;

/// Carries out `request` on the objects of the shipping job `name`, which may be running.
pub fn rewrite(
    home: &Home,
    name: &Name,
    request: &RewriteRequest<'_>,
) -> Result<RewriteReport, TableError> {
    let mut ledger = ObjectLedger::open(home, name)?;
    let (mut live, mut report) = (LiveObjects::default(), RewriteReport::new(name, request));
    if !request.is_dry_run {
        ledger.recover()?;
    }
    iceberg::check_rewrite(home, name)?;
    live.refresh(&mut ledger)?;
    let mut selection = Selection::new(request);
    let chosen = selection.choose(&ledger.ship_job, live.by_url.values())?;
    let fingerprint = request.fingerprint(ledger.ship_job.job().id);
    let unfinished = history::unfinished(&ledger, request, &fingerprint)?;
    let rows = chosen.iter().map(|it| it.live.object.rows).sum();
    if unfinished.is_none()
        && history::is_already_done(&mut ledger, request, &fingerprint, rows, &mut report)?
    {
        return Ok(report);
    }
    let mut places = BTreeSet::new();
    for object in &chosen {
        if places.insert(destination(&*ledger.ship_job.spec(object.live.version)?)) {
            if !request.is_dry_run {
                ledger.check_rights(&object.live)?;
            }
            let bucket = &object.input.plan.bucket;
            report.add_bucket(bucket, runtime().block_on(bucket.keeps_old_versions()));
        }
    }
    drop(chosen);

    // Whatever is finished now is in the ledger by the time the rewrite begins.
    let unshipped = Unshipped::after_waiting(&ledger.ship_job, request)?;
    let rewrite = match request.is_dry_run {
        true => unfinished.filter(|_| !request.is_repeatable()),
        false => match begin(&mut ledger, request, &fingerprint, unfinished, rows, &mut report)? {
            None => return Ok(report),
            begun => begun,
        },
    };
    let mut batches = Batches {
        ledger: &mut ledger,
        live: &mut live,
        request,
        rewrite: rewrite.as_ref(),
        report: &mut report,
        unchanged: RewriteTotals::default(),
    };
    let result = batches.run(&mut selection).and_then(|()| {
        report.warnings.extend(selection.warnings());
        if !request.is_dry_run {
            report.notes.extend(iceberg::commit_table(home, name, true)?);
        }
        look_beyond_the_ledger(&mut ledger, request, &unshipped, &mut report)
    });
    if let Some(rewrite) = rewrite.filter(|_| !request.is_dry_run) {
        let is_complete = result.is_ok() && report.faults.is_empty();
        let ended = end(&mut ledger, &mut live, request, &rewrite, is_complete, &mut report);
        result.map_err(|error| report.explain_failure(error)).and(ended)?;
    } else {
        result?;
    }
    Ok(report)
}

/// The rewrite to work on, or `None` if another process has done the same from start to end.
fn begin(
    ledger: &mut ObjectLedger,
    request: &RewriteRequest<'_>,
    fingerprint: &str,
    unfinished: Option<Rewrite>,
    rows: u64,
    report: &mut RewriteReport,
) -> Result<Option<Rewrite>, TableError> {
    report.resumed = unfinished.is_some();
    match unfinished {
        // It starts afresh, to cover what has been shipped since.
        Some(earlier) if request.is_repeatable() => {
            let totals = RewriteTotals::stored_in(&earlier);
            report.notes.push(format!(
                "the run that began at {} was interrupted after {totals}",
                earlier.began
            ));
            ledger.end_rewrite(earlier.id, false, earlier.progress)?;
        }
        Some(earlier) => return Ok(Some(earlier)),
        None => {}
    }
    fault_point("before-rewrite");
    // It begins only on top of a history that was checked, since an open rewrite is resumed unasked.
    loop {
        ledger.refresh()?;
        if history::is_already_done(ledger, request, fingerprint, rows, report)? {
            return Ok(None);
        }
        match ledger.open_rewrite() {
            Some(open) if open.fingerprint == fingerprint => return Ok(Some(open.clone())),
            Some(open) => return Err(history::in_the_way(ledger, open)),
            None => ledger.try_begin_rewrite(fingerprint, &request.description())?,
        }
    }
}

/// A function's rewrite that has replaced something stays open until it is complete, since only
/// that tells the rows that it has met from the others.
fn end(
    ledger: &mut ObjectLedger,
    live: &mut LiveObjects,
    request: &RewriteRequest<'_>,
    rewrite: &Rewrite,
    is_complete: bool,
    report: &mut RewriteReport,
) -> Result<(), TableError> {
    live.refresh(ledger)?;
    let Some(open) = ledger.open_rewrite().filter(|open| open.id == rewrite.id) else {
        return Ok(());
    };
    let mut totals = RewriteTotals::stored_in(open);
    if is_complete {
        let chosen = Selection::new(request).choose(&ledger.ship_job, live.by_url.values())?;
        totals = report.totals.clone();
        totals.rows_in_range = Some(chosen.iter().map(|it| it.live.object.rows).sum());
    } else if !request.is_repeatable() && totals.objects_replaced() > 0 {
        report.notes.push(history::HOW_TO_GO_ON.to_owned());
        return Ok(());
    }
    ledger.end_rewrite(rewrite.id, is_complete, totals.to_stored())
}

/// Reports where else the rows are, or may be. An erase is not complete if that is in the bucket.
fn look_beyond_the_ledger(
    ledger: &mut ObjectLedger,
    request: &RewriteRequest<'_>,
    unshipped: &Unshipped,
    report: &mut RewriteReport,
) -> Result<(), TableError> {
    if matches!(request.change, RowChange::Columns) {
        return Ok(());
    } else if !request.is_dry_run {
        ledger.remove_leftovers()?;
    }
    let (ship_job, mut left) = (&ledger.ship_job, Vec::new());
    let job = &ship_job.job().name;
    for (version, key) in crate::verify::unknown_objects(ship_job)? {
        let plan = ship_job.plan(version)?;
        if request.range.includes(&plan, &key) != Some(false) {
            let url = plan.url_of(&key);
            left.push(format!("{url} is not in the ledger, so it was not read; `logferry verify {job}` says what to do with it"));
        }
    }
    let counts = unshipped.count_matches(ship_job, request.query)?;
    if counts.in_unfinished_windows > 0 {
        left.push(format!(
            "{} matching records are in windows that the job has begun and not finished, and may be \
             in the bucket; let the job run, and then run this again",
            counts.in_unfinished_windows
        ));
    }
    match request.change {
        RowChange::Delete => report.faults.extend(left),
        _ => report.warnings.extend(left),
    }
    if counts.not_yet_cut > 0 {
        report.warnings.push(format!(
            "{} matching records had not been shipped when this began, and the job ships them as they are",
            counts.not_yet_cut
        ));
    }
    (report.logstores, report.other_jobs) = logstores::copies(ship_job, request.query, &counts)?;
    Ok(())
}
