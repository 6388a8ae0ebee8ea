//! A `command` function: one child process for each call.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{future, io};

use logferry_record::SettingError;
use nix::sys::signal::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{self, Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use crate::attempt::Attempt;
use crate::cancel::CancelToken;
use crate::children::{ProcessGroup, acquire_child_slot};
use crate::error::CallError;
use crate::log::Log;
use crate::streaming::{Batches, Lines, OutputParser, exchange};

const PIPE_BYTES: usize = 64 << 10;
/// Once the child has exited, what it left running may still be writing its output, as a shell's
/// process substitution does. The output ends once it has been idle for this long.
const OUTPUT_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// For the rest of the log, in case a process that left the group holds the pipe.
const LOG_DRAIN_TIMEOUT: Duration = Duration::from_millis(250);

pub(crate) struct Command {
    /// Names it in messages, without the arguments, which may hold a secret.
    pub label: String,
    program: String,
    arguments: Vec<String>,
    directory: PathBuf,
}

/// The group comes first, and so is killed before its input closes as if it were complete.
struct Running {
    group: Option<ProcessGroup>,
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: ChildStdout,
    stderr: ChildStderr,
}

impl Command {
    pub fn new(step: usize, words: &[String], directory: &Path) -> Result<Self, SettingError> {
        let usable = words.split_first().filter(|(program, _)| !program.is_empty());
        let Some((program, arguments)) = usable.filter(|_| !words.concat().contains('\0')) else {
            let message = "give a program and its arguments, such as [\"python3\", \"mask.py\"]";
            return Err(SettingError::new("function.command", message));
        };
        Ok(Self {
            label: format!("step {step} ({program})"),
            program: program.clone(),
            arguments: arguments.to_vec(),
            directory: Path::new(".").join(directory),
        })
    }

    pub fn call(
        &self,
        attempt: &mut Attempt,
        variables: &[(&str, &str)],
        batches: Batches<'_>,
        mut parser: OutputParser<'_>,
    ) -> Result<(), CallError> {
        let _slot = acquire_child_slot();
        let shutdown = attempt.shutdown.clone();
        exchange(attempt, &self.label, batches, async |lines, log| {
            let running =
                self.start(variables, &shutdown).map_err(|error| self.cannot_start(error))?;
            let mark = log.mark();
            let status = running.communicate(lines, &mut parser, log).await?;
            if status.success() {
                parser.finish()
            } else {
                Err(self.failed(status, log.last_line(mark)))
            }
        })
    }

    fn start(&self, variables: &[(&str, &str)], shutdown: &CancelToken) -> io::Result<Running> {
        let mut command = if self.program.contains('/') {
            process::Command::new(std::path::absolute(self.directory.join(&self.program))?)
        } else {
            process::Command::new(&self.program)
        };
        command.args(&self.arguments).current_dir(&self.directory).envs(variables.iter().copied());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (group, mut child) = ProcessGroup::spawn(&mut command, shutdown)?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        Ok(Running { group: Some(group), stdin: child.stdin.take(), stdout, stderr, child })
    }

    fn cannot_start(&self, error: io::Error) -> CallError {
        let fix = if self.program.contains(' ') {
            "give each word of the command as a string of its own"
        } else {
            "check the directory, and that the program is executable and on the PATH or starts with ./"
        };
        let directory = self.directory.display();
        CallError::External(format!("{} cannot start in {directory}: {error}; {fix}", self.label))
    }

    fn failed(&self, status: ExitStatus, last_line: Option<String>) -> CallError {
        let signal = status.signal().and_then(|number| Signal::try_from(number).ok());
        let ending = match (status.code(), signal) {
            (Some(code), _) => format!("exited with status {code}"),
            (None, signal) => {
                format!("was killed by {}", signal.map_or("a signal", Signal::as_str))
            }
        };
        CallError::Function(match last_line {
            Some(line) => format!("{} {ending}: {line}; its log has more", self.label),
            None => {
                format!("{} {ending} and logged nothing; run it by hand to see why", self.label)
            }
        })
    }
}

fn pipe_error(error: io::Error) -> CallError {
    CallError::External(format!("cannot read from the function's process: {error}"))
}

impl Running {
    /// Writes the input and reads the output and log until the child exits, then kills what it left behind.
    async fn communicate(
        mut self,
        lines: Lines,
        parser: &mut OutputParser<'_>,
        log: &mut Log,
    ) -> Result<ExitStatus, CallError> {
        let ended = tokio::select! {
            ended = read_output(&mut self.child, &mut self.stdout, parser) => ended,
            error = write_input(lines, &mut self.stdin) => Err(error),
            never = async {
                read_log(&mut self.stderr, log).await;
                future::pending().await
            } => never,
        };
        self.group = None;
        timeout(LOG_DRAIN_TIMEOUT, read_log(&mut self.stderr, log)).await.ok();
        let (status, output_ended) = ended?;
        if status.success() && !output_ended {
            log.write_line(
                "logferry: the function exited but left a process that held its output open; \
                 anything that it would have printed later is not kept",
            );
        }
        Ok(status)
    }
}

/// Returns only if the input cannot be read. The child is free to stop reading.
async fn write_input(mut lines: Lines, stdin: &mut Option<ChildStdin>) -> CallError {
    while let (Some(piece), Some(pipe)) = (lines.recv().await, stdin.as_mut()) {
        match piece {
            Ok(piece) if pipe.write_all(&piece).await.is_ok() => {}
            Ok(_) => break,
            Err(error) => return CallError::unreadable(error),
        }
    }
    *stdin = None;
    future::pending().await
}

async fn read_log(stderr: &mut ChildStderr, log: &mut Log) {
    let mut buffer = vec![0; PIPE_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        log.write(&buffer[..count]);
    }
}

/// How the child exited, and whether its output had an end.
async fn read_output(
    child: &mut Child,
    stdout: &mut ChildStdout,
    parser: &mut OutputParser<'_>,
) -> Result<(ExitStatus, bool), CallError> {
    let mut buffer = vec![0; PIPE_BYTES];
    loop {
        let gone = async {
            let status = child.wait().await?;
            if status.success() {
                tokio::time::sleep(OUTPUT_IDLE_TIMEOUT).await;
            }
            Ok(status)
        };
        let count = tokio::select! {
            biased;
            count = stdout.read(&mut buffer) => count.map_err(pipe_error)?,
            status = gone => return Ok((status.map_err(pipe_error)?, false)),
        };
        if count == 0 {
            return Ok((child.wait().await.map_err(pipe_error)?, true));
        }
        parser.push(&buffer[..count])?;
    }
}
