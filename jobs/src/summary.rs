//! The summary at the end of `run`, `replay` and `write`: what was done, and everything that was not
//! stored as it came.

use logferry_engine::{JobSummary, Summary};
use logferry_home::journal::Totals;
use logferry_parse::Counts;
use logferry_record::RuleCounts;

use crate::output::{count, counted, size};

pub fn of_run(summary: &Summary) -> String {
    let mut lines: Vec<String> = summary.jobs.iter().flat_map(of_job).collect();
    let busiest = summary.jobs.iter().map(|job| &job.totals).max_by_key(|totals| totals.bytes_in);
    let (records, bytes) = busiest.map_or((0, 0), |totals| (totals.records_in, totals.bytes_in));
    lines.push(rate(summary.seconds, records, bytes));
    lines.join("\n")
}

/// `1.20 s, 83,000 records/s, 33.1 MiB/s`
pub fn rate(seconds: f64, records: u64, bytes: u64) -> String {
    let per_second = |total: u64| (total as f64 / seconds.max(1e-3)) as u64;
    format!(
        "{seconds:.2} s, {} records/s, {}/s",
        count(per_second(records)),
        size(per_second(bytes))
    )
}

fn of_job(job: &JobSummary) -> Vec<String> {
    let Totals { records_in, bytes_in, records_out, bytes_out, objects, tasks, .. } = job.totals;
    let taken = format!("{} ({})", counted(records_in, "record"), size(bytes_in));
    let done = match &job.input {
        Some(input) => of_input(input, bytes_in),
        None if job.kind == "ship" => {
            format!("{taken} into {} ({})", counted(objects, "object"), size(bytes_out))
        }
        None => format!(
            "{taken} in {} gave {} ({})",
            counted(tasks, "task"),
            counted(records_out, "record"),
            size(bytes_out)
        ),
    };
    let mut remarks = remarks_on(&job.totals, &job.job.to_string());
    remarks.extend(job.input.iter().flat_map(remarks_on_input));
    remarks.extend(of_rules(&job.totals.rules).map(|line| format!("hits in {line}")));
    remarks.extend(job.totals.rules.warnings().map(|warning| format!("warning: {warning}")));
    remarks
        .extend((job.markers > 0).then(|| format!("{} written", counted(job.markers, "marker"))));
    remarks.extend(
        (job.withheld > 0)
            .then(|| format!("{} withheld by `delay`", counted(job.withheld, "record"))),
    );
    remarks.extend(
        job.stopped.then(|| format!("it is stopped; `logferry job start {}` resumes it", job.job)),
    );
    let remarks = remarks.into_iter().map(|remark| format!("  {remark}"));
    [format!("{} {}: {done}", job.kind, job.job)].into_iter().chain(remarks).collect()
}

/// What did not go through `job` as it came.
pub fn remarks_on(totals: &Totals, job: &str) -> Vec<String> {
    let misfits = totals.misfits.iter().map(|(column, &misfits)| {
        format!("column {column:?}: {} that did not fit its type", counted(misfits, "value"))
    });
    let replay = format!("set aside; `logferry replay {job}` tries them again");
    let others = [
        (totals.repeated_keys, "value", "gave way to a later one with the same key"),
        (totals.invalid_utf8, "value", "had invalid UTF-8 replaced"),
        (totals.dead_letters, "dead letter", &replay),
        (totals.skipped, "record", "in gaps, and so skipped"),
        (totals.filtered, "record", "left out by `where`"),
    ];
    let fields = Vec::from_iter(totals.rest_fields.iter().map(|field| format!("{field:?}")));
    let in_rest = (!fields.is_empty())
        .then(|| format!("fields with no column went to the rest column: {}", fields.join(", ")));
    misfits.chain(those_that_happened(&others)).chain(in_rest).collect()
}

/// A line for each step, such as `step 2: email = 3, hash "user" = 10`.
pub fn of_rules(rules: &RuleCounts) -> impl Iterator<Item = String> {
    rules.0.chunk_by(|a, b| a.rule.step == b.rule.step).map(|counts| {
        let hits = counts.iter().map(|it| match &it.rule.field {
            Some(field) => format!("{} {field:?} = {}", it.rule.name, count(it.hits)),
            None => format!("{} = {}", it.rule.name, count(it.hits)),
        });
        format!("step {}: {}", counts[0].rule.step, Vec::from_iter(hits).join(", "))
    })
}

/// `10 lines (1.2 KiB) read = 9 records stored + 1 blank`
pub fn of_input(input: &Counts, bytes: u64) -> String {
    let others = [
        (input.blank, "blank"),
        (input.skipped, "header"),
        (input.continued, "continued"),
        (input.refused, "refused"),
    ];
    let others = others
        .iter()
        .filter(|(lines, _)| *lines > 0)
        .map(|(n, kind)| format!(" + {} {kind}", count(*n)));
    let (lines, records) = (counted(input.lines, "line"), counted(input.records, "record"));
    format!("{lines} ({}) read = {records} stored{}", size(bytes), String::from_iter(others))
}

pub fn remarks_on_input(input: &Counts) -> Vec<String> {
    let remarks = [
        (input.unparsed, "record", "did not parse, kept as __raw_log__"),
        (input.bad_times, "record", "had no readable time, and took the receive time"),
        (
            input.invalid_bytes,
            "invalid byte sequence",
            "replaced; `encoding` names another encoding",
        ),
        (input.ragged, "row", "had more or fewer values than the header"),
    ];
    those_that_happened(&remarks).collect()
}

fn those_that_happened(remarks: &[(u64, &str, &str)]) -> impl Iterator<Item = String> {
    let happened = remarks.iter().filter(|(times, ..)| *times > 0);
    happened.map(|(times, noun, what)| format!("{} {what}", counted(*times, noun)))
}
