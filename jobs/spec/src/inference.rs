//! Choosing the columns of a job that names none. It happens once: the first process to store its
//! choice wins, and every window is encoded by what was stored.

use std::sync::Arc;

use logferry_encode::Inference;
use logferry_home::{Bookmark, Change, Home, HomeError, Job, Logstore, Name};
use logferry_record::{Batch, Cursor, ShardId};

use crate::{Inferred, ShipSpec, Spec};

const SAMPLE_BATCHES: usize = 32;

/// Visits up to `batches` batches, spread evenly over the shards and over what each holds from
/// its `start` on.
pub fn sample(
    home: &Home,
    logstore: &Logstore,
    start: impl Fn(ShardId) -> Bookmark,
    batches: usize,
    mut visit: impl FnMut(Batch),
) -> Result<(), HomeError> {
    let mut ranges = Vec::new();
    for info in &logstore.shards {
        let (shard, begin) = (home.shard(logstore, info.id)?, start(info.id).max(info.floor));
        let end = shard.tail()?.end.cursor;
        ranges.extend((begin.cursor < end).then_some((shard, begin, end)));
    }
    ranges.truncate(batches);
    let share = (batches / ranges.len().max(1)) as u64;
    for (shard, begin, end) in ranges {
        let mut next = begin;
        for n in 0..share {
            let cursor = Cursor(begin.cursor.0 + (end.0 - begin.cursor.0) * n / share);
            let Some(read) = shard.batches(shard.seek_cursor(next, cursor)?, end).next() else {
                break;
            };
            let (header, batch) = read?;
            visit(batch.decode().map_err(|error| HomeError::Damaged(error.to_string()))?);
            next = header.end;
        }
    }
    Ok(())
}

impl ShipSpec {
    /// Fills in the columns from what `inference` has seen.
    pub fn infer(&mut self, inference: Inference) {
        let keys = self.compile_layout().map(|layout| layout.directory_keys()).unwrap_or_default();
        let taken: Vec<String> = keys.into_iter().filter_map(|key| key.name).collect();
        let encoding = inference.finish(&self.encoding, &taken);
        self.inferred = Some(Inferred { columns: encoding.columns, rest: encoding.rest });
    }
}

impl std::fmt::Display for Inferred {
    /// As the lines of a job file.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "columns = [")?;
        for column in &self.columns {
            let (name, kind) = (serde_json::json!(column.name), serde_json::json!(column.kind));
            writeln!(f, "  {{ name = {name}, type = {kind} }},")?;
        }
        write!(f, "]")?;
        self.rest.iter().try_for_each(|rest| write!(f, "\nrest = {}", serde_json::json!(rest)))
    }
}

/// Stores columns for the job `name` if it has none. Returns what to tell the user if it did.
pub fn infer_columns(home: &Home, name: &Name) -> Result<Option<String>, HomeError> {
    let mut notice = None;
    home.update(|catalog| {
        notice = None;
        let mut job = Job::clone(catalog.job(name)?);
        let Spec::Ship(mut spec) = Spec::of(&job)? else { return Ok(Vec::new()) };
        if !spec.awaits_inference() {
            return Ok(Vec::new());
        }
        let (source, mut inference) = (catalog.logstore(&spec.logstore)?, Inference::default());
        sample(
            home,
            source,
            |shard| job.start_in(shard),
            SAMPLE_BATCHES,
            |batch| inference.observe(&batch),
        )?;
        spec.infer(inference);
        notice = spec
            .inferred
            .as_ref()
            .map(|inferred| format!("inferred and stored these columns:\n{inferred}"));
        job.specs.push(Arc::new(Spec::Ship(spec).stored()?));
        Ok::<_, HomeError>(vec![Change::PutJob(job.into())])
    })?;
    Ok(notice)
}
