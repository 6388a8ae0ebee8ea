//! What a run has done, as `--drain` prints it and `--json` gives it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use logferry_dataflow::{JobMetrics, Outcome};
use logferry_home::journal::Totals;
use logferry_home::{Job, Name};
use logferry_parse::Counts;
use logferry_spec::Spec;
use serde::Serialize;

/// All jobs of a run.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// How long it has run.
    pub seconds: f64,
    /// Each job, in the order given.
    pub jobs: Vec<JobSummary>,
}

/// One job in a run.
#[derive(Clone, Debug, Serialize)]
pub struct JobSummary {
    /// Its name.
    pub job: Name,
    /// `ingest`, `etl` or `ship`.
    pub kind: &'static str,
    /// What it finished.
    #[serde(flatten)]
    pub totals: Totals,
    /// What became of the lines that an ingest job read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Counts>,
    /// Markers written.
    pub markers: u64,
    /// Records that `delay` kept back.
    pub withheld: u64,
    /// Whether it was stopped or deleted before it had finished.
    pub stopped: bool,
    /// Why it gave up: each cause once, with its shards.
    pub errors: Vec<String>,
    /// The bytes done, and the bytes known of, for a progress bar.
    #[serde(skip)]
    pub progress: (u64, u64),
}

impl JobSummary {
    pub(crate) fn new(job: &Job, spec: &Spec, metrics: &JobMetrics) -> Self {
        let bytes_read = metrics.bytes_read.load(Ordering::Relaxed);
        let input = spec.source().is_none().then_some(metrics.ingested);
        let totals = input.map_or_else(
            || metrics.totals.clone(),
            |input| Totals {
                records_in: input.lines,
                bytes_in: bytes_read,
                records_out: input.records,
                ..Totals::default()
            },
        );
        let (mut withheld, mut stopped, mut causes) = (0, false, BTreeMap::<_, Vec<_>>::new());
        for (shard, outcome) in &metrics.outcomes {
            match outcome {
                Outcome::Finished => {}
                Outcome::Withheld(records) => withheld += records,
                Outcome::Stopped => stopped = true,
                Outcome::GaveUp(error) => {
                    causes.entry(error).or_default().extend(shard.map(|s| s.to_string()))
                }
            }
        }
        let errors = causes.into_iter().map(|(error, shards)| match shards.len() {
            0 => error.clone(),
            1 => format!("shard {}: {error}", shards[0]),
            _ => format!("shards {}: {error}", shards.join(", ")),
        });
        let done = bytes_read.max(totals.bytes_in);
        Self {
            job: job.name.clone(),
            kind: spec.kind(),
            totals,
            input,
            markers: metrics.markers,
            withheld,
            stopped,
            errors: errors.collect(),
            progress: (done, metrics.bytes_planned.max(done)),
        }
    }
}
