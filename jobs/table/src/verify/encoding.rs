//! Encodes a range of a shard outside the dataflow, exactly as a shipping job would.

use std::sync::Arc;

use logferry_bucket::Spool;
use logferry_home::journal::{Cut, Object};
use logferry_home::{BatchHeader, Batches, Bookmark, HomeError, SpecVersion, TaskError};
use logferry_objects::{ObjectChunk, ShipPlan, WindowCompressor, WindowEncoder};
use logferry_partition::Period;
use logferry_query::JobFilter;
use logferry_record::{BatchError, Cursor, ShardId, StoredBatch};

use crate::error::TableError;
use crate::ship_job::ShipJob;

const MEMORY_BYTES: usize = 64 << 20;

/// The batches that the job takes from a range.
pub(super) fn read_range(
    ship_job: &ShipJob,
    shard: ShardId,
    begin: Bookmark,
    end: Cursor,
) -> Result<Batches, TableError> {
    let source = ship_job.source()?;
    let gaps = ship_job.job().gaps_in(&source, shard);
    Ok(ship_job.home.shard(&source, shard)?.batches(begin, end).skipping(&gaps))
}

/// How many records of a range the filter of `version` leaves out.
pub(super) fn count_filtered(
    ship_job: &ShipJob,
    version: SpecVersion,
    shard: ShardId,
    (begin, end): (Bookmark, Bookmark),
) -> Result<u64, TableError> {
    let (filter, mut filtered) = (JobFilter::new(&ship_job.spec(version)?.filter), 0);
    if !filter.takes_all() {
        for read in read_range(ship_job, shard, begin, end.cursor)? {
            let (header, batch) = read?;
            let taken = filter.count(shard, header.begin.cursor, &batch).map_err(damaged)?;
            filtered += u64::from(batch.size.records) - taken;
        }
    }
    Ok(filtered)
}

fn damaged(error: BatchError) -> HomeError {
    HomeError::Damaged(error.to_string())
}

/// One window under one version. Its cut decides the keys, whichever batches are encoded.
pub(super) struct Window<'a> {
    pub ship_job: &'a ShipJob,
    pub plan: Arc<ShipPlan>,
    pub shard: ShardId,
    pub cut: Cut,
}

impl Window<'_> {
    /// Visits the chunks of the objects that hold what the version takes of `batches`.
    pub fn chunks(
        &self,
        mut batches: impl Iterator<Item = Result<(BatchHeader, StoredBatch), HomeError>>,
        mut visit: impl FnMut(ObjectChunk) -> Result<(), TaskError>,
    ) -> Result<(), TaskError> {
        let scratch = self.ship_job.home.store().scratch();
        let mut encoder =
            WindowEncoder::new(self.plan.clone(), self.shard, self.cut, MEMORY_BYTES, scratch);
        let (mut compressor, mut chunks) = (WindowCompressor::new(self.plan.clone()), Vec::new());
        let mut has_more = true;
        while has_more {
            match batches.next() {
                Some(read) => {
                    let (header, batch) = read?;
                    let taken = self.plan.filter.select(self.shard, header.begin.cursor, batch);
                    if let Some(batch) = taken.map_err(damaged)? {
                        encoder.push(batch, &mut chunks)?;
                    }
                }
                None => has_more = encoder.finish_some(&mut chunks)?,
            }
            for chunk in chunks.drain(..) {
                compressor.push(chunk)?.into_iter().try_for_each(&mut visit)?;
            }
        }
        Ok(())
    }

    /// Visits the objects that hold `batches`, which lack their size and checksum as yet.
    pub fn objects(
        &self,
        batches: Batches,
        mut visit: impl FnMut(Object, Spool) -> Result<(), TaskError>,
    ) -> Result<(), TaskError> {
        let mut open: Option<(String, Option<Period>, Spool)> = None;
        self.chunks(batches.fuse(), |chunk| match (chunk, &mut open) {
            (ObjectChunk::Open { key, period }, open) => {
                *open = Some((key, period, self.plan.bucket.spool()?));
                Ok(())
            }
            (ObjectChunk::Bytes(bytes), Some((.., spool))) => Ok(spool.write(&bytes)?),
            (ObjectChunk::Patch(bytes), Some((.., spool))) => Ok(spool.overwrite_start(&bytes)?),
            (ObjectChunk::Close(encoded), open) => {
                let (key, period, spool) = open.take().expect("an object is opened first");
                let period = period.map(|period| (period.directory, period.end));
                let (rows, digest) = (encoded.rows, encoded.digest);
                visit(Object { key, rows, bytes: 0, checksum: 0, digest, period }, spool)
            }
            (_, None) => unreachable!("an object's bytes follow its opening"),
        })
    }
}
