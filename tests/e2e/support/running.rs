//! A process under test. It never outlives the test, and waiting for it has a deadline.

use std::fs;
use std::process::{Child, Command, Output};
use std::time::Duration;

use logferry_runtime::{Clock, SystemClock};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::TIMEOUT;

pub struct Running {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Whether a signal has frozen it.
    pub fn is_stopped(&self) -> bool {
        self.status_line("State:").starts_with('T')
    }

    /// The most memory that it has held so far.
    pub fn peak_bytes(&self) -> u64 {
        self.status_line("VmHWM:").trim_end_matches(" kB").parse::<u64>().unwrap() << 10
    }

    fn status_line(&self, label: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim().to_owned()
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn output(mut self) -> Output {
        let began = SystemClock.instant();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                let (stdout, stderr) =
                    (fs::read(&self.stdout).unwrap(), fs::read(&self.stderr).unwrap());
                return Output { status, stdout, stderr };
            }
            assert!(SystemClock.elapsed(began) < TIMEOUT, "it does not end");
            std::thread::sleep(
                (SystemClock.elapsed(began) / 8)
                    .clamp(Duration::from_millis(2), Duration::from_millis(50)),
            );
        }
    }

    /// Waits for it to exit with `code`, and returns its standard error.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        super::expect_exit(code, "a background process", self.output()).1
    }

    /// Sends SIGTERM, after which it must exit with 0.
    #[track_caller]
    pub fn stop(self) -> String {
        self.signal(Signal::SIGTERM);
        self.exits(0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("process {} said:\n{}", self.child.id(), self.stderr());
        }
    }
}
