//! The `cluster` command: keeps a generation of local processes running, and replaces the whole of
//! it when one of them is lost. No process is left behind when this returns.

mod generation;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use logferry_runtime::backoff;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use self::generation::{Decision, Generation};
use crate::error::{ClusterError, warn};
use crate::topology::check_count;

/// After a generation that lasted this long, the next restart is as quick as the first.
const STABLE: Duration = Duration::from_secs(30);
/// How long processes get to stop by themselves on SIGTERM, before a restart and for good.
const RESTART_GRACE: Duration = Duration::from_millis(500);
const STOP_GRACE: Duration = Duration::from_secs(3);

pub(crate) struct Restarts {
    pub longest_delay: Duration,
    /// The most restarts in a drain. A cluster that runs until it is stopped has no limit.
    pub until_done_max: u32,
}

const RESTARTS: Restarts = Restarts { longest_delay: Duration::from_secs(5), until_done_max: 8 };

/// Runs `processes` processes on loopback, and gives the exit code for the whole.
///
/// `command` makes the command for an index and a host file; its standard input is replaced and
/// it is given the secret. Exit code 2 from any process is passed on. Otherwise a process that
/// ends starts a new generation, except that with `until_done` the result is 0 when all exit with
/// 0, and 1 when one exits with 1 of its own accord or the restarts are spent. SIGTERM and SIGINT
/// give 0, or 1 with `until_done`, since the work is not done.
///
/// This blocks, so it cannot be called from an async task.
pub fn supervise(
    processes: usize,
    command: impl Fn(usize, &Path) -> Command,
    until_done: bool,
) -> Result<i32, ClusterError> {
    supervise_with(&RESTARTS, processes, &command, until_done)
}

pub(crate) fn supervise_with(
    restarts: &Restarts,
    processes: usize,
    command: &dyn Fn(usize, &Path) -> Command,
    until_done: bool,
) -> Result<i32, ClusterError> {
    check_count("--processes", processes)?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(ClusterError::system("start the supervisor"))?
        .block_on(keep_running(restarts, processes, command, until_done))
}

async fn keep_running(
    restarts: &Restarts,
    processes: usize,
    command: &dyn Fn(usize, &Path) -> Command,
    until_done: bool,
) -> Result<i32, ClusterError> {
    let listen = |kind| signal(kind).map_err(ClusterError::system("listen for signals"));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut stop = std::pin::pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        if until_done {
            warn("stopped before the work was done; run the same command to resume");
        }
        i32::from(until_done)
    });

    let (mut restarted, mut failures_in_a_row) = (0, 0);
    loop {
        let started = Instant::now();
        let mut generation = Generation::default();
        let decision = match generation.start(processes, command) {
            Ok(()) => tokio::select! {
                biased;
                code = &mut stop => Ok(Decision::Exit(code)),
                decision = generation.wait(until_done) => Ok(decision),
            },
            Err(error) => Err(error),
        };
        let restarting = matches!(decision, Ok(Decision::Restart(_)));
        generation.stop(if restarting { RESTART_GRACE } else { STOP_GRACE }).await;
        let cause = match decision? {
            Decision::Exit(code) => return Ok(code),
            Decision::Restart(cause) => cause,
        };

        if until_done && restarted == restarts.until_done_max {
            warn(&format!("{cause}; giving up after {restarted} restarts"));
            return Ok(1);
        }
        restarted += 1;
        failures_in_a_row = if started.elapsed() >= STABLE { 1 } else { failures_in_a_row + 1 };
        let delay = backoff(failures_in_a_row).min(restarts.longest_delay);
        warn(&format!("{cause}; restarting the cluster in {delay:?}"));
        tokio::select! {
            biased;
            code = &mut stop => return Ok(code),
            () = sleep(delay) => {}
        }
    }
}
