//! Compressing the objects of text formats. Parquet and ORC compress inside the file, so their
//! chunks pass through unchanged.

use std::sync::Arc;

use logferry_encode::{Compressor, EncodeError};
use logferry_home::TaskError;

use crate::encoder::ObjectChunk;
use crate::plan::ShipPlan;

/// Compresses the objects of one window, one after the other.
pub struct WindowCompressor {
    plan: Arc<ShipPlan>,
    object: Option<Compressor>,
}

impl WindowCompressor {
    /// A compressor for windows of `plan`.
    pub fn new(plan: Arc<ShipPlan>) -> Self {
        Self { plan, object: None }
    }

    /// What `chunk` becomes. After a failure the rest of the window must be thrown away.
    pub fn push(&mut self, chunk: ObjectChunk) -> Result<Vec<ObjectChunk>, TaskError> {
        self.try_push(chunk).map_err(TaskError::permanent)
    }

    fn try_push(&mut self, chunk: ObjectChunk) -> Result<Vec<ObjectChunk>, EncodeError> {
        Ok(match (chunk, &mut self.object) {
            (open @ ObjectChunk::Open { .. }, _) => {
                self.object = Some(Compressor::new(&self.plan.encoding)?);
                vec![open]
            }
            (ObjectChunk::Bytes(bytes), Some(object)) => {
                vec![ObjectChunk::Bytes(object.push(bytes)?)]
            }
            (close @ ObjectChunk::Close(_), object @ Some(_)) => {
                let (bytes, patch) = object.take().expect("it was matched").finish()?;
                [Some(ObjectChunk::Bytes(bytes)), patch.map(ObjectChunk::Patch), Some(close)]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            (other, _) => vec![other],
        })
    }
}
