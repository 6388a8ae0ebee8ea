//! What the rest of the code needs from its process: the time, background threads, a retry policy,
//! memory permits, and a way to survive a library's panic.
//!
//! Only this crate reads the system clock. Code that decides something from the time takes a
//! [`Clock`], and operators run blocking work through an [`Executor`], so that a simulation can
//! supply both.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod clock;
mod executor;
mod panics;
mod permits;
mod retry;

pub use clock::{Clock, SystemClock};
pub use executor::{Executor, SystemExecutor, Work, runtime};
pub use panics::{catch_panic, is_catching_panics};
pub use permits::{MemoryPermit, MemoryPermits};
pub use retry::{Retry, backoff};
