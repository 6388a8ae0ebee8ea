//! The server's side of one sandbox child: its pipes, and which limit it passed if it dies.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use logferry_record::{SettingError, StoredBatch};
use logferry_transform::Output;
use nix::sys::signal::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::protocol::{
    ARGUMENT, BATCH_BYTES_MAX, BatchHead, COMPILE_CPU_SECONDS, MEMORY_BYTES_MAX, Reply, Request,
    frame_buffers, frame_start,
};
use crate::children::{ProcessGroup, shutdown_token};
use crate::error::CallError;

/// Why a child gave no result.
pub(crate) enum SandboxError {
    /// The steps do not compile.
    Invalid(SettingError),
    /// The child passed a limit, or something else failed.
    Call(CallError),
}

impl From<CallError> for SandboxError {
    fn from(error: CallError) -> Self {
        Self::Call(error)
    }
}

impl From<SandboxError> for CallError {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Invalid(error) => Self::External(error.to_string()),
            SandboxError::Call(error) => error,
        }
    }
}

/// A child that has compiled its steps. Dropping it kills the child.
pub(super) struct Process {
    pub steps: Arc<str>,
    _group: ProcessGroup,
    child: Child,
    stdin: ChildStdin,
    stdout: ChildStdout,
}

impl Process {
    pub async fn start(steps: Arc<str>) -> Result<Self, SandboxError> {
        let mut process = Self::spawn(steps.clone()).map_err(|error| {
            CallError::External(format!("cannot start a process for the function: {error}"))
        })?;
        let reply = match process.send(&Request::Compile, steps.as_bytes()).await {
            Ok(()) => process.receive().await.ok(),
            Err(_) => None,
        };
        match reply {
            Some((Reply::Compiled, _)) => Ok(process),
            Some((Reply::Invalid { key, message }, _)) => {
                Err(SandboxError::Invalid(SettingError { key, message }))
            }
            // No record is the cause of this.
            _ => {
                let error =
                    process.exit_reason("compiling the function", COMPILE_CPU_SECONDS).await;
                Err(CallError::External(error.into_message()).into())
            }
        }
    }

    fn spawn(steps: Arc<str>) -> io::Result<Self> {
        let mut command = Command::new(executable()?);
        command.arg0("logferry").arg(ARGUMENT).env("RUST_BACKTRACE", "0");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (_group, mut child) = ProcessGroup::spawn(&mut command, &shutdown_token())?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        // With room for a whole batch, neither side waits for the other in the middle of one.
        #[cfg(target_os = "linux")]
        for pipe in [std::os::fd::AsFd::as_fd(&stdin), std::os::fd::AsFd::as_fd(&stdout)] {
            nix::fcntl::fcntl(pipe, nix::fcntl::F_SETPIPE_SZ(1 << 20)).ok();
        }
        Ok(Self { steps, _group, child, stdin, stdout })
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// After an error the child is of no further use.
    pub async fn run(
        &mut self,
        batch: &StoredBatch,
        timeout: Duration,
        cpu_seconds: u64,
        sink: &mut dyn FnMut(StoredBatch) -> Result<(), CallError>,
    ) -> Result<Output, CallError> {
        let request = Request::Run { head: BatchHead::of(batch), timeout, cpu_seconds };
        if self.send(&request, &batch.bytes).await.is_ok() {
            while let Ok((reply, payload)) = self.receive().await {
                match reply {
                    Reply::Batch(head) => sink(head.with(payload))?,
                    Reply::Done(output) => return Ok(output),
                    Reply::Unreadable(cause) => return Err(CallError::unreadable(cause)),
                    Reply::TooLarge => {
                        let limit = format!("size limit of {} MiB a record", BATCH_BYTES_MAX >> 20);
                        return Err(passed_limit("the function", &limit));
                    }
                    Reply::Compiled | Reply::Invalid { .. } => break,
                }
            }
        }
        Err(self.exit_reason("the function, on one batch,", cpu_seconds).await)
    }

    async fn send(&mut self, request: &Request, payload: &[u8]) -> io::Result<()> {
        self.stdin.write_all(&frame_start(request, payload)).await?;
        self.stdin.write_all(payload).await
    }

    async fn receive(&mut self) -> io::Result<(Reply, Vec<u8>)> {
        let mut lengths = [[0; 4]; 2];
        self.stdout.read_exact(lengths.as_flattened_mut()).await?;
        let [mut header, mut payload] = frame_buffers(lengths);
        self.stdout.read_exact(&mut header).await?;
        self.stdout.read_exact(&mut payload).await?;
        Ok((serde_json::from_slice(&header)?, payload))
    }

    /// Why the child stopped answering. Only the Rust runtime and the child's own errors reach its
    /// standard error, so that holds no record.
    async fn exit_reason(&mut self, doing: &str, cpu_seconds: u64) -> CallError {
        // A child that is already dying keeps its own status.
        self.child.start_kill().ok();
        let mut stderr = String::new();
        if let Some(pipe) = self.child.stderr.take() {
            pipe.take(1024).read_to_string(&mut stderr).await.ok();
        }
        let status = match self.child.wait().await {
            Ok(status) => status,
            Err(error) => {
                return CallError::External(format!("cannot wait for the function: {error}"));
            }
        };
        if stderr.contains("memory allocation of") {
            passed_limit(doing, &format!("memory limit of {} MiB", MEMORY_BYTES_MAX >> 20))
        } else if stderr.contains("overflowed its stack") {
            passed_limit(doing, "limit on stack depth")
        } else if status.signal() == Some(Signal::SIGXCPU as i32) {
            passed_limit(doing, &format!("time limit of {cpu_seconds} CPU seconds"))
        } else {
            let message = format!("the function's process ended with {status} {}", stderr.trim());
            CallError::External(message.trim_end().to_owned())
        }
    }
}

fn passed_limit(doing: &str, limit: &str) -> CallError {
    CallError::Function(format!(
        "{doing} passed the {limit} for jobs made through the API or the console; make it do \
         less, or define the job in a job file"
    ))
}

/// This process's own executable, even if an upgrade has replaced the file.
fn executable() -> io::Result<PathBuf> {
    let own = Path::new("/proc/self/exe");
    if own.exists() { Ok(own.into()) } else { std::env::current_exe() }
}
