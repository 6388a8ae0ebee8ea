//! Runs VRL and templates that came through the API in child processes of this binary, which have
//! limits on memory and CPU time. The vrl crate has no limits of its own, and a failed allocation
//! or a stack overflow ends a process, so neither compiling nor running them is safe in the server.
//!
//! A child compiles one program, and then answers each stored batch with what `Program::run` made
//! of it, so results are those of a run in the process. A child that has answered waits a few
//! seconds to be used again. One that is interrupted, or passes a limit, is killed.

pub(crate) mod child;
mod process;
mod protocol;
pub(crate) mod slots;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use logferry_record::{SettingError, StoredBatch};
use logferry_runtime::runtime;
use logferry_transform::{Output, Step};

use self::process::Process;
pub(crate) use self::process::SandboxError;
use self::slots::{Slot, Tenant};
use crate::error::CallError;

const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Children that wait to be used again, the longest idle first.
static IDLE: Mutex<Vec<(Arc<()>, Process)>> = Mutex::new(Vec::new());

fn idle() -> MutexGuard<'static, Vec<(Arc<()>, Process)>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Steps that only a child compiles.
#[derive(Clone)]
pub(crate) struct SandboxedProgram {
    /// The steps as JSON, by which a child that has compiled them is found too.
    steps: Arc<str>,
    pub tenant: Tenant,
}

impl SandboxedProgram {
    pub fn new(steps: &[Step], tenant: &Tenant) -> Result<Self, SettingError> {
        let steps = serde_json::to_string(steps);
        let steps = steps.map_err(|error| SettingError::new("function", error.to_string()))?;
        Ok(Self { steps: steps.into(), tenant: tenant.clone() })
    }
}

/// The use of one child. Dropping it leaves the child idle, and frees its slot.
pub(crate) struct Lease {
    child: LeasedChild,
    pub slot: Slot,
}

impl Lease {
    pub fn new(slot: Slot) -> Self {
        Self { child: LeasedChild(None), slot }
    }

    /// Gives up the child, which has to be found or started again.
    pub fn into_slot(self) -> Slot {
        self.slot
    }

    /// Makes sure that the lease has a child that has compiled `program`.
    pub async fn compile(&mut self, program: &SandboxedProgram) -> Result<(), SandboxError> {
        if self.child.0.as_ref().is_some_and(|process| process.steps == program.steps) {
            return Ok(());
        }
        self.child.0 = {
            let mut idle = idle();
            idle.retain_mut(|(_, process)| process.is_running());
            let found = idle.iter().rposition(|(_, process)| process.steps == program.steps);
            let found = found.map(|index| idle.remove(index).1);
            // Idle children count against the limit on all children.
            let excess = idle.len().saturating_sub(slots::free());
            idle.drain(..excess);
            found
        };
        if self.child.0.is_none() {
            self.child.0 = Some(Process::start(program.steps.clone()).await?);
        }
        Ok(())
    }

    /// Runs the compiled program on `batch`. `sink` gets the batches, and the result has the rest.
    pub async fn run(
        &mut self,
        batch: &StoredBatch,
        timeout: Duration,
        sink: &mut dyn FnMut(StoredBatch) -> Result<(), CallError>,
    ) -> Result<Output, SandboxError> {
        let mut process = self.child.0.take().expect("the program has been compiled");
        let output = process.run(batch, timeout, self.slot.cpu_seconds, sink).await?;
        self.child.0 = Some(process);
        Ok(output)
    }
}

/// The process is taken out during a request, so that a request that is dropped kills it.
struct LeasedChild(Option<Process>);

impl Drop for LeasedChild {
    fn drop(&mut self) {
        let Some(process) = self.0.take() else { return };
        let id = Arc::new(());
        idle().push((id.clone(), process));
        runtime().spawn(async move {
            tokio::time::sleep(IDLE_TIMEOUT).await;
            idle().retain(|(other, _)| !Arc::ptr_eq(other, &id));
        });
    }
}
