//! One start of all the local processes, and what to do when it ends. Each has ports and a
//! secret of its own, so nothing left of an earlier one can join it.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;
use tokio::process::Child;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, timeout, timeout_at};

use crate::control::read_frame;
use crate::error::ClusterError;
use crate::handshake::random;
use crate::supervised::{ExitReason, SOCKET_VARIABLE, identity};
use crate::topology::SECRET_VARIABLE;

/// After the first failure, how long the other processes have to report and exit. The first
/// report often comes from a process that only noticed the failure.
const SETTLE_TIME: Duration = Duration::from_millis(400);
/// How long after one process has finished its work the last may exit.
const STRAGGLER_WAIT: Duration = Duration::from_secs(60);
/// An exit reason is written before the exit, but may be read after it.
const EXIT_REASON_WAIT: Duration = Duration::from_millis(100);

pub(super) enum Decision {
    Exit(i32),
    Restart(String),
}

enum ProcessEvent {
    Reported(ExitReason),
    Exited(io::Result<ExitStatus>),
}

struct Process {
    /// Signals go through the task that owns it, so a reaped process's id is never used.
    signals: UnboundedSender<Signal>,
    reason: Option<ExitReason>,
    exit: Option<io::Result<ExitStatus>>,
}

pub(super) struct Generation {
    processes: Vec<Process>,
    report: UnboundedSender<(usize, ProcessEvent)>,
    events: UnboundedReceiver<(usize, ProcessEvent)>,
    hostfile: Option<NamedTempFile>,
}

impl Default for Generation {
    fn default() -> Self {
        let (report, events) = unbounded_channel();
        Self { processes: Vec::new(), report, events, hostfile: None }
    }
}

impl Generation {
    /// Whether or not this succeeds, [`Self::stop`] must follow.
    pub fn start(
        &mut self,
        processes: usize,
        command: &dyn Fn(usize, &Path) -> Command,
    ) -> Result<(), ClusterError> {
        let secret = random::<32>().map_err(ClusterError::system("make a secret"))?;
        let secret: String = secret.iter().map(|byte| format!("{byte:02x}")).collect();
        let hostfile =
            write_hostfile(processes).map_err(ClusterError::system("write a host file"))?;
        let hostfile = self.hostfile.insert(hostfile).path().to_owned();
        for index in 0..processes {
            let mut command = command(index, &hostfile);
            command.env(SECRET_VARIABLE, &secret);
            self.spawn(index, command)
                .map_err(ClusterError::system(format!("start process {index}")))?;
        }
        Ok(())
    }

    fn spawn(&mut self, index: usize, mut command: Command) -> io::Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let supervisor_socket = tokio::net::UnixStream::from_std(ours)?;
        command.env(SOCKET_VARIABLE, identity(theirs.as_fd())?).stdin(OwnedFd::from(theirs));
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let (signals, requests) = unbounded_channel();
        let report = self.report.clone();
        tokio::spawn(monitor(child, supervisor_socket, requests, move |event| {
            drop(report.send((index, event)))
        }));
        self.processes.push(Process { signals, reason: None, exit: None });
        Ok(())
    }

    /// Waits until this generation has finished or cannot go on.
    pub async fn wait(&mut self, until_done: bool) -> Decision {
        let mut deadline: Option<Instant> = None;
        while !self.has_exited() {
            let index = match deadline {
                Some(deadline) => match timeout_at(deadline, self.next_event()).await {
                    Ok(index) => index,
                    Err(_) => break,
                },
                None => self.next_event().await,
            };
            let process = &self.processes[index];
            let wait = match (&process.reason, process.code()) {
                (Some(ExitReason::Finished), _) if process.exit.is_none() => continue,
                (Some(ExitReason::Finished), Some(0 | 1)) | (None, Some(0)) if until_done => {
                    STRAGGLER_WAIT
                }
                _ => SETTLE_TIME,
            };
            let limit = Instant::now() + wait;
            deadline = Some(deadline.map_or(limit, |deadline| deadline.min(limit)));
        }

        let mut codes = self.processes.iter().map(Process::own_code);
        if codes.clone().any(|code| code == Some(2)) {
            Decision::Exit(2)
        } else if until_done && codes.clone().any(|code| code == Some(1)) {
            Decision::Exit(1)
        } else if until_done && codes.all(|code| code == Some(0)) {
            Decision::Exit(0)
        } else {
            let causes = self.processes.iter().enumerate();
            let cause = causes.map(|(index, process)| process.cause(index, until_done)).min();
            Decision::Restart(cause.map(|(_, line)| line).unwrap_or_default())
        }
    }

    /// Ends every process that is left. SIGKILL also ends one that is suspended.
    pub async fn stop(mut self, grace: Duration) {
        for (signal, wait) in [(Signal::SIGTERM, grace), (Signal::SIGKILL, STRAGGLER_WAIT)] {
            for process in &self.processes {
                let _ = process.signals.send(signal);
            }
            let exits = async {
                while !self.has_exited() {
                    self.next_event().await;
                }
            };
            let _ = timeout(wait, exits).await;
        }
    }

    fn has_exited(&self) -> bool {
        self.processes.iter().all(|process| process.exit.is_some())
    }

    /// Records the next event, and gives the index of its process.
    async fn next_event(&mut self) -> usize {
        let (index, event) = self.events.recv().await.expect("the generation holds a sender");
        match event {
            ProcessEvent::Reported(reason) => self.processes[index].reason = Some(reason),
            ProcessEvent::Exited(exit) => self.processes[index].exit = Some(exit),
        }
        index
    }
}

impl Process {
    fn code(&self) -> Option<i32> {
        self.exit.as_ref()?.as_ref().ok()?.code()
    }

    /// The exit code, if it is the result of the work and not of a lost peer.
    fn own_code(&self) -> Option<i32> {
        self.code().filter(|_| matches!(self.reason, None | Some(ExitReason::Finished)))
    }

    /// What this process has to do with a restart. The lowest rank explains it best.
    fn cause(&self, index: usize, until_done: bool) -> (u8, String) {
        let (rank, what) = match (&self.reason, &self.exit) {
            (Some(ExitReason::Stopped), _) => (1, "was stopped".to_owned()),
            (Some(ExitReason::Failed(line)), _) => (2, format!("reports: {line}")),
            (_, None) => (3, "did not exit with the others".to_owned()),
            (_, Some(Err(error))) => (0, format!("cannot be waited for: {error}")),
            (_, Some(Ok(status))) => match (status.code(), status.signal()) {
                (Some(0), _) if until_done => (4, "finished".to_owned()),
                (Some(code), _) => (0, format!("exited with code {code}")),
                (None, number) => {
                    let signal = number.and_then(|number| Signal::try_from(number).ok());
                    (0, format!("was killed by {}", signal.map_or("a signal", Signal::as_str)))
                }
            },
        };
        (rank, format!("process {index} {what}"))
    }
}

/// Owns a process until it exits: passes signals to it, and reports its exit reason and then its exit.
async fn monitor(
    mut child: Child,
    mut supervisor_socket: tokio::net::UnixStream,
    mut signals: UnboundedReceiver<Signal>,
    report: impl Fn(ProcessEvent) + Sync,
) {
    let mut reason = std::pin::pin!(async {
        if let Ok(reason) = read_frame(&mut supervisor_socket).await {
            report(ProcessEvent::Reported(reason));
        }
    });
    let mut is_read = false;
    let exit = loop {
        tokio::select! {
            () = &mut reason, if !is_read => is_read = true,
            exit = child.wait() => break exit,
            Some(signal) = signals.recv() => {
                if let Some(id) = child.id() {
                    let _ = kill(Pid::from_raw(id.cast_signed()), signal);
                }
            }
        }
    };
    if !is_read {
        let _ = timeout(EXIT_REASON_WAIT, reason).await;
    }
    report(ProcessEvent::Exited(exit));
}

/// If another program takes one of these ports first, the generation fails and the next has others.
fn write_hostfile(processes: usize) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_prefix("logferry-hosts-")?;
    // All are held at once, so that no port comes twice.
    let listeners: io::Result<Vec<_>> =
        (0..processes).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).collect();
    for listener in &listeners? {
        writeln!(file, "{}", listener.local_addr()?)?;
    }
    Ok(file)
}
