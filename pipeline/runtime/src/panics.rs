//! Confines a panic in a library to the record, the message or the program that provoked it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread is about to be caught and reported as a failure.
///
/// The process's panic hook must then neither exit nor print: the message may quote a record.
pub fn is_catching_panics() -> bool {
    CATCHING.get()
}

/// The result of `work`, or `None` if it panicked. The caller discards what `work` was changing.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outer = CATCHING.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    result.ok()
}
