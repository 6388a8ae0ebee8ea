//! Real processes: the test binary runs the calling test again, with a role to run in place of it.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio, exit};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use logferry_runtime::{Clock, SystemClock};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use super::{TIMEOUT, exchange, expected_sum, topology};
use crate::supervise::{Restarts, supervise_with};
use crate::{SECRET_VARIABLE, Topology, addresses, announce_stop, execute, exit_on_panic};

const PART_VARIABLE: &str = "LOGFERRY_TEST_PART";
pub const PROCESSES: usize = 3;

/// What process 1 does. The others run for as long as it does.
#[derive(Clone, Serialize, Deserialize)]
pub enum Script {
    Serve,
    Finish,
    Panic,
    /// Panics unless this file exists, and creates it.
    PanicOnce(PathBuf),
    ExitBefore(i32),
    ExitAfter(i32),
}

#[derive(Serialize, Deserialize)]
pub enum Role {
    Member { index: usize, hostfile: PathBuf, script: Script },
    Supervisor { script: Script, until_done: bool },
}

/// Comes first in a test that starts processes. In those, it runs their role and exits.
pub fn run_role() {
    let Ok(role) = env::var(PART_VARIABLE) else { return };
    match serde_json::from_str(&role).unwrap() {
        Role::Member { index, hostfile, script } => exit(member(index, &hostfile, script)),
        Role::Supervisor { script, until_done } => {
            let delay = Duration::from_millis(10);
            let restarts = Restarts { longest_delay: delay, until_done_max: 2 };
            let member = |index, hostfile: &Path| {
                command(&Role::Member { index, hostfile: hostfile.into(), script: script.clone() })
            };
            exit(supervise_with(&restarts, PROCESSES, &member, until_done).unwrap())
        }
    }
}

pub fn command(role: &Role) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture", "--quiet"]);
    command.env(PART_VARIABLE, serde_json::to_string(role).unwrap());
    command.env_remove("RUST_BACKTRACE").env_remove(SECRET_VARIABLE);
    command
}

thread_local!(static CATCHING: Cell<bool> = const { Cell::new(false) });

/// In one write, since processes share the pipe.
fn print_line(line: &str) {
    let line = format!("{line}\n");
    eprint!("{line}");
}

fn fatal(line: &str) {
    print_line(&format!("fatal: {line}"));
    exit(1)
}

fn member(index: usize, hostfile: &Path, script: Script) -> i32 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut terminate = runtime.block_on(async { signal(SignalKind::terminate()) }).unwrap();
    thread::spawn(move || {
        runtime.block_on(terminate.recv());
        announce_stop();
        exit(0)
    });
    exit_on_panic(|| CATCHING.get(), fatal);
    CATCHING.set(true);
    assert!(std::panic::catch_unwind(|| panic!("caught, so never shown")).is_err());
    CATCHING.set(false);

    let code = match (index, &script) {
        (1, Script::ExitBefore(code)) => return *code,
        (1, Script::ExitAfter(code)) => *code,
        _ => 0,
    };
    let topology = Topology {
        secret: env::var(SECRET_VARIABLE).ok(),
        silence: Duration::from_secs(2),
        ..topology(index, &addresses(PROCESSES, Some(hostfile)).unwrap())
    };
    let outcome = execute(&topology, fatal, move |worker| {
        let (sum, _input) = exchange(worker);
        assert_eq!(sum, expected_sum(worker.index(), worker.peers()));
        match &script {
            Script::Serve => {
                if worker.index() % 2 == 0 {
                    print_line(&format!("serving {index} {}", std::process::id()));
                }
                worker.step_or_park_while(None, || true);
            }
            Script::Panic if worker.index() == 2 => panic!("out of\ncheese"),
            Script::PanicOnce(file) if worker.index() == 2 => {
                assert!(fs::File::create_new(file).is_err(), "out of cheese");
            }
            _ => {}
        }
    });
    outcome.map(|_| code).unwrap_or_else(|error| {
        print_line(&format!("error: {error}"));
        1 + i32::from(error.is_usage())
    })
}

pub struct Process {
    child: Child,
    lines: mpsc::Receiver<String>,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let errors = BufReader::new(child.stderr.take().unwrap());
        let (send, lines) = mpsc::channel();
        thread::spawn(move || errors.lines().try_for_each(|line| send.send(line.unwrap())));
        Self { child, lines }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// The next line on standard error that starts so.
    pub fn line(&self, start: &str) -> String {
        let mut lines = std::iter::repeat_with(|| self.lines.recv_timeout(TIMEOUT).unwrap());
        lines.find(|line| line.starts_with(start)).unwrap()
    }

    /// Waits until this many members are serving, and gives their ids by index.
    pub fn serving(&self, members: usize) -> Vec<Pid> {
        let mut lines: Vec<_> = (0..members).map(|_| self.line("serving")).collect();
        lines.sort();
        let id = |line: &String| Pid::from_raw(line.rsplit(' ').next().unwrap().parse().unwrap());
        lines.iter().map(id).collect()
    }

    /// The exit code and the rest of standard error. Children share that pipe, so its end proves
    /// that they have gone too.
    pub fn finish(mut self) -> (Option<i32>, Vec<String>) {
        let deadline = SystemClock.instant() + TIMEOUT;
        let mut lines = Vec::new();
        loop {
            match self.lines.recv_timeout(deadline.saturating_duration_since(SystemClock.instant()))
            {
                Ok(line) => lines.push(line),
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(mpsc::RecvTimeoutError::Timeout) => panic!("still running after {lines:?}"),
            }
        }
        let mut output = String::new();
        self.child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
        assert_eq!(output.replace("running 1 test", "").trim(), "");
        (self.child.wait().unwrap().code(), lines)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
