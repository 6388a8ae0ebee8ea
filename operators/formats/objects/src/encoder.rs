//! From a window's batches to the chunks of its objects: one object for each partition that the
//! window touches. The keys and rows depend on the cut and the plan alone.
//!
//! An error of the kind [`ErrorKind::Unencodable`] comes before the first object is complete, and
//! comes in every attempt. So it proves that nothing of the window is in the bucket.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use logferry_encode::{EncodeError, Encoded, Encoder, OnMismatch};
use logferry_home::journal::{Cut, KeyFormat};
use logferry_home::{ErrorKind, TaskError};
use logferry_partition::{Partition, Period, Split, Splitter};
use logferry_record::{ShardId, StoredBatch};

use crate::plan::ShipPlan;
use crate::window_id::WindowId;

/// Larger row groups and stripes than this gain next to nothing.
pub(crate) const ENCODER_BYTES_MAX: usize = 40 << 20;
const VALIDATOR_BYTES: usize = 1 << 20;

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

/// What the user should know about a window.
#[derive(Default)]
pub struct Remarks {
    /// A likely mistake in its partitions or columns.
    pub warning: Option<String>,
    /// Some of the fields that went to the rest column.
    pub rest_fields: BTreeSet<String>,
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
    has_closed_object: bool,
    /// Encodes a window that is being split and discards the bytes, so that a value which fails
    /// the window is found before any partition is uploaded.
    validator: Option<Encoder>,
    /// The first batch of the next object, which showed that the last one was complete.
    next_object: Option<(Option<Partition>, StoredBatch)>,
    remarks: Remarks,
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
        // Release 0.1.0 did not validate, so it may have uploaded part of such a window.
        let validates = matches!(stage, Stage::Splitting(_))
            && plan.encoding.on_mismatch == OnMismatch::Fail
            && cut.key_format != KeyFormat::Begin;
        Self {
            validator: validates
                .then(|| Encoder::new(&plan.encoding, VALIDATOR_BYTES).ok())
                .flatten(),
            has_closed_object: false,
            plan,
            shard,
            cut,
            encoder_bytes,
            stage,
            object: None,
            next_object: None,
            remarks: Remarks::default(),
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
            Stage::Splitting(splitter) => {
                if let Some(validator) = &mut self.validator
                    && let Ok(decoded) = batch.decode_keys(&|key| validator.wants(key))
                    && let Err(error) = validator.push(&decoded)
                {
                    return Err(self.error(&error));
                }
                splitter.push(batch).map_err(TaskError::transient)
            }
            Stage::Split(_) | Stage::Finished => unreachable!("no batch follows the last"),
        }
    }

    /// After the last batch, does a bounded part of what is left. True while there is more.
    pub fn finish_some(&mut self, chunks: &mut Vec<ObjectChunk>) -> Result<bool, TaskError> {
        match std::mem::replace(&mut self.stage, Stage::Finished) {
            Stage::Splitting(splitter) => {
                let split = splitter.finish().map_err(TaskError::transient)?;
                (self.remarks.warning, self.validator) = (split.warning(), None);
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

    /// What the user should know about this window.
    pub fn remarks(self) -> Remarks {
        self.remarks
    }

    fn encode(
        &mut self,
        opens: Option<Partition>,
        batch: &StoredBatch,
        chunks: &mut Vec<ObjectChunk>,
    ) -> Result<(), TaskError> {
        if let Some(Partition { text, period }) = opens {
            let encoder = Encoder::new(&self.plan.encoding, self.encoder_bytes);
            self.object = Some(encoder.map_err(|error| self.error(&error))?);
            chunks.push(ObjectChunk::Open {
                key: self.plan.key(WindowId::of(self.shard, &self.cut), &text),
                period,
            });
        }
        let encoder = self.object.as_mut().expect("a partition's first batch opens its object");
        let keys = RefCell::new(Vec::new());
        let is_wanted = |key: &str| {
            keys.borrow_mut().push(key.to_owned());
            encoder.wants(key)
        };
        let batch = batch
            .decode_keys(&is_wanted)
            .map_err(|error| TaskError::permanent(in_range(&self.cut, error)))?;
        if self.remarks.warning.is_none() {
            self.remarks.warning = self.plan.case_mismatches.warning(&keys.borrow());
        }
        self.plan.known_fields.add_others(&keys.borrow(), &mut self.remarks.rest_fields);
        let pieces = encoder.push(&batch).map_err(|error| self.error(&error))?;
        chunks.extend(pieces.into_iter().map(ObjectChunk::Bytes));
        Ok(())
    }

    fn error(&self, error: &EncodeError) -> TaskError {
        let recurs = matches!(error, EncodeError::Mismatch { .. } | EncodeError::Setting(_));
        let is_proof = recurs && !self.has_closed_object;
        let kind = if is_proof { ErrorKind::Unencodable } else { ErrorKind::Permanent };
        TaskError::new(kind, in_range(&self.cut, error))
    }

    fn close(&mut self, chunks: &mut Vec<ObjectChunk>) -> Result<(), TaskError> {
        if let Some(encoder) = self.object.take() {
            let (pieces, encoded) = encoder.finish().map_err(TaskError::permanent)?;
            chunks.extend(
                pieces.into_iter().map(ObjectChunk::Bytes).chain([ObjectChunk::Close(encoded)]),
            );
            self.has_closed_object = true;
        }
        Ok(())
    }
}

fn in_range(cut: &Cut, error: impl std::fmt::Display) -> String {
    format!("cursors {} to {}: {error}", cut.begin.cursor, cut.end.cursor)
}
