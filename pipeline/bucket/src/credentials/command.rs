//! Runs a `credential_process` command, with limits on its time and its output.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::error::excerpt;

const OUTPUT_BYTES_MAX: u64 = 64 << 10;
/// The cloud variables stay, since the command may need them to assume a role.
const REMOVED_VARIABLES: [&str; 3] =
    ["LOGFERRY_ACCESS_KEY_ID", "LOGFERRY_ACCESS_KEY_SECRET", "LOGFERRY_CLUSTER_SECRET"];

pub(crate) struct CredentialCommand {
    program: String,
    arguments: Vec<String>,
    directory: PathBuf,
    pub timeout: Duration,
}

/// Stops a command that has not finished, and its children with it.
struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id() {
            killpg(Pid::from_raw(leader as i32), Signal::SIGKILL).ok();
        }
    }
}

impl CredentialCommand {
    pub fn new(command: &[String], directory: &Path) -> Self {
        let mut words = command.iter().cloned();
        Self {
            program: words.next().unwrap_or_default(),
            arguments: words.collect(),
            directory: Path::new(".").join(directory),
            timeout: Duration::from_secs(15),
        }
    }

    /// What the command printed, or the rest of a sentence that starts with its name.
    pub async fn run(&self) -> Result<Vec<u8>, String> {
        let mut running = self
            .start()
            .map_err(|error| format!("cannot start in {}: {error}", self.directory.display()))?;
        let child = &mut running.0;
        let finish = async {
            let (output, log) =
                tokio::try_join!(read_start(child.stdout.take()), read_start(child.stderr.take()))?;
            io::Result::Ok((child.wait().await?, output, log))
        };
        let (status, output, log) = tokio::time::timeout(self.timeout, finish)
            .await
            .map_err(|_| format!("timed out after {:?}; it must not wait for input", self.timeout))?
            .map_err(|error| format!("could not be read: {error}"))?;
        if status.success() {
            return Ok(output);
        }
        Err(match String::from_utf8_lossy(&log).trim().lines().last() {
            Some(line) => format!("failed ({status}): {}", excerpt(line)),
            None => format!("failed ({status}); run it by hand to see why"),
        })
    }

    fn start(&self) -> io::Result<KillOnDrop> {
        let mut command = match self.program.contains('/') {
            true => Command::new(std::path::absolute(self.directory.join(&self.program))?),
            false => Command::new(&self.program),
        };
        command.args(&self.arguments).current_dir(&self.directory).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for secret in REMOVED_VARIABLES {
            command.env_remove(secret);
        }
        command.spawn().map(KillOnDrop)
    }
}

/// Leaves out the arguments, which may hold a secret.
impl fmt::Display for CredentialCommand {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the credentials command `{}`", self.program)
    }
}

/// Keeps the start of a pipe's bytes and discards the rest, so that the writer never blocks.
async fn read_start(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(OUTPUT_BYTES_MAX).read_to_end(&mut start).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(start)
}
