//! From a window's batches to the chunks of its objects: one object for each partition that the
//! window touches. The keys and rows depend on the cut and the plan alone.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use logferry_encode::{Encoded, Encoder};
use logferry_home::TaskError;
use logferry_home::journal::Cut;
use logferry_partition::{Partition, Period, Split, Splitter};
use logferry_record::{ShardId, StoredBatch};

use crate::plan::ShipPlan;

/// Larger row groups and stripes than this gain next to nothing.
const ENCODER_BYTES_MAX: usize = 64 << 20;

/// A step in the making of an object.
pub enum ObjectChunk {
    /// An object begins.
    Open {
        /// Its key.
        key: String,
        /// The period that it belongs to.
        period: Option<Period>,
    },
    /// Its next bytes.
    Bytes(Vec<u8>),
    /// Bytes to be written over its start.
    Patch(Vec<u8>),
    /// It is complete.
    Close(Encoded),
}

enum Stage {
    /// All records go to one partition, which is taken when its object is opened.
    Whole(Option<Partition>),
    Splitting(Box<Splitter>),
    Split(Box<Split>),
    Finished,
}

/// Encodes one window.
pub struct WindowEncoder {
    plan: Arc<ShipPlan>,
    shard: ShardId,
    cut: Cut,
    encoder_bytes: usize,
    stage: Stage,
    object: Option<Encoder>,
    /// The first batch of the next object, which showed that the last one was complete.
    next_object: Option<(Option<Partition>, StoredBatch)>,
    warning: Option<String>,
}

impl WindowEncoder {
    /// An encoder that stays within `memory_bytes`, and spills to `scratch` if it must.
    pub fn new(
        plan: Arc<ShipPlan>,
        shard: ShardId,
        cut: Cut,
        memory_bytes: usize,
        scratch: &Path,
    ) -> Self {
        let (stage, encoder_bytes) = match plan.layout.partition_of_window(cut.first_time) {
            Some(partition) => (Stage::Whole(Some(partition)), memory_bytes),
            None => {
                let splitter =
                    Splitter::new(plan.layout.clone(), cut.first_time, memory_bytes / 4, scratch);
                (Stage::Splitting(splitter.into()), memory_bytes / 4 * 3)
            }
        };
        let encoder_bytes = encoder_bytes.min(ENCODER_BYTES_MAX);
        Self {
            plan,
            shard,
            cut,
            encoder_bytes,
            stage,
            object: None,
            next_object: None,
            warning: None,
        }
    }

    /// Takes the window's next batch.
    pub fn push(
        &mut self,
        batch: StoredBatch,
        chunks: &mut Vec<ObjectChunk>,
    ) -> Result<(), TaskError> {
        match &mut self.stage {
            Stage::Whole(partition) => {
                let partition = partition.take();
                self.encode(partition, &batch, chunks)
            }
            Stage::Splitting(splitter) => splitter.push(batch).map_err(TaskError::transient),
            Stage::Split(_) | Stage::Finished => unreachable!("no batch follows the last"),
        }
    }

    /// After the last batch, does a bounded part of what is left. True while there is more.
    pub fn finish_some(&mut self, chunks: &mut Vec<ObjectChunk>) -> Result<bool, TaskError> {
        match std::mem::replace(&mut self.stage, Stage::Finished) {
            Stage::Splitting(splitter) => {
                let split = splitter.finish().map_err(TaskError::transient)?;
                self.warning = split.warning();
                self.stage = Stage::Split(split.into());
            }
            Stage::Split(mut split) => {
                let next = self.next_object.take().map(|next| Ok(Some(next)));
                match next.unwrap_or_else(|| split.next_batch()).map_err(TaskError::transient)? {
                    // Stopping between objects lets the caller wait for its uploads.
                    Some(next @ (Some(_), _)) if self.is_inside_object() => {
                        self.next_object = Some(next);
                        self.close(chunks)?;
                    }
                    Some((partition, batch)) => self.encode(partition, &batch, chunks)?,
                    None => return self.close(chunks).map(|()| false),
                }
                self.stage = Stage::Split(split);
            }
            Stage::Whole(_) | Stage::Finished => return self.close(chunks).map(|()| false),
        }
        Ok(true)
    }

    /// Whether an object is open, and so holds memory.
    pub fn is_inside_object(&self) -> bool {
        self.object.is_some()
    }

    /// What the user should know about this window's partitions or columns.
    pub fn warning(self) -> Option<String> {
        self.warning
    }

    fn encode(
        &mut self,
        opens: Option<Partition>,
        batch: &StoredBatch,
        chunks: &mut Vec<ObjectChunk>,
    ) -> Result<(), TaskError> {
        if let Some(Partition { text, period }) = opens {
            let encoder = Encoder::new(&self.plan.encoding, self.encoder_bytes);
            self.object = Some(encoder.map_err(TaskError::permanent)?);
            chunks.push(ObjectChunk::Open {
                key: self.plan.key(self.shard, &self.cut, &text),
                period,
            });
        }
        let encoder = self.object.as_mut().expect("a partition's first batch opens its object");
        let cursors = || format!("cursors {} to {}", self.cut.begin.cursor, self.cut.end.cursor);
        let failed =
            |error: &dyn std::fmt::Display| TaskError::permanent(format!("{}: {error}", cursors()));
        let keys = RefCell::new(Vec::new());
        let is_wanted = |key: &str| {
            keys.borrow_mut().push(key.to_owned());
            encoder.wants(key)
        };
        let batch = batch.decode_keys(&is_wanted).map_err(|error| failed(&error))?;
        if self.warning.is_none() {
            self.warning = self.plan.case_mismatches.warning(&keys.borrow());
        }
        let bytes = encoder.push(&batch).map_err(|error| failed(&error))?;
        chunks.extend((!bytes.is_empty()).then_some(ObjectChunk::Bytes(bytes)));
        Ok(())
    }

    fn close(&mut self, chunks: &mut Vec<ObjectChunk>) -> Result<(), TaskError> {
        if let Some(encoder) = self.object.take() {
            let (bytes, encoded) = encoder.finish().map_err(TaskError::permanent)?;
            chunks.extend([ObjectChunk::Bytes(bytes), ObjectChunk::Close(encoded)]);
        }
        Ok(())
    }
}
