//! Writes objects and markers again. An object is published only if its rows have the digest that
//! the journal holds, and a marker only if all its period's objects are sound.

use logferry_bucket::Spool;
use logferry_home::{HomeError, Logstore};
use logferry_objects::{ObjectChunk, WindowCompressor, WindowEncoder};
use logferry_runtime::runtime;

use super::Finding;
use super::objects::{Expected, Repairs};
use super::tally::Period;
use crate::error::TableError;
use crate::markers::Marker;
use crate::ship_job::ShipJob;

const MEMORY_BYTES: usize = 64 << 20;

/// Repairs the `damaged` objects, which are in the order of their tasks and keys.
pub(super) fn objects(
    ship_job: &ShipJob,
    damaged: &mut [(Expected, Finding)],
) -> Result<(), TableError> {
    let source = ship_job.source()?;
    for wanted in
        damaged.chunk_by_mut(|(a, _), (b, _)| (a.shard, a.cut.task) == (b.shard, b.cut.task))
    {
        let mut window = Window { ship_job, wanted, object: None };
        let why = window
            .redo(&source)
            .err()
            .map_or("its range no longer gives these rows".to_owned(), |error| error.to_string());
        let left = wanted.iter_mut().filter(|(_, finding)| !finding.repaired);
        left.for_each(|(_, finding)| finding.note_repair(Err(&why)));
    }
    Ok(())
}

/// One task, of whose objects only some are wanted.
struct Window<'a> {
    ship_job: &'a ShipJob,
    wanted: &'a mut [(Expected, Finding)],
    /// The place in `wanted` of the object being made, and its bytes.
    object: Option<(usize, Spool)>,
}

impl Window<'_> {
    fn redo(&mut self, source: &Logstore) -> Result<(), TableError> {
        let (home, first) = (&self.ship_job.home, &self.wanted[0].0);
        let (plan, shard, cut) = (first.plan.clone(), first.shard, first.cut);
        let expired = || {
            let fix = "restore the object from a copy";
            TableError::Failed(format!(
                "its range has expired from logstore {}; {fix}",
                source.name
            ))
        };
        if cut.begin.cursor < source.shard(shard)?.floor.cursor {
            return Err(expired());
        }
        let mut compressor = WindowCompressor::new(plan.clone());
        let mut encoder =
            WindowEncoder::new(plan, shard, cut, MEMORY_BYTES, home.store().scratch());
        let (mut batches, mut chunks) =
            (home.shard(source, shard)?.batches(cut.begin, cut.end.cursor), Vec::new());
        loop {
            let goes_on = match batches.next() {
                Some(Err(HomeError::Expired(_))) => return Err(expired()),
                Some(read) => encoder.push(read?.1, &mut chunks).map(|()| true)?,
                None => encoder.finish_some(&mut chunks)?,
            };
            for chunk in chunks.drain(..) {
                compressor.push(chunk)?.into_iter().try_for_each(|chunk| self.take_in(chunk))?;
            }
            if !goes_on {
                return Ok(());
            }
        }
    }

    fn take_in(&mut self, chunk: ObjectChunk) -> Result<(), TableError> {
        match (chunk, &mut self.object) {
            (ObjectChunk::Open { key, .. }, object) => {
                if let Ok(place) = self.wanted.binary_search_by(|(it, _)| it.object.key.cmp(&key)) {
                    *object = Some((place, self.wanted[place].0.plan.bucket.spool()?));
                }
            }
            (ObjectChunk::Bytes(bytes), Some((_, spool))) => spool.write(&bytes)?,
            (ObjectChunk::Patch(bytes), Some((_, spool))) => spool.overwrite_start(&bytes)?,
            (ObjectChunk::Close(encoded), object) => {
                let Some((place, spool)) = object.take() else { return Ok(()) };
                let (expected, finding) = &mut self.wanted[place];
                if (encoded.rows, encoded.digest) == (expected.object.rows, expected.object.digest)
                {
                    publish(self.ship_job, expected, spool)?;
                    finding.repaired = true;
                }
            }
            (_, None) => {}
        }
        Ok(())
    }
}

fn publish(ship_job: &ShipJob, expected: &Expected, spool: Spool) -> Result<(), TableError> {
    let Expected { plan, object, .. } = expected;
    let stored = runtime().block_on(plan.bucket.publish(
        &object.key,
        plan.encoding.content_type(),
        spool,
    ))?;
    let entry = (stored != expected.stored()).then(|| (object.key.clone(), stored));
    Repairs::of(&ship_job.home, &ship_job.job()).update(|_| Ok(entry.clone()))
}

pub(super) fn markers(
    ship_job: &ShipJob,
    faulty: &mut [(Period, Finding)],
    damaged: &[(Expected, Finding)],
) {
    for (period, finding) in faulty {
        let is_inside = |it: &Expected| {
            it.object.period.as_ref().is_some_and(|(directory, _)| *directory == period.directory)
        };
        finding.note_repair(if !period.is_marked {
            Err("the running job writes it when the period is complete".to_owned())
        } else if damaged.iter().any(|(object, finding)| !finding.repaired && is_inside(object)) {
            Err("it would vouch for an object that is missing or damaged".to_owned())
        } else {
            let (home, job) = (&ship_job.home, ship_job.job());
            Marker::write(home, &job, period.version, &period.directory, period.end)
                .map_err(|fault| fault.message)
        });
    }
}
