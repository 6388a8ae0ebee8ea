//! A run of VRL and template stages, and where it runs: in this process, or in a sandbox child.

use std::future;
use std::path::Path;
use std::time::Duration;

use logferry_record::{SettingError, StoredBatch};
use logferry_runtime::{Clock, SystemClock, runtime};
use logferry_transform::{Output, Program, Step};

use crate::attempt::Attempt;
use crate::error::CallError;
use crate::sandbox::slots::{JOBS, Tenant};
use crate::sandbox::{Lease, SandboxedProgram, child};
use crate::spill::SpillBuffer;

/// After this long an attempt queues again for its slot, so that a long one lets others run.
const SLOT_QUANTUM: Duration = Duration::from_secs(2);
/// A child stops by itself at the timeout, and returns its log. It is killed this much later.
const KILL_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) enum Steps {
    Local(Program),
    Sandboxed(SandboxedProgram),
}

impl Steps {
    /// Compiles `steps`, unless they are a `tenant`'s and have to be left to the sandbox.
    pub fn new(
        steps: &[Step],
        directory: &Path,
        tenant: Option<&Tenant>,
    ) -> Result<Self, SettingError> {
        match tenant.filter(|_| child::is_available() && !steps.iter().all(Step::is_identity)) {
            Some(tenant) => SandboxedProgram::new(steps, tenant).map(Self::Sandboxed),
            None => Program::compile(steps, directory).map(Self::Local),
        }
    }

    pub fn is_identity(&self) -> bool {
        matches!(self, Self::Local(program) if program.is_identity())
    }

    /// Puts `batch` through the steps into `output`, within what is left of the attempt's timeout.
    /// The result has the failures and the log.
    pub fn run(
        &self,
        attempt: &mut Attempt,
        batch: &StoredBatch,
        output: &mut SpillBuffer,
    ) -> Result<Output, CallError> {
        match self {
            Self::Local(program) => {
                let started = SystemClock.instant();
                let mut result = program.run_within(&batch.decode()?, attempt.time_left());
                attempt.spent += SystemClock.elapsed(started);
                output.extend(result.batches.drain(..))?;
                Ok(result)
            }
            Self::Sandboxed(program) => {
                let (shutdown, cancel) =
                    (attempt.shutdown.clone(), attempt.admission.cancel.clone());
                let cancelled = async {
                    match cancel {
                        Some(cancel) => cancel.cancelled().await,
                        None => future::pending().await,
                    }
                };
                let stopped =
                    |by: &str| Err(CallError::External(format!("the function was stopped {by}")));
                runtime().block_on(async {
                    tokio::select! {
                        biased;
                        () = shutdown.cancelled() => stopped("by a shutdown; it will run again"),
                        () = cancelled => stopped("with its job; it runs again when the job does"),
                        result = run_sandboxed(program, attempt, batch, output) => result,
                    }
                })
            }
        }
    }
}

/// Neither waiting for a slot nor compiling counts against the timeout.
async fn run_sandboxed(
    program: &SandboxedProgram,
    attempt: &mut Attempt,
    batch: &StoredBatch,
    output: &mut SpillBuffer,
) -> Result<Output, CallError> {
    let is_current = |lease: &Lease| SystemClock.elapsed(lease.slot.acquired) < SLOT_QUANTUM;
    let mut lease = match attempt.admission.lease.take() {
        Some(lease) if is_current(&lease) => lease,
        Some(lease) => Lease::new(JOBS.requeue(lease.into_slot(), &program.tenant).await),
        None => Lease::new(JOBS.acquire(&program.tenant).await),
    };
    lease.compile(program).await?;
    let (started, time_left) = (SystemClock.instant(), attempt.time_left());
    let mut sink = |batch| output.push(batch);
    let running = lease.run(batch, time_left, &mut sink);
    let result = tokio::time::timeout(time_left + KILL_DELAY, running).await;
    attempt.spent += SystemClock.elapsed(started);
    attempt.admission.lease = Some(lease);
    Ok(result.unwrap_or_else(|_| Ok(Output { timed_out: true, ..Output::default() }))?)
}
