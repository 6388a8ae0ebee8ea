//! File locks with a deadline. The system releases them when their holder dies.

use std::path::Path;
use std::time::Duration;

use logferry_runtime::{Clock, SystemClock};

use super::disk::{Access, DiskFile, IoContext, Sharing};
use super::root::Root;
use crate::contract::StoreError;

// Upper case keeps these apart from every name that a caller can choose.
/// Held to change a sequence's newest segment.
pub(super) const APPEND_LOCK: &str = "LOCK";
/// Held to remove or split its older segments. It is taken first.
pub(super) const TRIM_LOCK: &str = "TRIM";
const PID_BYTES: usize = 10;
const POLL_MAX: Duration = Duration::from_millis(1);

/// The right to change one sequence's files.
pub(super) struct Lock {
    _file: Box<dyn DiskFile>,
}

impl Lock {
    /// Waits for the lock `name` of the sequence in `folder`. `None` means that there is no such folder.
    pub fn acquire(home: &Root, folder: &Path, name: &str) -> Result<Option<Self>, StoreError> {
        let path = folder.join(name);
        let opened = home.disk.open(&path, Access::Create);
        let Some(mut file) = opened.if_present("open", &path)? else {
            return Ok(None);
        };
        let deadline = home.limits.lock_deadline;
        if !wait(&mut *file, &path, deadline)? {
            return Err(StoreError::Unavailable(format!(
                "{} is still held by {} after {deadline:?}; if that process is stopped or stuck, \
                 resume or end it",
                path.display(),
                holder(&*file)
            )));
        }
        // Only for the message above. A full disk must not keep a trim from making room.
        let _ = file.write_at(0, format!("{:<PID_BYTES$}\n", std::process::id()).as_bytes());
        Ok(Some(Self { _file: file }))
    }
}

/// Takes the exclusive lock of `file`, and says whether it came before the deadline.
pub(super) fn wait(
    file: &mut dyn DiskFile,
    path: &Path,
    deadline: Duration,
) -> Result<bool, StoreError> {
    let start = SystemClock.instant();
    let mut pause = POLL_MAX / 16;
    while !file.try_lock(Sharing::Exclusive).context("lock", path)? {
        if SystemClock.elapsed(start) >= deadline {
            return Ok(false);
        }
        std::thread::sleep(pause);
        pause = POLL_MAX.min(pause * 2);
    }
    Ok(true)
}

fn holder(file: &dyn DiskFile) -> String {
    let mut digits = [b' '; PID_BYTES];
    let _ = file.read_at(0, &mut digits);
    match String::from_utf8_lossy(&digits).trim().parse::<u32>() {
        Ok(pid) => format!("process {pid}"),
        Err(_) => "another process".to_owned(),
    }
}
