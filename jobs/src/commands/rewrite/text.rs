//! A rewrite's result and a job's past rewrites, for people.

use logferry_table::{BucketVersions, LogstoreCopy, PastRewrite, RewriteReport, SampleRow};

use crate::output::{count, counted, span, table};

const SAMPLE_CHARS_MAX: usize = 400;

pub(super) fn format_report(report: &RewriteReport) -> String {
    let mut lines = Vec::from_iter(report.samples.iter().flat_map(format_sample));
    lines.extend(report.faults.iter().cloned());
    lines.push(format_counts(report));
    let mut details = Vec::from_iter(report.totals.rows.misfits.iter().map(|(column, times)| {
        format!("{} did not fit the column `{column}`", counted(*times, "new value"))
    }));
    details.extend(report.logstores.iter().map(format_logstore));
    if !report.other_jobs.is_empty() {
        let names = Vec::from_iter(report.other_jobs.iter().map(ToString::to_string));
        details.push(format!(
            "other jobs ship these logstores, and their objects are unchanged: {}",
            names.join(", ")
        ));
    }
    details.extend(report.buckets.iter().map(format_bucket));
    lines.extend(details.iter().chain(&report.notes).map(|line| format!("  {line}")));
    lines.join("\n")
}

fn format_sample(SampleRow { before, after, .. }: &SampleRow) -> impl Iterator<Item = String> {
    [('-', before), ('+', after)].into_iter().filter_map(|(sign, row)| {
        let text = row.as_ref()?.get();
        Some(match text.char_indices().nth(SAMPLE_CHARS_MAX) {
            Some((end, _)) => format!("{sign} {}…", &text[..end]),
            None => format!("{sign} {text}"),
        })
    })
}

fn format_counts(report: &RewriteReport) -> String {
    let (totals, rows) = (&report.totals, &report.totals.rows);
    let tense = |would: &str, did: &str| {
        if report.dry_run { format!("would {would}") } else { did.to_owned() }
    };
    let actions = [
        (rows.deleted, "row", tense("delete", "deleted")),
        (rows.changed, "row", tense("change", "changed")),
        (rows.added, "row", tense("add", "added")),
        (totals.objects_rewritten, "object", tense("rewrite", "rewrote")),
        (totals.objects_removed, "object", tense("remove", "removed")),
    ];
    let actions = actions.iter().filter(|(times, ..)| *times > 0);
    let actions = Vec::from_iter(
        actions.map(|(times, noun, verb)| format!("{verb} {}", counted(*times, noun))),
    );
    format!(
        "{}: {} of {} in {} matched; {}{}",
        report.job,
        count(rows.matched),
        counted(totals.rows_read, "row"),
        counted(totals.objects_read, "object"),
        if actions.is_empty() { "nothing to change".to_owned() } else { actions.join(", ") },
        if report.faults.is_empty() { "" } else { "; NOT COMPLETE" },
    )
}

fn format_logstore(copy: &LogstoreCopy) -> String {
    let name = &copy.logstore;
    let kind = if copy.dead_letters { "dead-letter logstore" } else { "logstore" };
    let matches = counted(copy.matches, "matching record");
    let held = match (copy.matches, copy.counted_all) {
        (_, false) => format!(
            "holds at least {matches} (`logferry search {name} QUERY --count` counts them all)"
        ),
        (0, true) => "holds no matching record".to_owned(),
        (_, true) => format!("still holds {matches}"),
    };
    let until = match (&copy.until, copy.ttl_seconds) {
        (Some(until), _) => format!(", until {until}"),
        (None, Some(ttl)) => format!(", and keeps records for {}", span(ttl)),
        (None, None) => ", and has no ttl, so it keeps records for ever".to_owned(),
    };
    format!("{kind} {name} {held}{until}")
}

fn format_bucket(BucketVersions { bucket, keeps_old_versions, error }: &BucketVersions) -> String {
    match keeps_old_versions {
        Some(false) => format!("{bucket} keeps no old versions"),
        Some(true) => format!(
            "{bucket} is versioned, so replaced objects stay there as old versions until a lifecycle \
             rule with NoncurrentVersionExpiration removes them"
        ),
        None => format!(
            "{bucket} may keep old versions, since it would not say: {}",
            error.as_deref().unwrap_or_default()
        ),
    }
}

pub fn format_history(rewrites: &[PastRewrite]) -> String {
    let rows = rewrites.iter().map(|PastRewrite { began, state, description, totals, .. }| {
        [
            began.clone(),
            description.clone(),
            (*state).to_owned(),
            count(totals.objects_replaced()),
            count(totals.rows.deleted),
            count(totals.rows.changed),
        ]
    });
    table(
        ["BEGAN", "REWRITE", "STATE", "OBJECTS", "ROWS DELETED", "ROWS CHANGED"],
        rows,
        "no rewrites",
    )
}
