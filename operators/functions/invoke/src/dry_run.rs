//! Compiles VRL and templates, and tries them on sample batches, for a caller that is waiting.
//!
//! A tenant's steps run in the sandbox as they would in a job, with less time. Only the start of
//! the output is kept, since the caller decodes it.

use std::time::Duration;

use logferry_record::{SettingError, StoredBatch};
use logferry_runtime::runtime;
use logferry_transform::Output;
use tokio::time::timeout;

use crate::error::CallError;
use crate::sandbox::slots::PREVIEWS;
use crate::sandbox::{Lease, SandboxError};
use crate::steps::Steps;

const KEPT_BYTES_MAX: u64 = 4 << 20;
const SLOT_WAIT_MAX: Duration = Duration::from_secs(30);

/// Why steps cannot be tried.
#[derive(Debug)]
pub enum DryRunError {
    /// A step does not compile.
    Invalid(SettingError),
    /// Compiling passed a limit, or the sandbox is busy or cannot start.
    Limit(String),
}

/// Compiled steps. It holds a sandbox slot until it is dropped.
pub struct DryRun {
    steps: Steps,
    lease: Option<Lease>,
}

impl DryRun {
    pub(crate) fn new(steps: Steps) -> Result<Self, DryRunError> {
        let Steps::Sandboxed(program) = &steps else { return Ok(Self { steps, lease: None }) };
        let busy = "too many functions are being checked or previewed; try again in a moment";
        let slot = runtime()
            .block_on(async { timeout(SLOT_WAIT_MAX, PREVIEWS.acquire(&program.tenant)).await });
        let slot = slot.map_err(|_| DryRunError::Limit(busy.into()))?;
        let mut lease = Lease::new(slot);
        match runtime().block_on(lease.compile(program)) {
            Ok(()) => Ok(Self { steps, lease: Some(lease) }),
            Err(SandboxError::Invalid(error)) => Err(DryRunError::Invalid(error)),
            Err(SandboxError::Call(error)) => Err(DryRunError::Limit(error.into_message())),
        }
    }

    /// The output for `batch` with only its first batches, and the number of records in them all.
    pub fn run(&mut self, batch: &StoredBatch) -> Result<(Output, u64), String> {
        let (mut batches, mut records, mut bytes) = (Vec::new(), 0, 0);
        let mut keep = |batch: StoredBatch| {
            records += u64::from(batch.size.records);
            if bytes < KEPT_BYTES_MAX {
                // Records without fields have no raw bytes, but still take memory.
                bytes += batch.size.raw_bytes.max(KEPT_BYTES_MAX / 4);
                batches.push(batch);
            }
            Ok(())
        };
        let output = match (&self.steps, &mut self.lease) {
            (Steps::Sandboxed(program), Some(lease)) => runtime().block_on(async {
                lease.compile(program).await?;
                Ok(lease.run(batch, Duration::MAX, &mut keep).await?)
            }),
            (Steps::Local(program), _) => {
                batch.decode().map_err(CallError::from).and_then(|batch| {
                    let mut output = program.run(&batch);
                    output.batches.drain(..).try_for_each(&mut keep)?;
                    Ok(output)
                })
            }
            (Steps::Sandboxed(_), None) => unreachable!("sandboxed steps are given a lease"),
        };
        let output = output.map_err(CallError::into_message)?;
        Ok((Output { batches, ..output }, records))
    }
}
