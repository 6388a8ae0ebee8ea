//! A `command` function: one child process for each call.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, future, io};

use logferry_record::SettingError;
use nix::sys::signal::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{self, Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use crate::attempt::{Attempt, Fault};
use crate::children::{Group, Shutdown, wait_for_turn};
use crate::exchange::{Answer, Batches, Lines, exchange};
use crate::log::Log;

const PIPE_BYTES: usize = 64 << 10;
/// Once the child has exited, what it left running may still be writing its output, as a shell's
/// process substitution does. This much silence is taken for the end.
const OUTPUT_SILENCE: Duration = Duration::from_secs(1);
/// For the rest of the log, in case a process that left the group holds the pipe.
const LOG_PATIENCE: Duration = Duration::from_millis(250);

fn is_withheld(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    let is_cloud = name.starts_with("AWS_") || name.starts_with("OSS_");
    (is_cloud && ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word)))
        || name.starts_with("LOGFERRY_ACCESS_KEY_")
        || matches!(&*name, "LOGFERRY_CLUSTER_SECRET" | "LOGFERRY_SUPERVISOR")
}

pub(crate) struct Command {
    /// Names it in messages, without the arguments, which may hold a secret.
    pub label: String,
    program: String,
    arguments: Vec<String>,
    directory: PathBuf,
}

/// The group comes first, and so is killed before its input closes as if it were complete.
struct Running {
    group: Option<Group>,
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
        mut answer: Answer<'_>,
    ) -> Result<(), Fault> {
        let _turn = wait_for_turn();
        let shutdown = attempt.shutdown.clone();
        exchange(attempt, &self.label, batches, async |lines, log| {
            let running =
                self.start(variables, &shutdown).map_err(|error| self.cannot_start(error))?;
            let mark = log.mark();
            let status = running.converse(lines, &mut answer, log).await?;
            if status.success() {
                answer.finish()
            } else {
                Err(self.failed(status, log.last_line(mark)))
            }
        })
    }

    fn start(&self, variables: &[(&str, &str)], shutdown: &Shutdown) -> io::Result<Running> {
        let mut command = if self.program.contains('/') {
            process::Command::new(std::path::absolute(self.directory.join(&self.program))?)
        } else {
            process::Command::new(&self.program)
        };
        command.args(&self.arguments).current_dir(&self.directory).envs(variables.iter().copied());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, _) in env::vars_os().filter(|(name, _)| is_withheld(name)) {
            command.env_remove(name);
        }
        let (group, mut child) = Group::spawn(&mut command, shutdown)?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        Ok(Running { group: Some(group), stdin: child.stdin.take(), stdout, stderr, child })
    }

    fn cannot_start(&self, error: io::Error) -> Fault {
        let fix = if self.program.contains(' ') {
            "give each word of the command as a string of its own"
        } else {
            "check the directory, and that the program is executable and on the PATH or starts with ./"
        };
        let directory = self.directory.display();
        Fault::Other(format!("{} cannot start in {directory}: {error}; {fix}", self.label))
    }

    fn failed(&self, status: ExitStatus, last_line: Option<String>) -> Fault {
        let signal = status.signal().and_then(|number| Signal::try_from(number).ok());
        let ending = match (status.code(), signal) {
            (Some(code), _) => format!("exited with status {code}"),
            (None, signal) => {
                format!("was killed by {}", signal.map_or("a signal", Signal::as_str))
            }
        };
        Fault::Function(match last_line {
            Some(line) => format!("{} {ending}: {line}; its log has more", self.label),
            None => {
                format!("{} {ending} and logged nothing; run it by hand to see why", self.label)
            }
        })
    }
}

fn broken(error: io::Error) -> Fault {
    Fault::Other(format!("lost touch with the function's process: {error}"))
}

impl Running {
    /// Feeds the child and listens to it until it has exited, then kills what it left behind.
    async fn converse(
        mut self,
        lines: Lines,
        answer: &mut Answer<'_>,
        log: &mut Log,
    ) -> Result<ExitStatus, Fault> {
        let ended = tokio::select! {
            ended = read_output(&mut self.child, &mut self.stdout, answer) => ended,
            fault = write_input(lines, &mut self.stdin) => Err(fault),
            never = async {
                read_log(&mut self.stderr, log).await;
                future::pending().await
            } => never,
        };
        self.group = None;
        timeout(LOG_PATIENCE, read_log(&mut self.stderr, log)).await.ok();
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
async fn write_input(mut lines: Lines, stdin: &mut Option<ChildStdin>) -> Fault {
    while let (Some(piece), Some(pipe)) = (lines.recv().await, stdin.as_mut()) {
        match piece {
            Ok(piece) if pipe.write_all(&piece).await.is_ok() => {}
            Ok(_) => break,
            Err(error) => return Fault::unreadable(error),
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
    answer: &mut Answer<'_>,
) -> Result<(ExitStatus, bool), Fault> {
    let mut buffer = vec![0; PIPE_BYTES];
    loop {
        let gone = async {
            let status = child.wait().await?;
            if status.success() {
                tokio::time::sleep(OUTPUT_SILENCE).await;
            }
            Ok(status)
        };
        let count = tokio::select! {
            biased;
            count = stdout.read(&mut buffer) => count.map_err(broken)?,
            status = gone => return Ok((status.map_err(broken)?, false)),
        };
        if count == 0 {
            return Ok((child.wait().await.map_err(broken)?, true));
        }
        answer.push(&buffer[..count])?;
    }
}
