//! Samples of the records that a job's `where` takes.

use std::rc::Rc;

use logferry_home::{Home, HomeError, Job, Logstore};
use logferry_query::{Filter, FilterSpec};
use logferry_record::{Batch, BatchError};

use crate::sampling::{sample, select};

/// How far into a logstore it looks for matches that are too rare for a sample.
const SCAN_BYTES_MAX: u64 = 1 << 30;

fn matching(filter: &Filter, batch: &Batch) -> Option<Batch> {
    let rows = filter.rows(batch);
    select(batch, |row| rows[row])?.decode().ok()
}

/// Visits up to `batches` batches of the records that `job` takes from `source`. If none can be
/// found, it visits the records that there are.
pub fn sample_for_job(
    home: &Home,
    (job, filter): (&Job, &FilterSpec),
    source: &Logstore,
    batches: usize,
    mut visit: impl FnMut(Batch),
) -> Result<(), HomeError> {
    let start = |shard| job.start_in(shard);
    let Some(filter) = filter.query.as_ref().map(Filter::new) else {
        return sample(home, source, start, batches, visit);
    };
    let mut found = 0;
    sample(home, source, start, batches, |batch| {
        if let Some(batch) = matching(&filter, &batch) {
            found += 1;
            visit(batch);
        }
    })?;
    if found > 0 {
        return Ok(());
    }
    let damaged = |error: BatchError| HomeError::Damaged(error.to_string());
    for info in &source.shards {
        let (shard, begin) = (home.shard(source, info.id)?, start(info.id).max(info.floor));
        let limit = begin.raw_bytes + SCAN_BYTES_MAX / source.shards.len() as u64;
        for read in shard.batches(begin, shard.tail()?.end.cursor) {
            let batch = match read {
                Ok((header, batch)) if found < batches && header.begin.raw_bytes < limit => batch,
                // The job's own read names the damage.
                Ok(_) | Err(HomeError::Damaged(_)) => break,
                Err(error) => return Err(error),
            };
            if let Some(batch) = filter.select(batch).map_err(damaged)? {
                found += 1;
                visit(batch.decode().map_err(damaged)?);
            }
        }
    }
    if found > 0 { Ok(()) } else { sample(home, source, start, batches, visit) }
}

/// The records of a preview's `sample` that `spec` takes, with notes on its effect.
pub(crate) fn preview(
    spec: &FilterSpec,
    sample: Vec<Rc<Batch>>,
    notes: &mut Vec<String>,
) -> Vec<Rc<Batch>> {
    if spec.awaits_boundary() {
        notes.push(
            "its `where` changes together with another job's, at the furthest record that either \
             has reached; earlier records go by the old filters"
                .to_owned(),
        );
    }
    let Some(query) = spec.query.as_ref().filter(|_| !sample.is_empty()) else { return sample };
    let filter = Filter::new(query);
    let taken = Vec::from_iter(sample.iter().filter_map(|it| matching(&filter, it)).map(Rc::new));
    let count = |batches: &[Rc<Batch>]| batches.iter().map(|it| it.record_count()).sum::<usize>();
    notes.push(format!("`where` takes {} of {} sample records", count(&taken), count(&sample)));
    let keys = || sample.iter().flat_map(|batch| batch.columns()).map(|column| column.key());
    for field in query.fields().iter().filter(|field| !field.is_metadata()) {
        let note =
            format!("`where` tests the field {:?}, which no sample record has", field.name());
        if !keys().any(|key| field.needs(key)) && !notes.contains(&note) {
            notes.push(note);
        }
    }
    taken
}
