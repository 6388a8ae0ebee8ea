//! Exiting on a signal or a panic, while workers still run. The peers and the supervisor are told
//! the reason first.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::panic::Location;
use std::sync::Once;

use crate::control::{ControlSender, LossCause};
use crate::error::warn;
use crate::supervised::{self, ExitReason};

/// Keeps a panic's line within what a control connection takes without blocking.
const PANIC_CHARS_MAX: usize = 1000;

/// Tells the other processes that this one is stopping on request. Exit next: from here on the
/// loss of a peer goes unreported. It never blocks, and is harmless without a cluster.
pub fn announce_stop() {
    announce(&ExitReason::Stopped, &LossCause::Stopped);
}

/// Makes a panic on any thread end the process with exit code 1, since the other workers would
/// wait for ever. `on_fatal` gets one line about the first panic. Where `is_expected` says that the
/// thread is catching the panic, nothing happens and nothing is printed.
///
/// Call it early: from then on, a supervised process also stops when its supervisor is gone.
pub fn exit_on_panic(is_expected: fn() -> bool, on_fatal: impl Fn(&str) + Send + Sync + 'static) {
    supervised::attach();
    let first = Once::new();
    std::panic::set_hook(Box::new(move |panic| {
        if is_expected() {
            return;
        }
        // Any later panic waits here for the exit.
        first.call_once(|| {
            let line = describe_panic(panic.payload(), panic.location());
            announce(&ExitReason::Failed(line.clone()), &LossCause::Failed(line.clone()));
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                warn(&format!("backtrace:\n{backtrace}"));
            }
            on_fatal(&line);
            std::process::exit(1);
        });
    }));
}

fn announce(reason: &ExitReason, cause: &LossCause) {
    supervised::report_exit(reason);
    for control in ControlSender::all() {
        control.report_own_loss(cause.clone());
    }
}

/// One line about a panic of the current thread.
pub(crate) fn describe_panic(payload: &(dyn Any + Send), location: Option<&Location>) -> String {
    let message = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message");
    let message: String = message.chars().take(PANIC_CHARS_MAX).collect();
    format!(
        "internal error in thread {}{}: {}",
        std::thread::current().name().unwrap_or("without a name"),
        location.map(|location| format!(" at {location}")).unwrap_or_default(),
        message.split_whitespace().collect::<Vec<_>>().join(" ")
    )
}
