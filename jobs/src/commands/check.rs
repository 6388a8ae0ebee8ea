//! `check`: validates job files, tests their buckets, and shows what their jobs would do. It
//! creates nothing, not even the home.

mod buckets;
mod catalogs;

use std::path::PathBuf;

use clap::Args;
use comfy_table::{Table, presets};
use logferry_spec::{
    Detail, EtlPreview, IngestPreview, KafkaPreview, Preview, PreviewOptions, ShipPreview,
    preview_with,
};
use serde::Serialize;

use self::buckets::{BucketTest, test_buckets};
use self::catalogs::{CatalogTest, test_catalogs};
use crate::error::{CommandError, CommandResult};
use crate::global::Global;
use crate::output::{self, count, counted, printable};
use crate::summary::of_rules;

const RECORD_CHARS_MAX: usize = 400;
const CELL_CHARS_MAX: usize = 40;

#[derive(Args)]
pub struct Arguments {
    /// Job files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Do not contact or test buckets and Kafka
    #[arg(long)]
    offline: bool,
    /// Also call commands and URLs on sample records, with whatever side effects they have
    #[arg(long)]
    call_functions: bool,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    jobs: Vec<Preview>,
    buckets: Vec<BucketTest>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    catalogs: Vec<CatalogTest>,
    warnings: Vec<String>,
}

pub fn run(global: &Global, arguments: Arguments) -> CommandResult {
    let definitions = logferry_spec::load(&arguments.files)?;
    let home = global.open_home()?;
    let applied = logferry_spec::dry_run(&home, &definitions)?;
    let warnings = [definitions.warnings.clone(), applied.warnings].concat();
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let Arguments { offline, call_functions, .. } = arguments;
    let jobs = preview_with(&home, &applied.jobs, PreviewOptions { offline, call_functions });
    let buckets = if arguments.offline { Vec::new() } else { test_buckets(&definitions) };
    buckets.iter().flat_map(|test| &test.warnings).for_each(|warning| tracing::warn!("{warning}"));
    let catalogs = if offline { Vec::new() } else { test_catalogs(&home, &definitions) };
    let of_jobs =
        jobs.iter().filter_map(|job| Some(format!("job {}: {}", job.name, job.problem.as_ref()?)));
    let problems: Vec<_> = of_jobs
        .chain(buckets.iter().filter_map(|test| test.error.clone()))
        .chain(catalogs.iter().filter_map(|test| test.error.clone()))
        .collect();
    let report = Report { ok: problems.is_empty(), jobs, buckets, catalogs, warnings };
    let printed = output::print(global, &report, |report| describe(report, arguments.offline));
    problems.iter().for_each(|problem| tracing::error!("{problem}"));
    if report.ok { printed } else { Err(CommandError::silent(1)) }
}

fn describe(report: &Report, offline: bool) -> String {
    let mut lines = Vec::new();
    for job in &report.jobs {
        lines.push(format!("{} {}", job.kind, job.name));
        let mut body = match &job.detail {
            Some(Detail::Ingest(ingest)) => describe_ingest(ingest),
            Some(Detail::Etl(etl)) => describe_etl(etl),
            Some(Detail::Ship(ship)) => describe_ship(ship),
            None => Vec::new(),
        };
        body.extend(job.notes.iter().map(|note| format!("note: {note}")));
        body.extend(job.problem.iter().map(|problem| format!("problem: {problem}")));
        lines.extend(body.iter().map(|line| format!("  {}", printable(line))));
        lines.push(String::new());
    }
    lines.extend(report.buckets.iter().map(BucketTest::describe));
    lines.extend(report.catalogs.iter().map(CatalogTest::describe));
    if report.ok {
        let untested = if offline { "; buckets were not tested" } else { "" };
        lines.push(format!("ok: {}{untested}", counted(report.jobs.len() as u64, "job")));
    }
    lines.join("\n")
}

fn shortened(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn record(label: &str, line: &str) -> String {
    format!("  {label}{}", shortened(line, RECORD_CHARS_MAX))
}

fn describe_ingest(ingest: &IngestPreview) -> Vec<String> {
    let mut lines = Vec::from_iter(match &ingest.kafka {
        None => Some(format!("{}, {}", counted(ingest.files, "file"), output::size(ingest.bytes))),
        Some(KafkaPreview { partitions: 0, .. }) => None,
        Some(KafkaPreview { partitions, messages }) => {
            let (partitions, messages) =
                (counted(*partitions, "partition"), counted(*messages, "message"));
            Some(format!("{partitions}, {messages} from start_at on"))
        }
    });
    lines.extend(ingest.first_file.iter().map(|file| format!("first records of {file}:")));
    lines.extend(ingest.records.iter().map(|line| record("", line)));
    lines
}

fn describe_etl(etl: &EtlPreview) -> Vec<String> {
    if etl.examples.is_empty() {
        return Vec::new();
    }
    let (sampled, returned) = (counted(etl.sampled, "sample record"), count(etl.returned));
    let mut lines = vec![format!("{sampled}: {returned} returned, {} failed", count(etl.failed))];
    for example in &etl.examples {
        lines.push(record("before  ", &example.before));
        lines.extend(example.after.iter().map(|line| record("after   ", line)));
        match &example.failure {
            Some(reason) => lines.push(record("fails   ", reason)),
            None if example.after.is_empty() => lines.push(record("after   ", "(dropped)")),
            None => {}
        }
    }
    lines.extend(etl.log.iter().map(|line| record("log     ", line)));
    lines.extend(of_rules(&etl.rules).map(|line| format!("hits in {line}")));
    lines
}

fn describe_ship(ship: &ShipPreview) -> Vec<String> {
    let mut lines = vec![format!("objects in {}, such as:", ship.bucket)];
    lines.extend(ship.keys.iter().map(|key| format!("  {key}")));
    if !ship.columns.is_empty() {
        let columns =
            Vec::from_iter(ship.columns.iter().map(|it| format!("{} {}", it.name, it.kind)));
        let label = if ship.inferred { "inferred columns" } else { "columns" };
        lines.push(format!("{label}: {}", columns.join(", ")));
    } else if ship.inferred {
        lines.push("columns will be inferred from the first records".to_owned());
    }
    if !ship.rows.is_empty() {
        let cell = |text: &str| shortened(&printable(text), CELL_CHARS_MAX);
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_header(ship.header.iter().map(|name| cell(name)));
        for row in &ship.rows {
            table.add_row(row.iter().map(|value| cell(value.as_deref().unwrap_or("NULL"))));
        }
        table.column_iter_mut().for_each(|column| _ = column.set_padding((2, 0)));
        lines.push("first rows:".to_owned());
        lines.extend(table.trim_fmt().lines().map(str::to_owned));
    }
    lines
}
