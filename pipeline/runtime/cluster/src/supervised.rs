//! The supervised side: a process reports why it exits, and does not outlive the supervisor.
//! Without a supervisor all of this does nothing.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::{Once, OnceLock};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::control::frame;

/// Holds the [`identity`] of the supervisor's socket. A function that inherits the variable has
/// another standard input, and so is not taken for a supervised process.
pub(crate) const SOCKET_VARIABLE: &str = "LOGFERRY_SUPERVISOR";
/// How long an orphan's own handling of SIGTERM may take.
const ORPHAN_GRACE: Duration = Duration::from_secs(2);

/// Why a process is about to end. Only its first report counts.
#[derive(Serialize, Deserialize)]
pub(crate) enum ExitReason {
    /// The workers ran to their end, so the exit code is the result of the work.
    Finished,
    /// It was asked to stop.
    Stopped,
    /// It panicked, lost a peer or never found one.
    Failed(String),
}

pub(crate) fn identity(socket: BorrowedFd) -> io::Result<String> {
    Ok(File::from(socket.try_clone_to_owned()?).metadata()?.ino().to_string())
}

fn supervisor_socket() -> Option<&'static UnixStream> {
    static SOCKET: OnceLock<Option<UnixStream>> = OnceLock::new();
    let find = || {
        let expected = std::env::var(SOCKET_VARIABLE).ok()?;
        let input = io::stdin().as_fd().try_clone_to_owned().ok()?;
        (identity(input.as_fd()).ok()? == expected).then(|| UnixStream::from(input))
    };
    SOCKET.get_or_init(find).as_ref()
}

/// From now on, this process stops when its supervisor is gone.
pub(crate) fn attach() {
    static ATTACHED: Once = Once::new();
    let Some(mut supervisor_socket) = supervisor_socket() else { return };
    ATTACHED.call_once(|| {
        thread::spawn(move || {
            // The supervisor never writes, so this returns when its end closes.
            let _ = io::copy(&mut supervisor_socket, &mut io::sink());
            let _ = kill(Pid::this(), Signal::SIGTERM);
            thread::sleep(ORPHAN_GRACE);
            std::process::exit(1);
        });
    });
}

pub(crate) fn report_exit(reason: &ExitReason) {
    static REPORTED: Once = Once::new();
    if let Some(mut supervisor_socket) = supervisor_socket() {
        REPORTED.call_once(|| drop(supervisor_socket.write_all(&frame(reason))));
    }
}
