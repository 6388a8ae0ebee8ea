//! The process groups of running functions: how many there are, and that none is left behind.
//!
//! A process that is killed cannot clean up. So a watchdog shell is sent the groups through a
//! pipe, and kills them when the pipe closes. Without `/bin/sh` there is no watchdog.

use std::env;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use logferry_runtime::runtime;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::cancel::{CancelToken, Canceller};

pub(crate) const CHILDREN_MAX: usize = 32;
const WATCHDOG: &str = "while read -r line; do groups=$line; done; kill -9 $groups";

static CHILD_SLOTS: Semaphore = Semaphore::const_new(CHILDREN_MAX);
static SHUTDOWN: LazyLock<Canceller> = LazyLock::new(Canceller::default);
static GROUPS: Mutex<Groups> = Mutex::new(Groups { leaders: Vec::new(), watchdog: None });

struct Groups {
    leaders: Vec<Pid>,
    watchdog: Option<process::Child>,
}

impl Groups {
    fn lock() -> MutexGuard<'static, Self> {
        GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep_watchdog_running(&mut self) {
        if !self.watchdog.as_mut().is_some_and(|shell| matches!(shell.try_wait(), Ok(None))) {
            let mut shell = process::Command::new("/bin/sh");
            // In a group of its own it survives a signal that is sent to all of ours.
            shell.args(["-c", WATCHDOG, "logferry-watchdog"]).process_group(0);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            self.watchdog = shell.env_clear().current_dir("/").spawn().ok();
        }
    }

    fn tell_watchdog(&mut self) {
        let groups: Vec<String> = self.leaders.iter().map(|leader| format!("-{leader}")).collect();
        if let Some(pipe) = self.watchdog.as_mut().and_then(|shell| shell.stdin.as_mut()) {
            // One that has died is replaced when the next child starts.
            pipe.write_all(format!("{}\n", groups.join(" ")).as_bytes()).ok();
        }
    }
}

/// Kills every running function's process group, and fails the calls that are under way.
pub fn stop_children() {
    let groups = Groups::lock();
    SHUTDOWN.cancel();
    for &leader in &groups.leaders {
        killpg(leader, Signal::SIGKILL).ok();
    }
}

/// A token that the next [`stop_children`] cancels.
pub(crate) fn shutdown_token() -> CancelToken {
    SHUTDOWN.token()
}

/// Blocks until fewer than [`CHILDREN_MAX`] commands are running.
pub(crate) fn acquire_child_slot() -> SemaphorePermit<'static> {
    runtime().block_on(CHILD_SLOTS.acquire()).expect("the semaphore is never closed")
}

fn is_secret(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy();
    let is_cloud = name.starts_with("AWS_") || name.starts_with("OSS_");
    (is_cloud && ["KEY", "SECRET", "TOKEN"].iter().any(|word| name.contains(word)))
        || name.starts_with("LOGFERRY_ACCESS_KEY_")
        || matches!(&*name, "LOGFERRY_CLUSTER_SECRET" | "LOGFERRY_SUPERVISOR")
}

/// A child and all that it has started. Dropping it kills them.
pub(crate) struct ProcessGroup(Pid);

impl ProcessGroup {
    /// Starts `command` without the secrets in this process's environment.
    pub fn spawn(command: &mut Command, shutdown: &CancelToken) -> io::Result<(Self, Child)> {
        for (name, _) in env::vars_os().filter(|(name, _)| is_secret(name)) {
            command.env_remove(name);
        }
        // Held throughout, so that a child cannot start unseen by `stop_children`.
        let mut groups = Groups::lock();
        if shutdown.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        groups.keep_watchdog_running();
        let child = command.process_group(0).kill_on_drop(true).spawn()?;
        let leader = Pid::from_raw(child.id().expect("it has not been waited for") as i32);
        groups.leaders.push(leader);
        groups.tell_watchdog();
        Ok((Self(leader), child))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        killpg(self.0, Signal::SIGKILL).ok();
        let mut groups = Groups::lock();
        groups.leaders.retain(|&leader| leader != self.0);
        groups.tell_watchdog();
    }
}
