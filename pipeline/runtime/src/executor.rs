//! Running work in the background, so that a timely worker never blocks.

use std::pin::Pin;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

/// Short storage calls mostly wait for I/O. Running more than this at once would only add threads.
static BLOCKING_CALLS: Semaphore = Semaphore::const_new(48);

/// The process's one Tokio runtime, for network waits, timers and child processes.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(2).thread_name("logferry-io").enable_all();
        builder.build().expect("the process can start two threads")
    });
    &RUNTIME
}

/// A call that reports its own result.
pub type Work = Box<dyn FnOnce() + Send>;

/// Runs work later, in no particular order. No method waits for the work.
pub trait Executor: Send + Sync {
    /// Runs a short blocking call, such as a read or an append. Only so many run at once.
    fn spawn_blocking(&self, work: Work);

    /// Runs a call that may block for long, such as a command, on a thread of its own.
    fn spawn_long(&self, work: Work);

    /// Runs a future.
    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>);

    /// Calls `work`, which must not block, after `delay` on the monotonic clock.
    fn call_after(&self, delay: Duration, work: Work);
}

/// Runs work on the Tokio [`runtime`].
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemExecutor;

impl Executor for SystemExecutor {
    fn spawn_blocking(&self, work: Work) {
        runtime().spawn(async move {
            let permit = BLOCKING_CALLS.acquire().await;
            tokio::task::spawn_blocking(move || {
                let _permit = permit;
                work();
            });
        });
    }

    fn spawn_long(&self, work: Work) {
        std::thread::spawn(work);
    }

    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        runtime().spawn(future);
    }

    fn call_after(&self, delay: Duration, work: Work) {
        runtime().spawn(async move {
            tokio::time::sleep(delay).await;
            work();
        });
    }
}
