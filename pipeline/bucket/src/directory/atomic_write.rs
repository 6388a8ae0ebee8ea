//! Writes a file atomically: it gets its name only when it is complete and synced.
//!
//! The file is written with no name (`O_TMPFILE`) and then linked into place, so a kill leaves
//! nothing. A link cannot replace a file, and some systems have no unnamed files. Only then does
//! the file pass through the hidden directory [`STAGING`] beside its target, locked by its writer.
//! A file there that nobody has locked was left by a killed writer, and is swept.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::fcntl::{AT_FDCWD, AtFlags};

use crate::content::{Body, Content};

pub(crate) const STAGING: &str = ".logferry-staging";

/// A file on the file system of `directory`, with the permissions of any new file there.
#[cfg(target_os = "linux")]
pub(super) fn unnamed_file(directory: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    File::options().read(true).write(true).custom_flags(nix::libc::O_TMPFILE).open(directory)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn unnamed_file(_directory: &Path) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}

/// Puts `content` at `target`, which is in `directory`. The caller syncs the directory.
pub(super) fn place(content: &Content, directory: &Path, target: &Path) -> io::Result<()> {
    if let Body::File(file) = &content.body
        && link_into_place(file, directory, target)?
    {
        return Ok(());
    }
    if let Ok(file) = unnamed_file(directory) {
        content.copy_to(&file)?;
        if link_into_place(&file, directory, target)? {
            return Ok(());
        }
    }
    copy_into_place(content, directory, target)
}

/// False if the file cannot be linked there, as when it is on another file system.
fn link_into_place(file: &File, directory: &Path, target: &Path) -> io::Result<bool> {
    let source = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |name: &Path| {
        let follow = AtFlags::AT_SYMLINK_FOLLOW;
        nix::unistd::linkat(AT_FDCWD, source.as_str(), AT_FDCWD, name, follow)
            .map_err(io::Error::from)
    };
    file.sync_all()?;
    let placed = match link(target) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && file.try_lock().is_ok() => {
            let replaced = through_staging(directory, target, link);
            // Readers of the published file must not be blocked by our lock.
            file.unlock()?;
            replaced.is_ok()
        }
        linked => linked.is_ok(),
    };
    if placed {
        // Again, for the link count: a file system may discard a file last synced with no name.
        file.sync_all()?;
    }
    Ok(placed)
}

pub(crate) fn copy_into_place(
    content: &Content,
    directory: &Path,
    target: &Path,
) -> io::Result<()> {
    through_staging(directory, target, |name| {
        let file = File::create_new(name)?;
        // Without the lock a sweep may take the file, and then the rename fails: nothing is lost.
        file.try_lock().ok();
        content.copy_to(&file)?;
        file.sync_all()?;
        Ok(file)
    })
}

/// Has `create` make a file under a hidden name, and renames it while its result is alive.
fn through_staging<T>(
    directory: &Path,
    target: &Path,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<()> {
    let staging = directory.join(STAGING);
    let mut tries_left = 10;
    loop {
        let name = staging.join(format!(".{:016x}.tmp", fastrand::u64(..)));
        let placed = match fs::create_dir(&staging) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => create(&name).and_then(|_held| fs::rename(&name, target)),
        };
        match placed {
            // A neighbour's sweep removed the directory while it was empty.
            Err(error) if error.kind() == ErrorKind::NotFound && tries_left > 0 => tries_left -= 1,
            placed => {
                fs::remove_file(&name).ok();
                sweep(directory).ok();
                return placed;
            }
        }
    }
}

/// Removes what dead writers staged in `directory`.
pub(super) fn sweep(directory: &Path) -> io::Result<()> {
    let staging = directory.join(STAGING);
    let unless_gone = |result: io::Result<()>| match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) =>
        {
            Ok(())
        }
        other => other,
    };
    let remove_if_dead = |path: &Path| match File::open(path)?.try_lock_shared() {
        Err(fs::TryLockError::WouldBlock) => Ok(()),
        _ => fs::remove_file(path),
    };
    unless_gone(fs::read_dir(&staging).and_then(|entries| {
        for entry in entries {
            unless_gone(remove_if_dead(&entry?.path()))?;
        }
        fs::remove_dir(&staging)
    }))
}
