//! The state that the stages of one attempt share: its log and its remaining time.

use std::time::Duration;

use crate::call::{Call, CallOutput, CallResult};
use crate::cancel::CancelToken;
use crate::children::shutdown_token;
use crate::error::CallError;
use crate::log::{Log, Secrets};
use crate::sandbox::Lease;
use crate::spill::SpillBuffer;

/// What an attempt has waited for before it takes a thread. The default has waited for nothing.
#[derive(Default)]
pub struct Admission {
    /// The sandbox child that the attempt is using.
    pub(crate) lease: Option<Lease>,
    /// Stops the attempt's work in the sandbox.
    pub(crate) cancel: Option<CancelToken>,
}

/// An attempt under way.
pub(crate) struct Attempt {
    pub call: Call,
    pub log: Log,
    pub shutdown: CancelToken,
    /// What the stages have taken of the timeout. Waiting for a child slot does not count.
    pub spent: Duration,
    pub admission: Admission,
}

impl Attempt {
    pub fn new(call: Call, secrets: Secrets, admission: Admission) -> Self {
        Self {
            call,
            log: Log::new(secrets),
            shutdown: shutdown_token(),
            spent: Duration::ZERO,
            admission,
        }
    }

    pub fn spill_buffer(&self) -> SpillBuffer {
        SpillBuffer::new(Some(&self.call.scratch))
    }

    /// A spill buffer for a stage's output. The last stage's is dropped if there is no target.
    pub fn output(&self, is_last: bool) -> SpillBuffer {
        SpillBuffer::new((self.call.keeps_output || !is_last).then_some(&self.call.scratch))
    }

    pub fn time_left(&self) -> Duration {
        self.call.timeout.saturating_sub(self.spent)
    }

    pub fn timed_out(&self, who: &str) -> CallError {
        let timeout = self.call.timeout;
        CallError::Function(format!(
            "{who} timed out after {timeout:?}; raise timeout or lower size"
        ))
    }

    pub fn finish(self, result: Result<CallOutput, CallError>) -> CallResult {
        let result = result.map_err(|error| error.into_message().replace(char::is_control, " "));
        CallResult { result, log: self.log.text() }
    }
}
