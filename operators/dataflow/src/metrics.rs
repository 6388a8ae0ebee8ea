//! What a process knows of its jobs while they run, for the progress bar, the closing summary and
//! `status`. Every process of a cluster records every event. No operator reads any of it: the
//! journals are the record, and this is only a view.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use logferry_home::journal::Totals;
use logferry_home::{ActiveError, Id, Name};
use logferry_parse::Counts;
use logferry_record::{ShardId, Timestamp};

use crate::messages::{JobEvent, Outcome, Report};

const NOTICES_REMEMBERED: usize = 1000;

/// One job since this process started.
#[derive(Clone, Debug, Default)]
pub struct JobMetrics {
    /// What it has finished.
    pub totals: Totals,
    /// What it has ingested.
    pub ingested: Counts,
    /// How many markers it has written.
    pub markers: u64,
    /// The bytes that it is known to have to process, the finished ones included.
    pub bytes_planned: u64,
    /// The bytes that this process has read for it.
    pub bytes_read: Arc<AtomicU64>,
    /// What is wrong, by shard, and since when.
    pub errors: BTreeMap<Option<ShardId>, (Timestamp, String)>,
    /// Where work has ended, and why.
    pub outcomes: BTreeMap<Option<ShardId>, Outcome>,
    notices: BTreeSet<String>,
}

impl JobMetrics {
    /// Whether `text` has not been logged lately.
    fn is_new_notice(&mut self, text: &str) -> bool {
        if self.notices.len() >= NOTICES_REMEMBERED {
            self.notices.clear();
        }
        self.notices.insert(text.to_owned())
    }
}

/// All jobs of a process.
#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<Id, JobMetrics>>);

impl Metrics {
    /// Reads or changes the metrics of one job.
    pub fn with<T>(&self, job: Id, visit: impl FnOnce(&mut JobMetrics) -> T) -> T {
        visit(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(job).or_default())
    }

    /// What is wrong now, in all jobs.
    pub fn errors(&self) -> Vec<ActiveError> {
        let jobs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let errors = jobs.iter().flat_map(|(&job, metrics)| {
            metrics.errors.iter().map(move |(&shard, (since, error))| ActiveError {
                job,
                shard,
                since: *since,
                error: error.clone(),
            })
        });
        errors.collect()
    }

    /// Logs something that the user should fix, unless it has just been logged.
    pub fn warn(&self, job: Id, name: &Name, text: &str) {
        if self.with(job, |metrics| metrics.is_new_notice(text)) {
            tracing::warn!(job = %name, "{text}");
        }
    }

    /// Takes in a report that arrived at `now`. Only one process of a cluster `logs` it.
    pub(crate) fn record(&self, id: Id, job: &Name, report: Report, now: Timestamp, logs: bool) {
        let Report { shard, event } = report;
        self.with(id, |metrics| match event {
            JobEvent::Planned(bytes) => metrics.bytes_planned += bytes,
            JobEvent::Committed(totals) => {
                let known = metrics.totals.rest_fields.clone();
                metrics.totals.add(&totals);
                let new = Vec::from_iter(metrics.totals.rest_fields.difference(&known));
                if logs && !new.is_empty() {
                    tracing::info!(%job, "these fields have no column, and go to the rest column: {new:?}");
                }
            }
            JobEvent::Ingested(counts) => metrics.ingested += counts,
            JobEvent::Read(bytes) => _ = metrics.bytes_read.fetch_add(bytes, Ordering::Relaxed),
            JobEvent::Marked(markers) => metrics.markers += markers,
            JobEvent::Notice(text) => {
                if logs && metrics.is_new_notice(&text) {
                    tracing::info!(%job, "{text}");
                }
            }
            JobEvent::Error(Some(error)) => {
                // Many shards tend to fail for one reason, which is worth logging once.
                if logs && metrics.errors.is_empty() {
                    tracing::warn!(%job, shard = shard.map(|shard| shard.0), "{error}");
                }
                metrics.errors.entry(shard).or_insert((now, String::new())).1 = error;
            }
            JobEvent::Error(None) => {
                if metrics.errors.remove(&shard).is_some() && metrics.errors.is_empty() && logs {
                    tracing::info!(%job, "going again");
                }
            }
            JobEvent::Ended { outcome, .. } => _ = metrics.outcomes.insert(shard, outcome),
        });
    }
}
