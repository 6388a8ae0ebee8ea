//! The sandbox child's side: it puts limits on itself, and answers requests until its input ends.
//!
//! The kernel enforces the limits. Past the one on memory an allocation fails, which aborts the
//! child; past the one on CPU time it gets `SIGXCPU`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use logferry_record::SettingError;
use logferry_transform::{COMPILER_STACK_BYTES, Program, Step};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;

use super::protocol::{
    ARGUMENT, BATCH_BYTES_MAX, BatchHead, COMPILE_CPU_SECONDS, MEMORY_BYTES_MAX, Reply, Request,
    frame_buffers, frame_start,
};

/// Diagnostics quote the source once for each error, so they can be far longer than it.
const DIAGNOSTICS_BYTES_MAX: usize = 16 << 10;

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// The first call in `main`. In a sandbox child it serves the parent and exits. In any other
/// process it returns, and functions from the API may then start the executable as their sandbox.
pub fn init_sandbox() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != ARGUMENT) {
        return IS_AVAILABLE.store(true, Ordering::Relaxed);
    }
    // The message of a panic may quote a record.
    std::panic::set_hook(Box::new(|_| {}));
    let Err(error) = serve();
    eprintln!("{error}");
    std::process::exit(1);
}

/// False in an executable that cannot be a sandbox, such as a crate's tests or the simulation.
pub(crate) fn is_available() -> bool {
    IS_AVAILABLE.load(Ordering::Relaxed)
}

fn serve() -> io::Result<std::convert::Infallible> {
    // A core dump would hold records. If the machine runs out of memory, this process goes first.
    limit(Resource::RLIMIT_CORE, 0)?;
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    // `Stdout` would search each batch for line ends.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut send = |reply: Reply, payload: &[u8]| {
        output.write_all(&frame_start(&reply, payload))?;
        output.write_all(payload)
    };
    let mut compiled = None;
    loop {
        match (receive()?, &compiled) {
            ((Request::Compile, steps), _) => {
                limit_cpu(COMPILE_CPU_SECONDS)?;
                // The compiler's stack counts in full, though little of it is ever touched.
                limit(Resource::RLIMIT_DATA, MEMORY_BYTES_MAX + COMPILER_STACK_BYTES as u64)?;
                let steps: Vec<Step> = serde_json::from_slice(&steps)?;
                match Program::compile(&steps, Path::new("/")) {
                    Ok(program) => {
                        limit(Resource::RLIMIT_DATA, MEMORY_BYTES_MAX)?;
                        compiled = Some(program);
                        send(Reply::Compiled, &[])?;
                    }
                    Err(SettingError { key, mut message }) => {
                        message.truncate(message.floor_char_boundary(DIAGNOSTICS_BYTES_MAX));
                        send(Reply::Invalid { key, message }, &[])?;
                    }
                }
            }
            ((Request::Run { head, timeout, cpu_seconds }, bytes), Some(program)) => {
                limit_cpu(cpu_seconds)?;
                let decoded = head.with(bytes).decode();
                match decoded.map(|batch| program.run_within(&batch, timeout)) {
                    Err(error) => send(Reply::Unreadable(error.to_string()), &[])?,
                    Ok(output) if output.batches.iter().any(is_too_large) => {
                        send(Reply::TooLarge, &[])?
                    }
                    Ok(output) => {
                        for batch in &output.batches {
                            send(Reply::Batch(BatchHead::of(batch)), &batch.bytes)?;
                        }
                        send(Reply::Done(output), &[])?;
                    }
                }
            }
            (_, None) => return Err(io::Error::other("no program has been compiled")),
        }
    }
}

fn is_too_large(batch: &logferry_record::StoredBatch) -> bool {
    batch.size.raw_bytes.max(batch.bytes.len() as u64) > BATCH_BYTES_MAX
}

fn receive() -> io::Result<(Request, Vec<u8>)> {
    let (mut input, mut lengths) = (io::stdin().lock(), [[0; 4]; 2]);
    input.read_exact(lengths.as_flattened_mut())?;
    let [mut header, mut payload] = frame_buffers(lengths);
    input.read_exact(&mut header)?;
    input.read_exact(&mut payload)?;
    Ok((serde_json::from_slice(&header)?, payload))
}

/// Sets the soft limit. VRL cannot make system calls, so it cannot raise it again.
fn limit(resource: Resource, value: u64) -> io::Result<()> {
    let (_, hard) = getrlimit(resource)?;
    Ok(setrlimit(resource, value.min(hard), hard)?)
}

/// Allows at least `seconds` more of CPU time, and less than a second beyond that.
fn limit_cpu(seconds: u64) -> io::Result<()> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let used = (usage.user_time() + usage.system_time()).num_seconds() as u64;
    limit(Resource::RLIMIT_CPU, used + 1 + seconds)
}
