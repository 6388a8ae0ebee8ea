//! The time by which the program on this thread must stop. It is per thread because the vrl crate
//! asks for it deep inside a step.

use std::cell::Cell;
use std::time::Instant;

use logferry_runtime::{Clock, SystemClock};

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(crate) fn set(deadline: Option<Instant>) {
    DEADLINE.set(deadline);
}

pub(crate) fn has_passed() -> bool {
    DEADLINE.get().is_some_and(|deadline| SystemClock.instant() >= deadline)
}
