//! The state that the stages of one attempt share: its log and its remaining time.

use std::time::Duration;

use crate::call::{Call, CallOutput, CallResult};
use crate::children::Shutdown;
use crate::error::CallError;
use crate::log::{Log, Secrets};
use crate::spill::SpillBuffer;

/// An attempt under way.
pub(crate) struct Attempt {
    pub call: Call,
    pub log: Log,
    pub shutdown: Shutdown,
    /// What the stages have taken of the timeout. Waiting for a child slot does not count.
    pub spent: Duration,
}

impl Attempt {
    pub fn new(call: Call, secrets: Secrets) -> Self {
        Self { call, log: Log::new(secrets), shutdown: Shutdown::watch(), spent: Duration::ZERO }
    }

    pub fn spill_buffer(&self) -> SpillBuffer {
        SpillBuffer::new(Some(&self.call.scratch))
    }

    /// A spill buffer for a stage's output. The last stage's is dropped if there is no target.
    pub fn output(&self, is_last: bool) -> SpillBuffer {
        SpillBuffer::new((self.call.keeps_output || !is_last).then_some(&self.call.scratch))
    }

    pub fn timed_out(&self, who: &str) -> CallError {
        let timeout = self.call.timeout;
        CallError::Function(format!(
            "{who} timed out after {timeout:?}; raise timeout or lower size"
        ))
    }

    pub fn finish(self, result: Result<CallOutput, CallError>) -> CallResult {
        let result =
            result.map_err(|(CallError::Function(message) | CallError::External(message))| {
                message.replace(char::is_control, " ")
            });
        CallResult { result, log: self.log.text() }
    }
}
