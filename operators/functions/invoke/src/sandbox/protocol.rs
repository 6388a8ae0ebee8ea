//! The messages between the server and a sandbox child, which are always the same binary.
//!
//! A frame is the length of its header and the length of its payload, each as four little-endian
//! bytes, then the header as JSON, then the payload.

use std::time::Duration;

use logferry_record::{BatchSize, StoredBatch, Timestamp};
use logferry_transform::Output;
use serde::{Deserialize, Serialize};

/// A child's only argument.
pub(super) const ARGUMENT: &str = "--internal-sandbox";

/// A child's heap and thread stacks.
pub(super) const MEMORY_BYTES_MAX: u64 = 256 << 20;
pub(super) const COMPILE_CPU_SECONDS: u64 = 10;
/// The server decodes what a child returns, so a batch, and with it a record, has a limit too.
pub(super) const BATCH_BYTES_MAX: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The first request. The payload is the steps, as JSON.
    Compile,
    /// The payload is a stored batch.
    Run { head: BatchHead, timeout: Duration, cpu_seconds: u64 },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Compiled,
    /// The steps do not compile.
    Invalid {
        key: String,
        message: String,
    },
    /// The payload is one batch of output.
    Batch(BatchHead),
    /// Ends a run, after its batches.
    Done(Output),
    /// The input does not decode.
    Unreadable(String),
    /// An output batch is larger than [`BATCH_BYTES_MAX`].
    TooLarge,
}

/// A stored batch without its bytes.
#[derive(Serialize, Deserialize)]
pub(super) struct BatchHead(BatchSize, Option<Timestamp>);

impl BatchHead {
    pub fn of(batch: &StoredBatch) -> Self {
        Self(batch.size, batch.default_time)
    }

    pub fn with(self, bytes: Vec<u8>) -> StoredBatch {
        StoredBatch { size: self.0, default_time: self.1, bytes: bytes.into() }
    }
}

/// All of a frame that comes before `payload`.
pub(super) fn frame_start(header: &impl Serialize, payload: &[u8]) -> Vec<u8> {
    let header = serde_json::to_vec(header).expect("messages have no maps");
    let lengths = [header.len(), payload.len()].map(|length| (length as u32).to_le_bytes());
    [lengths.as_flattened(), &header].concat()
}

/// Buffers for the header and the payload that `lengths` announce.
pub(super) fn frame_buffers(lengths: [[u8; 4]; 2]) -> [Vec<u8>; 2] {
    lengths.map(|length| vec![0; u32::from_le_bytes(length) as usize])
}
